//! Logs and snapshots whose checksums hold, and that no node can have written.

use std::collections::BTreeSet;
use std::fs;

use openraft::LeaderId;
use spliceway_protocol::Uuid;

use crate::fixtures::{NODE, create, register, topic_id};
use crate::quorum::codec::Stored;
use crate::quorum::frame::encode_file;
use crate::quorum::log_file::FILE_NAME;
use crate::quorum::types::{
    Entry, Item, LogId, MemberId, Membership, Payload, Snapshot, StoredMembership, Vote,
};
use crate::{BrokerEpoch, Image, Quorum};

const MEMBER: MemberId = MemberId { node: NODE, directory: Uuid([0xdd; 16]) };

fn log_id(term: u64, index: u64) -> LogId {
    LogId::new(LeaderId::new(term, MEMBER), index)
}

fn blank(term: u64, index: u64) -> Item {
    Item::Entry(Entry { log_id: log_id(term, index), payload: Payload::Blank })
}

fn members(voters: &[MemberId]) -> Membership {
    Membership::new(vec![BTreeSet::from_iter(voters.iter().copied())], BTreeSet::from([MEMBER]))
}

fn founding(voters: &[MemberId]) -> Item {
    Item::Entry(Entry { log_id: LogId::default(), payload: Payload::Membership(members(voters)) })
}

fn snapshot(last: u64, version: u64, joined: u64) -> Item {
    let mut image = Image::default();
    image.version = version;
    let membership = StoredMembership::new(Some(log_id(1, joined)), members(&[MEMBER]));
    Item::Snapshot(Box::new(Snapshot { last_applied: Some(log_id(1, last)), membership, image }))
}

#[tokio::test]
async fn a_log_that_raft_cannot_have_written_is_refused() {
    let founded = || founding(&[MEMBER]);
    let cases = [
        (vec![founded(), blank(1, 2)], "an entry is missing"),
        (vec![snapshot(5, 5, 0), blank(1, 7)], "an entry is missing"),
        (vec![founded(), blank(2, 1), blank(1, 2)], "an earlier term"),
        (vec![founded(), blank(3, 1)], "a later term"),
        (vec![blank(1, 0)], "names no members"),
        (vec![founding(&[])], "no voters"),
        (vec![founded(), blank(1, 1), blank(1, 2)], "names no cluster"),
        (vec![snapshot(u64::MAX, u64::MAX, 0)], "too large"),
        (vec![snapshot(5, 4, 0)], "the snapshot's image"),
        (vec![snapshot(5, 5, 6)], "the snapshot's members"),
    ];
    for (mut items, reason) in cases {
        let dir = tempfile::tempdir().unwrap();
        items.push(Item::Vote(Vote::new_committed(2, MEMBER)));
        fs::write(dir.path().join(FILE_NAME), encode_file(MEMBER, &items).unwrap()).unwrap();
        let error = Quorum::open(&dir, None).await.err().unwrap().to_string();
        assert!(error.contains(FILE_NAME) && error.contains(reason), "{error}");
    }
}

#[test]
fn an_image_that_no_records_can_have_made_is_refused() {
    let mut image = Image::default();
    for record in [register(&image, NODE, false), create(1, "one", 1), create(2, "two", 1)] {
        image.apply(&record).unwrap();
    }
    let with = |old: &[u8], new: &[u8]| {
        let mut bytes = image.to_bytes();
        let at = bytes.windows(old.len()).position(|window| window == old).unwrap();
        bytes[at..][..new.len()].copy_from_slice(new);
        Image::take(&mut &bytes[..]).unwrap_err()
    };
    assert!(with(b"two", b"one").contains("the same id or name"));
    assert!(with(&topic_id(2).0, &topic_id(1).0).contains("the same id or name"));

    let mut topic = (**image.topic("one").unwrap()).clone();
    topic.partitions[0].replicas.clear();
    image.put_topic(topic);
    assert!(Image::take(&mut &image.to_bytes()[..]).unwrap_err().contains("no replicas"));
}

#[test]
fn broker_epochs_do_not_overflow() {
    let mut image = Image::default();
    image.last_broker_epoch = BrokerEpoch(i64::MAX);
    image.apply(&register(&image, NODE, false)).unwrap();
    assert_eq!(image.broker(NODE).unwrap().epoch, BrokerEpoch(i64::MAX));
}
