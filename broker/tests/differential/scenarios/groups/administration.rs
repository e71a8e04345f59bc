//! Listing, describing and deleting groups and their offsets.

use spliceway_protocol::ApiKey;

use super::super::{batch, unknown_topic, with};
use super::*;
use crate::harness::group_requests::{delete, delete_offsets, owned};
use crate::harness::requests;

scenarios![listing, describing, deleting, deleting_offsets, the_offsets_topic];

/// A group of each kind and state, with an offset.
fn one_of_each(s: &mut Session<'_>, topic: &Topic) -> [Sender; 5] {
    let [classic, left] = ["classic", "left"].map(|name| lone_member(s, name, topic));
    let [modern, idle] =
        ["modern", "idle"].map(|name| enter(s, name, &outsider(s, name).called("a"), topic));
    let all = [outsider(s, "simple"), classic, left, modern, idle];
    for sender in &all {
        s.connection.ask(&sender.commit(topic, &[(0, 5), (1, 6)]));
    }
    s.connection.ask(&all[2].leave());
    s.connection.ask(&all[4].in_generation(-1).beat());
    all
}

/// Leaves out the groups of other scenarios.
fn list(s: &mut Session<'_>, version: i16, step: &str, states: &[&str], types: &[&str]) {
    let request = ListGroupsRequest { states_filter: owned(states), types_filter: owned(types) };
    let mut listed = s.connection.call(version, &request).unwrap();
    listed.groups.retain(|group| group.group_id.starts_with(&s.name("")));
    s.note_answer(format!("{step} v{version}"), &listed);
}

fn listing(s: &mut Session<'_>) {
    let topic = prepare(s);
    one_of_each(s, &topic);
    for version in ApiKey::ListGroups.versions() {
        list(s, version, "all", &[], &[]);
    }
    for states in [&["Stable"][..], &["EMPTY", "dead"], &[" stable "], &["x"], &[""]] {
        list(s, 4, &format!("the states {states:?}"), states, &[]);
    }
    for types in [&["classic"][..], &["Consumer", "share"], &["x"]] {
        list(s, 5, &format!("the types {types:?}"), &[], types);
    }
    list(s, 5, "a state and a type", &["Empty"], &["classic"]);
}

fn describing(s: &mut Session<'_>) {
    let topic = prepare(s);
    let groups = one_of_each(s, &topic);
    let mut names: Vec<_> = groups.iter().map(|sender| sender.group.as_str()).collect();
    names.extend(["unknown", names[1], names[3]]);
    s.ask_at_every_version("classic", &describe(&names));
    s.ask_at_every_version("consumer", &describe_consumers(&names));
    let classic = with(describe(&names), |r| r.include_authorized_operations = true);
    s.ask("classic, with operations", &classic);
    let consumer = with(describe_consumers(&names), |r| r.include_authorized_operations = true);
    s.ask("consumer, with operations", &consumer);
    s.ask("no classic groups", &describe(&[]));
    s.ask("no consumer groups", &describe_consumers(&[]));
    s.ask("a consumer group without an id", &describe_consumers(&[""]));
}

fn deleting(s: &mut Session<'_>) {
    let topic = prepare(s);
    for version in ApiKey::DeleteGroups.versions() {
        let sender = outsider(s, version);
        s.connection.ask(&sender.commit(&topic, &[(0, 5)]));
        s.ask_at(version, format!("v{version}"), &delete(&[&sender.group, "unknown"]));
    }
    let groups = one_of_each(s, &topic);
    let mut names: Vec<_> = groups.iter().map(|sender| sender.group.as_str()).collect();
    names.push(names[0]);
    s.ask("one of each, and one twice", &delete(&names));
    s.ask("none", &delete(&[]));
    list(s, 5, "what is left", &[], &[]);
    for sender in &groups {
        s.ask(
            format!("the offsets of {}", sender.group),
            &Sender::outsider(&sender.group).offsets(None),
        );
    }
    lone_member(s, "left", &topic);
}

fn deleting_offsets(s: &mut Session<'_>) {
    let topic = prepare(s);
    let other = s.topic("other", 1, &[]);
    let groups = one_of_each(s, &topic);
    for member in [&groups[1], &groups[3]] {
        s.connection.ask(&member.commit(&other, &[(0, 7)]));
    }
    for group in groups.iter().map(|sender| &sender.group) {
        let mut request = delete_offsets(group, &topic, &[0, 3, 9]);
        request.topics.extend(delete_offsets(group, &other, &[0]).topics);
        request.topics.extend(delete_offsets(group, &unknown_topic(), &[0]).topics);
        s.ask(group, &request);
        s.ask(format!("{group} has left"), &Sender::outsider(group).offsets(None));
    }
    s.ask("an unknown group", &delete_offsets("unknown", &topic, &[0]));
    s.ask("no group id", &delete_offsets("", &topic, &[0]));
    s.ask("no topics", &with(delete_offsets(&groups[0].group, &topic, &[]), |r| r.topics.clear()));

    // kafka-go calls its subscription version 1, and leaves out what that version adds.
    let a = candidate(s, &outsider(s, "short"), "a");
    let mut join = a.join(&[&topic]);
    join.protocols[0].metadata = [b"\0\x01", &join.protocols[0].metadata[2..]].concat().into();
    s.ask("a short subscription", &join);
    s.ask("its topic is in use", &delete_offsets(&a.group, &topic, &[0]));
    s.ask("another is not", &delete_offsets(&a.group, &other, &[0]));
}

fn the_offsets_topic(s: &mut Session<'_>) {
    await_coordinator(s);
    let topic = s.connection.await_topic("__consumer_offsets");
    s.normaliser.learn_topic(&topic);
    let mut described = s.connection.ask(&requests::metadata(&[&topic.name])).topics.remove(0);
    // Restarts have raised them, each broker's by its own steps.
    described.partitions.iter_mut().for_each(|partition| partition.leader_epoch = 0);
    s.note_answer("its metadata", &described);
    let resource = DescribeConfigsResource {
        resource_type: ResourceType::TOPIC,
        resource_name: topic.name.clone(),
        configuration_keys: Some(owned(&["cleanup.policy", "compression.type", "segment.bytes"])),
    };
    s.ask(
        "its settings",
        &DescribeConfigsRequest { resources: vec![resource], ..Default::default() },
    );
    s.produce("a client writes to it", &topic, &batch(1));
    s.ask("a client trims it", &requests::delete_records(&topic, 0, 0));
}
