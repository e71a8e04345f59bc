//! Commits and aborts, whether asked for, late or imposed by a timeout.

use spliceway_protocol::ApiKey;

use super::*;

scenarios![versions, odd_ends, back_to_back, late_ends, changing_generation, timing_out];

fn versions(s: &mut Session<'_>) {
    await_coordinator(s);
    let topic = s.topic("t", 1, &[]);
    for version in ApiKey::EndTxn.versions() {
        for (name, committed) in [("commit", COMMIT), ("abort", ABORT)] {
            let step = format!("{name}-v{version}");
            let p = begun(s, &step, Generation::Explicit, &topic);
            s.ask_at(version, &step, &p.end(committed));
            note_state(s, &step, &p);
        }
    }
    s.note_log("every byte of the log", &topic);
}

fn odd_ends(s: &mut Session<'_>) {
    with_topics(s, |s, generation, topic| {
        let mut p = begun(s, "p", generation, topic);
        try_end(s, "an unknown id", &with(p.clone(), |p| p.id = "unknown".into()), COMMIT);
        try_end(s, "no id", &with(p.clone(), |p| p.id.clear()), COMMIT);
        try_end(s, "another producer id", &with(p.clone(), |p| p.producer_id += 9_000), COMMIT);
        try_end(s, "no epoch", &p.at_epoch(-1), COMMIT);
        let deleted = s.topic("deleted", 1, &[]);
        p.write(&mut s.connection, &deleted, 0, batch(1));
        s.connection.delete_topic(&deleted);
        s.settle();
        try_end(s, "with a deleted topic", &p, COMMIT);
        note_state(s, "with a deleted topic", &p);
        note_partition(s, "in the end", topic, 0);
    });
}

/// As a client does, which never waits for markers.
fn back_to_back(s: &mut Session<'_>) {
    with_topics(s, |s, generation, topic| {
        let mut p = started(s, "p", generation);
        for committed in [COMMIT, ABORT, ABORT, COMMIT] {
            for index in [0, 1, 0] {
                p.write(&mut s.connection, topic, index, batch(2));
            }
            p.decide(&mut s.connection, committed);
        }
        note_state(s, "in the end", &p);
        for index in [0, 1] {
            note_partition(s, format!("partition {index}"), topic, index);
        }
    });
}

/// Only an epoch for each transaction keeps a delayed EndTxn from ending the next (KAFKA-17754).
fn late_ends(s: &mut Session<'_>) {
    with_topics(s, |s, generation, topic| {
        for (name, committed) in [("commit", COMMIT), ("abort", ABORT)] {
            let mut p = begun(s, name, generation, topic);
            let earlier = p.clone();
            p.finish(&mut s.connection, committed);
            p.write(&mut s.connection, topic, 0, batch(1));
            try_end(s, format!("a late {name}"), &earlier, committed);
            note_state(s, format!("after a late {name}"), &p);
            try_end(s, format!("the opposite of a late {name}"), &p, !committed);
        }
        note_partition(s, "in the end", topic, 0);
    });
}

/// A client learns of a new `transaction.version` between two requests.
fn changing_generation(s: &mut Session<'_>) {
    await_coordinator(s);
    let topic = s.topic("t", 1, &[]);
    let mut p = started(s, "p", Generation::Explicit);
    let [old, new] = GENERATIONS;
    for (writes, ends) in [(old, old), (old, new), (new, new), (new, old), (old, old)] {
        p.generation = writes;
        p.write(&mut s.connection, &topic, 0, batch(1));
        p.generation = ends;
        p.finish(&mut s.connection, COMMIT);
        note_state(s, format!("{writes:?} writes, {ends:?} ends"), &p);
    }
    note_partition(s, "in the end", &topic, 0);
}

fn timing_out(s: &mut Session<'_>) {
    type Attempt = fn(&mut Session<'_>, &Transactor, &Topic);
    const ATTEMPTS: [(&str, Attempt); 5] = [
        ("commit", |s, p, _| try_end(s, "a commit", p, COMMIT)),
        ("abort", |s, p, _| try_end(s, "an abort", p, ABORT)),
        ("write", |s, p, topic| try_write(s, "a write", p, topic)),
        ("add", |s, p, topic| _ = ask(s, "an addition", p, &p.add(topic, &[1]))),
        ("init", |s, p, _| try_init(s, "the next epoch", p)),
    ];
    with_topics(s, |s, generation, topic| {
        let hasty = ATTEMPTS.map(|(name, _)| {
            let p = with(started(s, name, generation).successor(), |p| p.timeout_ms = 1);
            let p = p.start(&mut s.connection);
            // Not a write, which might come too late.
            p.ask(&mut s.connection, &p.add(topic, &[0]));
            p
        });
        for (p, (name, attempt)) in hasty.iter().zip(ATTEMPTS) {
            eventually("the transaction has timed out", || {
                p.settled(&mut s.connection).transaction_state != "Ongoing"
            });
            note_state(s, format!("before the {name}"), p);
            attempt(s, p, topic);
            note_state(s, format!("after the {name}"), p);
        }
        s.ask("the producers", &describe_producers(topic, &[0]));
    });
}
