//! A request for each API, and how it is refused to a caller who has no rights.

use std::fmt::Debug;
use std::ops::RangeInclusive;

use spliceway_protocol::batch::BatchHeader;
use spliceway_protocol::client::ClientError;
use spliceway_protocol::messages::*;
use spliceway_protocol::sasl::ScramHash;
use spliceway_protocol::{ApiKey, ErrorCode, Producer, Request, Uuid};

use crate::harness::group_requests::{self as groups, Sender};
use crate::harness::records::{batch, idempotent};
use crate::harness::requests::{self, TIMEOUT_MS};
use crate::harness::{Connection, Topic};
use crate::requests::*;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Refusal {
    Code(ErrorCode),
    /// The answer leaves out all that the caller may not see.
    Omission,
}

const TOPIC: Refusal = Refusal::Code(ErrorCode::TOPIC_AUTHORIZATION_FAILED);
const GROUP: Refusal = Refusal::Code(ErrorCode::GROUP_AUTHORIZATION_FAILED);
const CLUSTER: Refusal = Refusal::Code(ErrorCode::CLUSTER_AUTHORIZATION_FAILED);
const TRANSACTION: Refusal = Refusal::Code(ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED);

/// What a client needs in order to log in.
pub const OPEN: [ApiKey; 3] =
    [ApiKey::ApiVersions, ApiKey::SaslHandshake, ApiKey::SaslAuthenticate];

type Ask = dyn Fn(&mut Connection, i16) -> Result<Box<dyn Debug>, ClientError>;

pub struct Case {
    pub api: ApiKey,
    pub name: String,
    pub versions: RangeInclusive<i16>,
    pub refusal: Refusal,
    pub ask: Box<Ask>,
}

fn case<R: Request + 'static>(refusal: Refusal, request: R) -> Case {
    Case {
        api: R::KEY,
        name: format!("{:?}", R::KEY),
        versions: R::KEY.versions(),
        refusal,
        ask: Box::new(move |connection, version| Ok(Box::new(connection.call(version, &request)?))),
    }
}

impl Case {
    fn of(self, what: &str) -> Self {
        Self { name: format!("{} of {what}", self.name), ..self }
    }

    fn since(self, version: i16) -> Self {
        Self { versions: version..=*self.versions.end(), ..self }
    }
}

/// They are about `topic`, and the group and the transactional id of the same name. Each would
/// change something if it could, so those that delete come last.
pub fn guarded(topic: &Topic) -> Vec<Case> {
    let parts = [data(topic), topics(topic), membership(topic), offsets(topic)];
    let more = [transactions(topic), cluster(topic), access(topic), deletions(topic)];
    parts.into_iter().chain(more).flatten().collect()
}

fn data(topic: &Topic) -> Vec<Case> {
    let fetch = requests::fetch(topic, &[(0, 0)]);
    let mut as_follower = FetchRequest { replica_id: 2, ..fetch.clone() };
    as_follower.replica_state.replica_id = 2;
    vec![
        case(TOPIC, requests::produce(topic, 0, batch(["a"]).to_bytes())),
        case(TOPIC, fetch),
        case(TOPIC, as_follower).of("a false follower"),
        case(TOPIC, requests::list_offsets(topic, &[(0, ListOffsetsPartition::LATEST)])),
        case(TOPIC, requests::epoch_end(topic, 0, 0)),
        case(CLUSTER, InitProducerIdRequest::default()),
    ]
}

fn topics(topic: &Topic) -> Vec<Case> {
    let name = topic.name.clone();
    let metadata = |names: &[&str]| MetadataRequest {
        allow_auto_topic_creation: true,
        include_topic_authorized_operations: true,
        ..requests::metadata(names)
    };
    let by_id = Some(vec![MetadataRequestTopic { topic_id: topic.id, name: None }]);
    let describe = |topics| DescribeTopicPartitionsRequest { topics, ..Default::default() };
    let grown = CreatePartitionsTopic { name: name.clone(), count: 2, assignments: None };
    let grow = CreatePartitionsRequest {
        topics: vec![grown],
        timeout_ms: TIMEOUT_MS,
        validate_only: false,
    };
    let create = |name: &str| requests::create_topics([requests::creatable(name, 1, &[])]);
    let mut cases = vec![
        case(TOPIC, metadata(&[&name])),
        case(TOPIC, metadata(&[&format!("{name}-implied")])).of("a new topic"),
        case(TOPIC, MetadataRequest { topics: by_id, ..metadata(&[]) }).of("an id").since(12),
        case(Refusal::Omission, MetadataRequest { topics: None, ..Default::default() })
            .of("all")
            .since(1),
        case(TOPIC, describe(vec![DescribableTopic { name: name.clone() }])),
        case(Refusal::Omission, describe(Vec::new())).of("all"),
        case(TOPIC, create(&name)),
        case(TOPIC, create(&format!("{name}-new"))).of("a new topic"),
        case(TOPIC, grow),
    ];
    cases.extend(configs(TOPIC, ResourceType::TOPIC, &name, "retention.ms"));
    cases.extend(configs(CLUSTER, ResourceType::BROKER, "", "log.retention.ms"));
    cases
}

fn configs(refusal: Refusal, resource_type: ResourceType, name: &str, key: &str) -> [Case; 3] {
    let (resource_name, value) = (String::from(name), "999999999");
    let described = DescribeConfigsResource {
        resource_type,
        resource_name: resource_name.clone(),
        configuration_keys: None,
    };
    let configs = vec![AlterableConfig { name: key.into(), value: Some(value.into()) }];
    let replaced = AlterConfigsResource { resource_type, resource_name, configs };
    let edits = [(key, ConfigOperation::SET, Some(value))];
    let cases = [
        case(refusal, DescribeConfigsRequest { resources: vec![described], ..Default::default() }),
        case(refusal, AlterConfigsRequest { resources: vec![replaced], validate_only: false }),
        case(refusal, requests::edit_configs(resource_type, name, &edits)),
    ];
    cases.map(|case| case.of(&resource_type.to_string()))
}

fn membership(topic: &Topic) -> Vec<Case> {
    let group = topic.name.as_str();
    // A member that is unknown is answered at once.
    let member = Sender::outsider(group).called("m").in_generation(1);
    let beat = ConsumerGroupHeartbeatRequest { member_epoch: 1, ..member.first_beat(&[topic]) };
    vec![
        case(GROUP, groups::find_coordinator(group)),
        case(GROUP, member.join(&[topic])),
        case(GROUP, member.sync(&[])),
        case(GROUP, member.heartbeat()),
        case(GROUP, member.leave()),
        case(GROUP, beat),
        case(GROUP, groups::describe(&[group])),
        case(GROUP, groups::describe_consumers(&[group])),
        case(Refusal::Omission, ListGroupsRequest::default()),
    ]
}

fn offsets(topic: &Topic) -> Vec<Case> {
    let outsider = Sender::outsider(&topic.name);
    vec![
        case(GROUP, outsider.commit(topic, &[(0, 7)])),
        case(GROUP, outsider.offsets(Some((topic, &[0])))),
        case(GROUP, outsider.offsets(None)).of("all").since(2),
    ]
}

/// They come from a producer that nobody knows, and are answered at once.
fn transactions(topic: &Topic) -> Vec<Case> {
    let (id, producer_id, producer_epoch) = (|| topic.name.clone(), 999_999, 0);
    let topics = || vec![TxnTopic { name: id(), partitions: vec![0] }];
    let find = FindCoordinatorRequest { key_type: 1, ..groups::find_coordinator(&id()) };
    let add = add_partition(topic, producer_id);
    let add_offsets = AddOffsetsToTxnRequest {
        transactional_id: id(),
        producer_id,
        producer_epoch,
        group_id: id(),
    };
    let offsets = TxnOffsetCommitTopic { name: id(), partitions: vec![Default::default()] };
    let commit = TxnOffsetCommitRequest {
        transactional_id: id(),
        group_id: id(),
        producer_id,
        topics: vec![offsets],
        ..Default::default()
    };
    let end =
        EndTxnRequest { transactional_id: id(), producer_id, producer_epoch, committed: false };
    let marker = TxnMarker { producer_id, topics: topics(), ..Default::default() };
    vec![
        case(TRANSACTION, find).of("a transaction").since(1),
        case(TRANSACTION, start_transactions(&id())).of("a transaction"),
        case(TRANSACTION, transactional_write(topic, producer_id)).of("a transaction"),
        Case { versions: 0..=3, ..case(TRANSACTION, add.clone()) },
        case(CLUSTER, add).of("a false broker").since(4),
        case(TRANSACTION, add_offsets),
        case(TRANSACTION, commit),
        case(TRANSACTION, end),
        case(CLUSTER, WriteTxnMarkersRequest { markers: vec![marker] }),
        case(TOPIC, DescribeProducersRequest { topics: topics() }),
        case(TRANSACTION, DescribeTransactionsRequest { transactional_ids: vec![id()] }),
        case(Refusal::Omission, ListTransactionsRequest::default()),
    ]
}

fn transactional_write(topic: &Topic, producer_id: i64) -> ProduceRequest {
    let mut write = batch(["a"]);
    write.header.attributes =
        BatchHeader::transactional(Producer::new(producer_id, 0), 0).attributes;
    let write = idempotent(write, producer_id, 0, 0);
    ProduceRequest {
        transactional_id: Some(topic.name.clone()),
        ..requests::produce(topic, 0, write.to_bytes())
    }
}

fn cluster(topic: &Topic) -> Vec<Case> {
    let (name, voter_id, voter_directory_id) = (topic.name.clone(), 9, Uuid([9; 16]));
    let elected = Some(vec![ElectionTopic { name: name.clone(), partitions: vec![0] }]);
    let partitions = vec![ReassignablePartition { index: 0, replicas: Some(vec![1]) }];
    let moved = vec![ReassignableTopic { name, partitions }];
    let describe = DescribeClusterRequest {
        include_cluster_authorized_operations: true,
        ..Default::default()
    };
    vec![
        case(Refusal::Omission, describe),
        case(CLUSTER, DescribeLogDirsRequest::default()).since(3),
        case(CLUSTER, ListConfigResourcesRequest::default()),
        case(CLUSTER, ElectLeadersRequest { topics: elected, ..Default::default() }),
        case(CLUSTER, AlterPartitionReassignmentsRequest { topics: moved, ..Default::default() }),
        case(CLUSTER, ListPartitionReassignmentsRequest::default()),
        case(CLUSTER, DescribeQuorumRequest::of_metadata()),
        case(CLUSTER, UnregisterBrokerRequest { broker_id: voter_id }),
        case(CLUSTER, AddRaftVoterRequest { voter_id, voter_directory_id, ..Default::default() }),
        case(CLUSTER, RemoveRaftVoterRequest { voter_id, voter_directory_id, cluster_id: None }),
    ]
}

fn access(topic: &Topic) -> Vec<Case> {
    let user = format!("{}-friend", topic.name);
    let acl = |operation| format!("ALLOW User:{user} * {operation} TOPIC LITERAL elsewhere");
    vec![
        case(CLUSTER, filter(&acl("ALL"))),
        case(CLUSTER, create_acls([acl("READ")])),
        case(CLUSTER, DeleteAclsRequest { filters: vec![filter(&acl("ANY"))] }),
        case(CLUSTER, describe_users(&["nobody"])),
        case(CLUSTER, set_credentials([credential(&user, ScramHash::Sha256)])),
        case(CLUSTER, DescribeClientQuotasRequest { components: Vec::new(), strict: true }),
        case(CLUSTER, alter_quotas(&format!("user={user}"), &[(PRODUCE_RATE, Some(1e6))])),
    ]
}

fn deletions(topic: &Topic) -> Vec<Case> {
    let by_id = vec![DeletableTopic { name: None, topic_id: topic.id }];
    let by_id = DeleteTopicsRequest { topics: by_id, ..requests::delete_topics(&[]) };
    vec![
        case(TOPIC, requests::delete_records(topic, 0, -1)),
        case(GROUP, groups::delete_offsets(&topic.name, topic, &[0])),
        case(GROUP, groups::delete(&[&topic.name])),
        case(TOPIC, requests::delete_topics(&[&format!("{}-missing", topic.name)]))
            .of("a missing topic"),
        case(TOPIC, by_id).of("an id").since(6),
        case(TOPIC, requests::delete_topics(&[&topic.name])),
    ]
}
