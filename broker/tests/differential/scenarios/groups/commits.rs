//! Committing and fetching offsets, mostly from outside any group.

use spliceway_protocol::{ApiKey, Uuid};

use super::super::{unknown_topic, with};
use super::*;
use crate::harness::requests;

scenarios![versions, odd_commits, metadata, odd_fetches, several_groups, deleted_topics];

/// Kafka's default for `offset.metadata.max.bytes`.
const MAX_METADATA: usize = 4096;

fn versions(s: &mut Session<'_>) {
    let topic = prepare(s);
    for version in ApiKey::OffsetCommit.versions() {
        let sender = outsider(s, version);
        let commit = with(sender.commit(&topic, &[(0, version.into()), (2, 0)]), |r| {
            r.topics[0].partitions[0].committed_leader_epoch = 7;
            r.topics[0].partitions[0].committed_metadata = Some("note".into());
        });
        s.ask_at(version, format!("commit v{version}"), &commit);
        s.ask(format!("after v{version}"), &sender.offsets(None));
    }
    let sender = outsider(s, 10);
    s.ask_at_every_version("some", &sender.offsets(Some((&topic, &[0, 1, 2]))));
    for version in 2..=10 {
        s.ask_at(version, format!("all v{version}"), &sender.offsets(None));
    }
    s.ask("only stable ones", &with(sender.offsets(None), |r| r.require_stable = true));
    note_group(s, "a group without members", &sender);
}

fn odd_commits(s: &mut Session<'_>) {
    let topic = prepare(s);
    let (sender, unknown) = (outsider(s, "g"), unknown_topic());
    let new = outsider(s, "new");
    s.ask_at_every_version("an unknown topic", &new.commit(&unknown, &[(0, 1)]));
    s.ask_at_every_version("a member of no group", &new.in_generation(1).commit(&topic, &[(0, 1)]));
    s.ask("no topics", &with(new.commit(&topic, &[]), |r| r.topics.clear()));
    s.ask("no topic id", &new.commit(&Topic { id: Uuid::ZERO, ..topic.clone() }, &[(0, 1)]));
    note_group(s, "no group was made", &new);

    s.ask_at_every_version(
        "unknown partitions",
        &sender.commit(&topic, &[(4, 1), (0, 1), (-1, 1)]),
    );
    s.ask("no partitions", &sender.commit(&topic, &[]));
    s.ask("odd offsets", &sender.commit(&topic, &[(1, -1), (2, -7), (3, i64::MAX)]));
    s.ask("a partition twice", &sender.commit(&topic, &[(0, 9), (0, 8)]));
    s.ask("what was stored", &sender.offsets(None));
    let mut mixed = sender.commit(&unknown, &[(0, 1)]);
    mixed.topics.extend(sender.commit(&topic, &[(0, 5)]).topics);
    s.ask_at_every_version("a known and an unknown topic", &mixed);
    s.ask("a member id without a generation", &sender.called("x").commit(&topic, &[(1, 5)]));
    s.ask("a generation in an empty group", &sender.in_generation(0).commit(&topic, &[(2, 5)]));
    s.ask("what is stored in the end", &sender.offsets(None));

    let nameless = Sender::outsider("");
    s.ask("no group id", &nameless.commit(&topic, &[(0, 3)]));
    s.ask("is a group id", &nameless.offsets(Some((&topic, &[0]))));
}

fn metadata(s: &mut Session<'_>) {
    let topic = prepare(s);
    let sender = outsider(s, "g");
    for (step, text) in [
        ("null", None),
        ("empty", Some(String::new())),
        ("the longest", Some("x".repeat(MAX_METADATA))),
        ("too long", Some("y".repeat(MAX_METADATA + 1))),
        ("long only in bytes", Some("é".repeat(MAX_METADATA))),
    ] {
        let offset = step.len() as i64;
        let commit = with(sender.commit(&topic, &[(0, offset), (1, offset)]), |r| {
            r.topics[0].partitions[0].committed_metadata = text
        });
        s.ask(step, &commit);
        s.ask(format!("{step}, fetched"), &sender.offsets(None));
    }
}

fn odd_fetches(s: &mut Session<'_>) {
    let topic = prepare(s);
    let (sender, nobody) = (outsider(s, "g"), outsider(s, "unknown"));
    s.connection.ask(&sender.commit(&topic, &[(0, 5)]));
    s.ask_at_every_version("an unknown group", &nobody.offsets(Some((&topic, &[0]))));
    s.ask("all of an unknown group", &nobody.offsets(None));
    s.ask_at_every_version("an unknown topic", &sender.offsets(Some((&unknown_topic(), &[0]))));
    s.ask_at_every_version("odd partitions", &sender.offsets(Some((&topic, &[0, 0, 9, -1]))));
    s.ask("no partitions", &sender.offsets(Some((&topic, &[]))));
    s.ask("no topics", &with(sender.offsets(None), |r| r.groups[0].topics = Some(Vec::new())));
    s.ask("no groups", &OffsetFetchRequest::default());
    s.ask("a classic group ignores the member", &sender.called("x").in_generation(9).offsets(None));
}

fn several_groups(s: &mut Session<'_>) {
    let topic = prepare(s);
    let senders = [0, 1, 2, 3, 0].map(|number| outsider(s, number));
    for (partition, sender) in (0..3).zip(&senders) {
        s.connection.ask(&sender.commit(&topic, &[(partition, 5)]));
    }
    let groups = senders.iter().flat_map(|sender| sender.offsets(None).groups).collect();
    let request = OffsetFetchRequest { groups, ..Default::default() };
    for version in 8..=10 {
        s.ask_at(version, format!("v{version}"), &request);
    }
}

fn deleted_topics(s: &mut Session<'_>) {
    let topic = prepare(s);
    let kept = s.topic("kept", 1, &[]);
    let sender = outsider(s, "g");
    s.connection.ask(&sender.commit(&topic, &[(0, 5)]));
    s.connection.ask(&sender.commit(&kept, &[(0, 6)]));
    s.connection.ask(&requests::delete_topics(&[&topic.name]));
    eventually("the topic's offsets have gone with it", || {
        s.connection.call(9, &sender.offsets(None)).unwrap().groups[0].topics.len() == 1
    });
    s.ask_at_every_version("a commit", &sender.commit(&topic, &[(0, 7)]));
    let reborn = s.topic("t", 1, &[]);
    s.ask_at_every_version("a new topic of that name", &sender.offsets(Some((&reborn, &[0]))));
    s.ask("by the old id", &sender.commit(&topic, &[(0, 7)]));
    s.ask("what is left", &sender.offsets(None));
}
