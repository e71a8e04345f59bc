//! Sending responses, and the regions of files that go inside them.

use std::cell::RefCell;
use std::io;
use std::sync::{Arc, Weak};
use std::time::Instant;

use spliceway_protocol::ErrorCode;
use spliceway_protocol::frame::{self, RequestHeader};
use spliceway_protocol::wire::Wire;
use spliceway_storage::Region;
use spliceway_storage::disk::{File, Patience};

use super::Peer;
use crate::engine::{self, Pipes, Socket};
use crate::shard::Shard;

/// Copied regions are sent whenever this much has gathered, so it is all that a stalled reader holds.
const GATHER_BYTES: usize = 128 << 10;

/// Keeping a larger region would cost a lone reader more than it saves several.
const MAX_KEPT_BYTES: usize = 8 << 10;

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

/// The small region that a shard has read last. An append wakes all who wait at its partition's
/// end, and each wants the same.
#[derive(Default)]
pub struct LastCopy(RefCell<Copied>);

#[derive(Default)]
struct Copied {
    /// Keeps the address from meaning another file, and does not keep this one open.
    file: Weak<File>,
    position: u64,
    bytes: Vec<u8>,
    wave: Option<Instant>,
}

impl LastCopy {
    /// `gathered` ends with the region, unless a part of that has been sent.
    fn keep(&self, region: &Region, gathered: &[u8]) {
        if region.len <= MAX_KEPT_BYTES.min(gathered.len()) {
            let last = &mut *self.0.borrow_mut();
            last.bytes.clear();
            last.bytes.extend_from_slice(&gathered[gathered.len() - region.len..]);
            (last.file, last.position) = (Arc::downgrade(&region.file), region.position);
            last.wave = Some(engine::wave_start());
        }
    }

    /// Adds the region to `gathered`, if it is the one that was kept in this wave.
    fn repeat(&self, region: &Region, gathered: &mut Vec<u8>) -> bool {
        let last = self.0.borrow();
        let is_same = last.file.as_ptr() == Arc::as_ptr(&region.file)
            && (last.position, last.bytes.len()) == (region.position, region.len)
            && last.wave == Some(engine::wave_start());
        if is_same {
            gathered.extend_from_slice(&last.bytes);
        }
        is_same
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
                None if self.shard.last_copy.repeat(&region, &mut self.gathered) => {}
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
        self.shard.last_copy.keep(region, &self.gathered);
        Ok(())
    }

    async fn send_gathered(&mut self) -> io::Result<()> {
        self.socket.send_all(&self.gathered, true).await?;
        self.gathered.clear();
        Ok(())
    }
}
