//! Metadata to start from, and what a node does with the metadata that it is given.

use std::time::Duration;

use spliceway_protocol::messages::{AclOperation, AclPermission, AclResourceType, PatternType};
use spliceway_protocol::{BrokerId, LeaderEpoch, Offset, Uuid};
use spliceway_replication::*;

const TIMING: Timing = Timing {
    heartbeat: Duration::from_secs(1),
    session: Duration::from_secs(3),
    max_lag: Duration::from_secs(30),
};

/// Applies `records`, reads the image as requests do, and lets a controller and replicas act on it.
pub fn exercise(mut image: Image, records: &[Record], heartbeat: Option<Heartbeat>) {
    let before = image.clone();
    records.iter().for_each(|record| _ = image.apply(record));
    image.changes_since(&before).for_each(drop);
    for topic in image.topics() {
        assert_eq!(image.topic(&topic.name), image.topic_by_id(topic.id));
        image.acls().covering(AclResourceType::TOPIC, &topic.name).for_each(drop);
    }
    assert_eq!(image.partitions().count(), image.partition_count());

    let mut controller = Controller::new(Moment::default(), TIMING, Some(Duration::ZERO));
    for now in (1..=5).map(|seconds| Moment(Duration::from_secs(seconds))) {
        heartbeat.iter().for_each(|it| controller.on_heartbeat(now, &image, it.clone()));
        let mut due = controller.poll(now, &image);
        due.extend(proposals_of_replicas(now, &image));
        due.iter().for_each(|record| _ = image.apply(record));
    }
}

fn proposals_of_replicas(now: Moment, image: &Image) -> impl Iterator<Item = Record> {
    let log = LogView { start: Offset(0), end: Offset(9), synced: Offset(9), epochs: &[] };
    let me = image.brokers().next().map(Broker::incarnation);
    image.partitions().filter_map(move |(id, state)| {
        let mut replica = Replica::new(id, TIMING, Offset(0));
        replica.on_state(Moment::default(), me?, state);
        replica.settle(Moment::default(), log);
        replica.on_tick(now, log, |_| Moment::default());
        replica.proposal(now, log)
    })
}

/// A cluster's life, with a record of each kind.
pub fn history() -> Vec<Record> {
    let ids = |ids: &[i32]| Vec::from_iter(ids.iter().copied().map(BrokerId));
    let broker = |id| Incarnation { id: BrokerId(id), epoch: BrokerEpoch(id.into()) };
    let (id, other) = (Uuid([1; 16]), Uuid([2; 16]));
    let [first, second] = [0, 1].map(|index| PartitionId { topic: id, index });
    let configs = Configs::from([(MIN_ISR_KEY.into(), "2".into())]);
    let create = |id, name: &str| Record::CreateTopic {
        id,
        name: name.into(),
        assignments: vec![ids(&[1, 2, 3])],
        configs: Configs::new(),
    };
    let epochs = vec![(LeaderEpoch(0), Offset(0))];
    let log = LogReport { start: Offset(0), end: Offset(9), epochs };
    let mut records = vec![Record::FoundCluster { id: Uuid([9; 16]) }];
    records.extend((1..=3).map(register));
    records.extend([
        Record::SetPolicy { policy: Policy { min_isr: Some(1), unclean_elections: false } },
        create(id, "a.b"),
        create(other, "c"),
        Record::AddPartitions { id, assumed_count: 1, assignments: vec![ids(&[2, 3])] },
        Record::SetConfigs { target: ConfigTarget::Topic(id), assumed: Configs::new(), configs },
        Record::AllocateProducerIds { count: 1000 },
        Record::Resign { partition: first, leader_epoch: LeaderEpoch(0), successor: BrokerId(2) },
        Record::AlterIsr {
            partition: first,
            partition_epoch: 2,
            joining: vec![broker(1)],
            leaving: ids(&[3]),
            synced: true,
        },
        Record::ElectLeader { partition: first, election: Election::Preferred },
        Record::Reassign { partition: first, target: Some(ids(&[3, 4])) },
        Record::ReplicaOffline { partition: second, broker: broker(3) },
        Record::LogMissing { partition: second, broker: broker(2) },
        Record::ReportLog {
            partition: second,
            leader_epoch: LeaderEpoch(1),
            broker: broker(2),
            log,
        },
        Record::RaiseEpoch { partition: second, above: LeaderEpoch(7) },
        Record::SetBrokerState { broker: broker(3), state: BrokerState::Fenced },
        Record::UnregisterBroker { id: BrokerId(3) },
        Record::RemoveTopic { id: other },
    ]);
    records.extend(access());
    records
}

fn register(id: i32) -> Record {
    let endpoints = [(if id == 1 { "PLAINTEXT" } else { "SSL" }.into(), ("h".into(), 1))].into();
    let registration = Registration { id: BrokerId(id), endpoints, ..Registration::default() };
    Record::RegisterBroker { registration, replaces: None, stopped_cleanly: false }
}

fn access() -> [Record; 5] {
    let acl = |name: &str| Acl {
        pattern: AclPattern {
            resource_type: AclResourceType::TOPIC,
            pattern_type: PatternType::PREFIXED,
            name: name.into(),
        },
        rule: AclRule {
            principal: "User:u".into(),
            host: WILDCARD.into(),
            operation: AclOperation::READ,
            permission: AclPermission::ALLOW,
        },
    };
    let credential = ScramCredential {
        salt: vec![1],
        stored_key: vec![2],
        server_key: vec![3],
        iterations: 4096,
    };
    let credentials = [(ScramMechanism::Sha256, credential.clone())].into();
    let (mechanism, credential) = (ScramMechanism::Sha512, Some(credential));
    let (user, client_id) = (Some(QuotaName::Named("u".into())), Some(QuotaName::Default));
    let rates = [(Flow::Produce, Some(1)), (Flow::Consume, None)].into();
    [
        Record::CreateAcl { acl: acl("a") },
        Record::DeleteAcls { acls: vec![acl("b")] },
        Record::IntroduceUser { user: "u".into(), credentials },
        Record::SetCredential { user: "u".into(), mechanism, credential },
        Record::SetQuotas { entity: QuotaEntity { user, client_id }, rates },
    ]
}
