//! Offsets that are committed inside a transaction (KIP-447). They are written at once, and count
//! from the transaction's marker.

use std::collections::BTreeSet;

use foldhash::HashMap;
use spliceway_protocol::{ErrorCode, Producer, ProducerId};
use spliceway_storage::Progress;

use super::{Commit, Coordinator};
use crate::coordinator::{Now, Position};
use crate::partition::error_code;
use crate::transaction::Ending;

/// Producers share this many counts of their markers. Sharing only costs a second verification.
const MARKER_COUNTS: usize = 64;

/// Shows that no marker of a producer has come since it was issued. One that came while the
/// transaction's coordinator was asked may have ended the transaction, and no other would follow.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Guard(u64);

/// The transaction's coordinator must first confirm that it includes this partition.
#[derive(Debug, PartialEq, Eq)]
pub struct Unverified(pub Guard);

struct Open {
    epoch: i16,
    groups: BTreeSet<Box<str>>,
}

pub(super) struct Transactions {
    open: HashMap<ProducerId, Open>,
    markers: [u64; MARKER_COUNTS],
}

impl Transactions {
    /// The counts start anywhere, so that no guard passes with a later coordinator.
    pub fn new(seed: u64) -> Self {
        Self {
            open: HashMap::default(),
            markers: [fastrand::Rng::with_seed(seed).u64(..u64::MAX / 2); _],
        }
    }

    pub fn include(&mut self, producer: Producer, group_id: &str) {
        let open =
            self.open.entry(producer.id).or_insert(Open { epoch: 0, groups: BTreeSet::new() });
        open.epoch = producer.epoch;
        open.groups.insert(group_id.into());
    }

    fn markers_of(&mut self, id: ProducerId) -> &mut u64 {
        &mut self.markers[id.0 as usize % MARKER_COUNTS]
    }
}

impl Coordinator {
    /// Like [`Self::commit`]. `verified` is the guard that was issued before the verification.
    pub fn commit_in_transaction(
        &mut self,
        now: Now,
        group_id: &str,
        (producer, verified): (Producer, Option<Guard>),
        commit: Commit,
    ) -> Result<Result<Vec<ErrorCode>, Unverified>, ErrorCode> {
        let guard = Guard(*self.transactions.markers_of(producer.id));
        let open = self.transactions.open.get(&producer.id);
        if open.is_none_or(|open| open.epoch != producer.epoch) && verified != Some(guard) {
            return Ok(Err(Unverified(guard)));
        }
        let errors = self.store_offsets(now, group_id, commit, Some(producer))?;
        if errors.iter().any(|error| !error.is_error()) {
            self.transactions.include(producer, group_id);
        }
        Ok(Ok(errors))
    }

    /// Writes a marker, and says when it is committed. `logged` is what the log knows of its
    /// producer, which lacks what is still on its way there.
    pub fn end_transaction(
        &mut self,
        now: Now,
        ending: Ending,
        logged: Option<Progress>,
    ) -> Result<Position, ErrorCode> {
        self.check_writable()?;
        let (Ending { producer, marker, raises_epoch }, logged) =
            (ending, logged.unwrap_or_default());
        let open = self.transactions.open.get(&producer.id);
        let epoch = open.map_or(logged.epoch, |open| open.epoch);
        let progress = Progress { epoch, in_transaction: open.is_some(), ..logged };
        progress.check_marker(producer.epoch, marker, raises_epoch).map_err(error_code)?;
        self.journal.write_marker(now.epoch_ms, producer, marker);
        self.settle_transaction(producer.id, marker.committed);
        Ok(self.journal.end())
    }

    pub(super) fn settle_transaction(&mut self, id: ProducerId, committed: bool) {
        *self.transactions.markers_of(id) += 1;
        for group_id in self.transactions.open.remove(&id).into_iter().flat_map(|open| open.groups)
        {
            if let Some(group) = self.groups.get_mut(&group_id) {
                group.offsets.settle(id, committed);
                group.written = self.journal.end();
                group.account(&group_id, &self.config);
            }
        }
    }
}
