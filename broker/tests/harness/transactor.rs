//! A transactional producer of either generation, as plain requests and as steps that must succeed.

use std::collections::BTreeMap;

use spliceway_protocol::batch::Batch;
use spliceway_protocol::messages::*;
use spliceway_protocol::{ApiKey, ErrorCode, Request};

use super::group_requests::Sender;
use super::{Connection, Topic, accepted, eventually_ok, records, requests};

/// Tests end their transactions themselves, however slow the machine.
const TIMEOUT_MS: i32 = 600_000;
const TRANSACTIONAL_ATTRIBUTE: i16 = 0x10;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Generation {
    /// The producer adds its partitions, and keeps its epoch.
    Explicit,
    /// A write adds its partition, and each transaction has an epoch of its own (KIP-890).
    Implicit,
}

pub const GENERATIONS: [Generation; 2] = [Generation::Explicit, Generation::Implicit];

impl Generation {
    /// The newest version of an API that a client of this generation sends.
    pub fn version(self, api: ApiKey) -> i16 {
        match (self, api) {
            (_, ApiKey::AddPartitionsToTxn) => 3,
            (Self::Explicit, ApiKey::Produce) => 11,
            (Self::Explicit, ApiKey::EndTxn | ApiKey::TxnOffsetCommit) => 4,
            _ => *api.versions().end(),
        }
    }
}

#[derive(Debug, Clone)]
pub struct Transactor {
    pub id: String,
    pub generation: Generation,
    pub producer_id: i64,
    pub epoch: i16,
    pub timeout_ms: i32,
    /// By epoch, topic and partition.
    sequences: BTreeMap<(i16, String, i32), i32>,
}

/// Requests.
impl Transactor {
    /// One that has no producer id yet.
    pub fn new(id: &str, generation: Generation) -> Self {
        let (id, sequences) = (id.into(), BTreeMap::new());
        Self { id, generation, producer_id: -1, epoch: -1, timeout_ms: TIMEOUT_MS, sequences }
    }

    /// Another instance of the same application.
    pub fn successor(&self) -> Self {
        Self::new(&self.id, self.generation)
    }

    pub fn at_epoch(&self, epoch: i16) -> Self {
        Self { epoch, ..self.clone() }
    }

    pub fn init(&self) -> InitProducerIdRequest {
        InitProducerIdRequest {
            transactional_id: Some(self.id.clone()),
            transaction_timeout_ms: self.timeout_ms,
            producer_id: self.producer_id,
            producer_epoch: self.epoch,
        }
    }

    /// Fits both the clients' versions and the brokers'.
    pub fn add(&self, topic: &Topic, partitions: &[i32]) -> AddPartitionsToTxnRequest {
        let (producer_id, producer_epoch) = (self.producer_id, self.epoch);
        let topics = vec![txn_topic(topic, partitions)];
        let transactions = vec![TxnAddition {
            transactional_id: self.id.clone(),
            producer_id,
            producer_epoch,
            verify_only: false,
            topics: topics.clone(),
        }];
        let transactional_id = self.id.clone();
        AddPartitionsToTxnRequest {
            transactions,
            transactional_id,
            producer_id,
            producer_epoch,
            topics,
        }
    }

    pub fn add_group(&self, group: &str) -> AddOffsetsToTxnRequest {
        AddOffsetsToTxnRequest {
            transactional_id: self.id.clone(),
            producer_id: self.producer_id,
            producer_epoch: self.epoch,
            group_id: group.into(),
        }
    }

    pub fn batch(&self, mut batch: Batch, sequence: i32) -> Batch {
        batch.header.attributes |= TRANSACTIONAL_ATTRIBUTE;
        records::idempotent(batch, self.producer_id, self.epoch, sequence)
    }

    /// Carries the sequence that follows what [`Self::write`] has written.
    pub fn produce(&self, topic: &Topic, partition: i32, batch: Batch) -> ProduceRequest {
        let sequence = self.sequences.get(&(self.epoch, topic.name.clone(), partition));
        self.produce_at(topic, partition, batch, sequence.copied().unwrap_or(0))
    }

    pub fn produce_at(
        &self,
        topic: &Topic,
        partition: i32,
        batch: Batch,
        sequence: i32,
    ) -> ProduceRequest {
        let plain = requests::produce(topic, partition, self.batch(batch, sequence).to_bytes());
        ProduceRequest { transactional_id: Some(self.id.clone()), ..plain }
    }

    /// Commits each `(partition, offset)` for `sender`.
    pub fn offsets(
        &self,
        sender: &Sender,
        topic: &Topic,
        offsets: &[(i32, i64)],
    ) -> TxnOffsetCommitRequest {
        let partition = |&(index, committed_offset): &(i32, i64)| TxnOffsetCommitPartition {
            index,
            committed_offset,
            ..Default::default()
        };
        let partitions = offsets.iter().map(partition).collect();
        TxnOffsetCommitRequest {
            transactional_id: self.id.clone(),
            group_id: sender.group.clone(),
            producer_id: self.producer_id,
            producer_epoch: self.epoch,
            generation_id_or_member_epoch: sender.generation,
            member_id: sender.member.clone(),
            group_instance_id: sender.instance.clone(),
            topics: vec![TxnOffsetCommitTopic { name: topic.name.clone(), partitions }],
        }
    }

    pub fn end(&self, committed: bool) -> EndTxnRequest {
        EndTxnRequest {
            transactional_id: self.id.clone(),
            producer_id: self.producer_id,
            producer_epoch: self.epoch,
            committed,
        }
    }

    pub fn describe(&self) -> DescribeTransactionsRequest {
        DescribeTransactionsRequest { transactional_ids: vec![self.id.clone()] }
    }
}

/// Steps, on a connection to a broker that is both the coordinator and the leader.
impl Transactor {
    #[track_caller]
    pub fn ask<R: Request>(&self, connection: &mut Connection, request: &R) -> R::Response {
        connection.call(self.generation.version(R::KEY), request).expect("an answer")
    }

    /// Gets a producer id and an epoch, which fences any earlier instance.
    #[track_caller]
    pub fn start(mut self, connection: &mut Connection) -> Self {
        let granted = eventually_ok("the coordinator grants an epoch", || {
            connection.ask(&find_coordinator(&self.id));
            let answer = connection.ask(&self.init());
            accepted(answer.error_code, answer)
        });
        (self.producer_id, self.epoch) = (granted.producer_id, granted.producer_epoch);
        self
    }

    /// Writes within the transaction, which it begins if need be.
    #[track_caller]
    pub fn write(&mut self, connection: &mut Connection, topic: &Topic, index: i32, batch: Batch) {
        if self.generation == Generation::Explicit {
            let add = self.add(topic, &[index]);
            self.insist(connection, &add, |added| added.topics[0].partitions[0].error_code);
        }
        let records = batch.header.record_count;
        let produce = self.produce(topic, index, batch);
        self.insist(connection, &produce, |written| written.topics[0].partitions[0].error_code);
        *self.sequences.entry((self.epoch, topic.name.clone(), index)).or_default() += records;
    }

    /// Does what this generation must before it commits offsets.
    #[track_caller]
    pub fn include_group(&self, connection: &mut Connection, group: &str) {
        if self.generation == Generation::Explicit {
            self.insist(connection, &self.add_group(group), |added| added.error_code);
        }
    }

    /// Ends the transaction, whose markers may come later.
    #[track_caller]
    pub fn decide(&mut self, connection: &mut Connection, committed: bool) {
        let ended = self.insist(connection, &self.end(committed), |ended| ended.error_code);
        if self.generation == Generation::Implicit {
            (self.producer_id, self.epoch) = (ended.producer_id, ended.producer_epoch);
        }
    }

    /// Ends the transaction, and waits for its markers.
    #[track_caller]
    pub fn finish(&mut self, connection: &mut Connection, committed: bool) {
        self.decide(connection, committed);
        self.settled(connection);
    }

    /// The coordinator's description, once it has no markers left to write.
    #[track_caller]
    pub fn settled(&self, connection: &mut Connection) -> DescribedTransaction {
        eventually_ok("the markers are written", || {
            let found = connection.ask(&self.describe()).transaction_states.remove(0);
            let is_busy = found.transaction_state.starts_with("Prepare");
            if is_busy { Err(found.transaction_state) } else { Ok(found) }
        })
    }

    /// Repeats a request while the previous transaction is still being completed.
    #[track_caller]
    pub fn persist<R: Request>(
        &self,
        connection: &mut Connection,
        request: &R,
        code: impl Fn(&R::Response) -> ErrorCode,
    ) -> R::Response {
        eventually_ok("the previous transaction is complete", || {
            let answer = self.ask(connection, request);
            if code(&answer) == ErrorCode::CONCURRENT_TRANSACTIONS { Err(()) } else { Ok(answer) }
        })
    }

    #[track_caller]
    fn insist<R: Request>(
        &self,
        connection: &mut Connection,
        request: &R,
        code: impl Fn(&R::Response) -> ErrorCode,
    ) -> R::Response {
        let answer = self.persist(connection, request, &code);
        assert_eq!(code(&answer), ErrorCode::NONE, "{:?} of {}", R::KEY, self.id);
        answer
    }
}

pub fn txn_topic(topic: &Topic, partitions: &[i32]) -> TxnTopic {
    TxnTopic { name: topic.name.clone(), partitions: partitions.into() }
}

pub fn find_coordinator(id: &str) -> FindCoordinatorRequest {
    FindCoordinatorRequest { key: id.into(), key_type: 1, coordinator_keys: vec![id.into()] }
}
