//! The named loads, shared by `produce` and `compare`.

use clap::ValueEnum;
use spliceway_protocol::batch::Codec;

use crate::load::{Payload, ProducerShape};
use crate::units::KIB;

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Workload {
    ProduceSmall,
    ProduceKeyed,
    ProduceBulk,
    FetchBacklog,
    Fanout,
    Latency,
    Start,
    Memory,
    Durable,
    Replicated,
    Drain,
    Tls,
    ProduceCompressed,
    Partitions,
}

impl Workload {
    pub fn name(self) -> String {
        self.to_possible_value().expect("no workload is skipped").get_name().into()
    }

    pub fn partitions(self) -> usize {
        match self {
            Self::Start | Self::Fanout | Self::Tls => 1,
            Self::ProduceBulk | Self::FetchBacklog | Self::Latency | Self::Drain => 4,
            Self::ProduceSmall | Self::Durable | Self::ProduceCompressed => 16,
            Self::Replicated => 96,
            Self::ProduceKeyed | Self::Memory => 288,
            Self::Partitions => 10_000,
        }
    }

    /// The brokers of the row, each of which holds every partition.
    pub fn replicas(self) -> usize {
        if self == Self::Replicated { 3 } else { 1 }
    }

    /// The consumers that each read every record as it is written.
    pub fn tail_readers(self) -> usize {
        match self {
            Self::Latency | Self::Tls => 1,
            Self::Fanout => 50,
            _ => 0,
        }
    }

    pub fn producers(self) -> ProducerShape {
        let shape = |connections, record_bytes, batch_bytes| ProducerShape {
            connections,
            payload: Payload { record_bytes, batch_bytes, ..Payload::default() },
            ..ProducerShape::default()
        };
        match self {
            Self::ProduceSmall | Self::Durable => shape(64, 100, 0),
            Self::ProduceKeyed | Self::Memory => {
                let mut shape = ProducerShape { batches_per_request: 20, ..shape(100, KIB, 0) };
                shape.payload.key_bytes = 16;
                shape
            }
            // With three leaders, about as many connections and logs as `produce-keyed` has.
            Self::Replicated => ProducerShape { connections: 32, ..Self::ProduceKeyed.producers() },
            Self::ProduceBulk => shape(4, KIB, 512 * KIB),
            Self::FetchBacklog | Self::Drain | Self::Tls => shape(4, KIB, 16 * KIB),
            Self::Fanout => shape(1, 100, KIB),
            Self::Latency => shape(8, KIB, 0),
            Self::Start => shape(1, KIB, 0),
            Self::ProduceCompressed => {
                let mut shape = shape(16, KIB, 64 * KIB);
                shape.payload.codec = Codec::Lz4;
                shape
            }
            Self::Partitions => ProducerShape { batches_per_request: 100, ..shape(1, 100, 0) },
        }
    }

    pub fn topic_configs(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::Durable => &[("flush.messages", "1")],
            Self::Replicated => &[("min.insync.replicas", "2")],
            Self::Drain => &[("segment.bytes", "4194304"), ("retention.bytes", "8388608")],
            _ => &[],
        }
    }
}
