//! Adding partitions, and the check that a write belongs to an open transaction.

use spliceway_protocol::ApiKey;

use super::super::unknown_topic;
use super::*;
use crate::harness::records::idempotent;

scenarios![adding, verifying, unadded, sequences, impostors, mixed_requests, in_flight];

fn adding(s: &mut Session<'_>) {
    await_coordinator(s);
    let (topic, p) = (s.topic("t", 3, &[]), started(s, "p", Generation::Explicit));
    let mut mixed = p.add(&topic, &[0]);
    mixed.topics.push(txn_topic(&unknown_topic(), &[0]));
    ask(s, "with an unknown topic", &p, &mixed);
    ask(s, "with unknown partitions", &p, &p.add(&topic, &[0, 3, -1]));
    note_state(s, "refused", &p);
    s.ask_at_every_version("the first", &p.add(&topic, &[0]));
    ask(s, "an old and a new one", &p, &p.add(&topic, &[0, 2]));
    ask(s, "one twice", &p, &p.add(&topic, &[2, 2]));
    note_state(s, "added", &p);
    for (step, spoilt) in [
        ("an unknown id", with(p.clone(), |p| p.id = "unknown".into())),
        ("no id", with(p.clone(), |p| p.id.clear())),
        ("another producer id", with(p.clone(), |p| p.producer_id += 9_000)),
        ("an epoch to come", p.at_epoch(1)),
    ] {
        s.ask_at_every_version(step, &spoilt.add(&topic, &[1]));
        s.ask(format!("{step}, a group"), &spoilt.add_group("g"));
    }
    try_end(s, "a commit without records", &p, COMMIT);
    for index in [0, 1] {
        note_partition(s, format!("partition {index}"), &topic, index);
    }
}

/// The versions with which one broker asks another.
fn verifying(s: &mut Session<'_>) {
    await_coordinator(s);
    let topic = s.topic("t", 3, &[]);
    let [mut p, q] = ["p", "q"].map(|name| started(s, name, Generation::Explicit));
    let verify = |p: &Transactor, partitions: &[i32]| {
        with(p.add(&topic, partitions), |r| r.transactions[0].verify_only = true)
    };
    for version in [4, 5] {
        s.ask_at(version, format!("before it begins v{version}"), &verify(&p, &[0]));
    }
    p.write(&mut s.connection, &topic, 0, batch(1));
    s.ask("one that is in and one that is not", &verify(&p, &[0, 1]));
    s.ask("an unknown partition", &verify(&p, &[0, 9]));
    s.ask("another epoch", &verify(&p.at_epoch(1), &[0]));
    let both = with(verify(&p, &[0]), |r| r.transactions.extend(q.add(&topic, &[1]).transactions));
    s.ask("two transactions", &both);
    note_state(s, "the one that verified", &p);
    note_state(s, "the one that added", &q);
    p.finish(&mut s.connection, COMMIT);
    s.ask("after it ends", &verify(&p, &[0]));
}

fn unadded(s: &mut Session<'_>) {
    await_coordinator(s);
    let topic = s.topic("t", 2, &[]);
    for version in ApiKey::Produce.versions() {
        let mut p = started(s, &format!("v{version}"), Generation::Explicit);
        let write = p.produce(&topic, 0, batch(1));
        s.ask_at(version, format!("before it begins v{version}"), &write);
        note_state(s, format!("v{version}"), &p);
        p.write(&mut s.connection, &topic, 1, batch(1));
        s.ask_at(version, format!("with another partition added v{version}"), &write);
    }
    note_partition(s, "in the end", &topic, 0);
}

fn sequences(s: &mut Session<'_>) {
    with_topics(s, |s, generation, topic| {
        let mut p = started(s, "p", generation);
        let write = |s: &mut Session<'_>, step: &str, p: &Transactor, index, sequence| {
            if generation == Generation::Explicit {
                p.ask(&mut s.connection, &p.add(topic, &[index]));
            }
            let step = format!("{step} (partition {index}, sequence {sequence})");
            ask(s, step, p, &p.produce_at(topic, index, batch(2), sequence));
        };
        s.fill(topic, 1, [batch(1)]);
        write(s, "an unknown producer on an empty log", &p, 2, 4);
        write(s, "an unknown producer", &p, 1, 4);
        write(s, "the first", &p, 0, 0);
        write(s, "a duplicate", &p, 0, 0);
        write(s, "a gap", &p, 0, 4);
        write(s, "the next", &p, 0, 2);
        note_state(s, "open", &p);
        let earlier = p.clone();
        p.finish(&mut s.connection, COMMIT);
        // Elsewhere, since Kafka holds a refused sequence against the partition's next write.
        ask(s, "a duplicate after the commit", &p, &earlier.produce_at(topic, 1, batch(2), 4));
        ask(s, "a late write after the commit", &p, &earlier.produce_at(topic, 2, batch(2), 6));
        write(s, "the next transaction continues", &p, 0, 4);
        write(s, "the next transaction starts again", &p, 0, 0);
        let late = earlier.produce_at(topic, 0, batch(2), 2);
        ask(s, "a duplicate from the earlier transaction", &p, &late);
        note_partition(s, "in the end", topic, 0);
    });
}

fn impostors(s: &mut Session<'_>) {
    with_topics(s, |s, generation, topic| {
        let (mut p, other) = (begun(s, "p", generation, topic), started(s, "other", generation));
        for (step, id) in [
            ("no id", None),
            ("an empty id", Some(String::new())),
            ("an unknown id", Some("unknown".into())),
            ("the id of another", Some(other.id.clone())),
        ] {
            for (index, place) in [(1, "a new partition"), (0, "a partition that it has written")] {
                let write = p.produce(topic, index, batch(1));
                let write = with(write, |r| r.transactional_id = id.clone());
                ask(s, format!("{step}, to {place}"), &p, &write);
            }
        }
        let stranger = with(p.clone(), |p| p.producer_id = 9_000_000);
        ask(s, "another producer id", &p, &stranger.produce(topic, 1, batch(1)));
        let nobody = with(p.at_epoch(-1), |p| p.producer_id = -1);
        ask(s, "no producer id", &p, &nobody.produce_at(topic, 1, batch(1), -1));
        s.produce("no transaction", topic, &idempotent(batch(1), p.producer_id, p.epoch, 3));
        try_write(s, "an epoch to come", &p.at_epoch(1), topic);
        let plain = |p: &Transactor| idempotent(batch(1), p.producer_id, p.epoch, 0);
        s.produce("no transaction at a later epoch", topic, &plain(&p.at_epoch(1)));
        note_state(s, "open", &p);
        p.finish(&mut s.connection, ABORT);
        s.produce("no transaction, after it", topic, &plain(&p.at_epoch(p.epoch + 1)));
        note_partition(s, "in the end", topic, 0);
    });
}

fn mixed_requests(s: &mut Session<'_>) {
    with_topics(s, |s, generation, topic| {
        let (p, q) = (begun(s, "p", generation, topic), started(s, "q", generation));
        let beside = |other: ProduceRequest| {
            with(p.produce(topic, 0, batch(1)), |r| {
                r.topics[0].partitions.extend(other.topics[0].partitions.clone())
            })
        };
        ask(s, "beside a new partition", &p, &beside(p.produce(topic, 1, batch(1))));
        ask(s, "beside an unknown partition", &p, &beside(p.produce(topic, 9, batch(1))));
        let plain = requests::produce(topic, 2, batch(1).to_bytes());
        ask(s, "beside a plain batch", &p, &beside(plain.clone()));
        ask(s, "beside another producer", &p, &beside(q.produce(topic, 2, batch(1))));
        let named = with(plain, |r| r.transactional_id = Some(p.id.clone()));
        ask(s, "only a plain batch", &p, &named);
        let unacknowledged = with(p.produce_at(topic, 0, batch(1), 3), |r| r.acks = 1);
        ask(s, "with acks=1", &p, &unacknowledged);
        note_state(s, "in the end", &p);
        note_partition(s, "the third partition", topic, 2);
    });
}

/// Writes keep their order while the first waits for the coordinator.
fn in_flight(s: &mut Session<'_>) {
    with_topics(s, |s, generation, topic| {
        let p = started(s, "p", generation);
        if generation == Generation::Explicit {
            p.ask(&mut s.connection, &p.add(topic, &[0]));
        }
        let version = generation.version(ApiKey::Produce);
        let mut writes = Vec::from([0, 1, 2].map(|n| p.produce_at(topic, 0, batch(1), n)));
        writes.insert(1, requests::produce(topic, 1, batch(1).to_bytes()));
        let sent: Vec<_> =
            writes.iter().map(|it| s.connection.send(version, it).unwrap()).collect();
        let end = s.connection.send(generation.version(ApiKey::EndTxn), &p.end(COMMIT)).unwrap();
        for (n, sent) in sent.into_iter().enumerate() {
            s.receive(format!("write {n}"), sent);
        }
        s.receive("the commit behind them", end);
        note_state(s, "in the end", &p);
        note_partition(s, "in the end", topic, 0);
    });
}
