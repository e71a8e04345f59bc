//! InitProducerId with a transactional id: epochs, retries and fencing.

use spliceway_protocol::ApiKey;

use super::*;

scenarios![first_ids, odd_ids, timeouts, bumps, fencing, fencing_an_open_transaction, own_abort];

/// Kafka's default for `transaction.max.timeout.ms`.
const MAX_TIMEOUT_MS: i32 = 900_000;

/// Records the answer, with a new producer id shown as `name`.
fn init(s: &mut Session<'_>, step: impl Display, name: &str, request: &InitProducerIdRequest) {
    let answer = s.connection.ask(request);
    s.normaliser.learn_producer(answer.producer_id, name);
    s.note_answer(step, &answer);
}

fn first_ids(s: &mut Session<'_>) {
    await_coordinator(s);
    let p = started(s, "p", Generation::Explicit);
    note_state(s, "new", &p);
    s.ask_at_every_version("another instance", &p.successor().init());
    note_state(s, "after them", &p);
    let claiming = with(newcomer(s, "q", p.generation), |q| (q.producer_id, q.epoch) = (9_000, 4));
    init(s, "an unknown id that claims an epoch", "q", &claiming.init());
    note_state(s, "the claimant", &claiming);
}

fn odd_ids(s: &mut Session<'_>) {
    await_coordinator(s);
    for (name, id) in
        [("spaces", " a b ".into()), ("emoji", "😀".into()), ("long", "x".repeat(9000))]
    {
        init(s, name, name, &Transactor::new(&id, Generation::Explicit).init());
    }
    let p = started(s, "p", Generation::Explicit);
    s.ask("an id without an epoch", &p.at_epoch(-1).init());
    s.ask("an epoch without an id", &with(p.init(), |r| r.producer_id = -1));
    s.ask_at_every_version("another producer id", &with(p.init(), |r| r.producer_id += 9_000));
    note_state(s, "in the end", &p);
}

fn timeouts(s: &mut Session<'_>) {
    await_coordinator(s);
    let p = started(s, "p", Generation::Explicit);
    for timeout_ms in [-1, 0, 1, MAX_TIMEOUT_MS, MAX_TIMEOUT_MS + 1, i32::MAX] {
        let request = with(p.successor().init(), |r| r.transaction_timeout_ms = timeout_ms);
        s.ask(format!("{timeout_ms} ms"), &request);
        note_state(s, format!("{timeout_ms} ms"), &p);
    }
}

/// A producer recovers from an error by asking for the epoch after its own (KIP-360).
fn bumps(s: &mut Session<'_>) {
    await_coordinator(s);
    let p = started(s, "p", Generation::Explicit);
    s.ask("from 0", &p.init());
    s.ask("from 0 again", &p.init());
    s.ask("from 1", &p.at_epoch(1).init());
    for version in 3..=5 {
        s.ask_at(version, format!("from 0 too late v{version}"), &p.init());
    }
    s.ask("from an epoch to come", &p.at_epoch(3).init());
    s.ask("another instance", &p.successor().init());
    s.ask("from 2, which that has fenced", &p.at_epoch(2).init());
    note_state(s, "in the end", &p);
}

fn fencing(s: &mut Session<'_>) {
    with_topics(s, |s, generation, topic| {
        let mut old = begun(s, "p", generation, topic);
        old.finish(&mut s.connection, COMMIT);
        let mut new = old.successor().start(&mut s.connection);
        note_state(s, "fenced", &new);
        s.ask_at_every_version("the old one adds", &old.add(topic, &[0]));
        s.ask_at_every_version("the old one adds a group", &old.add_group("g"));
        s.ask_at_every_version("the old one commits", &old.end(COMMIT));
        s.ask_at_every_version("the old one writes", &old.produce(topic, 0, batch(1)));
        new.write(&mut s.connection, topic, 0, batch(1));
        for version in ApiKey::Produce.versions() {
            let write = old.produce(topic, 0, batch(1));
            s.ask_at(version, format!("the old one writes after the new v{version}"), &write);
        }
        new.finish(&mut s.connection, COMMIT);
        note_partition(s, "in the end", topic, 0);
    });
}

fn fencing_an_open_transaction(s: &mut Session<'_>) {
    with_topics(s, |s, generation, topic| {
        let old = begun(s, "p", generation, topic);
        try_init(s, "another instance", &old.successor());
        note_state(s, "aborted", &old);
        note_partition(s, "aborted", topic, 0);
        try_write(s, "the old one writes", &old, topic);
        try_end(s, "the old one commits", &old, COMMIT);
        try_end(s, "the old one aborts", &old, ABORT);
        s.ask("the old one asks for an epoch", &old.init());
        note_state(s, "in the end", &old);
    });
}

fn own_abort(s: &mut Session<'_>) {
    with_topics(s, |s, generation, topic| {
        let p = begun(s, "p", generation, topic);
        for attempt in 1..=2 {
            try_init(s, format!("attempt {attempt} at the next epoch"), &p);
            note_state(s, format!("attempt {attempt}"), &p);
        }
        note_partition(s, "in the end", topic, 0);
    });
}
