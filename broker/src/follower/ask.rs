//! One request to another broker, on a connection of its own.

use std::io;
use std::time::Duration;

use spliceway_protocol::{BrokerId, Request};

use super::line::{Line, dial};
use crate::engine;
use crate::shard::Shard;

/// A longer response gets its memory as its bytes arrive.
const EXPECTED_BYTES: usize = 64 << 10;

pub async fn ask<R: Request>(
    shard: &Shard,
    broker: BrokerId,
    version: i16,
    request: &R,
    patience: Duration,
) -> io::Result<R::Response> {
    let exchange = async {
        let socket = dial(shard, broker).await?;
        Line::new(&socket, EXPECTED_BYTES).call(version, request).await
    };
    tokio::select! {
        biased;
        response = exchange => response,
        () = engine::sleep(patience) => Err(io::ErrorKind::TimedOut.into()),
    }
}
