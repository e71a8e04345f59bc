//! A connection to another broker's cluster port.

use std::io;
use std::time::{Duration, Instant};

use bytes::Bytes;
use spliceway_protocol::frame::{self, LENGTH_BYTES, RequestHeader};
use spliceway_protocol::messages::{ApiVersionsRequest, FetchRequest, FetchResponse};
use spliceway_protocol::{BrokerId, Request};

use crate::engine::{self, Socket};
use crate::shard::Shard;

const FETCH_VERSION: i16 = 17;
const CLIENT_ID: &str = "follower";

/// The first read of a response, whose length is not known yet.
const FIRST_READ_BYTES: usize = 16 << 10;

pub struct Line<'a> {
    socket: &'a Socket,
    received: Vec<u8>,
    /// A longer response gets its memory as its bytes arrive.
    expected_bytes: usize,
}

impl<'a> Line<'a> {
    pub fn new(socket: &'a Socket, expected_bytes: usize) -> Self {
        Self { socket, received: Vec::new(), expected_bytes }
    }

    /// If `hurry` resolves before the answer, a second request makes the leader end its long poll.
    pub(super) async fn fetch(
        &mut self,
        request: &FetchRequest,
        hurry: impl Future<Output = ()>,
    ) -> io::Result<FetchResponse> {
        self.send(FETCH_VERSION, request).await?;
        let frame = tokio::select! {
            biased;
            frame = self.receive() => frame?,
            () = hurry => {
                self.send(0, &ApiVersionsRequest::default()).await?;
                let frame = self.receive().await?;
                self.receive().await.map(|_| frame)?
            }
        };
        let response = frame::decode_response::<FetchRequest>(&frame, FETCH_VERSION);
        Ok(response.map_err(io::Error::other)?.1)
    }

    pub async fn call<R: Request>(&mut self, version: i16, request: &R) -> io::Result<R::Response> {
        self.send(version, request).await?;
        let response = frame::decode_response::<R>(&self.receive().await?, version);
        Ok(response.map_err(io::Error::other)?.1)
    }

    async fn send<R: Request>(&self, version: i16, request: &R) -> io::Result<()> {
        let mut buffer = Vec::new();
        frame::encode_request(&mut buffer, RequestHeader::new::<R>(version, 0), CLIENT_ID, request);
        self.socket.send(buffer).await
    }

    /// The next frame, without its length. Nothing is lost if the future is dropped.
    async fn receive(&mut self) -> io::Result<Bytes> {
        loop {
            let length = self.received.first_chunk().map(|length| u32::from_be_bytes(*length));
            let size = length.map_or(FIRST_READ_BYTES, |length| LENGTH_BYTES + length as usize);
            if self.received.len() >= size {
                let rest = self.received.split_off(size);
                return Ok(
                    Bytes::from(std::mem::replace(&mut self.received, rest)).slice(LENGTH_BYTES..)
                );
            }
            self.socket.readable().await;
            let room = size.min(self.expected_bytes.max(2 * self.received.len()));
            self.received.reserve_exact(room - self.received.len());
            if self.socket.receive(&mut self.received)? == Some(0) {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
    }
}

pub async fn dial(shard: &Shard, to: BrokerId) -> io::Result<Socket> {
    let broker = shard.catalog().image.broker(to).map(|broker| broker.registration.clone());
    let stream = shard
        .node
        .cluster
        .quorum
        .dial_leader(&broker.ok_or(io::ErrorKind::NotFound)?, shard.id.0)
        .await?;
    Socket::new(stream, shard.ring.clone())
}

/// Resolves once nothing has moved on `socket` for `limit`.
pub(super) async fn stalled(socket: &Socket, limit: Duration) {
    while let Some(left) = limit.checked_sub(socket.idle_for(Instant::now())) {
        engine::sleep(left).await;
    }
}
