//! Sending responses, and the regions of files that go inside them.

use std::io;

use spliceway_protocol::ErrorCode;
use spliceway_protocol::frame::{self, RequestHeader};
use spliceway_protocol::wire::Wire;
use spliceway_storage::Region;
use spliceway_storage::disk::Patience;

use super::Peer;
use crate::engine::{self, Pipes, Socket};
use crate::shard::Shard;

/// Copied regions are sent whenever this much has gathered, so it is all that a stalled reader holds.
const GATHER_BYTES: usize = 128 << 10;

/// Most responses fit without growing their buffer.
pub(super) const FIRST_BYTES: usize = 256;

/// Encoded responses that have not been sent.
#[derive(Default)]
pub struct Output {
    buffer: Vec<u8>,
    /// Each goes before an index of the buffer.
    regions: Vec<(usize, Region)>,
    /// The first error in the latest response, until it is counted.
    pub(super) error: ErrorCode,
}

impl Output {
    pub fn push(&mut self, to: RequestHeader, response: &impl Wire) {
        self.push_with_regions(to, response, Vec::new());
    }

    /// `regions` are the response's external records, in order.
    pub fn push_with_regions(
        &mut self,
        to: RequestHeader,
        response: &impl Wire,
        regions: Vec<Region>,
    ) {
        self.buffer.reserve(FIRST_BYTES);
        let (gaps, error) = frame::encode_noting_error(&mut self.buffer, to, response);
        self.error = error;
        assert!(
            gaps.iter().map(|gap| gap.len).eq(regions.iter().map(|region| region.len)),
            "regions fill the gaps"
        );
        self.regions.extend(gaps.into_iter().map(|gap| gap.at).zip(regions));
    }

    pub(super) fn is_empty(&self) -> bool {
        self.buffer.is_empty()
    }

    pub(super) fn bytes(&self) -> usize {
        self.buffer.len()
    }

    /// After an error the stream may end inside a frame, and the connection must be closed.
    pub(super) async fn send(&mut self, shard: &Shard, peer: &Peer) -> io::Result<()> {
        let (socket, buffer) = (&peer.socket, std::mem::take(&mut self.buffer));
        if self.regions.is_empty() {
            socket.send(buffer).await
        } else {
            let pipes = if peer.follower.is_some() { &shard.follower_pipes } else { &shard.pipes };
            let mut sender = Sender { shard, pipes, socket, gathered: Vec::new() };
            let (regions, in_flight) =
                (std::mem::take(&mut self.regions), &shard.regions_in_flight);
            let count = regions.len();
            in_flight.update(|total| total + count);
            peer.held_files.set(count);
            let sent = Box::pin(sender.send(&buffer, regions)).await;
            peer.held_files.set(0);
            in_flight.update(|total| total - count);
            sent
        }
    }
}

struct Sender<'a> {
    shard: &'a Shard,
    pipes: &'a Pipes,
    socket: &'a Socket,
    gathered: Vec<u8>,
}

impl Sender<'_> {
    async fn send(&mut self, encoded: &[u8], regions: Vec<(usize, Region)>) -> io::Result<()> {
        let threshold = match self.socket.is_encrypted() {
            true => usize::MAX,
            false => self.shard.node.settings.io_splice_threshold_bytes,
        };
        let copied: usize =
            regions.iter().map(|(_, region)| region.len).filter(|&len| len < threshold).sum();
        self.gathered.reserve((encoded.len() + copied).min(2 * GATHER_BYTES));
        let mut sent = 0;
        for (at, region) in regions {
            self.gathered.extend_from_slice(&encoded[sent..at]);
            sent = at;
            let pipe = (region.len >= threshold).then(|| self.pipes.lease()).flatten();
            self.shard.meters.note_sent(region.len, pipe.is_some());
            match pipe {
                Some(mut pipe) => {
                    self.send_gathered().await?;
                    let range = region.position..region.position + region.len as u64;
                    pipe.send(&region.file, range, self.socket, at < encoded.len()).await?;
                }
                None => self.copy(&region).await?,
            }
        }
        self.gathered.extend_from_slice(&encoded[sent..]);
        self.socket.send(std::mem::take(&mut self.gathered)).await
    }

    async fn copy(&mut self, region: &Region) -> io::Result<()> {
        let mut done = 0;
        while done < region.len {
            if self.gathered.len() >= GATHER_BYTES {
                self.send_gathered().await?;
                engine::yield_if_late().await;
            }
            let (position, len) =
                (region.position + done as u64, (region.len - done).min(GATHER_BYTES));
            let start = self.gathered.len();
            self.gathered.resize(start + len, 0);
            done += match region.file.read_at(
                &mut self.gathered[start..],
                position,
                Patience::CacheOnly,
            ) {
                Ok(()) => len,
                Err(_) => {
                    self.gathered.truncate(start);
                    self.shard
                        .ring
                        .read(region.file.clone(), position, len, &mut self.gathered)
                        .await?
                }
            };
        }
        Ok(())
    }

    async fn send_gathered(&mut self) -> io::Result<()> {
        self.socket.send_all(&self.gathered, true).await?;
        self.gathered.clear();
        Ok(())
    }
}
