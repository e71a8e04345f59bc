//! How a connection keeps to its client's quotas (KIP-219): the answer comes at once and says how
//! long to pause, and nothing more is read for that long.

use std::time::Instant;

use spliceway_protocol::frame;

use super::Context;
use crate::engine;

impl Context {
    /// For each request that has bytes to count. Brokers have throttles of their own.
    #[inline]
    pub fn find_quotas(&self, frame: &[u8]) {
        if self.peer.follower.is_none() {
            let caller = || (self.peer.principal(), frame::client_id_bytes(frame));
            self.throttle.follow(
                self.shard.catalog().image.quotas(),
                &self.node().quota_meters,
                caller,
            );
        }
    }

    /// Ends early if the broker stops, or if the client leaves with no request left to serve. One
    /// that has only stopped sending can still read.
    pub async fn pause(&self, until: Instant, has_requests: bool) {
        tokio::select! {
            () = engine::sleep(until.saturating_duration_since(Instant::now())) => {}
            () = self.peer.leaving(), if !has_requests => {}
            () = self.peer.interrupted(), if has_requests => {}
        }
    }
}
