//! Creating, growing and deleting topics.

use spliceway_protocol::messages::*;
use spliceway_protocol::{ApiKey, Uuid};

use super::{batch, unknown_topic, with};
use crate::harness::requests::{self, TIMEOUT_MS, creatable, create_topics};
use crate::session::Session;

scenarios![creation, names, layouts, automatic_creation, deletion, recreation, growth];

fn creation(s: &mut Session<'_>) {
    for version in ApiKey::CreateTopics.versions() {
        let name = s.name(&format!("v{version}"));
        let request = create_topics([creatable(&name, -1, &[("retention.ms", "86400000")])]);
        let dry_run = with(request.clone(), |r| r.validate_only = true);
        s.ask_at(version, format!("a dry run v{version}"), &dry_run);
        s.ask_at(version, format!("with defaults v{version}"), &request);
        s.ask_at(version, format!("again v{version}"), &request);
    }
    let [twice, good, bad] = ["twice", "good", "bad"].map(|name| s.name(name));
    let mixed = [(&twice, 1), (&good, 2), (&twice, 1), (&bad, 0)];
    s.ask("several", &create_topics(mixed.map(|(name, count)| creatable(name, count, &[]))));
    s.ask("none", &create_topics([]));
    s.settle();
    s.ask("afterwards", &requests::metadata(&[&twice, &good, &bad]));
}

fn names(s: &mut Session<'_>) {
    s.topic("a.b", 1, &[]);
    let (colliding, longest, too_long) = (s.name("a_b"), "n".repeat(249), "n".repeat(250));
    let odd = ["", ".", "..", "...", "a b", "a/b", "é", "a\0", "-", "__cluster_metadata"];
    for name in odd.into_iter().chain([colliding.as_str(), &longest, &too_long]) {
        let step = format!("{:?} of {} bytes", format!("{name:.20}"), name.len());
        s.ask(step, &create_topics([creatable(name, 1, &[])]));
    }
    let longest = s.connection.await_topic(&longest);
    s.produce("to the longest name", &longest, &batch(1));
    s.ask("deleting the longest name", &requests::delete_topics(&[&longest.name]));
}

fn layouts(s: &mut Session<'_>) {
    type Assignments<'a> = &'a [(i32, &'a [i32])];
    let layouts: [(&str, i32, i16, Assignments<'_>); 15] = [
        ("no-partitions", 0, 1, &[]),
        ("negative-partitions", -2, 1, &[]),
        ("too-many-partitions", i32::MAX, 1, &[]),
        ("no-replicas", 1, 0, &[]),
        ("negative-replicas", 1, -2, &[]),
        ("too-many-replicas", 1, 2, &[]),
        ("assigned", -1, -1, &[(1, &[1]), (0, &[1])]),
        ("assigned-and-counted", 1, -1, &[(0, &[1])]),
        ("assigned-and-replicated", -1, 1, &[(0, &[1])]),
        ("assigned-with-a-gap", -1, -1, &[(0, &[1]), (2, &[1])]),
        ("assigned-from-one", -1, -1, &[(1, &[1])]),
        ("assigned-twice", -1, -1, &[(0, &[1]), (0, &[1])]),
        ("assigned-to-nobody", -1, -1, &[(0, &[])]),
        ("assigned-to-a-stranger", -1, -1, &[(0, &[9])]),
        ("assigned-to-one-broker-twice", -1, -1, &[(0, &[1, 1])]),
    ];
    for (step, partitions, replication_factor, assignments) in layouts {
        let assignment =
            |&(index, ids): &(i32, &[i32])| CreatableAssignment { index, broker_ids: ids.into() };
        let topic = CreatableTopic {
            replication_factor,
            assignments: assignments.iter().map(assignment).collect(),
            ..creatable(&s.name(step), partitions, &[])
        };
        s.ask(step, &create_topics([topic]));
    }
}

fn automatic_creation(s: &mut Session<'_>) {
    let creating =
        |name: &str| with(requests::metadata(&[name]), |r| r.allow_auto_topic_creation = true);
    for version in [0, 4, 13] {
        let name = s.name(&format!("v{version}"));
        s.ask_at(version, format!("first mention v{version}"), &creating(&name));
        let topic = s.connection.await_topic(&name);
        s.normaliser.learn_topic(&topic);
        s.ask_at(version, format!("once created v{version}"), &creating(&name));
    }
    s.ask("an invalid name", &creating("not valid"));
    let produce = requests::produce(&unknown_topic(), 0, batch(1).to_bytes());
    s.ask_at(12, "by Produce", &produce);
    s.settle();
    s.ask("which creates nothing", &requests::metadata(&[&unknown_topic().name]));
}

fn deletion(s: &mut Session<'_>) {
    for version in ApiKey::DeleteTopics.versions() {
        let name = s.topic(&format!("v{version}"), 1, &[]).name;
        let request = requests::delete_topics(&[&name, "unknown", "not valid"]);
        s.ask_at(version, format!("by name v{version}"), &request);
    }
    let topic = s.topic("t", 1, &[]);
    let delete = |topics: &[(Option<&str>, Uuid)]| {
        let topic = |&(name, topic_id): &(Option<&str>, _)| DeletableTopic {
            name: name.map(String::from),
            topic_id,
        };
        with(requests::delete_topics(&[]), |r| r.topics = topics.iter().map(topic).collect())
    };
    let (by_name, by_id) = ((Some(topic.name.as_str()), Uuid::ZERO), (None, topic.id));
    s.ask("nothing", &delete(&[]));
    s.ask("neither name nor id", &delete(&[(None, Uuid::ZERO)]));
    s.ask("both name and id", &delete(&[(by_name.0, topic.id)]));
    s.ask("an unknown id", &delete(&[(None, unknown_topic().id)]));
    s.ask("a name twice", &delete(&[by_name, by_name]));
    s.ask("an id twice", &delete(&[by_id, by_id]));
    s.ask("once by name and once by id", &delete(&[by_name, by_id]));
    s.ask("by id", &delete(&[by_id]));
    s.settle();
    s.ask("afterwards", &requests::metadata(&[&topic.name]));
}

fn recreation(s: &mut Session<'_>) {
    let old = s.topic("t", 2, &[("max.message.bytes", "100")]);
    s.fill(&old, 0, [batch(2)]);
    s.connection.delete_topic(&old);
    s.settle();
    for state in ["deleted", "created again"] {
        for version in [12, 13] {
            let fetch = requests::fetch(&old, &[(0, 0), (1, 0)]);
            s.ask_at(version, format!("{state}, Fetch v{version}"), &fetch);
            let produce = requests::produce(&old, 0, batch(9).to_bytes());
            s.ask_at(version, format!("{state}, Produce v{version}"), &produce);
        }
        if state == "deleted" {
            let new = s.topic("t", 1, &[]);
            s.note("the id is new", new.id != old.id);
        }
    }
}

fn growth(s: &mut Session<'_>) {
    let topic = s.topic("t", 1, &[]);
    let grow = |name: &str, count, assignments: Option<&[&[i32]]>| {
        let assignment = |&ids: &&[i32]| CreatePartitionsAssignment { broker_ids: ids.into() };
        let assignments = assignments.map(|all| all.iter().map(assignment).collect());
        let topics = vec![CreatePartitionsTopic { name: name.into(), count, assignments }];
        CreatePartitionsRequest { topics, timeout_ms: TIMEOUT_MS, validate_only: false }
    };
    for version in ApiKey::CreatePartitions.versions() {
        let request = grow(&topic.name, i32::from(version) + 2, None);
        s.ask_at(version, format!("by one v{version}"), &request);
    }
    for count in [-1, 0, 4, 5] {
        s.ask(format!("from 5 to {count}"), &grow(&topic.name, count, None));
    }
    s.ask("a dry run", &with(grow(&topic.name, 9, None), |r| r.validate_only = true));
    s.ask("twice", &with(grow(&topic.name, 9, None), |r| r.topics.extend_from_within(..)));
    s.ask("an unknown topic", &grow("unknown", 2, None));
    let assignments: [&[&[i32]]; 6] = [&[], &[&[]], &[&[9]], &[&[1, 1]], &[&[1], &[1]], &[&[1]]];
    for assignments in assignments {
        s.ask(format!("assigned {assignments:?}"), &grow(&topic.name, 6, Some(assignments)));
    }
    s.settle();
    s.ask("afterwards", &requests::metadata(&[&topic.name]));
    s.ask("to a new partition", &requests::produce(&topic, 5, batch(1).to_bytes()));
}
