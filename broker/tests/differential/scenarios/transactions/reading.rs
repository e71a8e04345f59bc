//! What each isolation level sees: the last stable offset, and the list of aborts.

use spliceway_protocol::ApiKey;
use spliceway_protocol::batch::Codec;

use super::super::{time, timed};
use super::*;

scenarios![stable_offset, lookups, aborts, waiting, sessions, deleted_records];

fn stable_offset(s: &mut Session<'_>) {
    await_coordinator(s);
    let topic = s.topic("t", 1, &[]);
    s.fill(&topic, 0, [batch(1)]);
    let [mut p, mut q] = ["p", "q"].map(|name| begun(s, name, Generation::Implicit, &topic));
    s.fill(&topic, 0, [batch(1)]);
    let read_from_everywhere = |s: &mut Session<'_>, state: &str| {
        for offset in [0, 1, 2, 3, 6, 9] {
            let step = format!("{state}, from {offset}");
            note_read(s, step, &committed_fetch(&topic, &[(0, offset)]));
        }
        note_read(s, format!("{state}, uncommitted"), &requests::fetch(&topic, &[(0, 0)]));
    };
    read_from_everywhere(s, "two are open");
    q.finish(&mut s.connection, ABORT);
    read_from_everywhere(s, "the later has aborted");
    p.finish(&mut s.connection, COMMIT);
    read_from_everywhere(s, "the earlier has committed");
    s.ask_at_every_version("the marker", &committed_fetch(&topic, &[(0, 6)]));
}

fn lookups(s: &mut Session<'_>) {
    await_coordinator(s);
    let topic = s.topic("t", 1, &[]);
    s.fill(&topic, 0, [timed([time(10)], Codec::None)]);
    let mut p = started(s, "p", Generation::Implicit);
    p.write(&mut s.connection, &topic, 0, timed([time(20), time(30)], Codec::None));
    let lookup = |level, timestamp| {
        with(requests::list_offsets(&topic, &[(0, timestamp)]), |r| r.isolation_level = level)
    };
    let look_up = |s: &mut Session<'_>, state: &str| {
        let times = [10, 15, 30, 31].map(|ms| (ms, time(ms)));
        for (name, timestamp) in [(-1, -1), (-2, -2), (-3, -3)].into_iter().chain(times) {
            for level in [0, READ_COMMITTED] {
                s.ask(
                    format!("{state}, lookup {name} at level {level}"),
                    &lookup(level, timestamp),
                );
            }
        }
    };
    look_up(s, "open");
    for version in ApiKey::ListOffsets.versions() {
        s.ask_at(version, format!("the stable end v{version}"), &lookup(READ_COMMITTED, -1));
    }
    p.finish(&mut s.connection, ABORT);
    look_up(s, "aborted");
}

/// Aborts are indexed where they end, which may be segments after the records that are fetched.
fn aborts(s: &mut Session<'_>) {
    await_coordinator(s);
    // A marker has the broker's time, hours after the records', so it starts a segment.
    let topic = s.topic("t", 1, &[("segment.ms", "1000")]);
    let [mut p, mut q, mut r] =
        ["p", "q", "r"].map(|it| begun(s, it, Generation::Explicit, &topic));
    q.finish(&mut s.connection, ABORT);
    p.finish(&mut s.connection, ABORT);
    p.write(&mut s.connection, &topic, 0, batch(1));
    r.finish(&mut s.connection, COMMIT);
    p.finish(&mut s.connection, ABORT);
    r.ask(&mut s.connection, &r.add(&topic, &[0]));
    r.finish(&mut s.connection, ABORT);
    s.fill(&topic, 0, [batch(1)]);
    note_partition(s, "the whole", &topic, 0);
    for offset in 0..=13 {
        let one_batch = with(committed_fetch(&topic, &[(0, offset)]), |r| r.max_bytes = 1);
        note_read(s, format!("one batch from {offset}"), &one_batch);
    }
}

fn waiting(s: &mut Session<'_>) {
    await_coordinator(s);
    let topic = s.topic("t", 1, &[]);
    for (name, committed, offset) in [("commit", COMMIT, 0), ("abort", ABORT, 3)] {
        let mut p = begun(s, name, Generation::Implicit, &topic);
        let poll = |max_wait_ms| {
            with(committed_fetch(&topic, &[(0, offset)]), |r| {
                (r.min_bytes, r.max_wait_ms) = (1, max_wait_ms)
            })
        };
        note_read(s, format!("before the {name}"), &poll(20));
        let sent = s.send(&poll(requests::TIMEOUT_MS));
        p.finish(&mut s.connect(), committed);
        s.receive(format!("woken by the {name}"), sent);
    }
}

fn sessions(s: &mut Session<'_>) {
    await_coordinator(s);
    let topic = s.topic("t", 2, &[]);
    let opening = with(committed_fetch(&topic, &[(0, 0), (1, 0)]), |r| r.session_epoch = 0);
    let session_id = s.connection.ask(&opening).session_id;
    let next = |session_epoch| FetchRequest {
        session_id,
        session_epoch,
        isolation_level: READ_COMMITTED,
        ..Default::default()
    };
    let mut p = begun(s, "p", Generation::Implicit, &topic);
    s.ask("the high watermark has moved", &next(1));
    s.ask("nothing has changed", &next(2));
    p.finish(&mut s.connection, ABORT);
    s.ask("the stable offset has moved", &next(3));
}

fn deleted_records(s: &mut Session<'_>) {
    await_coordinator(s);
    let topic = s.topic("t", 1, &[]);
    let mut p = begun(s, "p", Generation::Explicit, &topic);
    p.write(&mut s.connection, &topic, 0, batch(2));
    s.ask("deleting into an open transaction", &requests::delete_records(&topic, 0, 2));
    note_partition(s, "open", &topic, 0);
    p.finish(&mut s.connection, ABORT);
    note_partition(s, "aborted", &topic, 0);
}
