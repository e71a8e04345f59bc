//! The quorum's private formats, for the fuzz targets.

use std::collections::{BTreeMap, BTreeSet};

use openraft::raft::{AppendEntriesRequest, AppendEntriesResponse, VoteRequest, VoteResponse};
use openraft::{BasicNode, LeaderId};
use spliceway_protocol::{BrokerId, LeaderEpoch, Uuid};

use super::codec::Stored;
use super::frame;
use super::messages::{Applicant, Contact, Greeting, Purpose, Request, Status};
use super::types::{
    Entry, Item, LogId, MemberId, Membership, Payload, Snapshot, StoredMembership, Vote,
};
use super::{Committed, Description, MemberChange, MemberError, MemberStatus, ProposeError};
use crate::{Heartbeat, Image, Record, Resignation};

pub const LOG_NAME: &str = super::log_file::FILE_NAME;

const MEMBER: MemberId = MemberId { node: BrokerId(1), directory: Uuid([0xdd; 16]) };

type Answer<T> = Result<T, ProposeError>;

/// What a message brings that a node acts on, apart from Raft.
pub enum Content {
    Records(Vec<Record>),
    Image(Box<Image>),
    Heartbeat(Heartbeat),
    Other,
}

/// The first byte says which type the rest is: a request, the greeting, or one of their answers.
pub fn read_message(message: &[u8]) -> Option<Content> {
    let (kind, bytes) = message.split_first()?;
    match kind {
        0 => return read(bytes).map(content),
        1 => read::<Greeting>(bytes).map(drop),
        2 => read::<Result<(), String>>(bytes).map(drop),
        3 => read::<Answer<Status>>(bytes).map(drop),
        4 => read::<Answer<VoteResponse<MemberId>>>(bytes).map(drop),
        5 => read::<Answer<AppendEntriesResponse<MemberId>>>(bytes).map(drop),
        6 => read::<Answer<Committed>>(bytes).map(drop),
        7 => read::<Answer<Description>>(bytes).map(drop),
        8 => read::<Answer<Result<(), MemberError>>>(bytes).map(drop),
        _ => None,
    }
    .map(|()| Content::Other)
}

/// A node stores and passes on what it has read, so that must be readable in turn.
fn read<T: Stored>(mut bytes: &[u8]) -> Option<T> {
    let value = T::take(&mut bytes).ok()?;
    let written = value.to_bytes();
    assert_eq!(T::take(&mut &written[..]).map(|again| again.to_bytes()), Ok(written));
    Some(value)
}

fn content(request: Request) -> Content {
    let records_of = |entry: Entry| match entry.payload {
        Payload::Normal(records) => records.to_vec(),
        _ => Vec::new(),
    };
    match request {
        Request::Append(append) => {
            Content::Records(append.entries.into_iter().flat_map(records_of).collect())
        }
        Request::Propose(records) => Content::Records(records.to_vec()),
        Request::Install { snapshot, .. } => Content::Image(snapshot.image.into()),
        Request::Heartbeat(heartbeat) => Content::Heartbeat(heartbeat),
        _ => Content::Other,
    }
}

/// One of each type, for [`read_message`].
pub fn sample_messages(records: &[Record]) -> Vec<Vec<u8>> {
    fn answer<T: Stored>(kind: u8, value: T) -> Vec<u8> {
        (kind, Answer::Ok(value)).to_bytes()
    }
    let (vote, last_log_id, address) = (vote(), Some(log_id(1)), String::from("h:1"));
    let contact = Contact { member: MEMBER, address: address.clone() };
    let mut image = Image::default();
    let outcomes = records.iter().map(|record| image.apply(record)).collect();
    let resign = |(partition, _)| Resignation { partition, leader_epoch: LeaderEpoch(2) };
    let resignations = image.partitions().map(resign).collect();
    let broker = image.brokers().next().expect("the records register one").incarnation();
    let entries = entries(records);
    let requests = [
        Request::Status,
        Request::PreVote(last_log_id),
        Request::Vote(VoteRequest { vote, last_log_id }),
        Request::Append(AppendEntriesRequest {
            vote,
            prev_log_id: None,
            entries,
            leader_commit: None,
        }),
        Request::Install { vote, snapshot: snapshot(records) },
        Request::Install { vote, snapshot: snapshot(&records[..records.len() / 3]) },
        Request::Heartbeat(Heartbeat { broker, version: 1, resignations }),
        Request::Propose(records.into()),
        Request::Join(Applicant { contact: contact.clone(), wants_vote: true }),
        Request::Change(MemberChange::Promote(MEMBER)),
    ];
    let purpose = Purpose::Replication { follower: BrokerId(2), shard: 0 };
    let members = vec![MemberStatus {
        id: MEMBER,
        address,
        is_voter: true,
        entries: Some(1),
        answered_ms: None,
    }];
    let mut messages = requests.map(|request| (0_u8, request).to_bytes()).to_vec();
    messages.extend([
        (1_u8, Greeting { to: MEMBER.into(), purpose }).to_bytes(),
        (2_u8, Err::<(), _>(String::from("no"))).to_bytes(),
        answer(
            3,
            Status { process: Uuid::ZERO, cluster: None, leader: Some(contact), leads: true },
        ),
        answer(4, VoteResponse { vote, vote_granted: true, last_log_id }),
        answer(5, AppendEntriesResponse::PartialSuccess(last_log_id)),
        answer(6, Committed { version: 1, outcomes }),
        answer(7, Description { leader: MEMBER.node, term: 1, applied: 1, members }),
        answer(8, Err::<(), _>(MemberError::IdInUse("h:1".into()))),
    ]);
    messages
}

/// The logs of a node that runs alone: one of entries with a truncation, and one from a snapshot.
pub fn sample_logs(records: &[Record]) -> [Vec<u8>; 2] {
    let [members, founding, normal] = entries(records).try_into().expect("there are three");
    let unwanted = Entry { log_id: log_id(2), payload: Payload::Blank };
    let replayed = [
        vec![Item::Entry(members), Item::Vote(vote()), Item::Entry(founding)],
        vec![Item::Entry(unwanted.clone()), Item::Truncate(2), Item::Entry(normal)],
    ];
    let compacted =
        [vec![Item::Snapshot(snapshot(records)), Item::Vote(vote())], vec![Item::Entry(unwanted)]];
    [replayed, compacted].map(|frames| {
        frames.iter().fold(frame::encode_header(MEMBER), |mut file, items| {
            file.extend(
                frame::encode_frame(MEMBER, file.len() as u64, items).expect("it is small"),
            );
            file
        })
    })
}

/// Repairs the checksums of a log's header, and of each frame that fits.
pub fn with_true_crcs(file: &[u8]) -> Vec<u8> {
    let mut file = file.to_vec();
    frame::reseal(&mut file);
    file
}

/// False if the log gives a member an address. A leader would call it, wherever that is.
pub fn is_safe_to_start(file: &[u8]) -> bool {
    let is_local = |members: &Membership| members.nodes().all(|(_, node)| node.addr.is_empty());
    frame::decode_file(file).iter().flat_map(|it| &it.items).all(|item| match item {
        Item::Entry(Entry { payload: Payload::Membership(members), .. }) => is_local(members),
        Item::Snapshot(snapshot) => is_local(snapshot.membership.membership()),
        _ => true,
    })
}

fn vote() -> Vote {
    Vote::new_committed(1, MEMBER)
}

fn log_id(index: u64) -> LogId {
    LogId::new(LeaderId::new(1, MEMBER), index)
}

fn membership() -> Membership {
    Membership::new(
        vec![BTreeSet::from([MEMBER])],
        BTreeMap::from([(MEMBER, BasicNode::default())]),
    )
}

/// The first record founds the cluster.
fn entries(records: &[Record]) -> Vec<Entry> {
    vec![
        Entry { log_id: LogId::default(), payload: Payload::Membership(membership()) },
        Entry { log_id: log_id(1), payload: Payload::Normal(records[..1].into()) },
        Entry { log_id: log_id(2), payload: Payload::Normal(records[1..].into()) },
    ]
}

fn snapshot(records: &[Record]) -> Box<Snapshot> {
    let mut image = Image::default();
    records.iter().for_each(|record| _ = image.apply(record));
    image.version = 1;
    let membership = StoredMembership::new(Some(LogId::default()), membership());
    Box::new(Snapshot { last_applied: Some(log_id(1)), membership, image })
}
