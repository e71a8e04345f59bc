//! Mending a damaged log with the batches of other replicas, and rebuilding its damaged indexes.
//!
//! Nothing intact is given up for this, and any replica can lend what it has. So it is safe in
//! every role, and replicas that are damaged in different places mend each other.

use std::cell::Cell;
use std::ops::RangeInclusive;
use std::rc::Rc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use spliceway_protocol::{BrokerId, ErrorCode, LeaderEpoch, Offset};
use spliceway_storage::{Abort, CleaningError, Flaw, Log, Repair, RepairError, Repaired, Roll};

use super::Partition;
use super::checking::EVERYWHERE;
use crate::engine;
use crate::follower::{borrow, doubt};

/// The pause after an attempt that leaves damage doubles from the first of these to the second.
const MIN_PAUSE: Duration = Duration::from_millis(100);
const MAX_PAUSE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Health {
    /// The first and the last offset that are yet to be checked.
    pub(super) suspect: Cell<Option<(Offset, Offset)>>,
    /// The leadership whose leader has found the gaps in its log to be no damage.
    pub(super) trusts_gaps: Cell<Option<LeaderEpoch>>,
    /// At the last attempt, every other replica answered, and none could help.
    is_beyond_repair: Cell<bool>,
}

/// Why a segment is still damaged.
#[derive(PartialEq, Eq)]
enum Setback {
    NoCopy,
    Passing,
}

impl From<ErrorCode> for Setback {
    fn from(_: ErrorCode) -> Self {
        Self::Passing
    }
}

impl Partition {
    /// Reports the flaws that are `new`, and starts whatever the log needs.
    pub(super) fn heal(self: &Rc<Self>, new: &[Flaw]) {
        for flaw in new {
            tracing::error!("{} cannot serve some records until it is repaired: {flaw}", self.name);
        }
        if !new.is_empty() {
            self.health.is_beyond_repair.set(false);
            self.replica.borrow_mut().step_down();
        }
        if self.needs_healing() {
            self.start(|partition| &partition.healer, Self::keep_healing);
        }
    }

    /// For a log that has just been opened.
    pub(super) fn heal_known(self: &Rc<Self>) {
        let flaws = self.log().map(|log| log.flaws().cloned().collect::<Vec<_>>());
        self.heal(&flaws.unwrap_or_default());
    }

    /// Checks the whole log, and waits while what is damaged may yet be repaired.
    pub async fn await_repairs(self: &Rc<Self>) -> Result<(), ErrorCode> {
        self.check(EVERYWHERE).await?;
        while self.needs_healing() && !self.health.is_beyond_repair.get() {
            engine::sleep(MIN_PAUSE).await;
            self.check_leader()?;
        }
        // A rebuild takes the log away for a moment.
        drop(self.appending.lock().await);
        self.check_leader()
    }

    pub fn is_damaged(&self) -> bool {
        self.log().is_ok_and(|log| log.has_flaws() || log.needs_rebuild())
    }

    fn needs_healing(&self) -> bool {
        self.is_damaged() && !self.shard.is_stopping()
    }

    async fn keep_healing(self: &Rc<Self>) {
        let mut pause = MIN_PAUSE;
        while self.needs_healing() {
            let outcome = self.repair_all().await;
            self.note_outcome(&outcome);
            let _out_of_service = self.rebuild().await;
            if self.needs_healing() {
                engine::sleep(pause).await;
                pause = MAX_PAUSE.min(2 * pause);
            }
        }
    }

    fn note_outcome(&self, outcome: &Result<(), Setback>) {
        let has_no_copy = *outcome == Err(Setback::NoCopy);
        let log = self.log().ok().filter(|_| has_no_copy);
        for gap in log.map(|mut log| log.accept_gaps()).unwrap_or_default() {
            tracing::warn!("{gap}: unless the topic was once compacted, those records are lost");
            self.home.volume.checkpoint_changed.notify_one();
        }
        let is_lost = has_no_copy && self.log().is_ok_and(|log| log.has_flaws());
        if !self.health.is_beyond_repair.replace(is_lost) && is_lost {
            tracing::error!(
                "{} is damaged, and no other replica has a good copy. It serves the rest: restore \
                 the segment from a backup, or delete the records up to the end of the damage",
                self.name
            );
        }
        let flaws_end = self.log().ok().and_then(|log| Some(log.flaws().last()?.offsets.end));
        let image = self.shard.catalog().image.clone();
        let abdication = |end| self.replica.borrow_mut().abdicate(end, |id| image.is_active(id));
        if let Some(record) = flaws_end.filter(|_| outcome.is_err()).and_then(abdication) {
            self.shard.node.cluster.propose(record);
        }
    }

    /// Tries each damaged segment once.
    async fn repair_all(self: &Rc<Self>) -> Result<(), Setback> {
        if self.log()?.needs_roll_to_repair() {
            let _appending = self.appending.lock().await;
            self.roll(Roll::run).await.map_err(|refused| refused.code)?;
        }
        let damage_end = self.log()?.flaws().last().map(|flaw| flaw.offsets.end);
        if damage_end.is_some() && self.log()?.is_dirty() {
            self.flush_fully().await?;
        }
        let _cleaning = self.cleaning.lock().await;
        let (abort, mut from, mut outcome) = (Abort::default(), Offset(0), Ok(()));
        self.pass.set(Some(abort.clone()));
        loop {
            let next = self.log()?.begin_repair(from, abort.clone());
            let Some((repair, end)) = next else { return outcome };
            match self.repair(repair, from..=end + -1, &abort).await {
                Err(Setback::NoCopy) if outcome.is_err() => {}
                Err(setback) => outcome = Err(setback),
                Ok(()) => {}
            }
            from = end;
        }
    }

    async fn repair(
        self: &Rc<Self>,
        mut repair: Repair,
        offsets: RangeInclusive<Offset>,
        abort: &Abort,
    ) -> Result<(), Setback> {
        let volume = &self.home.volume;
        let repaired = loop {
            let step;
            (step, repair) = match repair.wanted() {
                Some(offset) => self.fill(repair, offset, abort).await,
                None => {
                    volume
                        .repairs
                        .run(move || (repair.finish().map(Some).map_err(Into::into), repair))
                        .await
                }
            };
            match step {
                Ok(None) => {}
                Ok(Some(repaired)) => break repaired,
                Err(failure) => {
                    let abandoned = volume.repairs.run(move || repair.abandon()).await;
                    abandoned.unwrap_or_else(|error| self.complain(&error));
                    return Err(self.setback(failure, offsets));
                }
            }
        };
        let Repaired { replacement, outcome } = repaired;
        if self.install(replacement, &volume.repairs.turn().await, abort).await? {
            self.log()?.finish_repair(outcome);
            volume.repairs_done.fetch_add(1, Ordering::Relaxed);
            volume.checkpoint_changed.notify_one();
            tracing::info!("repaired a segment of {}", self.name);
        }
        Ok(())
    }

    /// Gives `repair` the batches from `offset` on, of the first other replica that has them.
    async fn fill(
        &self,
        mut repair: Repair,
        offset: Offset,
        abort: &Abort,
    ) -> (Result<Option<Repaired>, Failure>, Repair) {
        let mut setback = Setback::NoCopy;
        for lender in self.lenders() {
            let is_active = self.shard.catalog().image.is_active(lender) && !abort.is_raised();
            let loan =
                if is_active { borrow(&self.shard, lender, self.id, offset).await } else { None };
            let Some(bytes) = loan else {
                setback = Setback::Passing;
                continue;
            };
            if bytes.is_empty() {
                continue;
            }
            let supplied;
            (supplied, repair) =
                self.home.volume.repairs.run(move || (repair.supply(bytes), repair)).await;
            match supplied {
                Ok(()) => return (Ok(None), repair),
                Err(RepairError::Failed(error)) => {
                    // Its consumers need not wait for what keeps this replica from healing.
                    self.replica.borrow_mut().step_down();
                    return (Err(error.into()), repair);
                }
                Err(error @ RepairError::Unfit(_)) => {
                    self.complain(&format_args!("broker {lender} cannot repair it: {error}"));
                    self.cast_doubt(lender, offset, None);
                }
            }
        }
        (Err(Failure::Unsupplied(setback)), repair)
    }

    /// The other replicas, those in sync first.
    fn lenders(&self) -> Vec<BrokerId> {
        let replica = self.replica();
        let mut others = replica.state().replicas.clone();
        others.retain(|id| *id != self.shard.node.id);
        others.sort_by_key(|id| !replica.state().isr.contains(id));
        others
    }

    fn setback(&self, failure: Failure, offsets: RangeInclusive<Offset>) -> Setback {
        match failure {
            // Until the broker is registered, it does not know the other replicas.
            Failure::Unsupplied(_) if self.replica().state().replicas.is_empty() => {}
            Failure::Unsupplied(setback) => return setback,
            Failure::Copying(CleaningError::Aborted) => {}
            Failure::Copying(CleaningError::Storage(error)) => {
                self.read_failed(&error, offsets);
            }
        }
        Setback::Passing
    }

    /// Asks `sender` to check what it has from `offset` on. If that is intact, the gaps in it are
    /// trusted for the rest of the leadership `epoch`.
    pub(super) fn cast_doubt(&self, sender: BrokerId, offset: Offset, epoch: Option<LeaderEpoch>) {
        let Ok(partition) = self.shard.partition(self.home.route.key) else { return };
        partition.start(
            |partition| &partition.doubter,
            async move |it| {
                if doubt(&it.shard, sender, it.id, offset).await && epoch.is_some() {
                    it.health.trusts_gaps.set(epoch);
                }
                engine::sleep(super::RETRY_AFTER).await;
            },
        );
    }

    /// Opens the log again without its damaged indexes, which recovery then makes anew.
    async fn rebuild(self: &Rc<Self>) -> Result<(), ErrorCode> {
        if !self.log()?.needs_rebuild() {
            return Ok(());
        }
        self.abort_cleaning();
        let idle = self.idle().await;
        if self.log()?.needs_rebuild() {
            self.reopen(Log::rebuild).await?;
            self.home.volume.repairs_done.fetch_add(1, Ordering::Relaxed);
            tracing::info!("rebuilt the indexes and snapshots of {}", self.name);
        }
        if self.replica().is_leader() {
            self.log()?.begin_epoch(self.leader_epoch());
        }
        drop(idle);
        self.wake_all();
        self.schedule_flush();
        Ok(())
    }
}

enum Failure {
    Unsupplied(Setback),
    Copying(CleaningError),
}

impl From<CleaningError> for Failure {
    fn from(error: CleaningError) -> Self {
        Self::Copying(error)
    }
}
