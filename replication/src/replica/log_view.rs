//! What the state machines ask of a log.

use spliceway_protocol::{LeaderEpoch, Offset};

use crate::LogReport;
use crate::safeguard::Safeguard;

/// Bounds the size of a report.
const MAX_REPORTED_EPOCHS: usize = 32;

/// A log with no write in flight that matters to the caller.
#[derive(Debug, Clone, Copy)]
pub struct LogView<'a> {
    pub start: Offset,
    pub end: Offset,
    /// The records below this survive power loss.
    pub synced: Offset,
    /// Each epoch with its first offset, oldest first. The last may have no batch.
    pub epochs: &'a [(LeaderEpoch, Offset)],
}

/// How far a reader has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Position {
    pub offset: Offset,
    /// That of the batch before the offset.
    pub last_epoch: Option<LeaderEpoch>,
}

/// Why a log cannot be read from a position.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mismatch {
    /// The log's last epoch up to the reader's, and where that ends (KIP-595).
    Diverges {
        epoch: LeaderEpoch,
        end: Offset,
    },
    OutOfRange {
        start: Offset,
    },
}

impl<'a> LogView<'a> {
    fn written_epochs(self) -> &'a [(LeaderEpoch, Offset)] {
        &self.epochs[..self.epochs.partition_point(|(_, start)| *start < self.end)]
    }

    pub fn position(self) -> Position {
        Position { offset: self.end, last_epoch: self.written_epochs().last().map(|it| it.0) }
    }

    /// The largest epoch up to `epoch`, and the offset after its last record (KIP-279).
    pub fn end_of_epoch(self, epoch: LeaderEpoch) -> Option<(LeaderEpoch, Offset)> {
        let (up_to, later) = self.epochs.split_at(self.epochs.partition_point(|it| it.0 <= epoch));
        let floor = up_to.last().map(|(floor, _)| *floor);
        match later.first() {
            Some(&(_, end)) => Some((floor.unwrap_or(epoch), end)),
            None => (floor == Some(epoch)).then_some((epoch, self.end)),
        }
    }

    /// Whether a reader at `position` has read what this log holds before it.
    pub fn check(self, Position { offset, last_epoch }: Position) -> Result<(), Mismatch> {
        let out_of_range = Mismatch::OutOfRange { start: self.start };
        if offset < self.start {
            return Err(out_of_range);
        }
        if let Some(last) = last_epoch {
            let (epoch, end) = match Safeguard::EpochTruncation.holds() {
                true => self.end_of_epoch(last).ok_or(out_of_range)?,
                false => (last, self.end),
            };
            if epoch < last || end < offset {
                return Err(Mismatch::Diverges { epoch, end });
            }
        }
        if offset > self.end { Err(out_of_range) } else { Ok(()) }
    }

    /// Where to cut this log, if its leader's `epoch` ends at `end`. That may take several rounds.
    pub fn divergence(self, epoch: LeaderEpoch, end: Offset) -> Offset {
        let later = self.epochs.iter().find(|(other, _)| *other > epoch);
        later.map_or(self.end, |(_, start)| *start).min(end)
    }

    pub(super) fn report(self) -> LogReport {
        let epochs = self.written_epochs();
        let epochs = epochs[epochs.len().saturating_sub(MAX_REPORTED_EPOCHS)..].to_vec();
        LogReport { start: self.start, end: self.end, epochs }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_epoch_ends_where_the_next_one_starts() {
        let epochs = &[(LeaderEpoch(1), Offset(0)), (LeaderEpoch(3), Offset(5))];
        let log = LogView { start: Offset(0), end: Offset(8), synced: Offset(0), epochs };
        let end_of =
            |epoch| log.end_of_epoch(LeaderEpoch(epoch)).map(|(epoch, end)| (epoch.0, end.0));
        assert_eq!(
            [0, 1, 2, 3, 9].map(end_of),
            [Some((0, 0)), Some((1, 5)), Some((1, 5)), Some((3, 8)), None]
        );
    }
}
