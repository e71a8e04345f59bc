//! Where each leader epoch starts (KIP-101), as kept in `leader-epoch-checkpoint`.

use spliceway_protocol::{LeaderEpoch, Offset};

use crate::disk::Folder;
use crate::{Result, text_format};

pub(crate) const FILE_NAME: &str = "leader-epoch-checkpoint";

/// Both epochs and start offsets strictly increase.
#[derive(Debug, Default, Clone, PartialEq, Eq)]
pub(crate) struct Epochs(Vec<(LeaderEpoch, Offset)>);

impl Epochs {
    pub(crate) fn read(folder: &Folder) -> Result<Option<Self>> {
        let entries = text_format::read(folder, FILE_NAME, |[epoch, start]| {
            Some((
                LeaderEpoch::from_wire(epoch.parse().ok()?)?,
                Offset::from_wire(start.parse().ok()?)?,
            ))
        })?;
        Ok(entries.map(|entries| {
            let mut epochs = Self::default();
            entries.into_iter().for_each(|(epoch, start)| epochs.assign(epoch, start));
            epochs
        }))
    }

    pub(crate) fn encode(&self) -> String {
        text_format::encode(self.0.iter().map(|(epoch, start)| format!("{epoch} {start}")))
    }

    /// Notes that `epoch` covers `offset`. Entries that contradict it give way.
    #[inline]
    pub(crate) fn assign(&mut self, epoch: LeaderEpoch, offset: Offset) {
        if self.0.last().is_some_and(|&(last, start)| last == epoch && start <= offset) {
            return;
        }
        // After a leadership that wrote nothing, copies may continue the epoch before it.
        self.0.retain(|&(other, start)| other <= epoch && start < offset);
        if self.latest() != Some(epoch) {
            self.0.push((epoch, offset));
        }
    }

    pub(crate) fn entries(&self) -> &[(LeaderEpoch, Offset)] {
        &self.0
    }

    pub(crate) fn latest(&self) -> Option<LeaderEpoch> {
        self.0.last().map(|&(epoch, _)| epoch)
    }

    pub(crate) fn at(&self, offset: Offset) -> Option<LeaderEpoch> {
        let after = self.0.partition_point(|&(_, start)| start <= offset);
        Some(self.0[after.checked_sub(1)?].0)
    }

    pub(crate) fn forget_from(&mut self, offset: Offset) {
        self.0.retain(|&(_, start)| start < offset);
    }

    pub(crate) fn forget_before(&mut self, log_start: Offset) {
        if let Some(epoch) = self.at(log_start) {
            self.0.retain(|&(other, _)| other >= epoch);
            self.0[0].1 = log_start;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn epochs(entries: &[(i32, i64)]) -> Epochs {
        Epochs(entries.iter().map(|&(epoch, start)| (LeaderEpoch(epoch), Offset(start))).collect())
    }

    #[test]
    fn an_epoch_without_records_is_replaced() {
        let mut actual = epochs(&[(0, 0), (1, 5)]);
        actual.assign(LeaderEpoch(2), Offset(5));
        actual.assign(LeaderEpoch(2), Offset(9));
        assert_eq!(actual, epochs(&[(0, 0), (2, 5)]));
    }

    #[test]
    fn an_epoch_keeps_its_start_when_it_goes_on_after_one_without_records() {
        let mut actual = epochs(&[(1, 0), (3, 5), (4, 9)]);
        actual.assign(LeaderEpoch(3), Offset(9));
        assert_eq!(actual, epochs(&[(1, 0), (3, 5)]));
    }

    #[test]
    fn the_first_epoch_starts_with_the_log() {
        let mut actual = epochs(&[(0, 0), (1, 5), (2, 9)]);
        actual.forget_before(Offset(7));
        assert_eq!(actual, epochs(&[(1, 7), (2, 9)]));
    }
}
