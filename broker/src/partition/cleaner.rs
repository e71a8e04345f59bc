//! Compaction. A pass has its volume's cleaner lane to itself, and stands in the way of the
//! partition's other work only while it installs a segment.

use std::rc::Rc;

use spliceway_protocol::ErrorCode;
use spliceway_storage::{
    Abort, Cleaning, CleaningError, CleaningLimits, CleaningStep, Filth, Replacement, Roll,
    StorageError,
};

use super::Partition;
use super::checking::EVERYWHERE;
use crate::engine::now_ms;
use crate::shard::Shard;
use crate::volume::{Turn, Volume};

/// Compacts a shard's logs on one volume, the filthiest first, until none is due or none succeeds.
pub async fn clean_due(shard: &Shard, volume: &Volume) {
    let mut progress = true;
    while std::mem::take(&mut progress) {
        let here = shard.partitions().into_iter().filter(|it| it.home.volume.index == volume.index);
        let mut due: Vec<_> = here.filter_map(|it| Some((it.filth()?, it))).collect();
        due.sort_by(|(a, _), (b, _)| b.partial_cmp(a).expect("a dirty ratio is a number"));
        for (_, partition) in due {
            progress |= partition.clean().await == Ok(true);
        }
    }
}

impl Partition {
    /// Closes, in the background, an active segment that `max.compaction.lag.ms` wants cleaned.
    pub fn check_compaction_lag(self: &Rc<Self>) {
        if self.needs_roll_to_clean() {
            self.start(
                |partition| &partition.lag_roller,
                async |partition| {
                    let _appending = partition.appending.lock().await;
                    if partition.needs_roll_to_clean() && partition.roll(Roll::run).await.is_ok() {
                        partition.schedule_flush();
                    }
                },
            );
        }
    }

    /// Tells the pass in progress, if there is one, to end. It then lets go of `cleaning`.
    pub(super) fn abort_cleaning(&self) {
        self.pass.take().iter().for_each(Abort::raise);
    }

    fn needs_roll_to_clean(&self) -> bool {
        self.log().is_ok_and(|log| log.needs_roll_to_clean(now_ms()))
    }

    fn filth(&self) -> Option<Filth> {
        let log = self.log().ok().filter(|_| !self.shard.is_stopping())?;
        log.filth(self.high_watermark(), now_ms())
    }

    /// Runs one pass, if that is still due when its turn comes. True if it reached its end.
    async fn clean(&self) -> Result<bool, ErrorCode> {
        let turn = self.home.volume.cleaner.turn().await;
        let _cleaning = self.cleaning.lock().await;
        let abort = Abort::default();
        let Some(mut cleaning) = self.begin_cleaning(&abort) else {
            return Ok(false);
        };
        loop {
            // The pass comes back only if it goes on, so that its table is freed off the shard.
            let run = move || {
                let step = cleaning.run();
                let goes_on = matches!(step, Ok(CleaningStep::Replace(_)));
                (step, goes_on.then_some(cleaning))
            };
            let (step, rest) = turn.run(run).await;
            match step {
                Ok(CleaningStep::Replace(copy)) => _ = self.install(copy, &turn, &abort).await?,
                Ok(CleaningStep::Done(cleaned)) => {
                    self.log()?.finish_cleaning(cleaned);
                    self.home.volume.checkpoint_changed.notify_one();
                    return Ok(true);
                }
                Err(CleaningError::Aborted) => {}
                Err(CleaningError::Storage(error)) => self.cleaning_failed(&error)?,
            }
            match rest {
                Some(rest) => cleaning = rest,
                None => return Ok(false),
            }
        }
    }

    fn begin_cleaning(&self, abort: &Abort) -> Option<Cleaning> {
        if let Filth::Dirty(ratio) | Filth::Overdue(ratio) = self.filth()? {
            tracing::info!("compacting {}, which is {:.0}% dirty", self.name, ratio * 100.0);
        }
        let settings = &self.shard.node.settings;
        let limits = CleaningLimits {
            table_bytes: settings.log_cleaner_dedupe_buffer_size,
            bytes_per_second: settings.log_cleaner_io_max_bytes_per_second,
            max_decompressed_bytes: settings.max_decompressed_batch_bytes,
        };
        self.pass.set(Some(abort.clone()));
        let committed = self.high_watermark();
        self.log().ok()?.begin_cleaning(committed, now_ms(), limits, abort.clone())
    }

    /// False if the copy was no longer wanted.
    pub(super) async fn install(
        &self,
        copy: Replacement,
        turn: &Turn<'_>,
        abort: &Abort,
    ) -> Result<bool, ErrorCode> {
        let _chores = self.chores.lock().await;
        let install =
            if abort.is_raised() { copy.discard() } else { self.log()?.begin_install(copy) };
        let installed = turn.run(move || install.run()).await;
        let Some(installed) = installed.map_err(|error| self.write_failed(&error))? else {
            return Ok(false);
        };
        self.log()?.finish_install(installed);
        Ok(true)
    }

    /// A failed copy has changed nothing, so the log stays in service.
    fn cleaning_failed(&self, error: &StorageError) -> Result<(), ErrorCode> {
        if error.is_shortage() || error.is_disk_full() {
            self.complain(error);
        } else {
            self.log()?.halt_cleaning();
            tracing::error!(
                "{} is not compacted again until a repair or the next start: {error}",
                self.name
            );
            self.home.volume.judge(error);
            self.suspect(EVERYWHERE);
        }
        Ok(())
    }
}
