//! What exists on the brokers, as far as their answers have shown.

use std::any::Any;
use std::net::SocketAddr;

use fastrand::Rng;
use spliceway_protocol::messages::*;
use spliceway_protocol::{ApiKey, ErrorCode, Producer, Uuid};

use crate::harness::group_requests::Sender;
use crate::harness::{Connection, Topic, eventually, requests};

/// Each is created again when it has been deleted.
const TOPICS: [(&str, &[(&str, &str)]); 3] = [
    ("plain", &[]),
    ("rolling", &[("segment.ms", "1"), ("retention.bytes", "2000")]),
    ("compacted", &[("segment.ms", "1"), ("cleanup.policy", "compact")]),
];

/// Classic members join the first two, and those of the consumer protocol the last two.
const GROUPS: [&str; 3] = ["classic", "mixed", "modern"];
const TRANSACTIONAL_IDS: [&str; 2] = ["payer", "payee"];

pub struct Cast {
    address: SocketAddr,
    /// The internal ones too.
    pub topics: Vec<Topic>,
    pub topic_settings: Vec<String>,
    pub broker_settings: Vec<String>,
    /// The latest to have joined each group.
    members: [Sender; GROUPS.len()],
    producers: [Producer; TRANSACTIONAL_IDS.len()],
}

/// Who sends a request and what it is about, so that its fields agree unless they are made extreme.
pub struct Role {
    pub topic: Topic,
    pub member: Sender,
    pub transactional_id: &'static str,
    pub producer: Producer,
}

impl Cast {
    pub fn new(address: SocketAddr) -> Self {
        let mut cast = Self {
            address,
            topics: Vec::new(),
            topic_settings: Vec::new(),
            broker_settings: Vec::new(),
            members: GROUPS.map(Sender::outsider),
            producers: [Producer::new(0, 0); 2],
        };
        cast.refresh();
        cast.topic_settings = cast.changeable_settings(ResourceType::TOPIC, TOPICS[0].0);
        cast.broker_settings = cast.changeable_settings(ResourceType::BROKER, "1");
        cast
    }

    fn changeable_settings(&self, resource_type: ResourceType, name: &str) -> Vec<String> {
        let resource_name = name.into();
        let resources = vec![DescribeConfigsResource {
            resource_type,
            resource_name,
            configuration_keys: None,
        }];
        let request = DescribeConfigsRequest { resources, ..Default::default() };
        let settings = Connection::open(self.address).ask(&request).results.remove(0).configs;
        settings.into_iter().filter(|it| !it.read_only).map(|it| it.name).collect()
    }

    pub fn refresh(&mut self) {
        let mut connection = Connection::open(self.address);
        lift_quotas(&mut connection);
        let topics = TOPICS.map(|(name, settings)| requests::creatable(name, 2, settings));
        connection.ask(&requests::create_topics(topics));
        let described = connection.ask(&MetadataRequest::default()).topics.into_iter();
        self.topics =
            described.map(|it| Topic { name: it.name.unwrap(), id: it.topic_id }).collect();
    }

    pub fn role(&self, api: ApiKey, rng: &mut Rng) -> Role {
        let name = rng.choice(TOPICS).unwrap().0;
        let topic = self.topics.iter().find(|topic| topic.name == name).cloned();
        let member = &self.members[match api {
            ApiKey::JoinGroup => rng.usize(..2),
            ApiKey::ConsumerGroupHeartbeat => rng.usize(1..3),
            _ => rng.usize(..3),
        }];
        let newcomer = Sender::outsider(&member.group);
        let member = match (api, rng.u8(..4)) {
            (ApiKey::ConsumerGroupHeartbeat, 0..3) => {
                newcomer.called(&format!("m{}", rng.u8(..3))).in_generation(0)
            }
            (ApiKey::JoinGroup, 0..3) | (_, 0) => newcomer,
            _ => member.clone(),
        };
        let transactor = rng.usize(..TRANSACTIONAL_IDS.len());
        Role {
            topic: topic.unwrap_or(Topic { name: name.into(), id: Uuid::ZERO }),
            member,
            transactional_id: TRANSACTIONAL_IDS[transactor],
            producer: self.producers[transactor],
        }
    }

    pub fn learn(&mut self, role: &mut Role, response: &dyn Any) {
        let member = self.members.iter_mut().find(|it| it.group == role.member.group).unwrap();
        let transactor = TRANSACTIONAL_IDS.iter().position(|id| *id == role.transactional_id);
        let producer = &mut self.producers[transactor.unwrap()];
        if let Some(joined @ JoinGroupResponse { error_code, .. }) = response.downcast_ref()
            && matches!(*error_code, ErrorCode::NONE | ErrorCode::MEMBER_ID_REQUIRED)
        {
            *member = member.called(&joined.member_id).in_generation(joined.generation_id);
            role.member = member.clone();
        } else if let Some(beat @ ConsumerGroupHeartbeatResponse { member_id: Some(id), .. }) =
            response.downcast_ref()
        {
            *member = member.called(id).in_generation(beat.member_epoch);
            role.member = member.clone();
        } else if let Some(&InitProducerIdResponse {
            producer_id: id @ 0.., producer_epoch, ..
        }) = response.downcast_ref()
        {
            *producer = Producer::new(id, producer_epoch);
        } else if let Some(&EndTxnResponse { producer_id: id @ 0.., producer_epoch, .. }) =
            response.downcast_ref()
        {
            *producer = Producer::new(id, producer_epoch);
        }
        role.producer = *producer;
    }
}

/// Returns once this broker knows of none.
pub fn lift_quotas(connection: &mut Connection) {
    eventually("the quotas are gone", || {
        let lift = |DescribedQuotas { entity, values }| {
            let removal = |QuotaValue { key, value }| QuotaEdit { key, value, remove: true };
            QuotaAlteration { entity, ops: values.into_iter().map(removal).collect() }
        };
        let found = connection.ask(&DescribeClientQuotasRequest::default()).entries.unwrap();
        let entries = found.into_iter().map(lift).collect();
        connection
            .ask(&AlterClientQuotasRequest { entries, validate_only: false })
            .entries
            .is_empty()
    });
}
