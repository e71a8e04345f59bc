//! One transactional id: its producer, its current transaction, and what each request does to them.

use spliceway_protocol::messages::TxnTopic;
use spliceway_protocol::transaction::StoredTransaction;
use spliceway_protocol::{ErrorCode, Producer, ProducerId};

/// The last epoch that a producer gets. The one after it is kept for fencing that producer.
const LAST_EPOCH: i16 = i16::MAX - 1;

/// The generation of the protocol in which every transaction has its own epoch.
pub(super) const EPOCH_PER_TRANSACTION: i16 = 2;

#[derive(Debug, Clone, PartialEq)]
pub enum Request {
    /// Starts a producer. One that is recovering says who it was (KIP-360).
    Init {
        timeout_ms: i32,
        was: Option<Producer>,
    },
    Add {
        producer: Producer,
        topics: Vec<TxnTopic>,
    },
    /// Asks whether the transaction has these partitions.
    Verify {
        producer: Producer,
        topics: Vec<TxnTopic>,
    },
    End {
        producer: Producer,
        commit: bool,
        raises_epoch: bool,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    Empty,
    Ongoing,
    /// The outcome is decided, and markers are being written.
    Prepared {
        commit: bool,
        next_id: Option<ProducerId>,
    },
    Complete {
        commit: bool,
    },
}

impl State {
    /// With Kafka's names, in the order of their codes in the log.
    pub const ALL: [(Self, &str); 6] = [
        (Self::Empty, "Empty"),
        (Self::Ongoing, "Ongoing"),
        (Self::Prepared { commit: true, next_id: None }, "PrepareCommit"),
        (Self::Prepared { commit: false, next_id: None }, "PrepareAbort"),
        (Self::Complete { commit: true }, "CompleteCommit"),
        (Self::Complete { commit: false }, "CompleteAbort"),
    ];

    fn code(self) -> usize {
        match self {
            Self::Empty => 0,
            Self::Ongoing => 1,
            Self::Prepared { commit, .. } => 3 - usize::from(commit),
            Self::Complete { commit } => 5 - usize::from(commit),
        }
    }

    pub fn name(self) -> &'static str {
        Self::ALL[self.code()].1
    }
}

/// What came of a request that was not refused. The answer is [`Entry::next_producer`].
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Outcome {
    Unchanged,
    Changed,
    /// It is to be made again after the markers of the transaction in its way, which it has aborted
    /// if that was still open.
    Waits,
    /// It is to be made again with a producer id that nobody has had.
    NeedsId,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Entry {
    pub producer: Producer,
    /// Who may have missed that it has become `producer`, and may ask again.
    predecessor: Option<Producer>,
    previous_id: Option<ProducerId>,
    pub timeout_ms: i32,
    pub state: State,
    /// Sorted, and so is each one's partitions.
    pub topics: Vec<TxnTopic>,
    pub raises_epoch: bool,
    pub started_ms: i64,
    pub updated_ms: i64,
}

impl Entry {
    pub fn new(id: ProducerId, timeout_ms: i32, now_ms: i64) -> Self {
        Self {
            producer: Producer { id, epoch: 0 },
            predecessor: None,
            previous_id: None,
            timeout_ms,
            state: State::Empty,
            topics: Vec::new(),
            raises_epoch: false,
            started_ms: -1,
            updated_ms: now_ms,
        }
    }

    /// Who writes the next transaction.
    pub fn next_producer(&self) -> Producer {
        match self.state {
            State::Prepared { next_id: Some(id), .. } => Producer { id, epoch: 0 },
            _ => self.producer,
        }
    }

    /// Not to be called while markers are being written. Changes nothing if it fails.
    pub fn handle(
        &mut self,
        now_ms: i64,
        request: &Request,
        new_id: Option<ProducerId>,
    ) -> Result<Outcome, ErrorCode> {
        let outcome = match *request {
            Request::Init { timeout_ms, was } => self.init(timeout_ms, was, new_id),
            Request::Add { producer, ref topics } => self.add(now_ms, producer, topics),
            Request::Verify { producer, ref topics } => self.verify(producer, topics),
            Request::End { producer, commit, raises_epoch } => {
                self.end(now_ms, producer, commit, raises_epoch, new_id)
            }
        }?;
        if matches!(outcome, Outcome::Changed | Outcome::Waits) {
            self.updated_ms = now_ms;
        }
        Ok(outcome)
    }

    fn init(
        &mut self,
        timeout_ms: i32,
        was: Option<Producer>,
        new_id: Option<ProducerId>,
    ) -> Result<Outcome, ErrorCode> {
        let is_retry = was.is_some() && was == self.predecessor && self.state != State::Ongoing;
        if was.is_some_and(|was| was != self.producer) && !is_retry {
            return Err(ErrorCode::PRODUCER_FENCED);
        }
        if self.state == State::Ongoing {
            self.fence();
            self.predecessor = was;
            return Ok(Outcome::Waits);
        }
        let raise = i16::from(!is_retry);
        if self.producer.epoch > LAST_EPOCH - raise {
            let Some(id) = new_id else { return Ok(Outcome::NeedsId) };
            self.take_id(id);
        } else {
            self.producer.epoch += raise;
        }
        (self.predecessor, self.timeout_ms) = (was, timeout_ms);
        (self.state, self.started_ms) = (State::Empty, -1);
        Ok(Outcome::Changed)
    }

    fn take_id(&mut self, id: ProducerId) {
        self.previous_id = Some(self.producer.id);
        self.producer = Producer { id, epoch: 0 };
    }

    fn check_producer(&self, producer: Producer) -> Result<(), ErrorCode> {
        if producer.id != self.producer.id {
            Err(ErrorCode::INVALID_PRODUCER_ID_MAPPING)
        } else if producer.epoch != self.producer.epoch || producer.epoch > LAST_EPOCH {
            Err(ErrorCode::PRODUCER_FENCED)
        } else {
            Ok(())
        }
    }

    fn add(
        &mut self,
        now_ms: i64,
        producer: Producer,
        topics: &[TxnTopic],
    ) -> Result<Outcome, ErrorCode> {
        self.check_producer(producer)?;
        if self.state != State::Ongoing {
            (self.state, self.started_ms) = (State::Ongoing, now_ms);
        } else if self.includes(topics) {
            return Ok(Outcome::Unchanged);
        }
        for new in topics.iter().filter(|topic| !topic.partitions.is_empty()) {
            let at = self.find(&new.name).unwrap_or_else(|at| {
                self.topics.insert(at, TxnTopic { name: new.name.clone(), partitions: Vec::new() });
                at
            });
            let partitions = &mut self.topics[at].partitions;
            for &index in &new.partitions {
                _ = partitions
                    .binary_search(&index)
                    .inspect_err(|&at| partitions.insert(at, index));
            }
        }
        Ok(Outcome::Changed)
    }

    fn verify(&self, producer: Producer, topics: &[TxnTopic]) -> Result<Outcome, ErrorCode> {
        self.check_producer(producer)?;
        self.includes(topics).then_some(Outcome::Unchanged).ok_or(ErrorCode::TRANSACTION_ABORTABLE)
    }

    fn find(&self, topic: &str) -> Result<usize, usize> {
        self.topics.binary_search_by(|it| it.name.as_str().cmp(topic))
    }

    pub fn includes(&self, topics: &[TxnTopic]) -> bool {
        topics.iter().all(|topic| {
            let known = self.find(&topic.name).map_or(&[][..], |at| &self.topics[at].partitions);
            topic.partitions.iter().all(|index| known.binary_search(index).is_ok())
        })
    }

    fn end(
        &mut self,
        now_ms: i64,
        producer: Producer,
        commit: bool,
        raises_epoch: bool,
        new_id: Option<ProducerId>,
    ) -> Result<Outcome, ErrorCode> {
        let is_retry = if raises_epoch {
            self.raises_epoch && self.follows(producer)
        } else {
            producer == self.producer
        };
        if let (State::Complete { commit: committed }, true) = (self.state, is_retry) {
            return if commit == committed {
                self.repeat_end(new_id)
            } else {
                Err(ErrorCode::INVALID_TXN_STATE)
            };
        }
        self.check_producer(producer)?;
        // A producer whose writes add partitions cannot always know whether one has.
        if self.state != State::Ongoing && (commit || !raises_epoch) {
            return Err(ErrorCode::INVALID_TXN_STATE);
        }
        let needs_id = raises_epoch && producer.epoch == LAST_EPOCH;
        if needs_id && new_id.is_none() {
            return Ok(Outcome::NeedsId);
        }
        if self.state != State::Ongoing {
            self.started_ms = now_ms;
        }
        self.prepare(commit, raises_epoch, new_id.filter(|_| needs_id));
        Ok(Outcome::Changed)
    }

    /// Whether the present epoch comes straight after that of `producer`.
    fn follows(&self, producer: Producer) -> bool {
        match producer.id == self.producer.id {
            true => producer.epoch.checked_add(1) == Some(self.producer.epoch),
            false => {
                Some(producer.id) == self.previous_id
                    && (producer.epoch, self.producer.epoch) == (LAST_EPOCH, 0)
            }
        }
    }

    /// A transaction that timed out in the last epoch has left its producer none to go on with.
    fn repeat_end(&mut self, new_id: Option<ProducerId>) -> Result<Outcome, ErrorCode> {
        if self.producer.epoch <= LAST_EPOCH {
            return Ok(Outcome::Unchanged);
        }
        let Some(id) = new_id else { return Ok(Outcome::NeedsId) };
        self.take_id(id);
        Ok(Outcome::Changed)
    }

    fn prepare(&mut self, commit: bool, raises_epoch: bool, next_id: Option<ProducerId>) {
        if raises_epoch {
            self.predecessor = Some(self.producer);
            self.producer.epoch = self.producer.epoch.saturating_add(1);
        }
        (self.state, self.raises_epoch) = (State::Prepared { commit, next_id }, raises_epoch);
    }

    /// Aborts the open transaction, in a way that ends its producer's epoch.
    pub fn fence(&mut self) {
        self.prepare(false, true, None);
    }

    /// To be called once every partition has its marker.
    pub fn complete(&mut self, now_ms: i64) {
        let State::Prepared { commit, next_id } = self.state else {
            unreachable!("markers follow a decision")
        };
        next_id.into_iter().for_each(|id| self.take_id(id));
        (self.state, self.updated_ms) = (State::Complete { commit }, now_ms);
        self.topics.clear();
    }

    /// `None` for a state that only stands for an id that is being forgotten.
    pub fn from_stored(stored: StoredTransaction) -> Option<Self> {
        let (mut state, _) = *State::ALL.get(usize::try_from(stored.status).ok()?)?;
        if let State::Prepared { next_id, .. } = &mut state {
            *next_id = ProducerId::from_wire(stored.next_producer_id);
        }
        let mut topics = stored.topics.unwrap_or_default();
        topics.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        topics.iter_mut().for_each(|topic| topic.partitions.sort_unstable());
        let mut entry = Self {
            producer: Producer::new(stored.producer_id, stored.producer_epoch),
            predecessor: None,
            previous_id: ProducerId::from_wire(stored.previous_producer_id),
            timeout_ms: stored.timeout_ms,
            state,
            topics,
            raises_epoch: stored.client_transaction_version >= EPOCH_PER_TRANSACTION,
            started_ms: stored.start_timestamp,
            updated_ms: stored.last_update_timestamp,
        };
        // The log does not name it, but an end that raised the epoch has only one.
        let has_ended = matches!(state, State::Prepared { .. } | State::Complete { .. });
        if has_ended && entry.raises_epoch && entry.producer.epoch > 0 {
            entry.predecessor =
                Some(Producer { epoch: entry.producer.epoch - 1, ..entry.producer });
        }
        Some(entry)
    }

    pub fn to_stored(&self) -> StoredTransaction {
        let next = Some(self.next_producer()).filter(|next| *next != self.producer);
        StoredTransaction {
            producer_id: self.producer.id.0,
            producer_epoch: self.producer.epoch,
            timeout_ms: self.timeout_ms,
            status: self.state.code() as i8,
            topics: (self.state != State::Empty).then(|| self.topics.clone()),
            last_update_timestamp: self.updated_ms,
            start_timestamp: self.started_ms,
            previous_producer_id: ProducerId::to_wire(self.previous_id),
            next_producer_id: ProducerId::to_wire(next.map(|next| next.id)),
            next_producer_epoch: next.map_or(-1, |next| next.epoch),
            client_transaction_version: if self.raises_epoch { EPOCH_PER_TRANSACTION } else { 0 },
        }
    }
}
