//! Groups that change protocol, and those that have members of both.

use bytes::Bytes;

use super::super::with;
use super::*;

scenarios![up_and_down, a_classic_member_joins, empty_groups, refusals];

/// A classic member of a consumer group joins again, owning nothing, and fetches its share.
fn rejoin(s: &mut Session<'_>, step: &str, member: &Sender, topic: &Topic) -> Sender {
    let member = join(s, format!("{step}, the join"), member, topic);
    s.ask(format!("{step}, the sync"), &member.sync(&[]));
    s.ask(format!("{step}, a heartbeat"), &member.heartbeat());
    member
}

/// Sorts after any id that a broker makes up, so the range assignor gives it the last partitions.
const LAST: &str = "~";

fn up_and_down(s: &mut Session<'_>) {
    let topic = prepare(s);
    let a = lone_member(s, "g", &topic);
    s.connection.ask(&a.commit(&topic, &[(0, 5)]));
    let mut z = enter(s, "a new kind of member joins", &a.called(LAST), &topic);
    note_group(s, "upgraded", &a);
    s.ask("a must rejoin", &a.heartbeat());
    s.ask_at_every_version("a may commit first", &a.commit(&topic, &[(0, 6)]));
    let old = a.clone();
    let a = rejoin(s, "a has revoked", &a, &topic);
    beat(s, "z gets its share", &mut z, |_| {});
    note_group(s, "mixed", &a);
    s.ask("a's old generation, a heartbeat", &old.heartbeat());
    s.ask("a's old generation, a sync", &old.sync(&[]));
    s.ask("a's old generation, a commit", &old.commit(&topic, &[(3, 7)]));
    s.ask("another protocol", &with(a.sync(&[]), |r| r.protocol_name = Some("x".into())));

    s.ask("z leaves", &z.in_generation(-1).beat());
    await_state(s, &a, "PreparingRebalance", 1);
    note_group(s, "downgraded", &a);
    s.ask("a must rejoin again", &a.heartbeat());
    join(s, "a leads", &a, &topic);
    s.ask("the offsets have stayed", &a.offsets(None));
}

fn a_classic_member_joins(s: &mut Session<'_>) {
    let topic = prepare(s);
    let mut z = enter(s, "z joins", &outsider(s, "g").called(LAST), &topic);
    let a = candidate(s, &z, "a");
    let a = rejoin(s, "a gets nothing yet", &a, &topic);
    own(s, "z must revoke", &mut z, &topic, &[0, 1, 2, 3]);
    own(s, "z has revoked", &mut z, &topic, &[2, 3]);
    s.ask("a must rejoin", &a.heartbeat());
    let a = rejoin(s, "a gets its share", &a, &topic);
    let odd = with(a.called("").join(&[&topic]), |r| r.protocols[0].name = "x".into());
    s.ask("a newcomer with another assignor", &odd);
    s.ask_at_every_version("a stranger leaves", &a.called("nobody").leave());
    s.ask("a leaves", &a.leave());
    beat(s, "z gets all", &mut z, |_| {});
    note_group(s, "in the end", &a);
}

fn empty_groups(s: &mut Session<'_>) {
    let topic = prepare(s);
    let a = lone_member(s, "g", &topic);
    s.connection.ask(&a.commit(&topic, &[(0, 5)]));
    s.connection.ask(&a.leave());
    let z = enter(s, "an empty classic group is taken over", &a.called(LAST), &topic);
    s.ask("with its offsets", &z.offsets(None));
    s.connection.ask(&z.in_generation(-1).beat());
    let b = candidate(s, &a, "b");
    let b = join(s, "and taken back", &b, &topic);
    s.ask("still with its offsets", &b.offsets(None));
}

fn refusals(s: &mut Session<'_>) {
    let topic = prepare(s);
    let a = candidate(s, &outsider(s, "custom"), "a");
    let a = join(s, "a joins", &a, &topic);
    let plain = assignment(&topic, &[0]);
    let with_user_data = [&plain[..plain.len() - 4], b"\0\0\0\x01!"].concat();
    s.connection.ask(&a.sync(&[(&a, with_user_data.into())]));
    enter(s, "an assignor with data of its own", &a.called(LAST), &topic);
    s.ask("a heartbeat of the wrong kind", &a.beat());
    s.ask("a is undisturbed", &a.heartbeat());

    let garbled = |member: &Sender| {
        with(member.join(&[]), |r| r.protocols[0].metadata = Bytes::from_static(b"\0\0\x7f"))
    };
    let b = candidate(s, &outsider(s, "garbled"), "b");
    s.connection.ask(&garbled(&b));
    s.connection.ask(&b.in_generation(1).sync(&[]));
    enter(s, "a subscription that cannot be read", &b.called(LAST), &topic);

    let z = enter(s, "z joins", &outsider(s, "modern").called(LAST), &topic);
    let c = candidate(s, &z, "c");
    s.ask("such a subscription in a consumer group", &garbled(&c));
    s.ask("a worker there", &with(c.join(&[&topic]), |r| r.protocol_type = "connect".into()));
    note_group(s, "z is undisturbed", &z);
}
