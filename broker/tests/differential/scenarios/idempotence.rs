//! The idempotent producer. Brokers do not check who was given a producer id, so these use any.

use spliceway_protocol::ApiKey;
use spliceway_protocol::messages::InitProducerIdRequest;

use super::batch;
use crate::harness::records::idempotent;
use crate::harness::{Topic, requests};
use crate::session::Session;

scenarios![producer_ids, duplicates, sequences, epochs, wrapping, in_flight, after_deletion];

const PRODUCER: i64 = 7_000;

fn write(s: &mut Session<'_>, step: &str, topic: &Topic, epoch: i16, sequence: i32, records: i64) {
    let batch = idempotent(batch(records), PRODUCER, epoch, sequence);
    s.produce(format!("{step} (epoch {epoch}, sequence {sequence})"), topic, &batch);
}

fn producer_ids(s: &mut Session<'_>) {
    let first = s.connection.producer_id();
    let mut seen = vec![first];
    let mut ask =
        |step: String, version, transactional_id: Option<&str>, producer_id, producer_epoch| {
            let request = InitProducerIdRequest {
                transactional_id: transactional_id.map(String::from),
                transaction_timeout_ms: 60_000,
                producer_id,
                producer_epoch,
            };
            let mut answer = s.connection.call(version, &request).unwrap();
            s.note(
                format!("{step}, is new"),
                answer.producer_id >= 0 && !seen.contains(&answer.producer_id),
            );
            seen.push(answer.producer_id);
            answer.producer_id = answer.producer_id.min(0);
            s.note_answer(step, &answer);
        };
    for version in ApiKey::InitProducerId.versions() {
        ask(format!("a first id v{version}"), version, None, -1, -1);
    }
    ask("with a current id".into(), 5, None, first, 0);
    ask("an id without an epoch".into(), 5, None, first, -1);
    ask("an epoch without an id".into(), 5, None, -1, 0);
    ask("an empty transactional id".into(), 5, Some(""), -1, -1);
}

fn duplicates(s: &mut Session<'_>) {
    for kind in ["CreateTime", "LogAppendTime"] {
        let topic = s.topic(kind, 1, &[("message.timestamp.type", kind)]);
        for round in ["first", "again"] {
            for sequence in (0..14).step_by(2) {
                write(s, &format!("{kind}, {round}"), &topic, 0, sequence, 2);
            }
        }
        write(s, &format!("{kind}, the start of a batch"), &topic, 0, 12, 1);
        write(s, &format!("{kind}, the end of a batch"), &topic, 0, 13, 1);
        write(s, &format!("{kind}, a batch and more"), &topic, 0, 12, 3);
        s.note_log(kind, &topic);
    }
}

fn sequences(s: &mut Session<'_>) {
    let empty = s.topic("empty", 1, &[]);
    write(s, "an unknown producer on an empty log", &empty, 0, 7, 1);
    let topic = s.topic("t", 1, &[]);
    s.fill(&topic, 0, [batch(1)]);
    write(s, "an unknown producer starts anywhere", &topic, 0, 7, 2);
    write(s, "a gap", &topic, 0, 10, 1);
    write(s, "from the start", &topic, 0, 0, 1);
    write(s, "the next", &topic, 0, 9, 1);
    s.produce("another producer", &topic, &idempotent(batch(1), PRODUCER + 1, 0, 0));
    s.produce("no producer", &topic, &batch(1));
    write(s, "the next after others", &topic, 0, 10, 1);
    s.note_log("the log", &topic);
}

fn epochs(s: &mut Session<'_>) {
    let topic = s.topic("t", 1, &[]);
    write(s, "the first", &topic, 3, 0, 1);
    write(s, "an older epoch", &topic, 2, 1, 1);
    write(s, "a newer epoch that continues", &topic, 4, 1, 1);
    write(s, "a newer epoch that starts again", &topic, 4, 0, 2);
    write(s, "a duplicate from the old epoch", &topic, 3, 0, 1);
    write(s, "the last epoch", &topic, i16::MAX, 0, 1);
    s.note_log("the log", &topic);
}

fn wrapping(s: &mut Session<'_>) {
    for records in [2, 3] {
        let topic = s.topic(&format!("by-{records}"), 1, &[]);
        s.fill(&topic, 0, [batch(1)]);
        write(s, &format!("{records} at the end"), &topic, 0, i32::MAX - 1, records);
        write(s, &format!("{records} again"), &topic, 0, i32::MAX - 1, records);
        write(s, &format!("after {records}"), &topic, 0, records as i32 - 2, 1);
    }
}

fn in_flight(s: &mut Session<'_>) {
    let topic = s.topic("t", 1, &[]);
    let request = |n| requests::produce(&topic, 0, idempotent(batch(1), PRODUCER, 0, n).to_bytes());
    let sent = [0, 1, 1, 3, 2, 0, 3].map(|sequence| s.send(&request(sequence)));
    for (n, sent) in sent.into_iter().enumerate() {
        s.receive(format!("request {n}"), sent);
    }
    s.note_log("the log", &topic);
}

fn after_deletion(s: &mut Session<'_>) {
    let topic = s.topic("t", 1, &[]);
    write(s, "the first", &topic, 0, 0, 2);
    s.ask("deleting it", &requests::delete_records(&topic, 0, -1));
    write(s, "a duplicate of deleted records", &topic, 0, 0, 2);
    write(s, "a gap", &topic, 0, 5, 1);
    write(s, "the next", &topic, 0, 2, 1);
}
