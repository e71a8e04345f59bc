//! One request to another broker, on a connection of its own.

use std::io;
use std::time::Duration;

use spliceway_protocol::{BrokerId, Request};

use super::line::Line;
use crate::engine::{self, Socket};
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
        let image = shard.catalog().image.clone();
        let registration = &image.broker(broker).ok_or(io::ErrorKind::NotFound)?.registration;
        let stream = shard.node.cluster.quorum.dial_leader(registration, shard.id.0).await?;
        let socket = Socket::new(stream, shard.ring.clone())?;
        Line::new(&socket, EXPECTED_BYTES).call(version, request).await
    };
    tokio::select! {
        biased;
        response = exchange => response,
        () = engine::sleep(patience) => Err(io::ErrorKind::TimedOut.into()),
    }
}
