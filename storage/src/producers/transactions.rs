//! The transactions that hold back a log's last stable offset.

use std::collections::{BTreeSet, VecDeque};

use spliceway_protocol::Offset;

/// A transaction counts until its marker is below the high watermark.
#[derive(Debug, Default, Clone)]
pub(super) struct Transactions {
    /// The first offset of each that has no marker yet.
    open: BTreeSet<Offset>,
    /// For each recent marker, its offset and the earliest that was open just before it.
    ended: VecDeque<(Offset, Offset)>,
}

impl Transactions {
    pub(super) fn open_count(&self) -> usize {
        self.open.len()
    }

    pub(super) fn begin(&mut self, first: Offset) {
        self.open.insert(first);
    }

    /// Returns the last stable offset that this marker allows.
    pub(super) fn end(&mut self, first: Offset, marker: Offset) -> Offset {
        self.ended.extend(self.open.first().map(|&earliest| (marker, earliest)));
        self.open.remove(&first);
        self.open.first().copied().unwrap_or(marker + 1)
    }

    #[inline]
    pub(super) fn last_stable(&self, high_watermark: Offset) -> Offset {
        let next = self.ended.partition_point(|&(marker, _)| marker < high_watermark);
        let earliest = self.ended.get(next).map(|(_, earliest)| earliest).or(self.open.first());
        earliest.map_or(high_watermark, |&earliest| earliest.min(high_watermark))
    }

    #[inline]
    pub(super) fn forget_ended_before(&mut self, high_watermark: Offset) {
        while self.ended.front().is_some_and(|&(marker, _)| marker < high_watermark) {
            self.ended.pop_front();
        }
    }
}
