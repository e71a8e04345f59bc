//! Comparing a `.txnindex`, which has no CRC, with the batches of its segment.

use std::collections::{BTreeSet, VecDeque};

use foldhash::HashMap;
use spliceway_protocol::batch::{BatchHeader, Marker};
use spliceway_protocol::{Offset, ProducerId};

use super::{Aborted, Segment};
use crate::error::IfFound;
use crate::{Result, StorageError};

pub(crate) struct AbortCheck {
    /// The entries whose markers are yet to come.
    entries: VecDeque<Aborted>,
    /// The first batch that is known of each open transaction, and the same in order.
    open: HashMap<ProducerId, Offset>,
    firsts: BTreeSet<Offset>,
    /// Those are where the transactions began.
    is_exact: bool,
    last_markers: HashMap<ProducerId, Offset>,
    agrees: bool,
}

impl AbortCheck {
    /// `open` has the transactions that are open at the segment's base, if no batch is missing.
    pub(crate) fn new(
        segment: &Segment,
        open: Option<HashMap<ProducerId, Offset>>,
    ) -> Result<Self> {
        let entries = match segment.read_aborts().if_found() {
            Err(StorageError::Damaged { .. }) => None,
            entries => entries?,
        };
        let (agrees, is_exact, open) =
            (entries.is_some(), open.is_some(), open.unwrap_or_default());
        Ok(Self {
            entries: entries.unwrap_or_default().into(),
            firsts: open.values().copied().collect(),
            open,
            is_exact,
            last_markers: HashMap::default(),
            agrees,
        })
    }

    pub(crate) fn observe(&mut self, batch: &BatchHeader, marker: Option<Marker>) {
        let (Some(producer), offset) = (batch.transactor().map(|it| it.id), batch.base_offset)
        else {
            return;
        };
        let Some(marker) = marker else {
            if !batch.is_control() {
                self.firsts.insert(*self.open.entry(producer).or_insert(offset));
            }
            return;
        };
        let first = self.open.remove(&producer).inspect(|first| _ = self.firsts.remove(first));
        let last_marker = self.last_markers.insert(producer, offset);
        let is_listed = self.entries.front().is_some_and(|entry| entry.marker == offset);
        self.agrees &= match is_listed.then(|| self.entries.pop_front()).flatten() {
            None => marker.committed || first.is_none(),
            Some(entry) => {
                let starts_in_time = first.is_none_or(|first| entry.first <= first);
                !marker.committed
                    && entry.producer == producer
                    && if self.is_exact { Some(entry.first) == first } else { starts_in_time }
                    && last_marker < Some(entry.first)
                    && self.firsts.first().is_none_or(|open| entry.stable <= *open)
            }
        };
    }

    pub(crate) fn agrees(self) -> bool {
        self.agrees && self.entries.is_empty()
    }
}
