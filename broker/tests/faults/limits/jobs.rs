//! Work of a given size, for each thing of which users bring many.

use spliceway_protocol::ErrorCode;
use spliceway_protocol::messages::*;

use super::{acl, all_succeed, ask_all, connect_abruptly, describe_configs};
use crate::harness::group_requests::{self, Sender, assignment};
use crate::harness::transactor::{Generation, Transactor, txn_topic};
use crate::harness::{Broker, Connection, eventually, records, requests};
use crate::raw::newest;

pub struct Job {
    pub name: &'static str,
    pub usual: usize,
    pub run: fn(&Broker, usize),
}

const fn job(name: &'static str, usual: usize, run: fn(&Broker, usize)) -> Job {
    Job { name, usual, run }
}

pub const JOBS: &[Job] = &[
    job("Records in one request", 100_000, records_in_a_request),
    job("Repeats of one partition or name, in 20 APIs", 10_000, repeats),
    job("Unknown names, in 9 APIs", 10_000, unknown_names),
    job("Connections, each in a long poll", 1000, long_polls),
    job("Partitions of a topic", 1000, partitions),
    job("Topics, changed together", 1000, topics_together),
    job("Topics, created and deleted one by one", 300, topics_one_by_one),
    job("Producers of a partition", 10_000, producers),
    job("Open transactions, with offsets of one group", 1000, transactions),
    job("Groups with an offset", 10_000, groups),
    job("Members of a classic group", 1000, classic_members),
    job("Members of a consumer group, with a regular expression", 1000, consumer_members),
    job("ACLs, each on its own topic", 1000, |broker, size| acls(broker, size, size)),
    job("ACLs on one topic", 1000, |broker, size| acls(broker, size, 1)),
    job("Users, each with a quota", 1000, users),
];

fn names(count: usize) -> Vec<String> {
    (0..count).map(|number| format!("name-{number}")).collect()
}

fn borrowed(names: &[String]) -> Vec<&str> {
    names.iter().map(String::as_str).collect()
}

fn records_in_a_request(broker: &Broker, size: usize) {
    let mut client = broker.connect();
    let topic = client.create_topic("t", 1, &[("max.message.bytes", "100000000")]);
    client.produce(&topic, 0, &records::batch(vec![[7; 50]; size]));
    assert_eq!(client.fetch(&topic, 0, 0).unwrap()[0].header.record_count as usize, size);
}

/// Asks about `names` as topics, groups and transactional ids.
fn ask_about(client: &mut Connection, names: &[String]) {
    let (all, borrowed) = (|| names.to_vec(), &borrowed(names));
    assert!(!client.ask(&requests::metadata(borrowed)).topics.is_empty());
    let topics = all().into_iter().map(|name| DescribableTopic { name }).collect();
    client.ask(&DescribeTopicPartitionsRequest { topics, ..<_>::default() });
    client.ask(&FindCoordinatorRequest { coordinator_keys: all(), ..<_>::default() });
    client.ask(&group_requests::describe(borrowed));
    client.ask(&group_requests::describe_consumers(borrowed));
    client.ask(&ListGroupsRequest { states_filter: all(), types_filter: all() });
    client.ask(&DescribeTransactionsRequest { transactional_ids: all() });
    client.ask(&group_requests::delete(borrowed));
    client.ask(&requests::delete_topics(borrowed));
}

fn unknown_names(broker: &Broker, size: usize) {
    ask_about(&mut broker.connect(), &names(size));
}

fn repeats(broker: &Broker, size: usize) {
    let mut client = broker.connect();
    let topic = client.create_topic("t", 1, &[]);
    let (indexes, places) = (vec![0; size], vec![(0, 0); size]);
    let (sender, batch) = (Sender::outsider("t"), records::batch(["value"]));
    client.produce_to_each(&topic, indexes.clone(), |_| batch.clone());
    client.ask(&requests::fetch(&topic, &places));
    client.ask(&requests::list_offsets(&topic, &places));
    client.ask(&sender.commit(&topic, &places));
    client.ask(&sender.offsets(Some((&topic, &indexes))));
    client.ask(&group_requests::delete_offsets("t", &topic, &indexes));
    client.ask(&DescribeProducersRequest { topics: vec![txn_topic(&topic, &indexes)] });
    let producer = Transactor::new("t", Generation::Explicit).start(&mut client);
    producer.ask(&mut client, &producer.add(&topic, &indexes));
    let mut epochs = requests::epoch_end(&topic, 0, 0);
    epochs.topics[0].partitions = vec![epochs.topics[0].partitions[0].clone(); size];
    client.ask(&epochs);
    let mut deletion = requests::delete_records(&topic, 0, 1);
    deletion.topics[0].partitions = vec![deletion.topics[0].partitions[0].clone(); size];
    client.ask(&deletion);
    let members = vec![LeavingMember::default(); size];
    client.ask(&LeaveGroupRequest { members, ..sender.leave() });
    ask_about(&mut client, &vec![topic.name.clone(); size]);
    assert_eq!(client.offsets(&topic, 0), (1, size as i64));
}

fn long_polls(broker: &Broker, size: usize) {
    let topic = broker.connect().create_topic("t", 1, &[]);
    let fetch = requests::fetch(&topic, &[(0, 0)]);
    let poll = FetchRequest { min_bytes: 1, max_wait_ms: i32::MAX, session_epoch: 0, ..fetch };
    let start = |_| {
        let mut client = connect_abruptly(broker);
        client.ask(&ApiVersionsRequest::default());
        (client.send(newest(&poll), &poll).unwrap(), client)
    };
    let waiting = Vec::from_iter((0..size).map(start));
    broker.connect().produce(&topic, 0, &records::batch(["news"]));
    for (sent, mut client) in waiting {
        assert_eq!(client.receive(sent).unwrap().topics[0].partitions[0].high_watermark, 1);
    }
}

fn partitions(broker: &Broker, size: usize) {
    let mut client = broker.connect();
    let topic = client.create_topic("t", size as i32, &[]);
    let indexes = Vec::from_iter(0..size as i32);
    let ends = Vec::from_iter(indexes.iter().map(|&index| (index, 1)));
    client.produce_to_each(&topic, indexes.clone(), |_| records::batch(["value"]));
    assert_eq!(client.ask(&requests::fetch(&topic, &ends)).topics[0].partitions.len(), size);
    let member = Sender::outsider("g").called("m");
    let joined = client.ask(&member.first_beat(&[&topic]));
    let committed = client.ask(&member.in_generation(joined.member_epoch).commit(&topic, &ends));
    all_succeed(committed.topics[0].partitions.iter().map(|it| it.error_code));
    let mut producer = Transactor::new("t", Generation::Explicit).start(&mut client);
    producer.ask(&mut client, &producer.add(&topic, &indexes));
    producer.finish(&mut client, true);
    client.delete_topic(&topic);
}

fn topics_together(broker: &Broker, size: usize) {
    let (mut client, names) = (broker.connect(), names(size));
    let creations = requests::create_topics(names.iter().map(|it| requests::creatable(it, 1, &[])));
    all_succeed(client.ask(&creations).topics.iter().map(|it| it.error_code));
    let edit = [("retention.ms", ConfigOperation::SET, Some("1000000"))];
    let edits = names
        .iter()
        .flat_map(|it| requests::edit_configs(ResourceType::TOPIC, it, &edit).resources);
    let edits = IncrementalAlterConfigsRequest { resources: edits.collect(), validate_only: false };
    all_succeed(client.ask(&edits).responses.iter().map(|it| it.error_code));
    all_succeed(
        client.ask(&describe_configs(names.clone())).results.iter().map(|it| it.error_code),
    );

    let mut page =
        DescribeTopicPartitionsRequest { response_partition_limit: 10, ..<_>::default() };
    let mut listed = 0;
    while listed == 0 || page.cursor.is_some() {
        let answer = client.ask(&page);
        (listed, page.cursor) = (listed + answer.topics.len(), answer.next_cursor);
    }
    assert_eq!(listed, size + 2, "with the two internal ones");
    let deleted = client.ask(&requests::delete_topics(&borrowed(&names)));
    all_succeed(deleted.responses.iter().map(|it| it.error_code));
}

fn topics_one_by_one(broker: &Broker, size: usize) {
    let mut client = broker.connect();
    let topics = Vec::from_iter(names(size).iter().map(|name| client.create_topic(name, 1, &[])));
    topics.iter().for_each(|topic| client.delete_topic(topic));
}

fn producers(broker: &Broker, size: usize) {
    let mut client = broker.connect();
    let topic = client.create_topic("t", 1, &[]);
    let granted = ask_all(&mut client, vec![InitProducerIdRequest::default(); size]);
    let batches =
        granted.iter().map(|it| records::idempotent(records::batch(["v"]), it.producer_id, 0, 0));
    ask_all(&mut client, batches.map(|batch| requests::produce(&topic, 0, batch.to_bytes())));
    let described = client.ask(&DescribeProducersRequest { topics: vec![txn_topic(&topic, &[0])] });
    assert_eq!(described.topics[0].partitions[0].active_producers.len(), size);
}

fn transactions(broker: &Broker, size: usize) {
    const PARTITIONS_EACH: usize = 10;
    let (mut client, sender) = (broker.connect(), Sender::outsider("g"));
    let topic = client.create_topic("t", (size / PARTITIONS_EACH) as i32, &[]);
    let begin = |(number, id): (usize, &String)| {
        let mut producer = Transactor::new(id, Generation::Implicit).start(&mut client);
        producer.write(&mut client, &topic, 0, records::batch(["value"]));
        let offsets = producer.offsets(&sender, &topic, &[((number / PARTITIONS_EACH) as i32, 1)]);
        all_succeed([producer.ask(&mut client, &offsets).topics[0].partitions[0].error_code]);
        producer
    };
    let open = Vec::from_iter(names(size).iter().enumerate().map(begin));
    let listed = client.ask(&ListTransactionsRequest::default());
    assert!(listed.transaction_states.len() >= size);
    let ends =
        open.iter().zip([true, false].into_iter().cycle()).map(|(it, commit)| it.end(commit));
    all_succeed(ask_all(&mut client, ends).iter().map(|it| it.error_code));
    eventually("every marker is written", || client.offsets(&topic, 0).1 == 2 * size as i64);
}

fn groups(broker: &Broker, size: usize) {
    let (mut client, names) = (broker.connect(), names(size));
    let topic = client.create_topic("t", 1, &[]);
    ask_all(&mut client, names.iter().map(|id| Sender::outsider(id).commit(&topic, &[(0, 1)])));
    assert_eq!(client.ask(&ListGroupsRequest::default()).groups.len(), size);
    let deleted = client.ask(&group_requests::delete(&borrowed(&names)));
    all_succeed(deleted.results.iter().map(|it| it.error_code));
}

/// All join, get their shares, and leave.
fn classic_members(broker: &Broker, size: usize) {
    let topic = broker.connect().create_topic("t", 1, &[]);
    let join = |member: &Sender| JoinGroupRequest {
        rebalance_timeout_ms: i32::MAX,
        ..member.join(&[&topic])
    };
    let invite = |_| {
        let (mut client, newcomer) = (connect_abruptly(broker), Sender::outsider("g"));
        (newcomer.called(&client.ask(&join(&newcomer)).member_id).in_generation(2), client)
    };
    let (members, mut clients): (Vec<_>, Vec<_>) = (0..size).map(invite).unzip();
    // The first has generation 1 to itself, and the next waits until it has joined again.
    clients[0].ask(&join(&members[0]));
    let joins = members.iter().zip(&mut clients).skip(1);
    let joins = Vec::from_iter(joins.map(|(it, client)| client.send(9, &join(it)).unwrap()));
    eventually("the rebalance begins", || {
        clients[0].ask(&members[0].in_generation(1).heartbeat()).error_code.is_error()
    });
    assert_eq!(clients[0].ask(&join(&members[0])).members.len(), size);
    for (sent, client) in joins.into_iter().zip(&mut clients[1..]) {
        assert_eq!(client.receive(sent).unwrap().generation_id, 2);
    }
    let shares = Vec::from_iter(members.iter().map(|it| (it, assignment(&topic, &[]))));
    let client = &mut clients[0];
    all_succeed([client.ask(&members[0].sync(&shares)).error_code]);
    all_succeed(
        ask_all(client, members.iter().map(|it| it.sync(&[]))).iter().map(|it| it.error_code),
    );
    let left = ask_all(client, members.iter().map(Sender::leave));
    all_succeed(left.iter().map(|it| it.members[0].error_code));
}

/// All join as static members, call again, and leave.
fn consumer_members(broker: &Broker, size: usize) {
    let mut client = broker.connect();
    client.create_topic("t", 100, &[]);
    let member = |id: &String| Sender::outsider("g").called(id).as_instance(id);
    let members = Vec::from_iter(names(size).iter().map(member));
    let join = |member: &Sender| ConsumerGroupHeartbeatRequest {
        subscribed_topic_regex: Some("t.*".into()),
        ..member.first_beat(&[])
    };
    let joined = ask_all(&mut client, members.iter().map(join));
    let beats =
        members.iter().zip(&joined).map(|(it, at)| it.in_generation(at.member_epoch).beat());
    let beats = ask_all(&mut client, beats);
    let left = ask_all(&mut client, members.iter().map(Sender::beat));
    all_succeed([joined, beats, left].iter().flatten().map(|it| it.error_code));
}

fn acls(broker: &Broker, size: usize, topics: usize) {
    let (mut client, users) = (broker.connect(), names(size));
    let pairs = users[..topics].iter().cycle().zip(&users);
    let creations = Vec::from_iter(pairs.map(|(topic, user)| acl(topic, user)));
    let filters = Vec::from_iter(creations.iter().map(|acl| AclFilter {
        resource_name_filter: Some(acl.resource_name.clone()),
        principal_filter: Some(acl.principal.clone()),
        ..<_>::default()
    }));
    all_succeed(
        client.ask(&CreateAclsRequest { creations }).results.iter().map(|it| it.error_code),
    );
    assert!(ask_all(&mut client, filters.clone()).iter().all(|it| it.resources.len() == 1));
    let deleted = client.ask(&DeleteAclsRequest { filters }).filter_results;
    assert!(
        deleted.iter().all(|it| it.error_code == ErrorCode::NONE && it.matching_acls.len() == 1)
    );
}

fn users(broker: &Broker, size: usize) {
    let (mut client, names) = (broker.connect(), names(size));
    let upsertions = Vec::from_iter(names.iter().map(|name| ScramCredentialUpsertion {
        name: name.clone(),
        mechanism: 1,
        iterations: 4096,
        salt: vec![1; 32].into(),
        salted_password: vec![2; 32].into(),
    }));
    client.ask(&AlterUserScramCredentialsRequest { upsertions, deletions: Vec::new() });
    assert_eq!(client.ask(&DescribeUserScramCredentialsRequest::default()).results.len(), size);
    let entries = Vec::from_iter(names.iter().map(|name| QuotaAlteration {
        entity: vec![QuotaEntityPart {
            entity_type: "user".into(),
            entity_name: Some(name.clone()),
        }],
        ops: vec![QuotaEdit { key: "producer_byte_rate".into(), value: 1e6, remove: false }],
    }));
    client.ask(&AlterClientQuotasRequest { entries, validate_only: false });
    assert_eq!(client.ask(&DescribeClientQuotasRequest::default()).entries.unwrap().len(), size);
}
