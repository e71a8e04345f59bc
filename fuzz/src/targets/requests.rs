//! Requests and responses at every version, the metadata of the consumer protocol, and the records
//! of coordinators. Whatever is read must be read the same once we have written it again.

use bytes::Bytes;
use fastrand::Rng;
use spliceway_protocol::frame::{self, LENGTH_BYTES, RequestHeader};
use spliceway_protocol::group::{GroupRecord, MemberAssignment, Subscription};
use spliceway_protocol::sample::{Sample, Visitor};
use spliceway_protocol::transaction::TransactionRecord;
use spliceway_protocol::{ApiKey, Request};

use super::tagged;

const REQUEST: u8 = 0;
/// After the API key and the version of its request.
const RESPONSE: u8 = 1;
const SUBSCRIPTION: u8 = 2;
const ASSIGNMENT: u8 = 3;
/// Records are the length of a key in two bytes, the key, and the value unless it is a tombstone.
const GROUP_RECORD: u8 = 4;
const TRANSACTION_RECORD: u8 = 5;

pub fn run(input: &[u8]) -> bool {
    let Some((&kind, bytes)) = input.split_first() else { return false };
    let Some(written) = rewrite(kind, Bytes::copy_from_slice(bytes)) else { return false };
    assert_eq!(rewrite(kind, written.clone()), Some(written));
    true
}

fn rewrite(kind: u8, bytes: Bytes) -> Option<Bytes> {
    match kind {
        REQUEST | RESPONSE => {
            let header = RequestHeader::peek(&bytes).ok()?;
            let is_served = header.api.versions().contains(&header.version);
            is_served.then(|| header.api.visit(Rewrite { kind, header, bytes }))?
        }
        SUBSCRIPTION => {
            let topics = Subscription::topics_in(&bytes);
            let subscription = Subscription::from_bytes(&bytes).ok()?;
            assert_eq!(topics.as_ref(), Ok(&subscription.topics));
            Some(subscription.to_bytes(Subscription::version_of(&bytes)))
        }
        ASSIGNMENT => Some(MemberAssignment::from_bytes(&bytes).ok()?.to_bytes(0)),
        GROUP_RECORD => {
            let (key, value) = split_record(&bytes)?;
            let (group, record) = GroupRecord::decode(&key, value.as_ref()).ok()??;
            Some(group_record(&group, &record))
        }
        TRANSACTION_RECORD => {
            let (key, value) = split_record(&bytes)?;
            Some(transaction_record(&TransactionRecord::decode(&key, value.as_ref()).ok()??))
        }
        _ => None,
    }
}

struct Rewrite {
    kind: u8,
    header: RequestHeader,
    bytes: Bytes,
}

impl Visitor for Rewrite {
    type Output = Option<Bytes>;

    fn visit<R: Request>(self) -> Option<Bytes> {
        let Self { kind, header, bytes } = self;
        if kind == RESPONSE {
            let decoded = frame::decode_response::<R>(&bytes.slice(4..), header.version);
            return Some(response::<R>(header, &decoded.ok()?.1));
        }
        let client = frame::client_id(&bytes).unwrap_or_default();
        let decoded = frame::decode_request::<R>(&bytes).ok()?;
        assert_eq!(client.is_empty(), frame::client_id_bytes(&bytes).is_empty());
        Some(request(header, &decoded))
    }
}

fn request<R: Request>(header: RequestHeader, request: &R) -> Bytes {
    let mut bytes = Vec::new();
    frame::encode_request(&mut bytes, header, "client", request);
    bytes.split_off(LENGTH_BYTES).into()
}

fn response<R: Request>(header: RequestHeader, response: &R::Response) -> Bytes {
    let mut bytes = Vec::new();
    frame::encode_response(&mut bytes, header, response);
    bytes.splice(..LENGTH_BYTES, [R::KEY as i16, header.version].map(i16::to_be_bytes).concat());
    bytes.into()
}

fn split_record(bytes: &Bytes) -> Option<(Bytes, Option<Bytes>)> {
    let (length, rest) = bytes.split_first_chunk()?;
    let (key, value) = rest.split_at_checked(u16::from_be_bytes(*length).into())?;
    Some((bytes.slice_ref(key), (!value.is_empty()).then(|| bytes.slice_ref(value))))
}

fn record(key: impl FnOnce(&mut Vec<u8>), value: impl FnOnce(&mut Vec<u8>)) -> Bytes {
    let mut bytes = Vec::new();
    key(&mut bytes);
    bytes.splice(..0, (bytes.len() as u16).to_be_bytes());
    value(&mut bytes);
    bytes.into()
}

fn group_record(group: &str, it: &GroupRecord) -> Bytes {
    record(|key| it.encode_key(group, key), |value| it.encode_value(value))
}

fn transaction_record(it: &TransactionRecord) -> Bytes {
    record(|key| it.encode_key(key), |value| it.encode_value(value))
}

pub fn seeds() -> Vec<Vec<u8>> {
    let rng = &mut Rng::with_seed(1);
    let mut seeds: Vec<_> = ApiKey::ALL.iter().flat_map(|api| api.visit(Samples(rng))).collect();
    for version in 0..4 {
        seeds.push(tagged(SUBSCRIPTION, Subscription::sample(rng).to_bytes(version)));
        seeds.push(tagged(ASSIGNMENT, MemberAssignment::sample(rng).to_bytes(version)));
        let record = TransactionRecord { transactional_id: "t".into(), value: Sample::sample(rng) };
        seeds.push(tagged(TRANSACTION_RECORD, transaction_record(&record)));
        let records = [
            GroupRecord::Offset { topic: "t".into(), partition: 0, value: Sample::sample(rng) },
            GroupRecord::Classic(Sample::sample(rng)),
            GroupRecord::Epoch(Sample::sample(rng)),
            GroupRecord::Member("m".into(), Sample::sample(rng)),
            GroupRecord::TargetEpoch(Sample::sample(rng)),
            GroupRecord::Target("m".into(), Sample::sample(rng)),
            GroupRecord::Progress("m".into(), Sample::sample(rng)),
            GroupRecord::Matches { regex: "r".into(), value: Sample::sample(rng) },
        ];
        seeds.extend(records.map(|record| tagged(GROUP_RECORD, group_record("g", &record))));
    }
    seeds
}

/// A request and a response at each version.
struct Samples<'a>(&'a mut Rng);

impl Visitor for Samples<'_> {
    type Output = Vec<Vec<u8>>;

    fn visit<R: Request<Response: Sample> + Sample>(self) -> Self::Output {
        let pairs = R::KEY.versions().flat_map(|version| {
            let header = RequestHeader::new::<R>(version, 1);
            [
                tagged(REQUEST, request(header, &R::sample(self.0))),
                tagged(RESPONSE, response::<R>(header, &Sample::sample(self.0))),
            ]
        });
        pairs.collect()
    }
}
