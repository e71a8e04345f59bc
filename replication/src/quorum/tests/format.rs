//! The stored bytes, which must not change by accident.

use std::collections::{BTreeMap, BTreeSet};

use openraft::{BasicNode, LeaderId};
use spliceway_protocol::{BrokerId, LeaderEpoch, Offset, Uuid};

use crate::fixtures::{NODE, configs, create, remove, set_configs, topic_id};
use crate::quorum::codec::Stored;
use crate::quorum::frame::{decode_file, encode_file, encode_frame};
use crate::quorum::types::{
    Entry, Item, LogId, MemberId, Membership, Payload, Snapshot, StoredMembership, Vote,
};
use crate::{
    BrokerEpoch, BrokerState, ConfigTarget, Election, Image, Incarnation, LogReport, PartitionId,
    PartitionState, Policy, Reassignment, Record, Registration, Topic,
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
        host: "h".into(),
        port: 2,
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

fn version_1() -> Vec<u8> {
    let lines = include_str!("version_1.hex").lines().filter_map(|line| line.split('#').next());
    let digits: Vec<u32> = lines.flat_map(str::chars).filter_map(|c| c.to_digit(16)).collect();
    digits.chunks(2).map(|pair| (pair[0] << 4 | pair[1]) as u8).collect()
}

#[test]
fn version_1_is_written_byte_for_byte() {
    let [first, second] = frames();
    let mut file = encode_file(MEMBER, &first).unwrap();
    file.extend(encode_frame(MEMBER, file.len() as u64, &second).unwrap());
    assert_eq!(file, version_1());
}

#[test]
fn version_1_is_read() {
    let contents = decode_file(&version_1()).unwrap();
    assert_eq!((contents.member, contents.items), (MEMBER, frames().concat()));
}

#[test]
fn items_that_are_cut_short_or_have_false_counts_are_refused() {
    let intact = frames().concat().to_bytes();
    let mut refused = 0;
    for at in 0..intact.len() - 4 {
        assert!(Vec::<Item>::take(&mut &intact[..at]).is_err());
        let mut altered = intact.clone();
        altered[at..at + 4].fill(0xff);
        refused += usize::from(Vec::<Item>::take(&mut &altered[..]).is_err());
    }
    assert!(refused > intact.len() / 4, "only {refused} were refused");
}
