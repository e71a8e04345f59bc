//! Deleting old records: by time, by size, and on request.

use std::rc::Rc;
use std::sync::Arc;

use spliceway_protocol::{ErrorCode, Offset};
use spliceway_storage::{Expiry, Roll};

use super::{Partition, RETRY_AFTER};
use crate::engine::{self, now_ms};

impl Partition {
    /// Deletes, in the background, the segments that are no longer wanted.
    pub fn check_retention(self: &Rc<Self>) {
        if !self.is_leaving() && self.expiry() != Expiry::Nothing {
            self.start(
                |partition| &partition.reaper,
                async |partition| {
                    while partition.expiry() != Expiry::Nothing && partition.reap().await.is_ok() {}
                    partition.schedule_flush();
                },
            );
        }
    }

    fn expiry(&self) -> Expiry {
        self.log().map_or(Expiry::Nothing, |log| log.expiry(self.high_watermark(), now_ms()))
    }

    async fn reap(&self) -> Result<(), ErrorCode> {
        // Closed segments go first, because a roll needs the space that they free.
        let turn = self.home.volume.background.turn().await;
        let chores = self.chores.lock().await;
        let removal = self.log()?.remove_expired(self.high_watermark(), now_ms());
        if let Some(removal) = removal {
            // The log has forgotten these segments, so the job is all that can still delete them.
            let removal = Arc::new(removal);
            loop {
                let attempt = removal.clone();
                let Err(error) = turn.run(move || attempt.run()).await else { return Ok(()) };
                self.write_failed(&error);
                engine::sleep(RETRY_AFTER).await;
                self.log()?;
            }
        }
        drop((chores, turn));

        let _appending = self.appending.lock().await;
        if self.expiry() == Expiry::Everything {
            self.roll(Roll::run_to_free_space).await.map_err(|refused| refused.code)?;
        }
        Ok(())
    }

    /// Moves the start of the log, durably, to `offset` or else to the high watermark. Returns
    /// that offset.
    pub async fn delete_records(
        self: &Rc<Self>,
        offset: Option<Offset>,
    ) -> Result<Offset, ErrorCode> {
        self.check_leader()?;
        let high_watermark = self.high_watermark();
        let offset = offset.unwrap_or(high_watermark);
        if self.log().is_ok_and(|log| log.config().compact && !log.config().delete) {
            return Err(ErrorCode::POLICY_VIOLATION);
        }
        if !(Offset(0)..=high_watermark).contains(&offset) {
            return Err(ErrorCode::OFFSET_OUT_OF_RANGE);
        }
        self.raise_start(offset).await?;
        Ok(offset)
    }

    pub(super) async fn raise_start(self: &Rc<Self>, offset: Offset) -> Result<(), ErrorCode> {
        let chores = self.chores.lock().await;
        // The log may have been cut meanwhile.
        let save = self.log()?.delete_before(offset.min(self.high_watermark()));
        let saved = self.home.volume.files.run(save).await;
        drop(chores);
        self.wake_all();
        self.check_retention();
        saved.map_err(|error| self.write_failed(&error))
    }
}
