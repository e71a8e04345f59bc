//! The `spliceway` binary: a Kafka-compatible broker with one thread per core.

mod cli;
mod controller;
mod server;
mod settings;

use std::panic;
use std::process::{self, ExitCode};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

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
