//! The stored bytes, which must not change by accident.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::MetadataExt;

use openraft::{BasicNode, LeaderId};
use spliceway_protocol::messages::{AclOperation, AclPermission, AclResourceType, PatternType};
use spliceway_protocol::{BrokerId, LeaderEpoch, Offset, Uuid};

use crate::fixtures::{NODE, configs, create, remove, set_configs, topic_id};
use crate::quorum::codec::Stored;
use crate::quorum::frame::{HEADER_BYTES, decode_file, encode_file};
use crate::quorum::log_file::{Directory, FILE_NAME, LogFile};
use crate::quorum::types::{
    Entry, Item, LogId, MemberId, Membership, Payload, Snapshot, StoredMembership, Vote,
};
use crate::{
    Acl, AclPattern, AclRule, BrokerEpoch, BrokerState, ConfigTarget, Election, Flow, Image,
    Incarnation, LogReport, PartitionId, PartitionState, Policy, QuotaEntity, QuotaName,
    Reassignment, Record, Registration, ScramCredential, ScramMechanism, Topic,
};

const MEMBER: MemberId = MemberId { node: NODE, directory: Uuid([0xdd; 16]) };

fn log_id(index: u64) -> LogId {
    LogId::new(LeaderId::new(1, MEMBER), index)
}

fn membership() -> Membership {
    let addresses = BTreeMap::from([(MEMBER, BasicNode::new("h:1"))]);
    Membership::new(vec![BTreeSet::from([MEMBER])], addresses)
}

fn report() -> LogReport {
    LogReport { start: Offset(5), end: Offset(7), epochs: vec![(LeaderEpoch(2), Offset(6))] }
}

fn every_record() -> [Record; 20] {
    let (partition, leader_epoch) = (PartitionId { topic: topic_id(1), index: 9 }, LeaderEpoch(3));
    let broker = Incarnation { id: NODE, epoch: BrokerEpoch(1) };
    let registration = Registration {
        id: NODE,
        process: Uuid([0xee; 16]),
        directory: MEMBER.directory,
        rack: Some("r".into()),
        endpoints: [("PLAINTEXT".into(), ("h".into(), 2))].into(),
        cluster_address: "h:1".into(),
    };
    let assignments = vec![vec![BrokerId(2)]];
    [
        Record::FoundCluster { id: Uuid([0xcc; 16]) },
        create(1, "t", 1),
        remove(2),
        Record::AddPartitions { id: topic_id(1), assumed_count: 1, assignments },
        set_configs(ConfigTarget::Cluster, "v"),
        set_configs(ConfigTarget::Broker(NODE), "v"),
        set_configs(ConfigTarget::Topic(topic_id(1)), "v"),
        Record::AllocateProducerIds { count: 1000 },
        Record::SetPolicy { policy: Policy { min_isr: Some(2), unclean_elections: true } },
        Record::RegisterBroker { registration, replaces: None, stopped_cleanly: true },
        Record::SetBrokerState { broker, state: BrokerState::Fenced },
        Record::UnregisterBroker { id: BrokerId(2) },
        Record::AlterIsr {
            partition,
            partition_epoch: 4,
            joining: vec![broker],
            leaving: vec![BrokerId(2)],
            synced: true,
        },
        Record::Resign { partition, leader_epoch, successor: NODE },
        Record::ReportLog { partition, leader_epoch, broker, log: report() },
        Record::ReplicaOffline { partition, broker },
        Record::RaiseEpoch { partition, above: leader_epoch },
        Record::ElectLeader { partition, election: Election::Unclean },
        Record::Reassign { partition, target: Some(vec![NODE]) },
        Record::LogMissing { partition, broker },
    ]
}

fn image() -> Image {
    let mut image = Image::default();
    every_record().iter().for_each(|record| _ = image.apply(record));
    let partitions = vec![PartitionState {
        leader: Some(NODE),
        leader_epoch: LeaderEpoch(3),
        partition_epoch: 4,
        replicas: vec![NODE, BrokerId(2)],
        isr: vec![NODE],
        min_isr: 2,
        eligible: vec![BrokerId(3)],
        departed: vec![BrokerId(4)],
        awaited: vec![BrokerId(5)],
        offline: vec![BrokerId(6)],
        reports: [(NODE, report())].into(),
        reassignment: Some(Box::new(Reassignment {
            original: vec![NODE],
            target: vec![BrokerId(2)],
        })),
    }];
    image.put_topic(Topic { id: topic_id(1), name: "t".into(), partitions, configs: configs("v") });
    image.remember_removal(topic_id(2));
    image.version = 1;
    image
}

fn frames() -> [Vec<Item>; 2] {
    let entry = |log_id, payload| Item::Entry(Entry { log_id, payload });
    let first = vec![
        entry(LogId::default(), Payload::Membership(membership())),
        Item::Vote(Vote::new_committed(1, MEMBER)),
        entry(log_id(1), Payload::Normal(every_record().into())),
        entry(log_id(2), Payload::Blank),
    ];
    let membership = StoredMembership::new(None, membership());
    let snapshot = Snapshot { last_applied: Some(log_id(1)), membership, image: image() };
    [first, vec![Item::Truncate(2), Item::Snapshot(Box::new(snapshot))]]
}

fn access_records() -> [Record; 5] {
    let acl = |name: &str| Acl {
        pattern: AclPattern {
            resource_type: AclResourceType::TOPIC,
            pattern_type: PatternType::PREFIXED,
            name: name.into(),
        },
        rule: AclRule {
            principal: "U:a".into(),
            host: "*".into(),
            operation: AclOperation::DESCRIBE,
            permission: AclPermission::ALLOW,
        },
    };
    let credential = ScramCredential {
        salt: vec![0x51],
        stored_key: vec![0x52],
        server_key: vec![0x53],
        iterations: 4096,
    };
    let credentials = [(ScramMechanism::Sha256, credential.clone())].into();
    let (mechanism, credential) = (ScramMechanism::Sha512, Some(credential));
    let entity = QuotaEntity {
        user: Some(QuotaName::Named("a".into())),
        client_id: Some(QuotaName::Default),
    };
    [
        Record::CreateAcl { acl: acl("t") },
        Record::DeleteAcls { acls: vec![acl("u")] },
        Record::IntroduceUser { user: "a".into(), credentials },
        Record::SetCredential { user: "a".into(), mechanism, credential },
        Record::SetQuotas {
            entity,
            rates: [(Flow::Produce, Some(9)), (Flow::Consume, None)].into(),
        },
    ]
}

/// What version 2 added: records, and a snapshot that holds what they make.
fn version_2_items() -> Vec<Item> {
    let mut image = Image::default();
    access_records().iter().for_each(|record| _ = image.apply(record).unwrap());
    vec![
        Item::Entry(Entry { log_id: log_id(3), payload: Payload::Normal(access_records().into()) }),
        Item::Snapshot(Box::new(Snapshot { image, ..Default::default() })),
    ]
}

fn from_hex(text: &str) -> Vec<u8> {
    let lines = text.lines().filter_map(|line| line.split('#').next());
    let digits: Vec<u32> = lines.flat_map(str::chars).filter_map(|c| c.to_digit(16)).collect();
    digits.chunks(2).map(|pair| (pair[0] << 4 | pair[1]) as u8).collect()
}

fn version_1() -> Vec<u8> {
    from_hex(include_str!("version_1.hex"))
}

#[test]
fn version_1_is_read() {
    let contents = decode_file(&version_1()).unwrap();
    assert_eq!((contents.member, contents.items), (MEMBER, frames().concat()));
}

#[test]
fn what_version_2_kept_is_written_byte_for_byte() {
    let [first, _] = frames();
    let file = encode_file(MEMBER, &first).unwrap();
    assert_eq!(file[HEADER_BYTES..], version_1()[HEADER_BYTES..file.len()]);
    let contents = decode_file(&encode_file(MEMBER, &frames().concat()).unwrap()).unwrap();
    assert_eq!((contents.version, contents.items), (2, frames().concat()));
}

#[test]
fn what_version_2_added_is_written_and_read_byte_for_byte() {
    let bytes = from_hex(include_str!("version_2.hex"));
    assert_eq!(version_2_items().to_bytes(), bytes);
    assert_eq!(Vec::take(&mut &bytes[..]), Ok(version_2_items()));
}

#[test]
fn other_endpoints_follow_an_empty_host() {
    let endpoints = [("A".into(), ("h".into(), 2)), ("B".into(), ("i".into(), 3))].into();
    let registration = Registration { endpoints, ..Registration::default() };
    let bytes = registration.to_bytes();
    let tail =
        "00000000 00000002 0000000141 0000000168 00000002 0000000142 0000000169 00000003 00000000";
    assert!(bytes.ends_with(&from_hex(tail)));
    assert_eq!(Registration::take(&mut &bytes[..]), Ok(registration));
}

#[test]
fn a_file_of_version_1_is_upgraded_and_hidden_from_others() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join(FILE_NAME);
    fs::write(&path, version_1()).unwrap();
    let (mut file, items) = LogFile::open(Directory::lock(dir.path()).unwrap()).unwrap();
    assert_eq!(items, frames().concat());
    file.append(&version_2_items()).unwrap();

    let contents = decode_file(&fs::read(&path).unwrap()).unwrap();
    assert_eq!((contents.version, contents.items), (2, [items, version_2_items()].concat()));
    assert_eq!(fs::metadata(&path).unwrap().mode() & 0o777, 0o600);
}

#[test]
fn items_that_are_cut_short_or_have_false_counts_are_refused() {
    let intact = [frames().concat(), version_2_items()].concat().to_bytes();
    let mut refused = 0;
    for at in 0..intact.len() - 4 {
        assert!(Vec::<Item>::take(&mut &intact[..at]).is_err());
        let mut altered = intact.clone();
        altered[at..at + 4].fill(0xff);
        refused += usize::from(Vec::<Item>::take(&mut &altered[..]).is_err());
    }
    assert!(refused > intact.len() / 4, "only {refused} were refused");
}
