//! Listing and describing transactions and producers, and the topic that holds them.

use spliceway_protocol::group::partition_of;
use spliceway_protocol::transaction::TransactionRecord;

use super::super::unknown_topic;
use super::*;
use crate::harness::records::idempotent;

scenarios![listing, describing, producers, the_topic, its_records];

fn listing(s: &mut Session<'_>) {
    await_coordinator(s);
    let topic = s.topic("t", 1, &[]);
    let empty = started(s, "empty", Generation::Implicit);
    let [open, mut committed, mut aborted] =
        ["open", "committed", "aborted"].map(|name| begun(s, name, Generation::Implicit, &topic));
    committed.finish(&mut s.connection, COMMIT);
    aborted.finish(&mut s.connection, ABORT);
    // Other scenarios have left their transactions.
    let producer_id_filters = [&empty, &open, &committed, &aborted].map(|p| p.producer_id).into();
    let ours = ListTransactionsRequest { producer_id_filters, ..Default::default() };
    s.ask_at_every_version("by producer", &ours);
    let states: [&[&str]; 4] = [
        &["Ongoing"],
        &["Empty", "CompleteAbort", "PrepareCommit", "PrepareEpochFence", "Dead"],
        &["ongoing"],
        &["Ongoing", "Unknown"],
    ];
    for states in states {
        let state_filters = states.iter().map(|&state| state.into()).collect();
        let request = ListTransactionsRequest { state_filters, ..ours.clone() };
        s.ask(format!("in {states:?}"), &request);
    }
    let longer = ListTransactionsRequest { duration_filter: 3_600_000, ..ours.clone() };
    s.ask("longer than an hour", &longer);
    for pattern in ["", "open", ".*open", ".*(empty|aborted)", "("] {
        let request = with(ours.clone(), |r| r.transactional_id_pattern = Some(pattern.into()));
        s.ask(format!("like {pattern:?}"), &request);
    }
}

fn describing(s: &mut Session<'_>) {
    await_coordinator(s);
    let topic = s.topic("t", 1, &[]);
    let [p, q] = ["p", "q"].map(|name| begun(s, name, Generation::Explicit, &topic));
    let transactional_ids = vec![p.id, q.id, "unknown".into(), String::new()];
    s.ask("several", &DescribeTransactionsRequest { transactional_ids });
    s.ask("none", &DescribeTransactionsRequest::default());
}

fn producers(s: &mut Session<'_>) {
    await_coordinator(s);
    let topic = s.topic("t", 2, &[]);
    s.fill(&topic, 0, [batch(1), idempotent(batch(3), 9_000_000, 2, 0)]);
    begun(s, "open", Generation::Implicit, &topic);
    for generation in GENERATIONS {
        begun(s, &format!("{generation:?}"), generation, &topic).finish(&mut s.connection, COMMIT);
    }
    s.ask("known and unknown partitions", &describe_producers(&topic, &[0, 1, 2, -1]));
    s.ask("an unknown topic", &describe_producers(&unknown_topic(), &[0]));
    let invalid = Topic { name: "not valid".into(), ..unknown_topic() };
    s.ask("an invalid name", &describe_producers(&invalid, &[0]));
    s.ask("no topics", &DescribeProducersRequest::default());
}

fn the_topic(s: &mut Session<'_>) {
    await_coordinator(s);
    let topic = s.connection.await_topic(TRANSACTIONS_TOPIC);
    s.normaliser.learn_topic(&topic);
    s.normaliser.current_epoch = Some(s.normaliser.coordinator_epoch);
    s.ask("its metadata", &requests::metadata(&[TRANSACTIONS_TOPIC]));
    s.produce("a write to it", &topic, &batch(1));
    let resources = vec![DescribeConfigsResource {
        resource_type: ResourceType::TOPIC,
        resource_name: TRANSACTIONS_TOPIC.into(),
        ..Default::default()
    }];
    let described = s.connection.ask(&DescribeConfigsRequest { resources, ..Default::default() });
    let own = described.results[0].configs.iter();
    let own = own.filter(|config| config.source == ConfigSource::TOPIC);
    own.for_each(|config| s.note(&config.name, &config.value));
}

fn its_records(s: &mut Session<'_>) {
    with_topics(s, |s, generation, topic| {
        let mut p = begun(s, "p", generation, topic);
        p.write(&mut s.connection, topic, 1, batch(1));
        p.finish(&mut s.connection, COMMIT);
        p.write(&mut s.connection, topic, 0, batch(1));
        p.finish(&mut s.connection, ABORT);
        p.successor().start(&mut s.connection);

        let log = s.connection.await_topic(TRANSACTIONS_TOPIC);
        let stored = s.connection.fetch_all(&log, partition_of(&p.id, PROBES.len()) as i32);
        let decoded = stored.iter().filter_map(|record| {
            TransactionRecord::decode(record.key.as_ref()?, record.value.as_ref()).unwrap()
        });
        for (n, mut record) in decoded.filter(|record| record.transactional_id == p.id).enumerate()
        {
            let topics = record.value.iter_mut().flat_map(|value| &mut value.topics).flatten();
            topics.for_each(|topic| topic.partitions.sort());
            s.note_answer(format!("record {n}"), &record.value);
        }
    });
}
