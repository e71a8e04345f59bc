//! Input past each limit is refused, by a broker that has little memory and time to do it in.

use std::io::Write;

use spliceway_protocol::ErrorCode;
use spliceway_protocol::batch::{BatchBuilder, Codec};
use spliceway_protocol::client::ClientError;
use spliceway_protocol::messages::*;
use spliceway_protocol::wire::Records;

use super::{acl, all_succeed, ask_all, describe_configs, with_acls};
use crate::harness::group_requests::Sender;
use crate::harness::transactor::{Generation, Transactor, txn_topic};
use crate::harness::{
    Broker, BrokerBuilder, Connection, Group, Topic, eventually, now_ms, records, requests,
};
use crate::raw::read_until_closed;

const MAX_ELEMENTS: usize = 500_000;
const THROTTLED: &str = "leader.replication.throttled.replicas";

/// The kernel ends it once it has mapped 768 MiB or had a minute of CPU time.
fn capped() -> BrokerBuilder {
    let builder = Broker::builder().shards(1).wrapper(["prlimit", "--data=805306368", "--cpu=60"]);
    builder.set("offsets.topic.num.partitions", 1).set("transaction.state.log.num.partitions", 1)
}

#[track_caller]
fn await_log(broker: &Broker, text: &str) {
    eventually(&format!("the log says {text:?}"), || broker.log().contains(text));
}

#[track_caller]
fn assert_refused((code, message): (ErrorCode, &Option<String>), expected: ErrorCode, cause: &str) {
    assert_eq!(code, expected, "{message:?}");
    assert!(message.as_ref().is_some_and(|it| it.contains(cause)), "{message:?}");
}

#[test]
fn a_request_that_is_too_large_is_refused_by_its_length() {
    let broker = capped().start();
    let mut client = broker.connect();
    client.stream().write_all(&((100 << 20) + 1_u32).to_be_bytes()).unwrap();
    assert_eq!(read_until_closed(client.stream()), []);
    await_log(&broker, "claims 104857601 bytes, and socket.request.max.bytes is 104857600");
}

#[test]
fn arrays_may_be_as_long_as_their_limit_and_no_longer() {
    let broker = capped().start();
    let topic = broker.connect().create_topic("t", 1, &[]);
    let fetch = |name: &str, elements: usize| {
        let topic = Topic { name: name.into(), ..topic.clone() };
        broker.connect().call(12, &requests::fetch(&topic, &vec![(0, 0); elements - 1]))
    };
    assert_eq!(fetch("t", MAX_ELEMENTS).unwrap().topics[0].partitions.len(), 1);
    assert!(matches!(fetch("t", MAX_ELEMENTS + 1), Err(ClientError::Closed)));
    await_log(&broker, "more than 500000 array elements");
    assert!(matches!(fetch(&"t".repeat(32_767), MAX_ELEMENTS / 100), Err(ClientError::Closed)));
}

#[test]
fn the_batches_of_a_request_share_what_they_may_decompress_to() {
    let broker = capped().set("max.decompressed.batch.bytes", "1MiB").start();
    let mut client = broker.connect();
    let topic = client.create_topic("t", 1, &[]);
    let mut builder = BatchBuilder::default();
    builder.add(now_ms(), None, Some(&vec![0; 1_000_000]));
    let records = Some(Records::Bytes(builder.finish(Codec::Zstd).to_bytes()));
    let mut request = requests::produce(&topic, 0, <_>::default());
    request.topics[0].partitions = vec![ProducePartition { index: 0, records }; 1000];
    let answers = client.ask(&request).topics.remove(0).partitions;
    let stored = answers.iter().take_while(|it| !it.error_code.is_error()).count();
    assert!((1..10).contains(&stored), "{stored} were stored");
    for refused in &answers[stored..] {
        let refusal = (refused.error_code, &refused.error_message);
        assert_refused(refusal, ErrorCode::MESSAGE_TOO_LARGE, "max.decompressed.batch.bytes");
    }
    assert_eq!(client.offsets(&topic, 0), (0, stored as i64));
}

#[test]
fn too_many_partitions_or_topics_create_none() {
    let broker = capped().start();
    let mut client = broker.connect();
    let many = (0..=10_000).map(|number| requests::creatable(&format!("t{number}"), 1, &[]));
    let cases = [
        (vec![requests::creatable("t", 10_001, &[])], "at most 10000 partitions"),
        (vec![requests::creatable("t", i32::MAX, &[])], "at most 10000 partitions"),
        (many.collect(), "at most 10000 changes"),
    ];
    for (topics, cause) in cases {
        for it in client.ask(&requests::create_topics(topics)).topics {
            assert_refused((it.error_code, &it.error_message), ErrorCode::POLICY_VIOLATION, cause);
        }
    }
    assert_eq!(client.ask(&MetadataRequest { topics: None, ..<_>::default() }).topics, []);
}

/// Leading zeros make it 20,000 bytes long.
fn append_replica(client: &mut Connection, partition: i32) -> AlteredResource {
    let replica = format!("{partition:020000}:1");
    let edit = [(THROTTLED, ConfigOperation::APPEND, Some(&*replica))];
    client.ask(&requests::edit_configs(ResourceType::TOPIC, "t", &edit)).responses.remove(0)
}

#[test]
fn a_setting_neither_grows_without_end_nor_is_described_without_end() {
    let broker = capped().start();
    let mut client = broker.connect();
    client.create_topic("t", 1, &[]);
    all_succeed([0, 0].map(|it| append_replica(&mut client, it).error_code));
    let refused = append_replica(&mut client, 1);
    let refusal = (refused.error_code, &refused.error_message);
    assert_refused(refusal, ErrorCode::INVALID_CONFIG, "longer than 32767 bytes");

    let results = client.ask(&describe_configs(vec!["t".into(); 2000])).results;
    let last = results.last().unwrap();
    all_succeed([results[0].error_code]);
    assert_refused((last.error_code, &last.error_message), ErrorCode::POLICY_VIOLATION, "fewer");
}

#[test]
fn filters_without_a_name_search_only_so_far() {
    let broker = with_acls(capped()).start();
    let mut client = broker.connect();
    let creations = (0..2000).map(|user| acl("t", &user.to_string())).collect();
    client.ask(&CreateAclsRequest { creations });
    let nobody = AclFilter { principal_filter: Some("User:nobody".into()), ..<_>::default() };
    let results = client.ask(&DeleteAclsRequest { filters: vec![nobody; 5001] }).filter_results;
    let (last, others) = results.split_last().unwrap();
    all_succeed(others.iter().map(|it| it.error_code));
    assert_refused((last.error_code, &last.error_message), ErrorCode::POLICY_VIOLATION, "search");
}

#[test]
fn beyond_the_sessions_a_fetch_is_served_without_one() {
    let broker = capped().set("max.incremental.fetch.session.cache.slots", 20).start();
    let topic = broker.connect().create_topic("t", 1, &[]);
    broker.connect().produce(&topic, 0, &records::batch(["value"]));
    let start = FetchRequest { session_epoch: 0, ..requests::fetch(&topic, &[(0, 0)]) };
    let (mut greedy, mut other) = (broker.connect(), broker.connect());
    let first = ask_all(&mut greedy, vec![start.clone(); 100])[0].session_id;
    let next = FetchRequest { session_id: first, session_epoch: 1, ..<_>::default() };
    assert_eq!(greedy.ask(&next).error_code, ErrorCode::FETCH_SESSION_ID_NOT_FOUND);

    let answers = ask_all(&mut other, vec![start.clone(); 10]);
    assert_eq!(answers.iter().filter(|it| it.session_id != 0).count(), 20 - 16);
    assert!(answers.iter().all(|it| it.topics[0].partitions[0].high_watermark == 1));
    drop(greedy);
    eventually("its sessions end with it", || other.ask(&start).session_id != 0);
}

#[test]
fn the_quietest_producers_of_all_partitions_are_forgotten() {
    const PARTITIONS: i32 = 20;
    const ROOM: usize = 256;
    let broker = capped().set("producer.state.max.bytes", "64KiB").start();
    let mut client = broker.connect();
    let topic = client.create_topic("t", PARTITIONS, &[]);
    let mut open = Transactor::new("open", Generation::Implicit).start(&mut client);
    open.write(&mut client, &topic, 0, records::batch(["value"]));
    let batch = |id, sequence| records::idempotent(records::batch(["value"]), id, 0, sequence);
    let describe = DescribeProducersRequest {
        topics: vec![txn_topic(&topic, &Vec::from_iter(0..PARTITIONS))],
    };
    let mut known = Vec::new();
    for id in 0..100 {
        client.produce_to_each(&topic, 0..PARTITIONS, |_| batch(id, 0));
        let partitions = client.ask(&describe).topics.remove(0).partitions.into_iter();
        known = partitions.flat_map(|it| it.active_producers).map(|it| it.producer_id).collect();
        assert!(known.len() <= ROOM, "{} are remembered", known.len());
    }
    assert!(known.contains(&open.producer_id) && !known.contains(&0));
    await_log(&broker, "producer.state.max.bytes is reached");
    client.produce(&topic, 0, &batch(0, 1));
    open.finish(&mut client, true);
}

#[test]
fn without_room_there_are_no_new_transactional_ids() {
    let broker = capped().set("transaction.coordinator.max.bytes", "64KiB").start();
    let mut client = broker.connect();
    let first = Transactor::new("first", Generation::Implicit).start(&mut client);
    let starts = (0..200).map(|id| Transactor::new(&id.to_string(), Generation::Implicit).init());
    let mut codes = Vec::from_iter(ask_all(&mut client, starts).iter().map(|it| it.error_code));
    codes.dedup();
    assert_eq!(codes, [ErrorCode::NONE, ErrorCode::POLICY_VIOLATION]);
    assert_eq!(first.successor().start(&mut client).producer_id, first.producer_id);
}

#[test]
fn without_room_there_are_no_new_groups_members_or_offsets() {
    let builder = capped().set("group.coordinator.max.bytes", "64KiB").long_sessions();
    let broker = builder.set("group.consumer.max.size", 2).start();
    let mut client = broker.connect();
    let topic = client.create_topic("t", 1, &[]);
    let first = Group::new("first", [broker.address()]);
    first.commit(&first.outsider(), &topic, &[1]);
    let joins =
        ["a", "b", "c"].map(|id| Sender::outsider("small").called(id).first_beat(&[&topic]));
    let third = ask_all(&mut client, joins).remove(2);
    let refusal = (third.error_code, &third.error_message);
    assert_refused(refusal, ErrorCode::GROUP_MAX_SIZE_REACHED, "capacity of 2 members");

    let commits = (0..100).map(|id| Sender::outsider(&id.to_string()).commit(&topic, &[(0, 1)]));
    let answers = ask_all(&mut client, commits);
    let mut codes = Vec::from_iter(answers.iter().map(|it| it.topics[0].partitions[0].error_code));
    codes.dedup();
    assert_eq!(codes, [ErrorCode::NONE, ErrorCode::INVALID_COMMIT_OFFSET_SIZE]);
    let newcomer = Sender::outsider("new").called(&"m".repeat(2000));
    let refused = client.ask(&newcomer.first_beat(&[&topic]));
    let refusal = (refused.error_code, &refused.error_message);
    assert_refused(refusal, ErrorCode::GROUP_MAX_SIZE_REACHED, "no room");
    first.commit(&first.outsider(), &topic, &[2]);
}
