//! One classic member: each version of its requests, and all that can be wrong with them.

use bytes::Bytes;
use spliceway_protocol::ApiKey;
use spliceway_protocol::messages::*;

use super::super::with;
use super::*;

scenarios![versions, bad_joins, bad_senders, bad_syncs, leaving, other_protocols, size_limit];

fn versions(s: &mut Session<'_>) {
    let topic = prepare(s);
    for version in ApiKey::JoinGroup.versions() {
        let stranger = outsider(s, version);
        let first = Waiting::at(version, s, &stranger.join(&[&topic]));
        let member = first.joined(s, format!("the first join v{version}"), &stranger);
        s.normaliser.learn_member(&member.member, "a");
        let second = Waiting::at(version, s, &member.join(&[&topic]));
        let member = second.joined(s, format!("the second join v{version}"), &member);

        let sync = member.sync(&[(&member, assignment(&topic, &[0]))]);
        s.ask_at(version.min(5), format!("the sync of {version}"), &sync);
        s.ask_at(version.min(4), format!("the heartbeat of {version}"), &member.heartbeat());
        s.ask_at(version.min(5), format!("{version} leaves"), &member.leave());
        s.ask_at(version.min(5), format!("{version} leaves again"), &member.leave());
    }
}

fn protocols(names: &[&str]) -> Vec<JoinProtocol> {
    let protocol = |&name: &&str| JoinProtocol { name: name.into(), metadata: Bytes::new() };
    names.iter().map(protocol).collect()
}

fn bad_joins(s: &mut Session<'_>) {
    let topic = prepare(s);
    let member = lone_member(s, "g", &topic);
    let faults: [Fault<JoinGroupRequest>; 8] = [
        ("no group id", |r| r.group_id.clear()),
        ("a short session", |r| r.session_timeout_ms = 99),
        ("a negative session", |r| r.session_timeout_ms = -1),
        ("a long session", |r| r.session_timeout_ms = 1_800_001),
        ("no protocol type", |r| r.protocol_type.clear()),
        ("no protocols", |r| r.protocols.clear()),
        ("an unknown id", |r| r.member_id = "nobody".into()),
        ("an unknown static id", |r| {
            (r.member_id, r.group_instance_id) = ("nobody".into(), Some("i".into()))
        }),
    ];
    let (stranger, newcomer) = (outsider(s, "new"), Sender::outsider(&member.group));
    for (fault, change) in faults {
        let request = |sender: &Sender| with(sender.join(&[&topic]), change);
        s.ask_at_every_version(&format!("{fault}, a newcomer"), &request(&newcomer));
        s.ask(format!("{fault}, a member"), &request(&member));
        s.ask(format!("{fault}, a new group"), &request(&stranger));
    }
    for (who, sender) in [("a newcomer", &newcomer), ("a member", &member)] {
        let plain = || sender.join(&[&topic]);
        s.ask(format!("another type, {who}"), &with(plain(), |r| r.protocol_type = "x".into()));
        s.ask(format!("another name, {who}"), &with(plain(), |r| r.protocols = protocols(&["x"])));
    }
    s.ask("the member is undisturbed", &member.heartbeat());
    note_group(s, "nothing has changed", &member);
    note_group(s, "no group was made", &stranger);
}

fn bad_senders(s: &mut Session<'_>) {
    let topic = prepare(s);
    let member = lone_member(s, "g", &topic);
    let left = lone_member(s, "empty", &topic);
    s.connection.ask(&left.leave());
    let elsewhere = |group: &str| Sender { group: group.into(), ..member.clone() };
    for (who, sender) in [
        ("a stale generation", member.in_generation(0)),
        ("a future generation", member.in_generation(2)),
        ("no generation", member.in_generation(-1)),
        ("an unknown member", member.called("nobody")),
        ("no member id", member.called("")),
        ("an unknown instance", member.as_instance("i")),
        ("a candidate", candidate(s, &member, "c").in_generation(1)),
        ("an unknown group", elsewhere("unknown")),
        ("no group id", elsewhere("")),
        ("an empty group", left),
    ] {
        // Version 3 is the first with an instance id, without which one of these senders is sound.
        for version in [3, 4] {
            s.ask_at(version, format!("{who}, heartbeat v{version}"), &sender.heartbeat());
            s.ask_at(version + 1, format!("{who}, sync v{}", version + 1), &sender.sync(&[]));
        }
        for version in [7, 8, 9, 10] {
            s.ask_at(
                version,
                format!("{who}, commit v{version}"),
                &sender.commit(&topic, &[(0, 1)]),
            );
        }
    }
    s.ask("nothing was committed", &member.offsets(None));
    note_group(s, "nothing has changed", &member);
}

fn bad_syncs(s: &mut Session<'_>) {
    let topic = prepare(s);
    let a = candidate(s, &outsider(s, "g"), "a");
    let a = join(s, "a joins", &a, &topic);
    let sync = || a.sync(&[(&a.called("nobody"), assignment(&topic, &[1]))]);
    s.ask("another type", &with(sync(), |r| r.protocol_type = Some("x".into())));
    s.ask("another name", &with(sync(), |r| r.protocol_name = Some("x".into())));
    s.ask("no type", &with(sync(), |r| r.protocol_type = None));
    s.ask("no name", &with(sync(), |r| r.protocol_name = None));
    s.ask("only a stranger is assigned", &sync());
    s.ask_at_every_version("too late to assign", &a.sync(&[(&a, assignment(&topic, &[2]))]));
    note_group(s, "in the end", &a);
}

fn leaving(s: &mut Session<'_>) {
    let topic = prepare(s);
    let a = lone_member(s, "g", &topic);
    s.ask_at_every_version("an unknown member", &a.called("nobody").leave());
    s.ask_at_every_version("an unknown group", &outsider(s, "unknown").called("x").leave());
    s.ask_at_every_version("no group id", &Sender::outsider("").called("x").leave());
    s.ask("no member id", &a.called("").leave());
    s.ask("nobody", &with(a.leave(), |r| r.members.clear()));
    let c = candidate(s, &a, "c");
    s.ask("a candidate", &c.leave());
    s.ask("the candidate is forgotten", &c.join(&[&topic]));
    s.ask("a stays", &a.heartbeat());
    let leavers = [&a, &a.called("nobody"), &a].map(|it| it.leave().members.remove(0));
    s.ask("a twice, and a stranger", &with(a.leave(), |r| r.members = leavers.into()));
    note_group(s, "after the last has left", &a);
    let d = candidate(s, &a, "d");
    join(s, "the generations go on", &d, &topic);
}

/// Connect's metadata and assignments mean nothing to a broker.
fn other_protocols(s: &mut Session<'_>) {
    let topic = prepare(s);
    let worker = |member: &Sender, names: &[&str]| {
        with(member.join(&[]), |r| {
            (r.protocol_type, r.protocols) = ("connect".into(), protocols(names));
            r.protocols.iter_mut().for_each(|it| it.metadata = format!("{}!", it.name).into());
        })
    };
    let [a, b, c] = ["a", "b", "c"].map(|name| candidate(s, &outsider(s, "g"), name));
    let leader = worker(&a, &["own", "x", "y"]);
    s.ask("a alone", &leader);
    let second = Waiting::on(s, &worker(&b, &["y", "x"]));
    await_state(s, &a, "PreparingRebalance", 2);
    s.ask("only a has this protocol", &worker(&c, &["own"]));
    let third = Waiting::on(s, &worker(&c, &["y", "own", "x"]));
    await_state(s, &a, "PreparingRebalance", 3);
    let a = Waiting::on(s, &leader).joined(s, "two of three vote for y", &a);
    second.note(s, "b joins");
    third.note(s, "c joins");
    let sync = with(a.sync(&[(&a, "\u{ff}opaque".into()), (&b, Bytes::new())]), |r| {
        (r.protocol_type, r.protocol_name) = (Some("connect".into()), Some("y".into()))
    });
    s.ask("a assigns", &sync);
    note_group(s, "workers", &a);
    s.ask("a worker commits", &a.commit(&topic, &[(0, 1)]));
    s.ask("its offset is in use", &group_requests::delete_offsets(&a.group, &topic, &[0]));
    enter(s, "a consumer cannot join", &a.called("z"), &topic);
}

fn size_limit(s: &mut Session<'_>) {
    let topic = prepare(s);
    let [a, b] = pair(s, "g", &topic);
    let c = candidate(s, &a, "c");
    let others = [&b, &c].map(|member| Waiting::on(s, &member.join(&[])));
    await_state(s, &a, "PreparingRebalance", 3);
    let a = join(s, "three members", &a, &topic);
    for (other, name) in others.into_iter().zip(["b", "c"]) {
        other.note(s, format!("{name} is one of them"));
    }
    s.ask_at_every_version("a fourth", &a.called("").join(&[&topic]));
    s.ask("a static fourth", &a.called("").as_instance("i").join(&[&topic]));
    s.ask("the three are undisturbed", &a.sync(&[]));
}
