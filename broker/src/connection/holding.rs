//! The bounds on what waiting connections keep: large requests, large responses, and open files.
//!
//! None of it drains unless its client goes on, so pausing others would let a few stalled clients
//! hold up everyone. Instead, those that have kept the most for longest are closed.

use std::cmp::Reverse;
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::{Connections, Peer};
use crate::shard::Shard;

const DEFAULT_HELD_BYTES: usize = 256 << 20;

/// Less than this is not counted, and never gets a connection closed.
const LEAST_HELD_BYTES: usize = 64 << 10;

/// Counts memory against a connection, until it is dropped.
pub struct Hold {
    shard: Rc<Shard>,
    peer: Rc<Peer>,
    bytes: usize,
}

impl Hold {
    #[inline]
    pub fn new(shard: &Rc<Shard>, peer: &Rc<Peer>, bytes: usize) -> Option<Self> {
        (bytes >= LEAST_HELD_BYTES && peer.follower.is_none())
            .then(|| Self::take(shard, peer, bytes))
    }

    fn take(shard: &Rc<Shard>, peer: &Rc<Peer>, bytes: usize) -> Self {
        peer.held_bytes.update(|held| held + bytes);
        shard.connections.held_bytes.update(|held| held + bytes);
        let share = |total| total / shard.node.mailboxes.len();
        shard
            .connections
            .free_memory(shard.node.settings.held_max_bytes.map_or(DEFAULT_HELD_BYTES, share));
        Self { shard: shard.clone(), peer: peer.clone(), bytes }
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.shard.connections.release(&self.peer, self.bytes);
    }
}

impl Connections {
    /// What a closed connection held has been released already.
    fn release(&self, peer: &Peer, bytes: usize) {
        let bytes = bytes.min(peer.held_bytes.get());
        peer.held_bytes.update(|held| held - bytes);
        self.held_bytes.update(|held| held - bytes);
    }

    /// The last holder stays, so that a request or a response of any size can be served.
    fn free_memory(&self, limit: usize) {
        if self.held_bytes.get() <= limit {
            return;
        }
        let mut holders = self.worst_first(Duration::ZERO, |peer| peer.held_bytes.get());
        holders.pop();
        for peer in holders.iter().take_while(|_| self.held_bytes.get() > limit) {
            tracing::info!(
                "closing {}: it keeps {} bytes waiting, and held.max.bytes is reached",
                peer.remote,
                peer.held_bytes.get()
            );
            self.release(peer, usize::MAX);
            peer.disconnect();
        }
    }

    /// Fetches get fewer files once readers hold the shard's share, but each still gets one. Beyond
    /// that share, readers are closed if they have taken nothing for `patience`.
    pub(super) fn free_files(&self, shard: &Shard, patience: Duration) {
        let mut excess = shard.regions_in_flight.get().saturating_sub(shard.spare_files());
        if excess == 0 {
            return;
        }
        for peer in self.worst_first(patience, |peer| peer.held_files.get()) {
            tracing::info!(
                "closing {}: it has stopped reading, and such readers hold log.max.open.files",
                peer.remote
            );
            peer.disconnect();
            excess = excess.saturating_sub(peer.held_files.get());
            if excess == 0 {
                break;
            }
        }
    }

    /// The clients that hold something and have been idle for `patience`, by how much for how long.
    fn worst_first(&self, patience: Duration, held: impl Fn(&Peer) -> usize) -> Vec<Rc<Peer>> {
        let (now, peers) = (Instant::now(), self.peers.borrow());
        let holders = peers.iter().map(|(_, peer)| peer).filter(|peer| {
            held(peer) > 0 && peer.follower.is_none() && peer.socket.idle_for(now) >= patience
        });
        let mut holders = Vec::from_iter(holders.cloned());
        holders.sort_by_key(|peer| {
            Reverse(held(peer) as u128 * peer.socket.idle_for(now).as_micros())
        });
        holders
    }
}
