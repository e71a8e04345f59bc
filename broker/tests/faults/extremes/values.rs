//! The values of one request: what a client would send, but for a few that are extreme.

use bytes::Bytes;
use fastrand::Rng;
use spliceway_protocol::Uuid;
use spliceway_protocol::batch::{BatchBuilder, BatchHeader, Codec};
use spliceway_protocol::group::{MemberAssignment, Subscription};
use spliceway_protocol::messages::ResourceType;
use spliceway_protocol::sample::{Field, Sample, Source};

use super::cast::{Cast, Role};
use crate::harness::now_ms;

const LONGEST_STRING: usize = i16::MAX as usize;
const LONG_ARRAY: usize = 300;

const ODD_TEXTS: [&str; 12] =
    ["", ".", "..", "../x", "*", "a\0b", "é\n\u{202e}", "-1", "(", "(a*)*{99}", "unknown", "User:"];

const SETTING_VALUES: [&str; 24] = [
    "0",
    "1",
    "-1",
    "-2",
    "14",
    "1048576",
    "2147483647",
    "2147483648",
    "4294967296",
    "9223372036854775807",
    "-9223372036854775808",
    "18446744073709551615",
    "NaN",
    "1e-320",
    "true",
    "",
    "*",
    "0:1,0:1,2147483647:2147483647",
    "compact",
    "compact,delete",
    "zstd",
    "gzip",
    "LogAppendTime",
    "9999999999999999d",
];

pub struct Values<'a> {
    rng: Rng,
    cast: &'a Cast,
    role: &'a Role,
    /// The percentage of values that are extreme.
    wildness: u8,
    /// A request gets one long array or string, or it would take long for good reasons.
    has_giant: bool,
    /// The last that was given, which the name and the settings that follow must suit.
    resource_type: ResourceType,
}

impl<'a> Values<'a> {
    pub fn new(mut rng: Rng, cast: &'a Cast, role: &'a Role) -> Self {
        let wildness = rng.choice([0, 0, 8, 8, 20, 50]).unwrap();
        Self { rng, cast, role, wildness, has_giant: false, resource_type: ResourceType::TOPIC }
    }

    fn is_extreme(&mut self) -> bool {
        self.rng.u8(..100) < self.wildness
    }

    fn is_giant(&mut self) -> bool {
        let is_giant = !self.has_giant && self.rng.u8(..4) == 0;
        self.has_giant |= is_giant;
        is_giant
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }

    fn pick_text(&mut self, choices: &[&str]) -> String {
        self.pick(choices).into()
    }

    /// `usual`, or else an extreme of an integer of so many bits.
    fn around(&mut self, usual: i64, bits: u32) -> i64 {
        if !self.is_extreme() {
            return usual;
        }
        let (min, max) = (i64::MIN >> (64 - bits), i64::MAX >> (64 - bits));
        let (less, more) = (usual.saturating_sub(1), usual.saturating_add(1));
        let past_32_bits = if bits > 32 { 1 << 31 } else { max };
        self.pick(&[min, min + 1, -2, -1, 0, 1, less, more, past_32_bits, max - 1, max, max])
    }

    fn usual_integer(&mut self, Field { owner, name }: Field) -> i64 {
        match (owner, name) {
            ("InitProducerIdRequest", "producer_id" | "producer_epoch") if self.rng.bool() => -1,
            (_, "producer_id" | "producer_id_filters") => self.role.producer.id.0,
            (_, "producer_epoch") => self.role.producer.epoch.into(),
            (_, "generation_id" | "generation_id_or_member_epoch" | "member_epoch") => {
                self.role.member.generation.into()
            }
            ("ReplicaState", _) => self.pick(&[-1, -1, -1, 1, 2, 3]),
            (_, "current_leader_epoch" | "last_fetched_epoch") => self.pick(&[-1, -1, 0]),
            (_, "replica_id" | "replication_factor" | "retention_time_ms" | "node_id") => -1,
            (_, "broker_id" | "broker_ids" | "replicas" | "voter_id") => self.pick(&[1, 1, 2, 3]),
            (_, "acks") => self.pick(&[-1, 1]),
            (_, "rebalance_timeout_ms" | "max_wait_ms") => 5,
            (_, "session_timeout_ms" | "transaction_timeout_ms") => self.pick(&[200, 60_000]),
            (_, "timeout_ms") => 1000,
            (_, "max_bytes" | "partition_max_bytes" | "response_partition_limit") => 1 << 20,
            (_, "num_partitions" | "count") => self.rng.i64(1..5),
            (_, "offset" | "fetch_offset") => self.pick(&[0, 0, 1, 3]),
            (_, "timestamp") => self.pick(&[-1, -2, -3, -4, -5, -6, 0, now_ms()]),
            (_, "iterations") => 4096,
            (_, "mechanism" | "endpoint_type") => self.rng.i64(1..=2),
            ("ConfigEdit", "operation") => self.pick(&[0, 0, 0, 1, 2, 3]),
            ("AclFilter", _) => self.pick(&[1, 1, 2, 3]),
            ("AclCreation", "resource_pattern_type") => self.rng.i64(3..=4),
            ("AclCreation", _) => self.rng.i64(2..=3),
            (_, "resource_type" | "resource_types") => self.pick(&[2, 2, 2, 2, 4, 4, 8, 16, 32]),
            _ => self.rng.i64(0..=1),
        }
    }

    fn usual_text(&mut self, Field { owner, name }: Field) -> String {
        let is_broker = self.resource_type == ResourceType::BROKER;
        match (owner, name) {
            (_, "group_id" | "group_ids" | "groups" | "groups_names" | "coordinator_keys") => {
                self.role.member.group.clone()
            }
            (_, "member_id") => self.role.member.member.clone(),
            (_, "transactional_id" | "transactional_ids") => self.role.transactional_id.into(),
            (_, "protocol_type") => "consumer".into(),
            ("JoinProtocol", _) | (_, "protocol_name" | "server_assignor") => "range".into(),
            (_, "subscribed_topic_regex" | "transactional_id_pattern") => "p.*".into(),
            (_, "resource_name") if is_broker => self.pick_text(&["", "1"]),
            (_, "value") => self.pick_text(&SETTING_VALUES),
            ("CreatableConfig" | "AlterableConfig" | "ConfigEdit", _)
            | (_, "configuration_keys") => {
                let Cast { broker_settings, topic_settings, .. } = self.cast;
                self.pick(if is_broker { broker_settings } else { topic_settings })
            }
            ("CreatableTopic", _) => self.pick_text(&["new", "n.w", "n_w"]),
            ("DeletableTopic", _) | (_, "topic_names") if self.rng.u8(..4) > 0 => "new".into(),
            ("QuorumTopic", _) => "__cluster_metadata".into(),
            ("QuotaEdit", _) => self.pick_text(&["producer_byte_rate", "consumer_byte_rate"]),
            (_, "entity_type") => self.pick_text(&["user", "client-id"]),
            (_, "entity_name") => self.pick_text(&["ANONYMOUS", "spliceway"]),
            (_, "principal" | "principal_filter") => "User:someone".into(),
            (_, "host" | "host_filter") => "*".into(),
            (_, "states_filter" | "state_filters") => self.pick_text(&["Empty", "Ongoing"]),
            _ => self.role.topic.name.clone(),
        }
    }

    fn batch(&mut self) -> Bytes {
        let producer = self.role.producer;
        let mut header = match self.rng.u8(..3) {
            0 => BatchHeader::default(),
            1 => BatchHeader { attributes: 0, ..BatchHeader::transactional(producer, 0) },
            _ => BatchHeader::transactional(producer, 0),
        };
        header.producer_id = self.around(header.producer_id, 64);
        header.producer_epoch = self.around(header.producer_epoch.into(), 16) as i16;
        header.base_sequence = self.around(header.base_sequence.into(), 32) as i32;
        if self.is_extreme() {
            header.attributes |= 1 << self.rng.u8(3..16);
            header.base_timestamp = self.around(0, 64);
        }
        let mut builder = BatchBuilder::new(header);
        for _ in 0..self.rng.u8(1..4) {
            let [key, value] = [(); 2].map(|()| Option::<Bytes>::sample(self));
            builder.add(self.around(now_ms(), 64), key.as_deref(), value.as_deref());
        }
        builder.finish(self.pick(&Codec::ALL)).to_bytes()
    }
}

impl Source for Values<'_> {
    fn integer(&mut self, field: Field, bits: u32) -> i64 {
        let usual = self.usual_integer(field);
        if field.name == "resource_type" {
            self.resource_type = ResourceType(usual as i8);
        }
        self.around(usual, bits)
    }

    fn float(&mut self, _: Field) -> f64 {
        self.pick(&[1.0, 1e9, 9.2e18, 0.0, -1.0, 0.5, f64::MAX, f64::INFINITY, f64::NAN])
    }

    fn flag(&mut self, field: Field) -> bool {
        if field.name == "validate_only" { self.is_extreme() } else { self.rng.bool() }
    }

    fn text(&mut self, field: Field) -> String {
        if !self.is_extreme() {
            self.usual_text(field)
        } else if self.is_giant() {
            "x".repeat(self.pick(&[249, 250, LONGEST_STRING - 1, LONGEST_STRING]))
        } else if self.rng.bool() && !self.cast.topics.is_empty() {
            self.pick(&self.cast.topics).name
        } else {
            self.pick_text(&ODD_TEXTS)
        }
    }

    fn id(&mut self, _: Field) -> Uuid {
        if !self.is_extreme() {
            return self.role.topic.id;
        }
        let other = self.rng.choice(&self.cast.topics).map_or(Uuid::ZERO, |topic| topic.id);
        self.pick(&[other, Uuid::ZERO, Uuid([0xff; 16])])
    }

    fn bytes(&mut self, field: Field) -> Bytes {
        match field.name {
            "records" => self.batch(),
            _ if self.is_extreme() => vec![0xff; if self.is_giant() { 1 << 20 } else { 0 }].into(),
            "metadata" => Subscription::sample(self).to_bytes(self.rng.i16(0..4)),
            "assignment" => MemberAssignment::sample(self).to_bytes(self.rng.i16(0..4)),
            _ => vec![self.rng.u8(..3); self.pick(&[32, 64])].into(),
        }
    }

    fn is_null(&mut self, Field { owner, name }: Field) -> bool {
        let usual = match (owner, name) {
            (_, "group_instance_id" | "instance_id" | "rack_id") => self.rng.u8(..4) > 0,
            (_, "cluster_id" | "assignments" | "cursor" | "subscribed_topic_regex") => true,
            ("AclFilter" | "DeletableTopic", _) => self.rng.bool(),
            _ => false,
        };
        usual != self.is_extreme()
    }

    fn count(&mut self, Field { owner, name }: Field) -> usize {
        match (owner, name) {
            _ if self.is_extreme() => {
                if self.is_giant() {
                    LONG_ARRAY
                } else {
                    self.pick(&[0, 2, 3])
                }
            }
            ("CreatableTopic", "assignments") | (_, "forgotten_topics" | "deletions") => 0,
            ("ConsumerGroupHeartbeatRequest", "topic_partitions") => {
                usize::from(self.role.member.generation > 0 && self.rng.bool())
            }
            (_, "replicas" | "partitions") => self.pick(&[1, 1, 2]),
            _ => 1,
        }
    }
}
