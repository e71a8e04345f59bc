//! What an operator sees of real brokers: metrics, health, logs, `top` and `doctor`.

#[path = "../harness/mod.rs"]
mod harness;

mod counting;
mod doctor;
mod endpoint;
mod logs;
mod prometheus;
mod properties;
mod replicated;
mod top;

use std::process::Command;

use harness::{Broker, BrokerBuilder};

/// A name that tries to leave its label, its line and its terminal.
const NASTY: &str = "a\"} 1\nspliceway_forged{b=\"\\\x1b[2J é";

fn watched(broker: BrokerBuilder) -> BrokerBuilder {
    broker.set("metrics.listen", "127.0.0.1:0").set("offsets.topic.num.partitions", 3)
}

fn start() -> Broker {
    watched(Broker::builder()).start()
}

fn spliceway(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_spliceway"));
    command.args(arguments);
    command
}
