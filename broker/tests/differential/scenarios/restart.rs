//! What survives a clean restart, which also starts a new leader epoch.

use super::offsets::look_up;
use super::{batch, with};
use crate::harness::Topic;
use crate::harness::records::idempotent;
use crate::harness::requests::{self, epoch_end, fetch};
use crate::session::Session;

scenarios![clean_restart];

fn clean_restart(s: &mut Session<'_>) {
    let topic = s.topic("t", 1, &[("max.message.bytes", "500")]);
    let producer = s.connection.producer_id();
    s.fill(&topic, 0, [idempotent(batch(2), 7, 0, 0), idempotent(batch(3), 7, 0, 2)]);
    s.connection.ask(&requests::delete_records(&topic, 0, 1));
    s.restart(&[]);

    let found = s.connection.await_topic(&topic.name);
    s.note("the topic's id stays", found == topic);
    let described = s.connection.ask(&requests::metadata(&[&topic.name]));
    let epoch = described.topics[0].partitions[0].leader_epoch;
    s.note("the epoch rises", epoch > 0);
    s.normaliser.current_epoch = Some(epoch);
    let is_new = s.connection.producer_id() > producer;
    s.note("producer ids are not reused", is_new);

    epochs(s, "before a write", &topic, epoch);
    s.produce("a duplicate", &topic, &idempotent(batch(3), 7, 0, 2));
    s.produce("a gap", &topic, &idempotent(batch(1), 7, 0, 6));
    s.produce("over the topic's limit", &topic, &batch(100));
    s.produce("the next", &topic, &idempotent(batch(4), 7, 0, 5));
    epochs(s, "after a write", &topic, epoch);
    s.note_log("the log", &topic);
}

fn epochs(s: &mut Session<'_>, state: &str, topic: &Topic, current: i32) {
    look_up(s, state, topic, &[0, 3]);
    for (name, epoch) in [("the first", 0), ("the current", current), ("a later", current + 7)] {
        s.ask(format!("{state}, the end of {name} epoch"), &epoch_end(topic, 0, epoch));
        let fenced = with(fetch(topic, &[(0, 5)]), |r| {
            r.topics[0].partitions[0].current_leader_epoch = epoch
        });
        for version in [11, 12, 18] {
            s.ask_at(version, format!("{state}, a fetch from {name} leader v{version}"), &fenced);
        }
        let mut lookup = requests::list_offsets(topic, &[(0, -1)]);
        lookup.topics[0].partitions[0].current_leader_epoch = epoch;
        s.ask(format!("{state}, a lookup on {name} leader"), &lookup);
    }
    for offset in [0, 5, 6] {
        let request = with(fetch(topic, &[(0, offset)]), |r| {
            r.topics[0].partitions[0].last_fetched_epoch = 0
        });
        s.ask(format!("{state}, a fetch at {offset} after the first epoch"), &request);
    }
}
