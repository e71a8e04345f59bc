//! An idempotent producer with `acks=all`, so that a retry neither loses nor repeats a record.

use std::collections::BTreeMap;
use std::time::SystemTime;

use anyhow::{Context, ensure};
use spliceway_protocol::batch::{Batch, BatchBuilder, BatchHeader, Codec, Headers, Record};
use spliceway_protocol::messages::*;
use spliceway_protocol::wire::Records;
use spliceway_protocol::{ErrorCode, Offset};

use super::partitioner::partition_of;
use crate::cli::client::{Admin, REQUEST_TIMEOUT_MS, Topic, check};
use crate::cli::record::{Message, bytes_of};

pub struct Producer {
    admin: Admin,
    topic: Topic,
    outbox: Outbox,
    /// Picks the partition of records without a key, which changes with each flush.
    turn: usize,
}

struct Outbox {
    /// Has the producer's id and epoch.
    template: BatchHeader,
    codec: Codec,
    queues: BTreeMap<i32, Queue>,
    acknowledged: u64,
}

/// What waits for one partition.
#[derive(Default)]
struct Queue {
    messages: Vec<Message>,
    next_sequence: i32,
    /// The most records in a batch, once one has been too large for the topic.
    limit: Option<usize>,
}

impl Producer {
    pub fn new(mut admin: Admin, topic: Topic, codec: Codec) -> anyhow::Result<Self> {
        let template = admin.ask(&InitProducerIdRequest::default(), |granted| {
            check(granted.error_code, &None)?;
            let InitProducerIdResponse { producer_id, producer_epoch, .. } = granted;
            Ok(BatchHeader { producer_id, producer_epoch, ..Default::default() })
        });
        let template = template.with_context(|| format!("cannot write to {}", topic.name))?;
        ensure!(!topic.partitions.is_empty(), "{} has no partitions", topic.name);
        let outbox = Outbox { template, codec, queues: BTreeMap::new(), acknowledged: 0 };
        Ok(Self { turn: fastrand::usize(..topic.partitions.len()), admin, topic, outbox })
    }

    pub fn acknowledged(&self) -> u64 {
        self.outbox.acknowledged
    }

    pub fn queue(&mut self, mut message: Message) -> anyhow::Result<()> {
        let count = self.topic.partitions.len();
        let index = match (message.partition, &message.key) {
            (Some(index), _) => self.topic.check_partition(index).map(|()| index)?,
            (None, Some(key)) => partition_of(&key.0, count),
            (None, None) => (self.turn % count) as i32,
        };
        let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64;
        message.timestamp.get_or_insert_with(now);
        self.outbox.queues.entry(index).or_default().messages.push(message);
        Ok(())
    }

    pub fn flush(&mut self) -> anyhow::Result<()> {
        self.turn += 1;
        while self.outbox.waiting().next().is_some() {
            self.admin
                .with_leaders(&mut self.topic, |admin, topic| self.outbox.send(admin, topic))?;
        }
        Ok(())
    }
}

impl Outbox {
    fn waiting(&self) -> impl Iterator<Item = i32> {
        self.queues.iter().filter(|(_, queue)| !queue.messages.is_empty()).map(|(&index, _)| index)
    }

    /// Sends one batch to each partition that waits.
    fn send(&mut self, admin: &mut Admin, topic: &Topic) -> anyhow::Result<()> {
        for (leader, led) in topic.by_leader(self.waiting()) {
            let leader = leader.ok_or_else(|| topic.leaderless(&led))?;
            let answers = admin.call_at(&leader, &self.request(topic, &led))?.topics;
            let answers: Vec<_> = answers.into_iter().flat_map(|it| it.partitions).collect();
            ensure!(answers.len() == led.len(), "the broker's answer leaves out a partition");
            let mut outcome = Ok(());
            for answer in answers {
                let failure = || format!("cannot write to {}-{}", topic.name, answer.index);
                outcome = outcome.and(self.settle(&answer).with_context(failure));
            }
            outcome?;
        }
        Ok(())
    }

    fn request(&self, topic: &Topic, partitions: &[i32]) -> ProduceRequest {
        let part = |&index: &i32| {
            let batch = self.queues[&index].next_batch(self.template, self.codec);
            ProducePartition { index, records: Some(Records::Bytes(batch.to_bytes())) }
        };
        let partitions = partitions.iter().map(part).collect();
        let topics =
            vec![ProduceTopic { name: topic.name.clone(), topic_id: topic.id, partitions }];
        ProduceRequest { transactional_id: None, acks: -1, timeout_ms: REQUEST_TIMEOUT_MS, topics }
    }

    fn settle(&mut self, answer: &ProducedPartition) -> anyhow::Result<()> {
        let queue = self.queues.get_mut(&answer.index).context("nothing was sent there")?;
        let count = queue.next_messages().len();
        let too_large = [ErrorCode::MESSAGE_TOO_LARGE, ErrorCode::RECORD_LIST_TOO_LARGE];
        if too_large.contains(&answer.error_code) && count > 1 {
            queue.limit = Some(count / 2);
            return Ok(());
        }
        let culprit = answer.record_errors.first().and_then(|error| error.message.clone());
        check(answer.error_code, &culprit.or_else(|| answer.error_message.clone()))?;
        queue.messages.drain(..count);
        queue.next_sequence = queue.next_sequence.wrapping_add(count as i32) & i32::MAX;
        self.acknowledged += count as u64;
        Ok(())
    }
}

impl Queue {
    /// The same until they are acknowledged, as a broker knows a duplicate only by its whole range.
    fn next_messages(&self) -> &[Message] {
        &self.messages[..self.messages.len().min(self.limit.unwrap_or(usize::MAX))]
    }

    fn next_batch(&self, template: BatchHeader, codec: Codec) -> Batch {
        let header = BatchHeader { base_sequence: self.next_sequence, ..template };
        let (mut builder, mut buffer) = (BatchBuilder::new(header), Vec::new());
        for (offset, message) in (0..).zip(self.next_messages()) {
            let headers = message.headers.iter().map(|it| (&it.key.0[..], bytes_of(&it.value)));
            builder.push(&Record {
                offset: Offset(offset),
                timestamp: message.timestamp.unwrap_or_default(),
                key: bytes_of(&message.key),
                value: bytes_of(&message.value),
                headers: Headers::encode(&headers.collect::<Vec<_>>(), &mut buffer),
            });
        }
        builder.finish(codec)
    }
}
