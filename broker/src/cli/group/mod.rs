//! `spliceway group`.

mod change;
mod membership;
mod show;

use super::Failure;
use super::client::ClientOptions;
use change::Reset;
pub use membership::Membership;

#[derive(clap::Args)]
pub struct Groups {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    client: ClientOptions,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the groups
    List,
    /// Show a group's members, offsets and lag
    Describe { group: String },
    /// Set the offsets of a group that has no members
    Reset(Reset),
    /// Delete a group that has no members, and its offsets
    Delete {
        group: String,
        /// Delete only its offsets for this topic, which no member may be reading
        #[arg(short, long)]
        topic: Option<String>,
    },
}

impl Groups {
    pub(super) fn run(self) -> Result<(), Failure> {
        let admin = &mut self.client.connect()?;
        let report = match self.action {
            Action::List => show::list(admin),
            Action::Describe { group } => show::describe(admin, &group),
            Action::Reset(reset) => reset.run(admin),
            Action::Delete { group, topic: None } => change::delete(admin, &group),
            Action::Delete { group, topic: Some(topic) } => change::forget(admin, &group, &topic),
        };
        Ok(self.client.print(report?)?)
    }
}
