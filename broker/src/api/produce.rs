//! Produce: validate each batch on the connection's shard, and hand it to its partition's.

use std::rc::Rc;

use spliceway_protocol::ErrorCode;
use spliceway_protocol::batch::{Batch, Rejection, TimestampType};
use spliceway_protocol::frame::RequestHeader;
use spliceway_protocol::messages::{
    ProducePartition, ProduceRequest, ProduceResponse, ProducedPartition, ProducedTopic,
};
use spliceway_protocol::wire::Records;

use crate::catalog::{LocalTopic, Route};
use crate::connection::{Closed, Output};
use crate::engine::now_ms;
use crate::shard::{Ack, Message, ProduceId, Shard};

const FIRST_VERSION_WITH_STORAGE_ERROR: i16 = 4;
const FIRST_VERSION_WITH_TOPIC_IDS: i16 = 13;

/// A request may decompress to this many times its size, beyond what one batch may. Otherwise a
/// small one could keep its shard busy for minutes.
const FREE_EXPANSION: usize = 16;

/// A request whose partitions have not all answered.
pub struct PendingProduce {
    pub id: ProduceId,
    header: RequestHeader,
    acks: i16,
}

struct Accepted {
    route: Route,
    batch: Batch,
    stamp: bool,
}

pub(super) fn start(
    shard: &Rc<Shard>,
    header: RequestHeader,
    request: ProduceRequest,
    frame_bytes: usize,
) -> PendingProduce {
    let ProduceRequest { acks, topics, transactional_id, .. } = request;
    let allowance = shard.node.settings.max_decompressed_batch_bytes + frame_bytes * FREE_EXPANSION;
    let checks = Checks {
        shard,
        version: header.version,
        acks,
        has_transaction: transactional_id.is_some(),
        now_ms: now_ms(),
        decompress_until: shard.validator.borrow().decompressed_bytes() + allowance as u64,
    };
    let mut response =
        ProduceResponse { topics: Vec::with_capacity(topics.len()), ..Default::default() };
    let mut appends = Vec::with_capacity(topics.iter().map(|topic| topic.partitions.len()).sum());
    let catalog = shard.catalog();
    for (topic_slot, topic) in (0..).zip(topics) {
        let local = match header.version {
            ..FIRST_VERSION_WITH_TOPIC_IDS => catalog.by_name(&topic.name),
            _ => catalog.by_id(topic.topic_id),
        };
        let mut partitions = Vec::with_capacity(topic.partitions.len());
        for (slot, partition) in (0..).zip(topic.partitions) {
            let mut answer = ProducedPartition { index: partition.index, ..Default::default() };
            match checks.run(local.map(|local| &**local), partition) {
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
    for (topic, partition, Accepted { route, batch, stamp }) in appends {
        let ack = Ack { shard: shard.id, produce: id, topic, partition };
        shard.post(route.shard, Message::Append { key: route.key, batch, stamp, ack });
    }
    PendingProduce { id, header, acks }
}

struct Checks<'a> {
    shard: &'a Shard,
    version: i16,
    acks: i16,
    has_transaction: bool,
    now_ms: i64,
    /// The validator's count at which this request has had its share.
    decompress_until: u64,
}

fn reject(code: ErrorCode, message: &str) -> Rejection {
    Rejection { code, message: message.into(), records: Vec::new() }
}

impl Checks<'_> {
    #[inline]
    fn run(
        &self,
        topic: Result<&LocalTopic, ErrorCode>,
        partition: ProducePartition,
    ) -> Result<Accepted, Rejection> {
        let topic = topic.map_err(|code| reject(code, ""))?;
        let route = topic.route(partition.index).map_err(|code| reject(code, ""))?;
        if !(-1..=1).contains(&self.acks) {
            return Err(reject(ErrorCode::INVALID_REQUIRED_ACKS, "acks must be 0, 1 or all"));
        }
        let records = partition.records.map(Records::into_bytes).unwrap_or_default();
        let mut validator = self.shard.validator.borrow_mut();
        if validator.decompressed_bytes() > self.decompress_until {
            return Err(reject(
                ErrorCode::MESSAGE_TOO_LARGE,
                "the request's batches together pass max.decompressed.batch.bytes",
            ));
        }
        let mut batch = validator.validate(records, self.version, &topic.rules, self.now_ms)?;
        if batch.body.is_unique() {
            // It was rebuilt, so its frame's charge does not cover it.
            batch.body = self.shard.memory.charge(batch.body.into());
        }
        match (batch.header.is_transactional(), self.has_transaction) {
            (false, _) => Ok(Accepted {
                route,
                batch,
                stamp: topic.rules.timestamp_type == TimestampType::LogAppendTime,
            }),
            (true, true) => {
                Err(reject(ErrorCode::INVALID_TXN_STATE, "this broker has no transactions"))
            }
            (true, false) => Err(reject(
                ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
                "the request has no transactional id",
            )),
        }
    }
}

impl PendingProduce {
    pub fn answer(self, mut response: ProduceResponse, output: &mut Output) -> Result<(), Closed> {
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
                _ => {}
            }
        }
        if self.acks != 0 {
            output.push(self.header, &response);
        }
        Ok(())
    }
}
