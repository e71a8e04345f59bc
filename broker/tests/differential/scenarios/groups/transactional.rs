//! Offsets that are committed within a transaction.

use spliceway_protocol::ApiKey;

use super::super::transactions::{
    self, ABORT, COMMIT, ask, in_each_generation, note_state, started, try_end,
};
use super::super::{unknown_topic, with};
use super::*;
use crate::harness::group_requests::{delete, delete_offsets};
use crate::harness::transactor::{Generation, Transactor};

scenarios![versions, pending, races, odd_commits, classic_members, consumer_members, deleting];

/// Adds the group as the producer's generation does, and records the answer to the commit.
fn commit(
    s: &mut Session<'_>,
    step: impl Display,
    p: &Transactor,
    request: TxnOffsetCommitRequest,
) {
    p.include_group(&mut s.connection, &request.group_id);
    ask(s, step, p, &request);
}

fn stable(sender: &Sender, wanted: Option<(&Topic, &[i32])>) -> OffsetFetchRequest {
    with(sender.offsets(wanted), |r| r.require_stable = true)
}

fn note_offsets(s: &mut Session<'_>, step: &str, sender: &Sender, topic: &Topic) {
    s.ask(format!("{step}, the offsets"), &sender.offsets(None));
    s.ask(format!("{step}, all stable ones"), &stable(sender, None));
    s.ask(format!("{step}, some stable ones"), &stable(sender, Some((topic, &[0, 1, 2]))));
}

/// Runs `scenario` for each generation, with a topic that the groups' coordinators know.
fn with_groups(s: &mut Session<'_>, scenario: fn(&mut Session<'_>, Transactor, &Topic)) {
    in_each_generation(s, |s, generation| {
        let (topic, p) = (prepare(s), started(s, "p", generation));
        scenario(s, p, &topic);
    });
}

fn versions(s: &mut Session<'_>) {
    transactions::await_coordinator(s);
    let topic = prepare(s);
    for version in ApiKey::TxnOffsetCommit.versions() {
        let step = format!("v{version}");
        let (mut p, sender) = (started(s, &step, Generation::Explicit), outsider(s, version));
        let request = with(p.offsets(&sender, &topic, &[(0, 5), (2, 6)]), |r| {
            r.topics[0].partitions[0].committed_leader_epoch = 7;
            r.topics[0].partitions[0].committed_metadata = Some("note".into());
        });
        s.ask_at(version, format!("before adding the group {step}"), &request);
        s.ask_at(version.min(4), format!("adding the group {step}"), &p.add_group(&sender.group));
        s.ask_at(version, &step, &request);
        note_state(s, &step, &p);
        p.finish(&mut s.connection, COMMIT);
        s.ask(format!("after {step}"), &sender.offsets(None));
    }
}

fn pending(s: &mut Session<'_>) {
    with_groups(s, |s, mut p, topic| {
        let sender = outsider(s, "g");
        commit(s, "for a new group", &p, p.offsets(&sender, topic, &[(0, 1)]));
        note_group(s, "the new group", &sender);
        note_offsets(s, "the first", &sender, topic);
        p.finish(&mut s.connection, COMMIT);
        for (name, committed) in [("aborted", ABORT), ("committed", COMMIT)] {
            commit(s, format!("to be {name}"), &p, p.offsets(&sender, topic, &[(0, 2), (1, 2)]));
            note_offsets(s, &format!("to be {name}"), &sender, topic);
            p.finish(&mut s.connection, committed);
            note_offsets(s, name, &sender, topic);
        }
        commit(s, "to be fenced", &p, p.offsets(&sender, topic, &[(0, 3)]));
        s.ask_at_every_version("stable", &stable(&sender, Some((topic, &[0]))));
        p.successor().start(&mut s.connection);
        for version in ApiKey::TxnOffsetCommit.versions() {
            s.ask_at(version, format!("fenced v{version}"), &p.offsets(&sender, topic, &[(0, 4)]));
        }
        note_offsets(s, "fenced", &sender, topic);
    });
}

/// The offset that was written last counts, whenever its transaction ends.
fn races(s: &mut Session<'_>) {
    with_groups(s, |s, mut p, topic| {
        let (sender, mut q) = (outsider(s, "g"), started(s, "q", p.generation));
        s.connection.ask(&sender.commit(topic, &[(2, 1)]));
        commit(s, "the earlier", &p, p.offsets(&sender, topic, &[(0, 2), (1, 2), (2, 2)]));
        commit(s, "the later", &q, q.offsets(&sender, topic, &[(0, 3)]));
        s.connection.ask(&sender.commit(topic, &[(1, 4)]));
        q.finish(&mut s.connection, COMMIT);
        note_offsets(s, "the later has committed", &sender, topic);
        let late = p.offsets(&sender, topic, &[(0, 9)]);
        p.finish(&mut s.connection, COMMIT);
        ask(s, "after its transaction", &p, &late);
        note_offsets(s, "both have committed", &sender, topic);
    });
}

fn odd_commits(s: &mut Session<'_>) {
    with_groups(s, |s, p, topic| {
        let sender = outsider(s, "g");
        let plain = p.offsets(&sender, topic, &[(0, 1)]);
        let faults: [Fault<TxnOffsetCommitRequest>; 10] = [
            ("an unknown topic", |r| r.topics[0].name = unknown_topic().name),
            ("an unknown partition", |r| r.topics[0].partitions[0].index = 9),
            ("no topics", |r| r.topics.clear()),
            ("long metadata", |r| {
                r.topics[0].partitions[0].committed_metadata = Some("x".repeat(5000))
            }),
            ("an unknown id", |r| r.transactional_id = "unknown".into()),
            ("another producer id", |r| r.producer_id += 9_000),
            ("an epoch to come", |r| r.producer_epoch += 1),
            ("a member of no group", |r| r.member_id = "x".into()),
            ("a generation of no group", |r| r.generation_id_or_member_epoch = 1),
            ("no group id", |r| r.group_id.clear()),
        ];
        for (n, (step, spoil)) in faults.into_iter().enumerate() {
            let request = with(plain.clone(), |r| r.group_id += &n.to_string());
            commit(s, step, &p, with(request, spoil));
        }
        try_end(s, "the abort", &p, ABORT);
    });
}

/// Commits as the member itself, and as those who might be mistaken for it.
fn impersonate(s: &mut Session<'_>, p: &Transactor, member: &Sender, topic: &Topic) {
    for (offset, (step, sender)) in (1..).zip([
        ("the member", member.clone()),
        ("an earlier generation", member.in_generation(member.generation - 1)),
        ("a later generation", member.in_generation(member.generation + 1)),
        ("no generation", member.in_generation(-1)),
        ("an unknown member", member.called("x")),
        ("no member", member.called("")),
        ("an unknown instance", member.as_instance("x")),
        ("an outsider", Sender::outsider(&member.group)),
    ]) {
        commit(s, step, p, p.offsets(&sender, topic, &[(0, offset)]));
    }
}

fn classic_members(s: &mut Session<'_>) {
    with_groups(s, |s, mut p, topic| {
        let [a, b] = pair(s, "g", topic);
        impersonate(s, &p, &a, topic);
        s.connection.ask(&b.leave());
        commit(s, "while it rebalances", &p, p.offsets(&a, topic, &[(1, 1)]));
        let a = join(s, "a rejoins", &a, topic);
        commit(s, "before it syncs", &p, p.offsets(&a, topic, &[(2, 1)]));

        let [fixed, _] = static_members::static_pair(s, "static", topic);
        let replaced = p.offsets(&fixed.called("x"), topic, &[(0, 1)]);
        commit(s, "a replaced instance", &p, replaced);
        p.finish(&mut s.connection, COMMIT);
        s.ask("the offsets", &a.offsets(None));
    });
}

fn consumer_members(s: &mut Session<'_>) {
    with_groups(s, |s, mut p, topic| {
        let [a, _] = consumer_pair(s, "g", topic);
        impersonate(s, &p, &a, topic);
        let stale = p.offsets(&a.in_generation(a.generation - 1), topic, &[(3, 1)]);
        commit(s, "an earlier epoch, for a partition that has moved", &p, stale);
        p.finish(&mut s.connection, COMMIT);
        s.ask("the offsets", &a.offsets(None));
    });
}

fn deleting(s: &mut Session<'_>) {
    with_groups(s, |s, mut p, topic| {
        let [trimmed, deleted] = ["trimmed", "deleted"].map(|name| outsider(s, name));
        for sender in [&trimmed, &deleted] {
            commit(s, &sender.group, &p, p.offsets(sender, topic, &[(0, 1), (1, 1)]));
        }
        s.ask("a pending offset", &delete_offsets(&trimmed.group, topic, &[0]));
        s.ask("a group with pending offsets", &delete(&[&deleted.group]));
        p.finish(&mut s.connection, COMMIT);
        s.ask("what is left of the offsets", &trimmed.offsets(None));
        s.ask("what is left of the group", &deleted.offsets(None));
    });
}
