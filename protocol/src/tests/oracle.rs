//! Our messages against those of `kafka-protocol`, which is generated from Kafka's own schemas.

use std::collections::BTreeSet;
use std::fmt::Debug;

use bytes::{Bytes, BytesMut};
use fastrand::Rng;
use kafka_protocol::messages as theirs;
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Request as TheirRequest};

use super::{
    CLIENT_ID, CORRELATION_ID, Check, Sample, check_every_api, request_frame, response_frame,
};
use crate::frame::{decode_request, decode_response};
use crate::messages::{FetchRequest, FetchResponse, FetchedPartition, FetchedTopic};
use crate::wire::{Reader, Records, Wire};
use crate::{ApiKey, Request, frame};

const SAMPLES_PER_VERSION: usize = 30;

/// Versions that are newer than the oracle. They are only read back by our own decoder.
const BEYOND_THE_ORACLE: &[(ApiKey, i16)] = &[
    (ApiKey::OffsetCommit, 10),
    (ApiKey::OffsetFetch, 10),
    (ApiKey::DeleteGroups, 3),
    (ApiKey::AddRaftVoter, 1),
    (ApiKey::ListOffsets, 11),
    (ApiKey::ApiVersions, 5),
    (ApiKey::DescribeLogDirs, 5),
    (ApiKey::WriteTxnMarkers, 2),
];

/// Fields that we name otherwise than Kafka's schemas do: ours, then theirs.
const RENAMED: &[(&str, &str)] = &[
    ("index", "partition"),
    ("index", "partition_index"),
    ("index", "partition_id"),
    ("name", "topic"),
    ("name", "_match"),
    ("size", "partition_size"),
    ("is_future", "is_future_key"),
    ("committed", "transaction_result"),
    ("error_code", "partition_error_code"),
    ("generation_id_or_member_epoch", "generation_id"),
    ("transactional_id", "v3_and_below_transactional_id"),
    ("producer_id", "v3_and_below_producer_id"),
    ("producer_epoch", "v3_and_below_producer_epoch"),
];

/// Fields that we added with a version that the oracle does not know.
const NEWER_FIELDS: [(ApiKey, &str); 4] = [
    (ApiKey::AddRaftVoter, "ack_when_committed"),
    (ApiKey::ApiVersions, "node_id"),
    (ApiKey::DescribeLogDirs, "is_cordoned"),
    (ApiKey::WriteTxnMarkers, "transaction_version"),
];

struct AgreesWithOracle(Rng);

impl Check for AgreesWithOracle {
    fn api<Ours, Theirs>(&mut self)
    where
        Ours: Request<Response: Sample> + Sample,
        Theirs: TheirRequest<Response: Debug + Default> + Debug + Default,
    {
        assert_eq!(Ours::KEY as i16, Theirs::KEY);
        for version in Ours::KEY.versions() {
            let known = (Theirs::VERSIONS.min..=Theirs::VERSIONS.max).contains(&version);
            assert_ne!(known, BEYOND_THE_ORACLE.contains(&(Ours::KEY, version)), "{:?}", Ours::KEY);
            for _ in 0..SAMPLES_PER_VERSION {
                let frame = request_frame(&Ours::sample(&mut self.0), version);
                let ours: Ours = decode_request(&frame).unwrap();
                assert_eq!(request_frame(&ours, version), frame);
                if known {
                    let body = after_request_header::<Theirs>(frame, version);
                    assert_same::<Theirs>(Ours::KEY, version, &ours, body);
                }

                let frame = response_frame::<Ours>(&Sample::sample(&mut self.0), version);
                let (_, ours) = decode_response::<Ours>(&frame, version).unwrap();
                assert_eq!(response_frame::<Ours>(&ours, version), frame);
                if known {
                    let body = after_response_header::<Theirs::Response>(frame, version);
                    assert_same::<Theirs::Response>(Ours::KEY, version, &ours, body);
                }
            }
        }
    }
}

fn after_request_header<T: TheirRequest>(mut frame: Bytes, version: i16) -> Bytes {
    let header = theirs::RequestHeader::decode(&mut frame, T::header_version(version)).unwrap();
    assert_eq!((header.request_api_key, header.request_api_version), (T::KEY, version));
    assert_eq!(header.correlation_id, CORRELATION_ID);
    assert_eq!(header.client_id.as_deref(), Some(CLIENT_ID));
    frame
}

fn after_response_header<T: HeaderVersion>(mut frame: Bytes, version: i16) -> Bytes {
    let header = theirs::ResponseHeader::decode(&mut frame, T::header_version(version)).unwrap();
    assert_eq!(header.correlation_id, CORRELATION_ID);
    frame
}

/// The oracle must write `body` back byte for byte. That would hold even if two fields of one type
/// were swapped, or one that this version lacks had the wrong default, so values are compared too.
fn assert_same<T>(api: ApiKey, version: i16, ours: &impl Debug, body: Bytes)
where
    T: Decodable + Encodable + Debug,
{
    let context = format!("{} version {version}", std::any::type_name::<T>());
    let theirs = T::decode(&mut body.clone(), version).expect(&context);
    let mut written = BytesMut::new();
    theirs.encode(&mut written, version).expect(&context);
    assert_eq!(written, body, "{context}");

    let (ours, theirs) = (format!("{ours:#?}"), format!("{theirs:#?}"));
    assert!(!theirs.contains("unknown_tagged_fields: {\n"), "{context} has a wrong tag");
    let their_fields = plain_fields(&theirs);
    for (name, value) in plain_fields(&ours) {
        let aliases = RENAMED.iter().filter(|pair| pair.0 == name).map(|pair| pair.1);
        let found = aliases.chain([name]).any(|name| their_fields.contains(&(name, value)));
        assert!(found || NEWER_FIELDS.contains(&(api, name)), "{context}: {name} is not {value}");
    }
}

/// The numbers, flags and strings in a value's pretty `Debug` form, by the name of their field.
fn plain_fields(debug: &str) -> BTreeSet<(&str, &str)> {
    let is_plain = |value: &str| {
        value.parse::<i64>().is_ok() || value.parse::<bool>().is_ok() || value.starts_with('"')
    };
    let fields = debug.lines().filter_map(|line| line.trim().strip_suffix(',')?.split_once(": "));
    fields.filter(|(_, value)| is_plain(value)).collect()
}

#[test]
fn the_oracle_reads_and_writes_what_we_do() {
    check_every_api(AgreesWithOracle(Rng::with_seed(1)));
}

struct ReadsTheOracle;

impl Check for ReadsTheOracle {
    fn api<Ours, Theirs>(&mut self)
    where
        Ours: Request,
        Theirs: TheirRequest<Response: Debug + Default> + Debug + Default,
    {
        for version in Ours::KEY.versions().filter(|version| *version <= Theirs::VERSIONS.max) {
            assert_reads_default::<Ours, Theirs>(Ours::KEY, version);
            assert_reads_default::<Ours::Response, Theirs::Response>(Ours::KEY, version);
        }
    }
}

fn assert_reads_default<Ours, Theirs>(api: ApiKey, version: i16)
where
    Ours: Wire + Debug,
    Theirs: Decodable + Encodable + Debug + Default,
{
    let mut body = BytesMut::new();
    Theirs::default().encode(&mut body, version).unwrap();
    let body = body.freeze();
    let mut reader = Reader::new(&body, api.version(version));
    let ours = Ours::decode(&mut reader).unwrap();
    assert_eq!(reader.remaining(), 0);
    assert_same::<Theirs>(api, version, &ours, body);
}

#[test]
fn we_read_the_defaults_that_the_oracle_writes() {
    check_every_api(ReadsTheOracle);
}

#[test]
fn unknown_tagged_fields_are_skipped() {
    const VERSION: i16 = 17;
    let unknown = || Bytes::from_static(b"from the future");
    let header = theirs::RequestHeader::default()
        .with_request_api_key(ApiKey::Fetch as i16)
        .with_request_api_version(VERSION)
        .with_unknown_tagged_field(9, unknown());
    let topic =
        theirs::fetch_request::FetchTopic::default().with_unknown_tagged_field(9, unknown());
    let request = theirs::FetchRequest::default()
        .with_topics(vec![topic])
        .with_cluster_id(Some("cluster".into()))
        .with_unknown_tagged_field(300, unknown());
    let mut frame = BytesMut::new();
    header.encode(&mut frame, theirs::FetchRequest::header_version(VERSION)).unwrap();
    request.encode(&mut frame, VERSION).unwrap();

    let ours: FetchRequest = decode_request(&frame.freeze()).unwrap();
    assert_eq!((ours.topics.len(), ours.cluster_id.as_deref()), (1, Some("cluster")));
}

#[test]
fn filling_the_gaps_gives_the_frame_that_inline_records_do() {
    let data = [vec![1; 200], vec![], vec![2; 3]];
    let encode = |version, records: fn(&Vec<u8>) -> Records| {
        let partition = |data| FetchedPartition { records: Some(records(data)), ..<_>::default() };
        let partitions = data.iter().map(partition).collect();
        let topics = vec![FetchedTopic { partitions, ..<_>::default() }];
        let header = frame::RequestHeader::new::<FetchRequest>(version, CORRELATION_ID);
        let mut buffer = Vec::new();
        let response = FetchResponse { topics, ..<_>::default() };
        (frame::encode_response(&mut buffer, header, &response), buffer)
    };
    for version in ApiKey::Fetch.versions() {
        let (gaps, mut spliced) = encode(version, |data| Records::External(data.len()));
        for (gap, data) in gaps.iter().zip(&data).rev() {
            spliced.splice(gap.at..gap.at, data[..gap.len].iter().copied());
        }
        assert_eq!(spliced, encode(version, |data| Records::Bytes(data.clone().into())).1);
    }
}
