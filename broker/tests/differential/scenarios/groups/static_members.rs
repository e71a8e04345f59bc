//! Classic members with instance ids (KIP-345).

use super::super::with;
use super::*;

scenarios![versions, returning, during_a_rebalance, removal];

/// Joins as a new process of the instance, which has no member id. It must not have to wait.
pub fn restart(s: &mut Session<'_>, name: &str, instance: &Sender, topic: &Topic) -> Sender {
    let answer = s.connection.ask(&instance.called("").join(&[topic]));
    s.normaliser.learn_member(&answer.member_id, name);
    s.note_answer(format!("{}, {name} joins", instance.group), &answer);
    instance.called(&answer.member_id).in_generation(answer.generation_id)
}

/// The members of a stable group, the leader first.
pub fn static_pair(s: &mut Session<'_>, group: &str, topic: &Topic) -> [Sender; 2] {
    let anyone = outsider(s, group);
    let a = restart(s, "a", &anyone.as_instance("first"), topic);
    s.connection.ask(&a.sync(&[]));
    let members = admit(s, &a, &anyone.as_instance("second"), topic);
    s.normaliser.learn_member(&members[1].member, "b");
    share(s, &members, topic);
    members
}

/// Only version 9 can tell a leader that returns not to assign (KIP-814).
fn versions(s: &mut Session<'_>) {
    let topic = prepare(s);
    for version in 5..=9 {
        let instance = outsider(s, version).as_instance("i");
        let join = instance.join(&[&topic]);
        let a = Waiting::at(version, s, &join).joined(s, format!("v{version}"), &instance);
        s.normaliser.learn_member(&a.member, "a");
        s.connection.ask(&a.sync(&[(&a, assignment(&topic, &[3]))]));
        let a = Waiting::at(version, s, &join).joined(s, format!("v{version} returns"), &instance);
        s.ask(format!("v{version} has its share"), &a.sync(&[]));
    }
}

fn note_fenced(s: &mut Session<'_>, who: &str, old: &Sender, topic: &Topic) {
    s.ask(format!("{who}, a heartbeat"), &old.heartbeat());
    s.ask(format!("{who}, a sync"), &old.sync(&[]));
    s.ask(format!("{who}, a commit"), &old.commit(topic, &[(0, 1)]));
    s.ask(format!("{who}, a join"), &old.join(&[topic]));
    s.ask(format!("{who}, leaving"), &old.leave());
}

fn returning(s: &mut Session<'_>) {
    let topic = prepare(s);
    let other = s.topic("other", 1, &[]);
    let [a, b] = static_pair(s, "g", &topic);
    let b2 = restart(s, "b2", &b, &topic);
    s.ask("b2 has b's share", &b2.sync(&[]));
    s.ask("a is undisturbed", &a.heartbeat());
    note_fenced(s, "the old b", &b, &topic);
    note_fenced(s, "the old b without its instance id", &Sender { instance: None, ..b }, &topic);
    note_fenced(s, "a as the other instance", &a.as_instance("second"), &topic);

    let a2 = restart(s, "a2", &a, &topic);
    s.ask("a2 cannot assign anew", &a2.sync(&[(&a2, assignment(&topic, &[3]))]));
    s.ask_at_every_version("in the end", &describe(&[&a.group]));

    let c = restart(s, "c", &outsider(s, "changed").as_instance("i"), &topic);
    s.connection.ask(&c.sync(&[]));
    restart(s, "c2 with another subscription", &c, &other);
}

fn during_a_rebalance(s: &mut Session<'_>) {
    let topic = prepare(s);
    let [a, b] = static_pair(s, "g", &topic);
    let leading = Waiting::on(s, &a.join(&[&topic]));
    await_state(s, &a, "PreparingRebalance", 2);
    let again = Waiting::on(s, &a.called("").join(&[&topic]));
    leading.note(s, "the waiting join is fenced");
    let b = join(s, "b rejoins", &b, &topic);
    let a2 = again.joined(s, "a2 leads", &a);
    s.normaliser.learn_member(&a2.member, "a2");

    // The leader is about to assign to the old id, so the generation cannot stand.
    let again = Waiting::on(s, &b.called("").join(&[&topic]));
    await_state(s, &a2, "PreparingRebalance", 2);
    s.ask("a2's sync is void", &a2.sync(&[]));
    join(s, "a2 rejoins", &a2, &topic);
    again.note(s, "b2 joins");
}

fn removal(s: &mut Session<'_>) {
    let topic = prepare(s);
    let [a, b] = static_pair(s, "g", &topic);
    s.ask("an unknown instance", &a.called("").as_instance("third").leave());
    s.ask("by its instance id alone", &b.called("").leave());
    s.ask("a must rejoin", &a.heartbeat());
    note_fenced(s, "b is gone", &b, &topic);

    let c = outsider(s, "brief").as_instance("i");
    s.ask("a brief session", &with(c.join(&[&topic]), |r| r.session_timeout_ms = BRIEF_MS));
    await_state(s, &c, "Empty", 0);
    restart(s, "c2", &c, &topic);
}
