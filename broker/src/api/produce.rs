//! Produce: validate each batch on the connection's shard, and hand it to its partition's.

use std::hash::BuildHasher;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use spliceway_protocol::ErrorCode;
use spliceway_protocol::batch::{Batch, BatchHeader, Rejection, TimestampType};
use spliceway_protocol::frame::RequestHeader;
use spliceway_protocol::messages::{
    AclOperation, ProducePartition, ProduceRequest, ProduceResponse, ProduceTopic,
    ProducedPartition, ProducedTopic,
};
use spliceway_protocol::wire::Records;
use spliceway_replication::Flow;

use super::{Context, brokers};
use crate::access::Resource;
use crate::catalog::{LocalTopic, Route};
use crate::connection::{Closed, Hold, Output};
use crate::controller::topics::is_internal;
use crate::engine::{now_ms, wave_start};
use crate::partition::{Claim, Origin, Queued};
use crate::shard::{Ack, Message, ProduceId, Sequence, Shard, Unrouted};

const FIRST_VERSION_WITH_STORAGE_ERROR: i16 = 4;
const FIRST_VERSION_WITH_HINTS: i16 = 10;
const FIRST_VERSION_WITH_ABORTABLE: i16 = 11;
const FIRST_VERSION_THAT_JOINS_TRANSACTIONS: i16 = 12;
const FIRST_VERSION_WITH_TOPIC_IDS: i16 = 13;

/// A request may decompress to this many times its size, beyond what one batch may. Otherwise a
/// small one could keep its shard busy for minutes.
const FREE_EXPANSION: usize = 16;

const ACKS_ALL: i16 = -1;

/// A request whose partitions have not all answered.
pub struct PendingProduce {
    pub id: ProduceId,
    pub began: Instant,
    header: RequestHeader,
    acks: i16,
    _response: Option<Hold>,
}

struct Accepted {
    route: Route,
    batch: Batch,
    stamp: bool,
    origin: Origin,
}

pub(super) fn start(
    cx: &Context,
    header: RequestHeader,
    request: ProduceRequest,
    frame_bytes: usize,
) -> PendingProduce {
    let ProduceRequest { acks, timeout_ms, topics, transactional_id } = request;
    let shard = &cx.shard;
    let allowance = shard.node.settings.max_decompressed_batch_bytes + frame_bytes * FREE_EXPANSION;
    let checks = Checks {
        shard,
        version: header.version,
        acks,
        has_several_producers: transactional_id.is_some() && has_several_producers(&topics),
        transactional_id: transactional_id.map(Arc::from),
        now_ms: now_ms(),
        decompress_until: shard.validator.borrow().decompressed_bytes() + allowance as u64,
    };
    let throttle_time_ms = cx.throttle.spend(Flow::Produce, frame_bytes);
    let mut response = ProduceResponse {
        throttle_time_ms,
        topics: Vec::with_capacity(topics.len()),
        ..Default::default()
    };
    let parts: usize = topics.iter().map(|topic| topic.partitions.len()).sum();
    let hold = Hold::new(shard, &cx.peer, (topics.len() + parts) * size_of::<ProducedPartition>());
    let mut appends = Vec::with_capacity(parts);
    let may_transact = checks
        .transactional_id
        .as_deref()
        .map_or(Ok(()), |id| cx.check(AclOperation::WRITE, Resource::TransactionalId(id)));
    let catalog = shard.catalog();
    for (topic_slot, mut topic) in (0..).zip(topics) {
        let local = match header.version {
            ..FIRST_VERSION_WITH_TOPIC_IDS => catalog.by_name(&topic.name),
            _ => catalog.by_id(topic.topic_id),
        };
        let permitted = may_transact.and_then(|()| {
            cx.check_topic(AclOperation::WRITE, &topic.name, local.map(|it| &*it.topic.name))
        });
        let mut partitions = Vec::with_capacity(topic.partitions.len());
        for (slot, partition) in (0..).zip(std::mem::take(&mut topic.partitions)) {
            let mut answer = ProducedPartition { index: partition.index, ..Default::default() };
            let checked = match permitted {
                Ok(()) => checks.run(&topic, local.map(|local| &**local), partition),
                Err(code) => Err(reject(code, "")),
            };
            match checked {
                Ok(accepted) => appends.push((topic_slot, slot, accepted)),
                Err(Rejection { code, message, records }) => {
                    (answer.error_code, answer.record_errors) = (code, records);
                    answer.error_message = Some(message).filter(|message| !message.is_empty());
                }
            }
            partitions.push(answer);
        }
        response.topics.push(ProducedTopic {
            name: topic.name,
            topic_id: topic.topic_id,
            partitions,
        });
    }

    let id = shard.produces.begin(response, appends.len());
    let commit_within_ms = (acks == ACKS_ALL).then_some(timeout_ms.max(0) as u32);
    for (topic, partition, Accepted { route, batch, stamp, origin }) in appends {
        let ack = Ack { shard: shard.id, produce: id, topic, partition, commit_within_ms };
        let queued = Queued { batch, stamp, ack, origin };
        shard.post(route.shard, Message::Append { key: route.key, queued });
    }
    PendingProduce { id, began: wave_start(), header, acks, _response: hold }
}

struct Checks<'a> {
    shard: &'a Rc<Shard>,
    version: i16,
    acks: i16,
    transactional_id: Option<Arc<str>>,
    has_several_producers: bool,
    now_ms: i64,
    /// The validator's count at which this request has had its share.
    decompress_until: u64,
}

fn unrouted(topic: &ProduceTopic, index: i32) -> Unrouted {
    foldhash::fast::FixedState::default().hash_one((&topic.name, topic.topic_id, index))
}

fn has_several_producers(topics: &[ProduceTopic]) -> bool {
    let records =
        topics.iter().flat_map(|topic| &topic.partitions).filter_map(|it| it.records.as_ref());
    let mut producers = records.filter_map(|records| match records {
        Records::Bytes(bytes) => BatchHeader::parse(bytes.first_chunk()?).ok()?.transactor(),
        Records::External(_) => None,
    });
    producers.next().is_some_and(|first| producers.any(|other| other != first))
}

fn reject(code: ErrorCode, message: &str) -> Rejection {
    Rejection { code, message: message.into(), records: Vec::new() }
}

impl Checks<'_> {
    #[inline]
    fn run(
        &self,
        asked: &ProduceTopic,
        topic: Result<&LocalTopic, ErrorCode>,
        partition: ProducePartition,
    ) -> Result<Accepted, Rejection> {
        if topic.is_ok_and(|topic| is_internal(&topic.topic.name)) {
            return Err(reject(
                ErrorCode::INVALID_TOPIC_EXCEPTION,
                "only brokers write to this topic",
            ));
        }
        if self.has_several_producers {
            return Err(reject(
                ErrorCode::INVALID_PRODUCER_ID_MAPPING,
                "the request has batches of several transactions",
            ));
        }
        let records = partition.records.map(Records::into_bytes).unwrap_or_default();
        let unrouted = || unrouted(asked, partition.index);
        let routed = topic.and_then(|topic| Ok((topic, topic.route(partition.index)?)));
        let (topic, route) = routed.map_err(|code| {
            let header = records.first_chunk().and_then(|bytes| BatchHeader::parse(bytes).ok());
            self.shard.unrouted.note(unrouted(), header.as_ref().and_then(Sequence::of));
            reject(code, "")
        })?;
        if !(-1..=1).contains(&self.acks) {
            return Err(reject(ErrorCode::INVALID_REQUIRED_ACKS, "acks must be 0, 1 or all"));
        }
        let mut validator = self.shard.validator.borrow_mut();
        if validator.decompressed_bytes() > self.decompress_until {
            return Err(reject(
                ErrorCode::MESSAGE_TOO_LARGE,
                "the request's batches together pass max.decompressed.batch.bytes",
            ));
        }
        let mut batch = validator.validate(records, self.version, &topic.rules, self.now_ms)?;
        if let Some(refused) = self.shard.unrouted.take(unrouted, Sequence::of(&batch.header)) {
            let note = move |owner: &Rc<Shard>| owner.refusals.note(route.key, Some(refused));
            self.shard.run_on(route.shard, note);
        }
        if batch.body.is_unique() {
            // It was rebuilt, so its frame's charge does not cover it.
            batch.body = self.shard.memory.charge(batch.body.into());
        }
        let stamp = topic.rules.timestamp_type == TimestampType::LogAppendTime;
        Ok(Accepted { route, origin: self.origin(&batch.header)?, batch, stamp })
    }

    #[inline]
    fn origin(&self, batch: &BatchHeader) -> Result<Origin, Rejection> {
        match (&self.transactional_id, batch.producer()) {
            _ if !batch.is_transactional() => Ok(Origin::Producer),
            (None, _) => Err(reject(
                ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
                "the request has no transactional id",
            )),
            (Some(_), None) => {
                Err(reject(ErrorCode::INVALID_RECORD, "a transactional batch needs a producer id"))
            }
            (Some(id), Some(_)) => {
                let joins = self.version >= FIRST_VERSION_THAT_JOINS_TRANSACTIONS;
                Ok(Origin::Transaction(Claim::new(id.clone(), joins)))
            }
        }
    }
}

impl PendingProduce {
    pub fn answer(
        self,
        cx: &Context,
        mut response: ProduceResponse,
        output: &mut Output,
    ) -> Result<(), Closed> {
        if self.header.version >= FIRST_VERSION_WITH_HINTS {
            add_hints(cx, &mut response);
        }
        for partition in response.topics.iter_mut().flat_map(|topic| &mut topic.partitions) {
            match partition.error_code {
                ErrorCode::NONE => {}
                code if self.acks == 0 => return Err(Closed::UnacknowledgedFailure(code)),
                // Older clients do not know that they may retry it.
                ErrorCode::KAFKA_STORAGE_ERROR
                    if self.header.version < FIRST_VERSION_WITH_STORAGE_ERROR =>
                {
                    partition.error_code = ErrorCode::NOT_LEADER_OR_FOLLOWER;
                }
                ErrorCode::TRANSACTION_ABORTABLE
                    if self.header.version < FIRST_VERSION_WITH_ABORTABLE =>
                {
                    partition.error_code = ErrorCode::INVALID_TXN_STATE;
                }
                _ => {}
            }
        }
        if self.acks != 0 {
            output.push(self.header, &response);
        }
        Ok(())
    }
}

fn add_hints(cx: &Context, response: &mut ProduceResponse) {
    for topic in &mut response.topics {
        for partition in topic.partitions.iter_mut().filter(|it| it.error_code.is_error()) {
            let (image, endpoints) = (cx.image(), &mut response.node_endpoints);
            let known =
                image.topic_by_id(topic.topic_id).or(image.topic(&topic.name)).map(Arc::as_ref);
            let hint = brokers::hint(cx, partition.error_code, known, partition.index, endpoints);
            partition.current_leader = hint.unwrap_or_default();
        }
    }
}
