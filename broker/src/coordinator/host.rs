//! One replica of a partition of an internal topic, and its machine while it leads.
//!
//! One append is in flight at a time, so that the log never has a later batch without an earlier,
//! and all that happens meanwhile shares the next.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::{Duration, Instant};

use slab::Slab;
use spliceway_protocol::{ErrorCode, LeaderEpoch};
use tokio::sync::watch;

use super::load::load;
use super::{Machine, Now, Position, Respond, Ticket};
use crate::engine::{self, Signal};
use crate::partition::Partition;

/// The pause before a partition is loaded again under the same leadership, after a failed append
/// and after a failed load.
const RELOAD_AFTER: Duration = Duration::from_secs(1);
const RETRY_LOAD_AFTER: Duration = Duration::from_secs(10);

pub struct Host<M: Machine> {
    pub partition: Rc<Partition>,
    active: RefCell<Option<Active<M>>>,
    changed: Signal,
    /// When the task will wake by itself.
    alarm: Cell<Option<Instant>>,
    retired: Cell<bool>,
}

/// A loaded machine, and the requests that wait for it.
pub struct Active<M: Machine> {
    pub machine: M,
    epoch: LeaderEpoch,
    committed: Position,
    /// Answers that wait for the log.
    held: Vec<(Position, Respond<()>)>,
    /// Requests that wait in the machine.
    tickets: Slab<Respond<M::Reply>>,
    /// Ends its tasks by being dropped.
    life: watch::Sender<()>,
}

impl<M: Machine> Active<M> {
    pub fn hold(&mut self, until: Position, release: Respond<()>) {
        if until <= self.committed {
            release(Ok(()));
        } else {
            self.held.push((until, release));
        }
    }

    /// Runs `task` once the log has committed up to `position`, for as long as this machine lives.
    pub fn spawn_after(&mut self, position: Position, task: impl Future<Output = ()> + 'static) {
        let mut life = self.life.subscribe();
        let task = async move {
            tokio::select! {
                biased;
                _ = life.changed() => {}
                () = task => {}
            }
        };
        self.hold(position, Box::new(|outcome| outcome.map_or((), |()| engine::spawn(task))));
    }

    pub fn issue_ticket(&mut self, respond: Respond<M::Reply>) -> Ticket {
        Ticket(self.tickets.insert(respond))
    }

    fn collect_replies(&mut self) {
        for (until, ticket, reply) in self.machine.take_replies() {
            let respond = self.tickets.remove(ticket.0);
            self.hold(until, Box::new(move |outcome| respond(outcome.map(|()| reply))));
        }
    }

    fn commit(&mut self, position: Position) {
        self.committed = position;
        let released = self.held.extract_if(.., |(until, _)| *until <= position);
        released.for_each(|(_, release)| release(Ok(())));
    }

    fn fail(mut self, error: ErrorCode) {
        self.held.drain(..).for_each(|(_, release)| release(Err(error)));
        self.tickets.drain().for_each(|respond| respond(Err(error)));
    }
}

impl<M: Machine> Host<M> {
    pub(super) fn new(partition: Rc<Partition>) -> Rc<Self> {
        Rc::new(Self {
            partition,
            active: RefCell::new(None),
            changed: Signal::default(),
            alarm: Cell::new(None),
            retired: Cell::new(false),
        })
    }

    pub(super) fn wake(&self) {
        self.changed.raise();
    }

    pub(super) fn retire(&self) {
        self.retired.set(true);
        self.wake();
    }

    /// The epoch in which this broker leads the partition, if it does.
    fn leadership(&self) -> Option<LeaderEpoch> {
        let leads = !self.retired.get() && self.partition.check_leader().is_ok();
        leads.then(|| self.partition.leader_epoch())
    }

    /// Lets `work` use the machine, and acts on what that has led to.
    pub fn with<T>(
        self: &Rc<Self>,
        work: impl FnOnce(&mut Active<M>) -> T,
    ) -> Result<T, ErrorCode> {
        let epoch = self.leadership().ok_or(ErrorCode::NOT_COORDINATOR)?;
        let mut active = self.active.borrow_mut();
        let active = active.as_mut().filter(|active| active.epoch == epoch);
        let active = active.ok_or(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS)?;
        active.machine.set_writable(self.partition.replica().state().has_min_isr());
        let result = work(active);
        active.collect_replies();
        M::follow_up(active, self);
        let is_sooner = |deadline| self.alarm.get().is_none_or(|alarm| deadline < alarm);
        if active.machine.has_batches() || active.machine.next_deadline().is_some_and(is_sooner) {
            self.wake();
        }
        Ok(result)
    }

    /// Like [`Self::with`], for a request that must be answered either way.
    pub fn serve<T, R: FnOnce(Result<T, ErrorCode>)>(
        self: &Rc<Self>,
        respond: R,
        work: impl FnOnce(&mut Active<M>, R),
    ) {
        let mut respond = Some(respond);
        let outcome = self.with(|active| work(active, respond.take().expect("it runs once")));
        if let (Err(error), Some(respond)) = (outcome, respond) {
            respond(Err(error));
        }
    }

    pub(super) async fn run(self: &Rc<Self>) {
        while !self.retired.get() {
            match self.leadership() {
                Some(epoch) => self.lead(epoch).await,
                None => self.changed.raised().await,
            }
        }
    }

    /// Loads and serves until the leadership ends or the log fails.
    async fn lead(self: &Rc<Self>, epoch: LeaderEpoch) {
        let (name, subject, began) = (&self.partition.name, M::SUBJECT, Instant::now());
        let machine = match load(&self.partition).await {
            _ if self.leadership() != Some(epoch) => return,
            Ok(machine) => machine,
            Err(error) => {
                tracing::error!("cannot load the {subject} of {name}: {error:#}");
                return self.pause(epoch, RETRY_LOAD_AFTER).await;
            }
        };
        let load_time = began.elapsed();
        let (committed, held, tickets, life) = Default::default();
        self.active.replace(Some(Active { machine, epoch, committed, held, tickets, life }));
        let error = loop {
            if let Err(error) = self.turn().await {
                break error;
            }
        };
        let still_leads = self.leadership() == Some(epoch);
        let answer = if still_leads {
            ErrorCode::COORDINATOR_NOT_AVAILABLE
        } else {
            ErrorCode::NOT_COORDINATOR
        };
        self.active.take().expect("only this task unloads").fail(answer);
        if still_leads {
            tracing::warn!(
                "the {subject} of {name} are unavailable: an append failed with {error}"
            );
            // A full disk must not keep the shard busy with replaying.
            self.pause(epoch, (4 * load_time).clamp(RELOAD_AFTER, RETRY_LOAD_AFTER)).await;
        }
    }

    /// Fires the timers and commits the records that are due, or else waits until some may be.
    async fn turn(self: &Rc<Self>) -> Result<(), ErrorCode> {
        let has_batches = self.with(|active| {
            active.machine.on_time(Now::read());
            self.alarm.set(active.machine.next_deadline());
            active.machine.has_batches()
        })?;
        if !has_batches {
            self.wait_until(self.alarm.get()).await;
            return Ok(());
        }
        M::hosts(self.partition.shard()).gathering.join(M::MAX_GATHERING).await;
        let batches = self.with(|active| active.machine.take_batches())?;
        let &(_, position) = batches.last().expect("only this task takes them");
        let timeout = M::commit_timeout(&self.partition.shard().node.settings);
        self.partition.append_own(batches.into_iter().map(|(batch, _)| batch), timeout).await?;
        self.with(|active| active.commit(position))
    }

    async fn wait_until(&self, deadline: Option<Instant>) {
        let Some(deadline) = deadline else { return self.changed.raised().await };
        tokio::select! {
            biased;
            () = self.changed.raised() => {}
            () = engine::sleep(deadline.saturating_duration_since(Instant::now())) => {}
        }
    }

    /// Ends early with the leadership.
    async fn pause(&self, epoch: LeaderEpoch, duration: Duration) {
        let end = Instant::now() + duration;
        while Instant::now() < end && self.leadership() == Some(epoch) {
            self.wait_until(Some(end)).await;
        }
    }
}
