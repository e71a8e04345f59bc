//! What a coordinator keeps through a restart, and what it lets expire.

use super::super::with;
use super::static_members::{restart, static_pair};
use super::*;
use crate::harness::group_requests::{delete, delete_offsets};

scenarios![restart_and_expiry];

/// A restart is slow in Kafka, so one serves both to replay groups and to make expiry prompt.
fn restart_and_expiry(s: &mut Session<'_>) {
    let topic = prepare(s);
    let [a, b] = lasting_classic_group(s, &topic);
    let [mut c, d] = consumer_pair(s, "modern", &topic);
    let mut e = enter(s, "a third joins", &c.called("e"), &topic);
    let deleted = outsider(s, "deleted");
    for sender in [&a, &c, &deleted] {
        s.connection.ask(&sender.commit(&topic, &[(0, 4), (1, 4)]));
        s.connection.ask(&sender.commit(&topic, &[(0, 5)]));
    }
    let trimmed = outsider(s, "trimmed");
    s.connection.ask(&trimmed.commit(&topic, &[(0, 5), (1, 6)]));
    s.connection.ask(&delete_offsets(&trimmed.group, &topic, &[0]));
    s.connection.ask(&delete(&[&deleted.group]));

    s.restart(&[("offsets.retention.check.interval.ms", "100")]);
    await_coordinator(s);
    s.ask("a is in its generation", &a.heartbeat());
    s.ask("the static member that returned is not fenced", &b.heartbeat());
    s.ask("it has its share", &b.sync(&[]));
    for (name, sender) in
        [("classic", &a), ("modern", &c), ("deleted", &deleted), ("trimmed", &trimmed)]
    {
        note_group(s, name, sender);
        s.ask(format!("the offsets of {name}"), &sender.offsets(None));
    }
    own(s, "c goes on", &mut c, &topic, &[0, 1]);
    own(s, "d must revoke", &mut d.clone(), &topic, &[2, 3]);
    own(s, "d has revoked", &mut d.clone(), &topic, &[2]);
    beat(s, "e gets its share", &mut e, |_| {});
    expiry(s, &topic);
}

/// Two static members, of which the second has restarted.
fn lasting_classic_group(s: &mut Session<'_>, topic: &Topic) -> [Sender; 2] {
    let [a, b] = static_pair(s, "classic", topic);
    [a, restart(s, "b2", &b, topic)]
}

/// The broker's own retention is at least a minute, but an old client may ask for less.
fn expiry(s: &mut Session<'_>, topic: &Topic) {
    let other = s.topic("other", 1, &[]);
    // An empty group without offsets could be removed between the two joins of its first member.
    let keeper = outsider(s, "quiet");
    s.connection.ask(&keeper.commit(topic, &[(0, 1)]));
    let a = lone_member(s, "quiet", topic);
    for topic in [topic, &other] {
        let commit = with(a.commit(topic, &[(0, 5)]), |r| r.retention_time_ms = 1);
        s.ask_at(4, format!("a brief commit to {}", topic.name), &commit);
    }
    eventually("the offset of a topic that nobody reads expires", || {
        s.connection.ask(&a.offsets(None)).groups[0].topics.len() < 2
    });
    s.ask("that of a live subscription stays", &a.offsets(None));
    s.connection.ask(&a.leave());
    await_state(s, &a, "Dead", 0);
    s.ask("until the group is empty", &keeper.offsets(None));
}
