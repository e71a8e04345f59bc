//! A partition's [`Replica`]: where leadership begins and ends, and its decisions take effect.

use std::cell::{Cell, Ref};
use std::rc::Rc;

use spliceway_protocol::{ErrorCode, LeaderEpoch, Offset};
use spliceway_replication::{LogView, Moment, Replica};
use spliceway_storage::Log;

use super::Partition;
use crate::settings::Throttled;

fn view(log: &Log) -> LogView<'_> {
    LogView { start: log.start(), end: log.end(), synced: log.synced(), epochs: log.epochs() }
}

impl Partition {
    /// Not to be held across an `await`.
    #[inline]
    pub fn replica(&self) -> Ref<'_, Replica> {
        self.replica.borrow()
    }

    pub fn view<T>(&self, look: impl FnOnce(LogView<'_>) -> T) -> Result<T, ErrorCode> {
        Ok(look(view(&*self.log()?)))
    }

    /// What consumers may see: on every replica in sync, and synced there if the topic asks.
    #[inline]
    pub fn high_watermark(&self) -> Offset {
        self.replica().high_watermark()
    }

    pub fn leader_epoch(&self) -> LeaderEpoch {
        self.replica().state().leader_epoch
    }

    pub fn is_replicated(&self) -> bool {
        self.replica().state().replicas.len() > 1
    }

    /// Fences a request that assumes another leadership (KIP-320).
    pub fn check_epoch(&self, assumed: i32) -> Result<(), ErrorCode> {
        match (assumed, self.leader_epoch().0) {
            (-1, _) => Ok(()),
            (assumed, actual) if assumed < actual => Err(ErrorCode::FENCED_LEADER_EPOCH),
            (assumed, actual) if assumed > actual => Err(ErrorCode::UNKNOWN_LEADER_EPOCH),
            _ => Ok(()),
        }
    }

    pub fn throttled(&self) -> Throttled {
        self.throttled.get()
    }

    #[inline]
    pub(super) fn now(&self) -> Moment {
        self.shard.node.cluster.now()
    }

    /// Takes its settings and its state from the shard's catalog.
    pub fn refresh(self: &Rc<Self>) {
        let (catalog, index) = (self.shard.catalog().clone(), self.id.index);
        let Ok(topic) = catalog.by_id(self.id.topic) else { return };
        if topic.home(index).is_none_or(|home| home.route.key != self.home.route.key) {
            return;
        }
        self.set_config(&topic.log_config);
        self.throttled.set(topic.throttles.of(index));
        let Some(me) = self.shard.node.cluster.me(&catalog.image) else { return };
        let state = &topic.topic.partitions[index as usize];
        // The shard that it has come from may have had a newer catalog.
        if state.partition_epoch < self.replica().state().partition_epoch {
            return;
        }
        self.change(|replica, now| replica.on_state(now, me.incarnation(), state));
        if !self.replica().is_settling() {
            return;
        }
        match self.appending.try_lock() {
            Ok(_idle) => self.settle(),
            Err(_) => self.start(
                |partition| &partition.settler,
                async |partition| {
                    let _idle = partition.appending.lock().await;
                    partition.settle();
                },
            ),
        }
    }

    /// Takes up a new role, if one is due. The caller holds `appending`.
    #[inline]
    pub(super) fn settle(self: &Rc<Self>) {
        if !self.replica().is_settling() {
            return;
        }
        if self.update(|replica, now, log| replica.settle(now, log)).is_none() {
            return;
        }
        let leader = self.replica().following();
        match (leader, self.log()) {
            (Some(leader), Ok(_)) => self.shard.followers.follow(&self.shard, leader, self.clone()),
            (None, Ok(mut log)) if self.replica().is_leader() => {
                log.begin_epoch(self.leader_epoch())
            }
            _ => {}
        }
    }

    /// Tells the replica of an event, unless the log is out of service.
    #[inline]
    pub(super) fn update<T>(
        self: &Rc<Self>,
        event: impl FnOnce(&mut Replica, Moment, LogView<'_>) -> T,
    ) -> Option<T> {
        self.change(|replica, now| self.view(|log| event(replica, now, log)).ok())
    }

    /// Changes the replica, and acts on what that has changed.
    #[inline]
    fn change<T>(self: &Rc<Self>, edit: impl FnOnce(&mut Replica, Moment) -> T) -> T {
        let standing = |it: &Replica| (it.is_settling(), it.is_cut_off());
        let (mut replica, now) = (self.replica.borrow_mut(), self.now());
        let before = (replica.high_watermark(), standing(&replica));
        let result = edit(&mut replica, now);
        if let Ok(Some(record)) = self.view(|log| replica.proposal(now, log)) {
            self.shard.node.cluster.propose(record);
        }
        let (high_watermark, (is_settling, is_cut_off)) =
            (replica.high_watermark(), standing(&replica));
        drop(replica);

        self.answer_waiting();
        if high_watermark > before.0 {
            self.show_committed(before.0);
        }
        if (is_settling, is_cut_off) != before.1 {
            self.home.set_cut_off(is_cut_off);
            self.wake_all();
        }
        result
    }

    /// Tells long polls of the records from `from` to the high watermark, by their average size.
    fn show_committed(&self, from: Offset) {
        let (Ok(mut log), to) = (self.log(), self.high_watermark()) else { return self.wake_all() };
        let bytes = take_share(&self.uncommitted_bytes, to - from, log.end() - from);
        self.consumers.offer(bytes);
        self.unstable_bytes.update(|all| all + bytes);
        let (was_stable, stable) = (log.last_stable(from), log.last_stable(to));
        log.note_high_watermark(to);
        if stable > was_stable {
            self.stable_consumers.offer(take_share(
                &self.unstable_bytes,
                stable - was_stable,
                to - was_stable,
            ));
        }
        // Otherwise a follower's consumers would wait for the end of its long poll.
        if self.shard.node.settings.serves_from_followers() {
            self.followers.wake_all();
        }
    }
}

/// Takes from `bytes` what belongs to `part` of their `records`, and counts at least one.
fn take_share(bytes: &Cell<u64>, part: i64, records: i64) -> u64 {
    let share = (bytes.get() as f64 * part as f64 / records.max(1) as f64) as u64;
    bytes.update(|all| all.saturating_sub(share));
    share.max(1)
}
