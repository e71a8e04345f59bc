//! What a pass knows of transactions. It cleans only below the last stable offset, so every one
//! that it meets has ended, though perhaps in a later segment.

use std::sync::Arc;

use foldhash::HashSet;
use spliceway_protocol::batch::BatchHeader;

use crate::Result;
use crate::segment::{AbortSearch, Aborted, Segment};

#[derive(Default, Clone)]
pub(super) struct Transactions {
    /// Those that overlap the current source, by producer and then by offset.
    aborted: Arc<[Aborted]>,
    /// Producers of whose current transaction this pass has met a batch.
    unmarked: HashSet<i64>,
}

impl Transactions {
    /// Prepares for the batches of `source`, which is one of `log`.
    pub(super) fn enter<'a>(
        &mut self,
        source: &Segment,
        log: impl Iterator<Item = &'a Segment>,
    ) -> Result<()> {
        let onward = log.filter(|segment| segment.base() >= source.base());
        let mut aborted = AbortSearch::new(onward, source.base()..source.next_offset).run(None)?;
        aborted.sort_unstable_by_key(|entry| (entry.producer, entry.marker));
        self.aborted = aborted.into();
        Ok(())
    }

    /// The aborted transaction that `batch` belongs to, or ends.
    pub(super) fn abort_of(&self, batch: &BatchHeader) -> Option<Aborted> {
        let key = (batch.producer().filter(|_| batch.is_transactional())?, batch.base_offset);
        let at = self.aborted.partition_point(|entry| (entry.producer, entry.marker) < key);
        self.aborted
            .get(at)
            .copied()
            .filter(|entry| entry.producer == key.0 && entry.first <= key.1)
    }

    pub(super) fn meet_batch(&mut self, batch: &BatchHeader) {
        if batch.is_transactional() {
            self.unmarked.insert(batch.producer_id);
        }
    }

    /// True if the marker's transaction still had batches when this pass came by.
    pub(super) fn meet_marker(&mut self, marker: &BatchHeader) -> bool {
        self.unmarked.remove(&marker.producer_id)
    }
}
