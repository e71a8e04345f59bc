//! The same requests to Spliceway and to Kafka with its StandardAuthorizer. Kafka is the
//! specification, so these state no expectations. Both transcripts are left in `target/tmp/access`.

mod administration;
mod decisions;

use std::fmt::{Debug, Display};
use std::path::Path;

use spliceway_protocol::{Request, Uuid};

use crate::fact::Fact;
use crate::harness::Connection;
use crate::site::Site;

/// Differences that are meant, by the start of their step and a part of what differs.
const INTENDED: &[(&str, &str)] = &[
    // Kafka fails on these, where we say what is wrong.
    ("the ACL ", "is INVALID_REQUEST, in Kafka UNKNOWN_SERVER_ERROR"),
    ("the ACL ALLOW User:a * UNKNOWN", "in Kafka \"the broker closed the connection"),
    // Kafka leaves out the name that it was asked about.
    ("DescribeUserScramCredentials v0", "user is \"nobody\", in Kafka \"\""),
    // No right on the cluster lets a client read as a follower does.
    ("Fetch of a false follower by but-TOPIC-READ:", "TOPIC_AUTHORIZATION_FAILED,\", in Kafka"),
    ("Fetch of a false follower by only-CLUSTER-CLUSTER_ACTION:", "FAILED,\", in Kafka"),
];

#[derive(Default)]
struct Transcript(Vec<(String, Fact)>);

impl Transcript {
    /// Leaves out what two correct brokers cannot share.
    fn note(&mut self, step: impl Display, answer: &dyn Debug) {
        let normalise = |field: &str, value: &str| match field {
            "topic_id" if value == Uuid::ZERO.to_string() => "no-id".into(),
            "error_message" | "topic_id" | "cluster_id" | "port" => "its own".into(),
            _ => value.into(),
        };
        self.0.push((format!("{step}:"), Fact::of(answer, &normalise)));
    }

    /// A closed connection is an answer too.
    fn ask<R: Request>(&mut self, step: impl Display, mut connection: Connection, request: &R) {
        match connection.call(*R::KEY.versions().end(), request) {
            Ok(response) => self.note(step, &response),
            Err(error) => self.note(step, &error.to_string()),
        }
    }
}

fn transcript(name: &str, site: &Site) -> Fact {
    let mut transcript = Transcript::default();
    administration::run(site, &mut transcript);
    decisions::run(site, &mut transcript);
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join("access");
    let text: String = transcript.0.iter().map(|(step, fact)| format!("{step} {fact}\n")).collect();
    std::fs::create_dir_all(&directory).unwrap();
    std::fs::write(directory.join(format!("{name}.txt")), text).unwrap();
    Fact::from_iter(transcript.0)
}

#[test]
fn spliceway_refuses_and_allows_what_kafka_does() {
    let ((_broker, ours), (_kafka, theirs)) = (Site::spliceway(), Site::kafka());
    let ours = transcript("spliceway", &ours);
    let mismatches = transcript("kafka", &theirs).mismatches(&ours);

    let is = |it: &String, (step, part): &(&str, &str)| it.starts_with(step) && it.contains(part);
    let unintended = mismatches.iter().filter(|it| !INTENDED.iter().any(|meant| is(it, meant)));
    let unseen = INTENDED.iter().filter(|meant| !mismatches.iter().any(|it| is(it, meant)));
    let faults = unintended
        .map(|it| format!("{it:.300}"))
        .chain(unseen.map(|it| format!("not seen: {it:?}")));
    let faults: Vec<_> = faults.collect();
    assert!(faults.is_empty(), "{} differences:\n{}", faults.len(), faults.join("\n"));
}
