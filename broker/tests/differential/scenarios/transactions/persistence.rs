//! What coordinators and partitions keep of transactions through a restart.

use super::super::groups;
use super::*;
use crate::harness::group_requests::Sender;

scenarios![restart];

/// Transactions in each state, of one generation.
struct Left {
    topic: Topic,
    group: Sender,
    open: Transactor,
    /// As it was before it committed.
    committed: Transactor,
    aborted: Transactor,
}

fn restart(s: &mut Session<'_>) {
    await_coordinator(s);
    groups::await_coordinator(s);
    let left = GENERATIONS.map(|it| s.variant(format!("{it:?}"), |s| leave(s, it)));
    s.restart(&[]);
    await_coordinator(s);
    groups::await_coordinator(s);
    for left in left {
        s.variant(format!("{:?}", left.open.generation), |s| resume(s, left));
    }
}

fn leave(s: &mut Session<'_>, generation: Generation) -> Left {
    let (topic, group) = (groups::known_topic(s, "t", 1), Sender::outsider(&s.name("g")));
    let [committed, mut aborted, open] =
        ["committed", "aborted", "open"].map(|name| begun(s, name, generation, &topic));
    for (p, offset) in [(&committed, 1), (&aborted, 2), (&open, 3)] {
        p.include_group(&mut s.connection, &group.group);
        p.ask(&mut s.connection, &p.offsets(&group, &topic, &[(0, offset)]));
    }
    committed.clone().finish(&mut s.connection, COMMIT);
    aborted.finish(&mut s.connection, ABORT);
    Left { topic, group, open, committed, aborted }
}

fn resume(s: &mut Session<'_>, Left { topic, group, mut open, committed, aborted }: Left) {
    s.connection.await_topic(&topic.name);
    for (name, p) in [("open", &open), ("committed", &committed), ("aborted", &aborted)] {
        note_state(s, name, p);
    }
    let batches = s.connection.fetch_batches(&topic, 0);
    s.note("the log", outlines(s, &batches));
    note_read(s, "read committed", &committed_fetch(&topic, &[(0, 0)]));
    s.ask("the offsets", &group.offsets(None));
    let stable = with(group.offsets(Some((&topic, &[0]))), |r| r.require_stable = true);
    s.ask("the stable offsets", &stable);

    try_end(s, "the commit again", &committed, COMMIT);
    try_write(s, "a write after the commit", &committed, &topic);
    ask(s, "a duplicate", &open, &open.produce_at(&topic, 0, batch(2), 0));
    open.write(&mut s.connection, &topic, 0, batch(1));
    open.finish(&mut s.connection, COMMIT);
    s.ask("another instance", &aborted.successor().init());
    note_read(s, "read in the end", &committed_fetch(&topic, &[(0, 0)]));
    s.ask("the stable offsets in the end", &stable);
}
