//! A Produce request that is encoded once, and patched in place for each send.

use crc32c::crc32c_append;
use spliceway_protocol::ProducerId;
use spliceway_protocol::batch::{BatchHeader, HEADER_BYTES};
use spliceway_protocol::frame::{RequestHeader, encode_request};
use spliceway_protocol::messages::{ProducePartition, ProduceRequest, ProduceTopic};
use spliceway_protocol::wire::Records;

use super::crc::FixedTail;
use super::payload::SEND_TIME_BYTES;
use super::{CLIENT_ID, ProducerShape};
use crate::cluster::Topic;

/// After the frame's length, the API key and its version.
const CORRELATION_ID_AT: usize = 8;
/// The place of the CRC in a batch. It covers all that follows it.
const CRC_AT: usize = 17;
const CHECKED_FROM: usize = CRC_AT + 4;

/// All that differs between two requests.
#[derive(Default)]
pub struct Stamp {
    pub correlation_id: i32,
    pub producer: Option<ProducerId>,
    pub unix_nanos: u64,
    pub batches: Vec<Destination>,
}

#[derive(Debug, Clone, Copy)]
pub struct Destination {
    pub partition: i32,
    pub sequence: i32,
}

/// Where one batch lies in the frame.
struct Slot {
    partition_at: usize,
    batch_at: usize,
}

pub struct Template {
    frame: Vec<u8>,
    slots: Vec<Slot>,
    header: BatchHeader,
    /// The body, up to the send time if it has one.
    fixed: FixedTail,
    send_time_at: Option<usize>,
}

impl Template {
    pub fn new(shape: &ProducerShape, topic: &Topic, batches: usize, version: i16) -> Self {
        let batch = shape.payload.batch();
        let size = batch.header.size();
        let partition = ProducePartition { index: 0, records: Some(Records::External(size)) };
        let partitions = vec![partition; batches];
        let request = ProduceRequest {
            transactional_id: None,
            acks: shape.acks as i16,
            timeout_ms: 30_000,
            topics: vec![ProduceTopic { name: topic.name.clone(), topic_id: topic.id, partitions }],
        };
        let header = RequestHeader::new::<ProduceRequest>(version, 0);
        let mut skeleton = Vec::new();
        let gaps = encode_request(&mut skeleton, header, CLIENT_ID, &request);

        // The partition's index and the length of its records come just before each gap.
        let flexible = header.api.version(version).flexible;
        let length_bytes = if flexible { (size + 1).ilog2() as usize / 7 + 1 } else { 4 };
        let (mut frame, mut slots, mut copied) = (Vec::new(), Vec::new(), 0);
        for gap in gaps {
            frame.extend_from_slice(&skeleton[copied..gap.at]);
            copied = gap.at;
            let batch_at = frame.len();
            slots.push(Slot { partition_at: batch_at - length_bytes - size_of::<i32>(), batch_at });
            frame.extend_from_slice(&batch.to_bytes());
        }
        frame.extend_from_slice(&skeleton[copied..]);

        let send_time_at = shape.payload.send_time_at(batch.body.len());
        let fixed = FixedTail::new(&batch.body[..send_time_at.unwrap_or(batch.body.len())]);
        Self { frame, slots, header: batch.header, fixed, send_time_at }
    }

    pub fn batches(&self) -> usize {
        self.slots.len()
    }

    pub fn frame_bytes(&self) -> usize {
        self.frame.len()
    }

    /// The frame for `stamp`. The same stamp always gives the same bytes, so connections share one
    /// template, which stays in the CPU's cache, and stamp it again to finish a short write.
    pub fn stamp(&mut self, stamp: &Stamp) -> &[u8] {
        put(&mut self.frame, CORRELATION_ID_AT, stamp.correlation_id.to_be_bytes());
        let mut header = self.header;
        header.base_timestamp = (stamp.unix_nanos / 1_000_000) as i64;
        header.max_timestamp = header.base_timestamp;
        for (slot, destination) in self.slots.iter().zip(&stamp.batches) {
            if let Some(ProducerId(id)) = stamp.producer {
                (header.producer_id, header.producer_epoch) = (id, 0);
                header.base_sequence = destination.sequence;
            }
            put(&mut self.frame, slot.partition_at, destination.partition.to_be_bytes());
            let batch = &mut self.frame[slot.batch_at..][..header.size()];
            put(batch, 0, header.to_bytes());
            let mut crc = self.fixed.crc_after(&batch[CHECKED_FROM..HEADER_BYTES]);
            if let Some(at) = self.send_time_at {
                put::<SEND_TIME_BYTES>(batch, HEADER_BYTES + at, stamp.unix_nanos.to_be_bytes());
                crc = crc32c_append(crc, &batch[HEADER_BYTES + at..]);
            }
            put(batch, CRC_AT, crc.to_be_bytes());
        }
        &self.frame
    }
}

fn put<const N: usize>(buffer: &mut [u8], at: usize, bytes: [u8; N]) {
    buffer[at..at + N].copy_from_slice(&bytes);
}

#[cfg(test)]
mod tests {
    use bytes::Bytes;
    use spliceway_protocol::batch::{Batch, Codec, Rules, TimestampType, Validator};
    use spliceway_protocol::frame::{LENGTH_BYTES, decode_request};
    use spliceway_protocol::{ApiKey, Uuid};

    use super::super::payload::{Payload, send_time_of};
    use super::*;

    const NOW_MS: i64 = 1_800_000_000_000;

    fn validate(partition: ProducePartition, version: i16) -> Batch {
        let rules = Rules {
            max_batch_bytes: 1 << 20,
            keys_required: false,
            timestamp_type: TimestampType::CreateTime,
            timestamp_before_max_ms: 0,
            timestamp_after_max_ms: 0,
            compression: None,
        };
        let sent = partition.records.unwrap().into_bytes();
        let batch =
            Validator::new(1 << 20).validate(sent.clone(), version, &rules, NOW_MS).unwrap();
        assert!(batch.to_bytes() == sent, "a broker would have to rewrite the batch");
        batch
    }

    fn assert_stamps_are_valid(payload: Payload, version: i16) {
        let topic = Topic {
            name: "t".into(),
            id: Uuid([7; 16]),
            leaders: Default::default(),
            security: Default::default(),
        };
        let shape = ProducerShape { payload, ..Default::default() };
        let mut template = Template::new(&shape, &topic, 2, version);
        for (correlation_id, sequence) in [(1, 0), (70_000, i32::MAX)] {
            let stamp = Stamp {
                correlation_id,
                producer: Some(ProducerId(9)),
                unix_nanos: NOW_MS as u64 * 1_000_000 + correlation_id as u64,
                batches: [3, 300].map(|partition| Destination { partition, sequence }).into(),
            };
            let frame = Bytes::copy_from_slice(&template.stamp(&stamp)[LENGTH_BYTES..]);
            assert_eq!(RequestHeader::peek(&frame).unwrap().correlation_id, correlation_id);
            let partitions = decode_request::<ProduceRequest>(&frame).unwrap().topics.remove(0);
            let indexes: Vec<_> = partitions.partitions.iter().map(|it| it.index).collect();
            assert_eq!(indexes, [3, 300]);
            for batch in partitions.partitions.into_iter().map(|it| validate(it, version)) {
                assert_eq!((batch.header.producer_id, batch.header.base_sequence), (9, sequence));
                assert_eq!(batch.header.record_count as usize, payload.records_per_batch());
                if payload.send_time_at(batch.body.len()).is_some() {
                    assert_eq!(send_time_of(&batch), Some(stamp.unix_nanos));
                }
            }
        }
    }

    #[test]
    fn valid_at_every_version() {
        for version in ApiKey::Produce.versions() {
            assert_stamps_are_valid(Payload::default(), version);
        }
    }

    #[test]
    fn valid_with_every_codec() {
        for codec in Codec::ALL {
            assert_stamps_are_valid(Payload { codec, key_bytes: 16, ..Default::default() }, 13);
        }
    }

    #[test]
    fn valid_where_the_length_prefix_grows_and_the_send_time_stops_fitting() {
        for record_bytes in [0, 7, 8, 57, 58, 59, 60] {
            let payload = Payload { record_bytes, batch_bytes: 0, ..Default::default() };
            assert_stamps_are_valid(payload, 13);
        }
    }
}
