//! The background load: as much as each node will take, for whichever partitions it leads.

use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::cluster::Session;
use crate::load::{Generator, Pace};
use crate::workload::Workload;

pub const LIKE: Workload = Workload::Replicated;

/// How often a writer looks for partitions that have come to its node.
const SLICE: Duration = Duration::from_secs(2);
const BACK_OFF: Duration = Duration::from_millis(100);

/// A hidden command, and so a process that can be ended while it waits for a silent node.
#[derive(clap::Args)]
pub struct Pressure {
    #[arg(long)]
    topic: String,
    #[arg(required = true)]
    nodes: Vec<String>,
}

impl Pressure {
    /// Runs until it is killed. A thread for each node, so that a lost one holds up no other.
    pub fn run(self) -> Result<()> {
        thread::scope(|scope| {
            for node in &self.nodes {
                scope.spawn(|| {
                    loop {
                        if let Err(error) = self.press(node) {
                            eprintln!("load on {}: {error:#}", *node);
                        }
                        thread::sleep(BACK_OFF);
                    }
                });
            }
        });
        Ok(())
    }

    /// Writes until the node's share of the topic changes.
    fn press(&self, node: &str) -> Result<()> {
        let mut session = Session::open(node)?;
        let mut share = || {
            let mut topic = session.leaders(&self.topic)?;
            topic.leaders.retain(|leader, _| leader == node);
            ensure!(!topic.leaders.is_empty(), "it leads nothing");
            Ok(topic)
        };
        let topic = share()?;
        let mut generator = Generator::producing(&topic, LIKE.producers(), 1)?;
        while share()?.leaders == topic.leaders {
            generator.run(Pace { duration: SLICE, ..Pace::UNLIMITED }, |_| {})?;
        }
        Ok(())
    }
}
