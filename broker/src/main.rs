//! The `spliceway` binary: a Kafka-compatible broker with one thread per core.

mod access;
mod api;
mod catalog;
mod cli;
mod cluster;
mod connection;
mod controller;
mod coordinator;
mod engine;
mod follower;
mod group;
mod logging;
#[cfg(test)]
mod manual;
mod metrics;
mod node;
mod partition;
mod security;
mod server;
mod settings;
mod shard;
mod transaction;
mod volume;

use std::panic;
use std::process::{self, ExitCode};

#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

fn main() -> ExitCode {
    abort_on_panic();
    cli::run()
}

/// Unwinding would end one shard and leave the others serving without it.
fn abort_on_panic() {
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        report(panic);
        process::abort();
    }));
}
