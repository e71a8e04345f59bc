//! Metrics and health, over HTTP.
//!
//! Shards count in [`Meters`], which only they touch. A thread of its own answers HTTP, and asks the
//! shards for copies through their mailboxes. So a scrape costs a shard one short task, and the
//! control thread, which sends the heartbeats, nothing.

mod health;
mod histogram;
mod http;
mod lag;
mod meters;
mod page;
mod partitions;
mod probe;
mod process;
#[cfg(test)]
mod reference;
mod report;
mod scrape;
mod shards;
pub mod table;

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, Result};
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Handle};
use tokio::sync::watch;
use tokio::task::LocalSet;

pub use meters::{Meters, Source, Traffic};

use crate::node::Node;

#[derive(Clone)]
enum Phase {
    Starting,
    Serving(Arc<Node>),
    Stopping(Arc<Node>),
}

/// Tells the HTTP endpoint, if there is one, how far the broker has come.
pub struct Monitor {
    pub address: Option<SocketAddr>,
    phase: watch::Sender<Phase>,
}

impl Monitor {
    /// To be called on the control thread, whose health it then watches too.
    pub fn start(listener: Option<TcpListener>) -> Result<Self> {
        let (phase, phases) = watch::channel(Phase::Starting);
        let Some(listener) = listener else { return Ok(Self { address: None, phase }) };
        let (address, control) = (listener.local_addr()?, Handle::current());
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let listener = listener.into_std()?;
        let serve = move || {
            LocalSet::new().block_on(&runtime, async {
                let listener = TcpListener::from_std(listener).expect("it was registered before");
                http::serve(listener, phases, control).await
            })
        };
        let thread = std::thread::Builder::new().name("metrics".into());
        thread.spawn(serve).context("cannot start a thread")?;
        Ok(Self { address: Some(address), phase })
    }

    pub fn serving(&self, node: &Arc<Node>) {
        self.phase.send_replace(Phase::Serving(node.clone()));
    }

    pub fn stopping(&self, node: &Arc<Node>) {
        self.phase.send_replace(Phase::Stopping(node.clone()));
    }
}
