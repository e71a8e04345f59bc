//! Telling whether a replica's disk takes writes, so that one which is full or hung makes way.

use std::cell::Cell;
use std::time::Duration;

use spliceway_protocol::Offset;
use spliceway_replication::Moment;

use super::Partition;

/// How long a disk counts as full after a write has found it so. Only another write can tell.
const FULL_FOR: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Fitness {
    full_until: Cell<Moment>,
    /// Since when every tick has found a write in progress at this end of the log.
    stuck: Cell<Option<(Moment, Offset)>>,
}

impl Partition {
    pub(super) fn note_disk_full(&self) {
        self.fitness.full_until.set(self.now() + FULL_FOR);
    }

    /// Looks at each tick, so that appends need not read the clock.
    pub(super) fn judge_fitness(&self, now: Moment) {
        let is_writing = self.writer.running.get() || self.is_copying.get();
        let end = self.log().ok().map(|log| log.end()).filter(|_| is_writing);
        let stuck = self.fitness.stuck.get().filter(|(_, at)| Some(*at) == end);
        self.fitness.stuck.set(stuck.or(end.map(|end| (now, end))));

        let timeout = self.shard.node.settings.replica_disk_timeout;
        let hangs = stuck.is_some_and(|(since, _)| now.since(since) > timeout);
        let is_fit = !hangs && now >= self.fitness.full_until.get();
        if self.replica.borrow_mut().set_fit(is_fit) && hangs {
            tracing::warn!("{}: a write has taken over {timeout:?}, so it makes way", self.name);
        }
    }
}
