//! How far a producer has come in a log, and so what may follow.

use spliceway_protocol::batch::{BatchHeader, Marker};

use crate::AppendError;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Progress {
    pub epoch: i16,
    /// -1 before the first batch of the epoch.
    pub last_sequence: i32,
    /// Of its last marker, or -1.
    pub coordinator_epoch: i32,
    pub in_transaction: bool,
}

impl Default for Progress {
    /// Of a producer that has written nothing.
    fn default() -> Self {
        Self { epoch: -1, last_sequence: -1, coordinator_epoch: -1, in_transaction: false }
    }
}

impl Progress {
    #[inline]
    pub fn after(before: Option<Self>, batch: &BatchHeader, marker: Option<Marker>) -> Self {
        let epoch = batch.producer_epoch;
        match marker {
            None => Self {
                epoch,
                last_sequence: batch.last_sequence(),
                coordinator_epoch: before.map_or(-1, |before| before.coordinator_epoch),
                in_transaction: batch.is_transactional(),
            },
            Some(Marker { coordinator_epoch, .. }) => {
                let same_epoch = before.filter(|before| before.epoch == epoch);
                let last_sequence = same_epoch.map_or(-1, |before| before.last_sequence);
                Self { epoch, last_sequence, coordinator_epoch, in_transaction: false }
            }
        }
    }

    /// Checks that `batch` is the next one.
    #[inline]
    pub fn check(self, batch: &BatchHeader) -> Result<(), AppendError> {
        self.check_epoch(batch.producer_epoch)?;
        let expected = match batch.producer_epoch > self.epoch {
            true => 0,
            false => self.last_sequence.wrapping_add(1) & i32::MAX,
        };
        if batch.base_sequence != expected {
            return Err(AppendError::OutOfOrder { sent: batch.base_sequence, expected });
        }
        if self.in_transaction && !batch.is_transactional() {
            return Err(AppendError::OutsideTransaction);
        }
        Ok(())
    }

    /// Checks a marker of `epoch`. One that `raises_epoch` ends a transaction of the epoch before
    /// it (KIP-890), so if it arrives late it cannot be taken for the end of the next (KIP-1228).
    pub fn check_marker(
        self,
        epoch: i16,
        marker: Marker,
        raises_epoch: bool,
    ) -> Result<(), AppendError> {
        self.check_epoch(epoch)?;
        if raises_epoch && self.in_transaction && epoch == self.epoch && epoch < i16::MAX {
            return Err(AppendError::LateMarker { epoch });
        }
        let (sent, current) = (marker.coordinator_epoch, self.coordinator_epoch);
        if sent < current {
            return Err(AppendError::StaleCoordinator { sent, current });
        }
        Ok(())
    }

    #[inline]
    fn check_epoch(self, sent: i16) -> Result<(), AppendError> {
        let current = self.epoch;
        if sent < current { Err(AppendError::StaleEpoch { sent, current }) } else { Ok(()) }
    }
}
