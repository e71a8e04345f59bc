//! Groups whose assignments the broker computes (KIP-848).

use super::super::with;
use super::*;
use crate::harness::requests;

scenarios![
    versions,
    bad_heartbeats,
    reconciliation,
    epochs,
    commits,
    subscriptions,
    patterns,
    static_members,
    limits,
];

fn versions(s: &mut Session<'_>) {
    let topic = prepare(s);
    for version in 0..=1 {
        let anyone = outsider(s, version);
        s.ask_at(version, format!("no id v{version}"), &anyone.first_beat(&[&topic]));
        let a = outsider(s, format!("own-{version}")).called("a");
        let joined = s.ask_at(version, format!("its own id v{version}"), &a.first_beat(&[&topic]));
        let a = a.in_generation(joined.expect("an answer").member_epoch);
        s.ask_at(version, format!("a heartbeat v{version}"), &a.beat());
        s.ask_at(version, format!("described v{version}"), &describe_consumers(&[&a.group]));
        s.ask_at(version, format!("leaving v{version}"), &a.in_generation(-1).beat());
        note_group(s, format!("empty v{version}"), &a);
    }
}

fn bad_heartbeats(s: &mut Session<'_>) {
    let topic = prepare(s);
    let faults: [Fault<ConsumerGroupHeartbeatRequest>; 15] = [
        ("no group id", |r| r.group_id.clear()),
        ("a blank group id", |r| r.group_id = " ".into()),
        ("no member id", |r| r.member_id.clear()),
        ("an empty instance id", |r| r.instance_id = Some(String::new())),
        ("an empty rack", |r| r.rack_id = Some(String::new())),
        ("no rebalance timeout", |r| r.rebalance_timeout_ms = -1),
        ("no subscription", |r| r.subscribed_topic_names = None),
        ("null partitions", |r| r.topic_partitions = None),
        ("owned partitions", |r| r.topic_partitions = Some(vec![TopicIdPartitions::default()])),
        ("an unknown assignor", |r| r.server_assignor = Some("x".into())),
        ("a bad pattern", |r| r.subscribed_topic_regex = Some("(".into())),
        ("a positive epoch", |r| r.member_epoch = 1),
        ("leaving", |r| r.member_epoch = -1),
        ("leaving for a while without an instance id", |r| r.member_epoch = -2),
        ("an epoch of -3", |r| r.member_epoch = -3),
    ];
    let stranger = outsider(s, "new").called("x");
    let a = enter(s, "a joins", &outsider(s, "g").called("a"), &topic);
    for (fault, change) in faults {
        s.ask(format!("{fault}, a new group"), &with(stranger.first_beat(&[&topic]), change));
        s.ask(format!("{fault}, a newcomer"), &with(a.called("x").first_beat(&[&topic]), change));
    }
    note_group(s, "no group was made", &stranger);
    note_group(s, "nothing has changed", &a);
}

fn reconciliation(s: &mut Session<'_>) {
    let topic = prepare(s);
    let mut a = enter(s, "a joins", &outsider(s, "g").called("a"), &topic);
    own(s, "a confirms", &mut a, &topic, &[0, 1, 2, 3]);
    let mut b = enter(s, "b joins", &a.called("b"), &topic);
    note_group(s, "a does not know yet", &a);
    beat(s, "a must revoke", &mut a, |_| {});
    beat(s, "a says nothing", &mut a, |_| {});
    own(s, "a has revoked one of two", &mut a, &topic, &[0, 1, 2]);
    beat(s, "b waits", &mut b, |_| {});
    note_group(s, "a is revoking", &a);
    own(s, "a has revoked both", &mut a, &topic, &[0, 1]);
    beat(s, "b gets them", &mut b, |_| {});
    note_group(s, "stable", &a);
    let full = with(b.first_beat(&[&topic]), |r| r.member_epoch = b.generation);
    s.ask("a full heartbeat gets the assignment again", &full);
    s.ask("a leaves", &a.in_generation(-1).beat());
    note_group(s, "b does not know yet", &a);
    beat(s, "b gets all", &mut b, |_| {});
    s.ask("a is unknown", &a.beat());
}

fn epochs(s: &mut Session<'_>) {
    let topic = prepare(s);
    let [a, b] = consumer_pair(s, "g", &topic);
    let previous = || a.in_generation(a.generation - 1);
    own(s, "a future epoch", &mut a.in_generation(a.generation + 1), &topic, &[0, 1]);
    own(s, "the previous epoch, after a lost answer", &mut previous(), &topic, &[0, 1]);
    own(s, "the previous epoch, owning too much", &mut previous(), &topic, &[0, 1, 2]);
    beat(s, "the previous epoch, owning who knows what", &mut previous(), |_| {});
    own(s, "an unknown member", &mut a.called("x"), &topic, &[]);
    enter(s, "b starts again from 0", &b, &topic);
    s.ask("a classic heartbeat", &a.heartbeat());
    s.ask("a classic sync", &a.sync(&[]));
    note_group(s, "in the end", &a);
}

fn commits(s: &mut Session<'_>) {
    let topic = prepare(s);
    let [a, b] = consumer_pair(s, "g", &topic);
    s.ask_at_every_version("a member", &a.commit(&topic, &[(0, 1)]));
    let earlier = |member: &Sender| member.in_generation(member.generation - 1);
    for (offset, (who, sender)) in (2..).zip([
        ("another's partition", b.clone()),
        ("its own since an earlier epoch", earlier(&a)),
        ("another's at an earlier epoch", earlier(&b)),
        ("a future epoch", a.in_generation(a.generation + 1)),
        ("an unknown member", a.called("x")),
        ("an outsider", Sender::outsider(&a.group)),
    ]) {
        s.ask(format!("{who}, a commit"), &sender.commit(&topic, &[(0, offset)]));
        s.ask(format!("{who}, a fetch"), &sender.offsets(Some((&topic, &[0]))));
    }
    s.connection.ask(&a.in_generation(-1).beat());
    s.connection.ask(&b.in_generation(-1).beat());
    s.ask("an outsider, once it is empty", &Sender::outsider(&a.group).commit(&topic, &[(1, 1)]));
}

fn subscribe(topics: &[&str]) -> impl FnOnce(&mut ConsumerGroupHeartbeatRequest) + use<> {
    let names = group_requests::owned(topics);
    |request| request.subscribed_topic_names = Some(names)
}

/// Heartbeats off the record until the member is assigned so many partitions, and records them.
/// How many epochs that takes depends on when the coordinator hears of a change.
fn await_share(s: &mut Session<'_>, step: &str, member: &mut Sender, partitions: usize) {
    let share = eventually_ok(step, || {
        let mut group = s.connection.ask(&describe_consumers(&[&member.group])).groups.remove(0);
        let described = group.members.remove(0);
        let share = described.assignment.topic_partitions;
        let owned = described.target_assignment.topic_partitions.into_iter();
        let owned =
            owned.map(|it| TopicIdPartitions { topic_id: it.topic_id, partitions: it.partitions });
        let request = with(member.beat(), |r| r.topic_partitions = Some(owned.collect()));
        member.generation = s.connection.ask(&request).member_epoch;
        let count: usize = share.iter().map(|topic| topic.partitions.len()).sum();
        if count == partitions && group.group_state == "Stable" { Ok(share) } else { Err(share) }
    });
    s.note_answer(step, &share);
}

fn subscriptions(s: &mut Session<'_>) {
    let topic = prepare(s);
    let (other, later) = (known_topic(s, "other", 1), s.name("later"));
    let mut a = enter(s, "a joins", &outsider(s, "g").called("a"), &topic);
    beat(s, "a topic more", &mut a, subscribe(&[&topic.name, &other.name, &other.name]));
    beat(s, "another assignor", &mut a, |r| r.server_assignor = Some("uniform".into()));
    beat(s, "a rack", &mut a, |r| r.rack_id = Some("r".into()));
    beat(s, "a topic less, and odd ones", &mut a, subscribe(&[&other.name, &later, "not valid"]));
    own(s, "a has revoked", &mut a, &other, &[0]);
    note_group(s, "some topics are missing", &a);

    s.topic("later", 2, &[]);
    await_share(s, "a topic appears", &mut a, 3);
    let grow = CreatePartitionsTopic { name: later, count: 3, assignments: None };
    let topics = vec![grow];
    s.connection.ask(&CreatePartitionsRequest { topics, timeout_ms: 30_000, validate_only: false });
    await_share(s, "it grows", &mut a, 4);
    s.connection.ask(&requests::delete_topics(&[&other.name]));
    await_share(s, "the other goes", &mut a, 3);
    s.connection.ask(&with(a.beat(), subscribe(&[])));
    eventually("a has no partitions to keep", || {
        let group = s.connection.ask(&describe_consumers(&[&a.group])).groups.remove(0);
        group.members[0].target_assignment.topic_partitions.is_empty()
    });
}

fn patterns(s: &mut Session<'_>) {
    let named = prepare(s);
    for name in ["x1", "x22", "ax1"] {
        known_topic(s, name, 1);
    }
    let mut a = outsider(s, "g").called("a");
    let first = with(a.first_beat(&[&named]), |r| r.subscribed_topic_regex = Some(s.name(r"x\d")));
    a.generation = s.connection.ask(&first).member_epoch;
    await_share(s, "a pattern matches whole names, beside a named topic", &mut a, 5);

    for pattern in ["[", "a{2,1}", "(?=a)", r"(a)\1", "*"] {
        let request = with(a.beat(), |r| r.subscribed_topic_regex = Some(pattern.into()));
        s.ask(format!("the pattern {pattern}"), &request);
    }
    let none = with(a.beat(), |r| r.subscribed_topic_regex = Some(String::new()));
    a.generation = s.connection.ask(&none).member_epoch;
    await_share(s, "an empty pattern is none", &mut a, 4);
}

fn static_members(s: &mut Session<'_>) {
    let topic = prepare(s);
    let a = enter(s, "a joins", &outsider(s, "g").called("a").as_instance("i"), &topic);
    enter(s, "its instance id is taken", &a.called("a2"), &topic);
    s.ask("another member claims it", &a.called("x").beat());
    s.ask("an unknown instance", &a.as_instance("j").beat());
    s.ask("another member leaves in its name", &a.called("x").in_generation(-2).beat());
    s.ask("a leaves for a while", &a.in_generation(-2).beat());
    note_group(s, "a is away", &a);
    let a2 = enter(s, "a2 takes its place", &a.called("a2"), &topic);
    s.ask("the old a", &a.beat());
    s.ask("the old a commits", &a.commit(&topic, &[(0, 1)]));
    s.ask("a2 leaves for good", &a2.in_generation(-1).beat());
    note_group(s, "a2 is gone", &a);

    let b = enter(s, "b joins", &a.called("b").as_instance("j"), &topic);
    s.ask("an administrator names a stranger", &b.called("").as_instance("k").leave());
    s.ask("an administrator removes b", &b.called("").leave());
    s.ask("b is unknown", &b.beat());
}

fn limits(s: &mut Session<'_>) {
    let topic = prepare(s);
    let [a, b] = consumer_pair(s, "g", &topic);
    enter(s, "a third", &a.called("c"), &topic);
    enter(s, "a fourth", &a.called("d"), &topic);
    s.ask("a classic fourth", &a.called("").join(&[&topic]));
    enter(s, "a member may start again", &b, &topic);

    let mut slow = outsider(s, "slow").called("a");
    let first = with(slow.first_beat(&[&topic]), |r| r.rebalance_timeout_ms = BRIEF_MS);
    beat(s, "a brief rebalance timeout", &mut slow, |request| *request = first);
    let mut b = enter(s, "b joins it", &slow.called("b"), &topic);
    beat(s, "a is told to revoke, and does not", &mut slow, |_| {});
    eventually("a is removed", || s.connection.ask(&slow.beat()).error_code.is_error());
    s.ask("a is unknown", &slow.beat());
    beat(s, "b gets all", &mut b, |_| {});
}
