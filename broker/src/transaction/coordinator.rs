//! The transactional ids of one partition of `__transaction_state`.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use spliceway_protocol::batch::{Batch, Marker};
use spliceway_protocol::messages::TxnTopic;
use spliceway_protocol::transaction::TransactionRecord;
use spliceway_protocol::{ErrorCode, Producer, ProducerId};

use super::entry::{Entry, Outcome, State};
use super::{Config, Ending, Request};
use crate::coordinator::{Journal, Now, Position, Ticket};

/// For about this long, a request waits for the markers of the transaction before it. Kafka sends
/// it back at once, and its client sleeps for far longer than markers take.
pub(super) const PATIENCE: Duration = Duration::from_millis(500);

/// What an id and a topic of a transaction are taken to cost, beside their strings.
const ID_BYTES: usize = 512;
const TOPIC_BYTES: usize = 64;

/// What the partitions of one transaction may take, so that its record fits the smallest segment.
pub(super) const MAX_TRANSACTION_BYTES: usize = 512 << 10;

/// The producer that is to go on, or `None` if the request must come again with a new producer id.
pub type Reply = Result<Option<Producer>, ErrorCode>;

/// Markers to write. The coordinator is to be told when all are committed.
#[derive(Debug, Clone)]
pub(super) struct Errand {
    pub id: Arc<str>,
    pub ending: Ending,
    pub topics: Vec<TxnTopic>,
}

pub(super) struct Slot {
    pub id: Arc<str>,
    pub entry: Entry,
    written: Position,
    /// The most that it has taken. Never lowered, so that transactions do not touch the budget.
    charged: usize,
}

struct Parked {
    ticket: Ticket,
    request: Request,
    new_id: Option<ProducerId>,
    since: Instant,
}

pub struct Coordinator {
    config: Arc<Config>,
    epoch: i32,
    pub(super) slots: HashMap<Arc<str>, Slot>,
    pub(super) is_writable: bool,
    /// Ids whose records are owed. Each is encoded only when the log can take it, so that many
    /// changes cost one record.
    changed: Vec<Arc<str>>,
    journal: Journal,
    last_deletion: Position,
    parked: BTreeMap<Arc<str>, Vec<Parked>>,
    next_patience_check: Option<Instant>,
    next_timeout_check: Option<Instant>,
    next_expiry_check: Option<Instant>,
    pub(super) replies: Vec<(Position, Ticket, Reply)>,
    /// Each waits for its decision to be committed.
    pub(super) errands: Vec<(Position, Errand)>,
}

impl Coordinator {
    /// Starts empty, as the leader of its partition in `epoch`.
    pub(super) fn new(config: Arc<Config>, epoch: i32) -> Self {
        Self {
            config,
            epoch,
            slots: HashMap::default(),
            is_writable: true,
            changed: Vec::new(),
            journal: Journal::default(),
            last_deletion: Position::default(),
            parked: BTreeMap::new(),
            next_patience_check: None,
            next_timeout_check: None,
            next_expiry_check: None,
            replies: Vec::new(),
            errands: Vec::new(),
        }
    }

    pub(super) fn apply(&mut self, record: TransactionRecord) {
        self.remove(&record.transactional_id);
        if let Some(entry) = record.value.and_then(Entry::from_stored) {
            self.insert(&record.transactional_id, entry);
        }
    }

    /// Takes up the transactions that the last coordinator left open or unfinished.
    pub(super) fn resume(&mut self, now: Now) {
        for id in self.ids_where(|_| true) {
            self.follow(now, &id);
        }
    }

    pub(super) fn handle(
        &mut self,
        now: Now,
        id: &str,
        ticket: Ticket,
        request: Request,
        new_id: Option<ProducerId>,
    ) {
        let reply = match self.decide(now, id, &request, new_id) {
            Ok(Outcome::Waits) => {
                return self.park(id, Parked { ticket, request, new_id, since: now.instant });
            }
            Ok(Outcome::NeedsId) => Ok(None),
            Ok(Outcome::Unchanged | Outcome::Changed) => {
                Ok(Some(self.slots[id].entry.next_producer()))
            }
            Err(error) => Err(error),
        };
        self.replies.push((self.written(id), ticket, reply));
    }

    fn decide(
        &mut self,
        now: Now,
        id: &str,
        request: &Request,
        new_id: Option<ProducerId>,
    ) -> Result<Outcome, ErrorCode> {
        // A failed append costs a reload, so it is not tried.
        if !self.is_writable && !matches!(request, Request::Verify { .. }) {
            return Err(ErrorCode::COORDINATOR_NOT_AVAILABLE);
        }
        let outcome = match (self.slots.get_mut(id), request, new_id) {
            (Some(slot), ..) if matches!(slot.entry.state, State::Prepared { .. }) => {
                return Ok(Outcome::Waits);
            }
            (Some(slot), ..) => {
                slot.check_room(&self.config, request)?;
                slot.entry.handle(now.epoch_ms, request, new_id)?
            }
            (None, Request::Init { .. }, _)
                if !self.config.budget.has_room(ID_BYTES + id.len()) =>
            {
                return Err(ErrorCode::POLICY_VIOLATION);
            }
            (None, Request::Init { .. }, None) => Outcome::NeedsId,
            (None, &Request::Init { timeout_ms, .. }, Some(new_id)) => {
                self.insert(id, Entry::new(new_id, timeout_ms, now.epoch_ms));
                Outcome::Changed
            }
            (None, ..) => return Err(ErrorCode::INVALID_PRODUCER_ID_MAPPING),
        };
        if matches!(outcome, Outcome::Changed | Outcome::Waits) {
            self.note_change(now, id);
        }
        Ok(outcome)
    }

    fn park(&mut self, id: &str, parked: Parked) {
        self.next_patience_check.get_or_insert(parked.since + PATIENCE);
        self.parked.entry(self.slots[id].id.clone()).or_default().push(parked);
    }

    /// To be called once an errand's markers are committed, and again later if it says no.
    pub(super) fn complete(&mut self, now: Now, id: &str) -> bool {
        if !self.is_writable {
            return false;
        }
        let slot = self.slots.get_mut(id).expect("an id is not forgotten in a transaction");
        slot.entry.complete(now.epoch_ms);
        self.note_change(now, id);
        for Parked { ticket, request, new_id, .. } in self.parked.remove(id).unwrap_or_default() {
            self.handle(now, id, ticket, request, new_id);
        }
        true
    }

    /// How far the log must have committed before anything is said about this id.
    pub(super) fn written(&self, id: &str) -> Position {
        self.slots.get(id).map_or(self.last_deletion, |slot| slot.written)
    }

    fn note_change(&mut self, now: Now, id: &str) {
        let slot = self.slots.get_mut(id).expect("it has changed");
        if slot.written <= self.journal.end() {
            self.changed.push(slot.id.clone());
            slot.written = self.journal.end().plus(self.changed.len());
        }
        slot.account(&self.config);
        self.follow(now, id);
    }

    /// Arranges for whatever must happen next to an id.
    fn follow(&mut self, now: Now, id: &str) {
        let Slot { id, entry, written, .. } = &self.slots[id];
        self.next_expiry_check.get_or_insert(now.instant + self.config.expiry_check_interval);
        match entry.state {
            State::Ongoing => {
                _ = self
                    .next_timeout_check
                    .get_or_insert(now.instant + self.config.timeout_check_interval)
            }
            State::Prepared { commit, .. } => {
                let marker = Marker { committed: commit, coordinator_epoch: self.epoch };
                let ending =
                    Ending { producer: entry.producer, marker, raises_epoch: entry.raises_epoch };
                self.errands.push((
                    *written,
                    Errand { id: id.clone(), ending, topics: entry.topics.clone() },
                ));
            }
            State::Empty | State::Complete { .. } => {}
        }
    }

    pub(super) fn first_deadline(&self) -> Option<Instant> {
        [self.next_patience_check, self.next_timeout_check, self.next_expiry_check]
            .into_iter()
            .flatten()
            .min()
    }

    pub(super) fn fire_timers(&mut self, now: Now) {
        let is_due =
            |deadline: &mut Option<Instant>| deadline.take_if(|at| *at <= now.instant).is_some();
        if is_due(&mut self.next_patience_check) {
            self.dismiss_parked(now);
        }
        if is_due(&mut self.next_timeout_check) {
            self.abort_timed_out(now);
        }
        if is_due(&mut self.next_expiry_check) {
            self.forget_expired(now);
        }
    }

    fn dismiss_parked(&mut self, now: Now) {
        self.parked.retain(|_, parked| {
            for late in parked.extract_if(.., |it| it.since + PATIENCE <= now.instant) {
                self.replies.push((
                    Position::default(),
                    late.ticket,
                    Err(ErrorCode::CONCURRENT_TRANSACTIONS),
                ));
            }
            !parked.is_empty()
        });
        self.next_patience_check =
            self.parked.values().map(|parked| parked[0].since + PATIENCE).min();
    }

    fn abort_timed_out(&mut self, now: Now) {
        for id in self.ids_where(|entry| entry.state == State::Ongoing) {
            let entry = &mut self.slots.get_mut(&id).expect("it was just seen").entry;
            if self.is_writable
                && now.epoch_ms.saturating_sub(entry.started_ms) > entry.timeout_ms.into()
            {
                tracing::info!(
                    "aborting the transaction of {id:?}, which has run for over {} ms",
                    entry.timeout_ms
                );
                entry.fence();
                entry.updated_ms = now.epoch_ms;
                self.note_change(now, &id);
            } else {
                self.follow(now, &id);
            }
        }
    }

    fn forget_expired(&mut self, now: Now) {
        let quiet_since_ms = now.epoch_ms - self.config.id_expiration.as_millis() as i64;
        let is_expired = |entry: &Entry| {
            matches!(entry.state, State::Empty | State::Complete { .. })
                && entry.updated_ms <= quiet_since_ms
        };
        for id in self.ids_where(|entry| self.is_writable && is_expired(entry)) {
            self.remove(&id);
            self.changed.push(id);
            self.last_deletion = self.journal.end().plus(self.changed.len());
        }
        self.slots.shrink_to(2 * self.slots.len());
        self.next_expiry_check =
            (!self.slots.is_empty()).then(|| now.instant + self.config.expiry_check_interval);
    }

    /// In order, so that the same events always give the same log.
    fn ids_where(&self, is_wanted: impl Fn(&Entry) -> bool) -> Vec<Arc<str>> {
        let wanted = self.slots.values().filter(|slot| is_wanted(&slot.entry));
        let mut ids = Vec::from_iter(wanted.map(|slot| slot.id.clone()));
        ids.sort_unstable();
        ids
    }

    fn insert(&mut self, id: &str, entry: Entry) {
        let mut slot = Slot { id: id.into(), entry, written: Position::default(), charged: 0 };
        slot.account(&self.config);
        self.slots.insert(slot.id.clone(), slot);
    }

    fn remove(&mut self, id: &str) {
        self.slots.remove(id).inspect(|slot| self.config.budget.resize(slot.charged, 0));
    }

    pub(super) fn owes_records(&self) -> bool {
        !self.changed.is_empty()
    }

    pub(super) fn take_records(&mut self) -> Vec<(Batch, Position)> {
        for id in self.changed.drain(..) {
            let entry = self.slots.get(&id).map(|slot| &slot.entry);
            let record = TransactionRecord {
                transactional_id: id.to_string(),
                value: entry.map(Entry::to_stored),
            };
            self.journal.write(entry.map_or(-1, |entry| entry.updated_ms), |key, value| {
                record.encode_key(key);
                record.encode_value(value);
            });
            self.journal.allow_break();
        }
        self.journal.take()
    }
}

impl Slot {
    fn bytes(&self) -> usize {
        ID_BYTES + self.id.len() + weight(&self.entry.topics)
    }

    fn account(&mut self, config: &Config) {
        let bytes = self.bytes().max(self.charged);
        config.budget.resize(mem::replace(&mut self.charged, bytes), bytes);
    }

    fn check_room(&self, config: &Config, request: &Request) -> Result<(), ErrorCode> {
        let Request::Add { topics, .. } = request else { return Ok(()) };
        let bytes = self.bytes() + weight(topics);
        let fits = bytes <= MAX_TRANSACTION_BYTES
            && config.budget.has_room(bytes.saturating_sub(self.charged));
        (fits || self.entry.includes(topics)).then_some(()).ok_or(ErrorCode::POLICY_VIOLATION)
    }
}

fn weight(topics: &[TxnTopic]) -> usize {
    topics.iter().map(|it| TOPIC_BYTES + it.name.len() + size_of_val(&it.partitions[..])).sum()
}

impl Drop for Coordinator {
    fn drop(&mut self) {
        self.config.budget.resize(self.slots.values().map(|slot| slot.charged).sum(), 0);
    }
}
