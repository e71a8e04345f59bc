//! `spliceway topic`.

mod change;
mod show;

use super::Failure;
use super::client::ClientOptions;
use change::{Alter, Create};

#[derive(clap::Args)]
pub struct Topics {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    client: ClientOptions,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the topics
    List {
        /// Include those that hold groups and transactions
        #[arg(long)]
        internal: bool,
    },
    /// Show a topic's partitions, offsets and settings
    Describe {
        topic: String,
        /// Show the settings that it inherits too
        #[arg(long)]
        all_configs: bool,
    },
    /// Create a topic
    Create(Create),
    /// Change a topic's settings, or add partitions
    Alter(Alter),
    /// Delete a topic and all its records, without asking
    Delete {
        topic: String,
        /// Succeed if there is no such topic
        #[arg(long)]
        if_exists: bool,
    },
}

impl Topics {
    pub(super) fn run(self) -> Result<(), Failure> {
        let admin = &mut self.client.connect()?;
        let report = match self.action {
            Action::List { internal } => show::list(admin, internal),
            Action::Describe { topic, all_configs } => show::describe(admin, &topic, all_configs),
            Action::Create(create) => create.run(admin),
            Action::Alter(alter) => alter.run(admin),
            Action::Delete { topic, if_exists } => change::delete(admin, &topic, if_exists),
        };
        Ok(self.client.print(report?)?)
    }
}
