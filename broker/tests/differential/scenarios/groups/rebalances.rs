//! Several classic members: each state of their group, and members that fall silent.

use super::super::with;
use super::*;

scenarios![
    each_state,
    rejoining,
    the_last_awaited_member_leaves,
    the_leader_leaves,
    a_candidate_never_returns,
    timeouts,
];

/// Records what a member may do in the group's present state.
fn note_rights(s: &mut Session<'_>, state: &str, member: &Sender, topic: &Topic) {
    s.ask(format!("{state}, a heartbeat"), &member.heartbeat());
    s.ask(format!("{state}, a commit"), &member.commit(topic, &[(0, member.generation.into())]));
    let outsider = Sender::outsider(&member.group);
    s.ask(format!("{state}, an outsider's commit"), &outsider.commit(topic, &[(1, 1)]));
    s.ask(format!("{state}, the offsets"), &member.offsets(None));
    s.ask(format!("{state}, deletion"), &group_requests::delete(&[&member.group]));
    note_group(s, state, member);
}

fn each_state(s: &mut Session<'_>) {
    let topic = prepare(s);
    let a = lone_member(s, "g", &topic);
    note_rights(s, "stable", &a, &topic);

    let b = candidate(s, &a, "b");
    let joining = Waiting::on(s, &b.join(&[&topic]));
    await_state(s, &a, "PreparingRebalance", 2);
    note_rights(s, "preparing", &a, &topic);
    s.ask("preparing, a sync", &a.sync(&[]));

    let old = a.clone();
    let a = join(s, "a rejoins", &a, &topic);
    let b = joining.joined(s, "b joins", &b);
    let syncing = Waiting::on(s, &b.sync(&[]));
    note_rights(s, "completing", &a, &topic);
    note_rights(s, "completing, from the old generation", &old, &topic);

    s.ask("a assigns", &a.sync(&[(&a, assignment(&topic, &[0])), (&b, assignment(&topic, &[1]))]));
    syncing.note(s, "b has waited for its share");
    note_rights(s, "stable again", &b, &topic);
}

fn rejoining(s: &mut Session<'_>) {
    let topic = prepare(s);
    let other = s.topic("other", 1, &[]);
    let [a, b] = pair(s, "g", &topic);
    join(s, "a follower, unchanged", &b, &topic);
    s.ask("that starts no rebalance", &a.heartbeat());

    let changed = Waiting::on(s, &b.join(&[&other]));
    await_state(s, &a, "PreparingRebalance", 2);
    let a = join(s, "the leader sees the change", &a, &topic);
    let b = changed.joined(s, "a follower, changed", &b);
    join(s, "the leader again, before it syncs", &a, &topic);
    join(s, "the follower again, before it syncs", &b, &other);
    share(s, &[a.clone(), b.clone()], &topic);

    let leading = Waiting::on(s, &a.join(&[&topic]));
    await_state(s, &a, "PreparingRebalance", 2);
    join(s, "the follower follows", &b, &other);
    leading.note(s, "the leader, unchanged");
}

fn the_last_awaited_member_leaves(s: &mut Session<'_>) {
    let topic = prepare(s);
    let a = lone_member(s, "g", &topic);
    let b = candidate(s, &a, "b");
    // Longer than the test's patience, so only the leaving can end the wait.
    let joining = Waiting::on(s, &with(b.join(&[&topic]), |r| r.rebalance_timeout_ms = 600_000));
    await_state(s, &a, "PreparingRebalance", 2);
    s.ask("a leaves", &a.leave());
    joining.note(s, "b joins at once");
}

fn the_leader_leaves(s: &mut Session<'_>) {
    let topic = prepare(s);
    let a = lone_member(s, "g", &topic);
    let b = candidate(s, &a, "b");
    let [a, b] = admit(s, &a, &b, &topic);
    let syncing = Waiting::on(s, &b.sync(&[]));
    s.ask("a leaves without assigning", &a.leave());
    syncing.note(s, "b must join again");
    let b = join(s, "b leads", &b, &topic);

    let c = candidate(s, &b, "c");
    let joining = Waiting::on(s, &c.join(&[&topic]));
    await_state(s, &b, "PreparingRebalance", 2);
    s.ask("c is removed while it waits", &c.leave());
    joining.note(s, "c's join ends");
}

fn a_candidate_never_returns(s: &mut Session<'_>) {
    let topic = prepare(s);
    let a = lone_member(s, "g", &topic);
    let brief = with(a.called("").join(&[&topic]), |r| r.session_timeout_ms = BRIEF_MS);
    let id = s.ask("a candidate gets its id", &brief).expect("an answer").member_id;
    let patient = with(a.join(&[&topic]), |r| r.rebalance_timeout_ms = 600_000);
    s.ask("a rebalance waits only until it times out", &patient);
    s.ask("its id is unknown", &a.called(&id).join(&[&topic]));

    s.connection.ask(&brief);
    s.ask("a leaves", &a.leave());
    await_state(s, &a, "Empty", 0);
    s.ask("the group can go", &group_requests::delete(&[&a.group]));
}

fn timeouts(s: &mut Session<'_>) {
    let topic = prepare(s);
    let hasty =
        |member: &Sender| with(member.join(&[&topic]), |r| r.rebalance_timeout_ms = BRIEF_MS);

    let a = candidate(s, &outsider(s, "session"), "a");
    s.ask("a brief session", &with(a.join(&[&topic]), |r| r.session_timeout_ms = BRIEF_MS));
    await_state(s, &a, "Empty", 0);
    s.ask("the session has ended", &a.in_generation(1).heartbeat());

    let a = candidate(s, &outsider(s, "sync"), "a");
    s.ask("a leader that will not sync", &hasty(&a));
    await_state(s, &a, "Empty", 0);
    s.ask("its sync is too late", &a.in_generation(1).sync(&[]));

    // Should `a` be too slow even to sync, the outcome for `b` is the same but for its generation.
    let a = candidate(s, &outsider(s, "join"), "a");
    s.connection.ask(&hasty(&a));
    s.connection.ask(&a.in_generation(1).sync(&[]));
    let b = candidate(s, &a, "b");
    let joined = s.connection.ask(&hasty(&b));
    s.note_answer(
        "a did not rejoin",
        &with(joined, |it| it.generation_id = it.generation_id.min(2)),
    );
    s.ask("a is unknown", &a.in_generation(1).heartbeat());
}
