//! Who is refused what.

use std::collections::BTreeSet;

use spliceway_protocol::Uuid;
use spliceway_protocol::messages::*;

use super::Transcript;
use crate::cases::{self, Case, Refusal};
use crate::harness::group_requests::{Sender, describe_consumers};
use crate::harness::{Topic, eventually, requests};
use crate::requests::{add_acls, add_partition};
use crate::site::Site;

/// Each type of resource, the name that stands for all of them, and its operations.
const RIGHTS: [(&str, &str, &str); 4] = [
    ("TOPIC", "*", "READ WRITE CREATE DELETE ALTER DESCRIBE DESCRIBE_CONFIGS ALTER_CONFIGS"),
    ("GROUP", "*", "READ DELETE DESCRIBE"),
    ("TRANSACTIONAL_ID", "*", "WRITE DESCRIBE"),
    (
        "CLUSTER",
        CLUSTER_RESOURCE,
        "CREATE DELETE ALTER DESCRIBE CLUSTER_ACTION DESCRIBE_CONFIGS ALTER_CONFIGS IDEMPOTENT_WRITE",
    ),
];

pub fn run(site: &Site, transcript: &mut Transcript) {
    no_rights(site, transcript);
    hidden_assignments(site, transcript);
    hidden_writes(site, transcript);
    random_patterns(site, transcript);
    single_rights(site, transcript);
}

/// The whole of each refusal, at every version.
fn no_rights(site: &Site, transcript: &mut Transcript) {
    site.add_users(["nobody"]);
    let topics =
        [site.furnish(&["orders"]).remove(0), Topic { name: "ghosts".into(), id: Uuid([7; 16]) }];
    site.settle();
    let mut nobody = site.log_in("nobody");
    for topic in topics {
        for case in cases::guarded(&topic) {
            for version in case.versions {
                let step = format!("{} v{version} about {}", case.name, topic.name);
                transcript.note(&step, &(case.ask)(&mut nobody, version).expect(&step));
            }
        }
    }
}

/// For each right, a user who has only that, and one who has all but that.
fn single_rights(site: &Site, transcript: &mut Transcript) {
    let (mut users, mut acls) = (Vec::new(), Vec::new());
    for (kind, name, operations) in RIGHTS {
        for operation in operations.split(' ') {
            let [only, but] = ["only", "but"].map(|word| format!("{word}-{kind}-{operation}"));
            let all = |(kind, name, _)| format!("ALLOW User:{but} * ALL {kind} LITERAL {name}");
            acls.push(format!("ALLOW User:{only} * {operation} {kind} LITERAL {name}"));
            acls.push(format!("DENY User:{but} * {operation} {kind} LITERAL {name}"));
            acls.extend(RIGHTS.map(all));
            users.extend([only, but]);
        }
    }
    site.add_users(&users);
    add_acls(&mut site.admin(), acls);
    let topics = site.furnish(&Vec::from_iter((0..users.len()).map(|n| format!("own{n}"))));
    site.settle();
    for (user, topic) in users.iter().zip(topics) {
        let mut connection = site.log_in(user);
        for case in cases::guarded(&topic) {
            let step = format!("{} by {user}", case.name);
            let answer = (case.ask)(&mut connection, *case.versions.end()).expect(&step);
            transcript.note(step, &verdicts(&case, &topic, &format!("{answer:#?}")));
        }
    }
}

/// What an answer shows of the caller's rights. Other tests compare the rest of it.
fn verdicts(case: &Case, topic: &Topic, answer: &str) -> String {
    let is_list = case.refusal == Refusal::Omission || case.name.ends_with("of all");
    let is_verdict = |line: &&str| {
        line.contains("AUTHORIZATION_FAILED")
            || (line.contains("authorized_operations") && !case.name.ends_with("of all"))
            || (is_list && line.contains(&format!("{:?}", topic.name)))
    };
    String::from_iter(BTreeSet::from_iter(answer.lines().map(str::trim).filter(is_verdict)))
}

/// Literal, prefixed and wildcard patterns that overlap, with hosts, denials and implied rights.
fn random_patterns(site: &Site, transcript: &mut Transcript) {
    let rng = &mut fastrand::Rng::with_seed(7);
    let names = ["x", "y", "xx", "xy", "yx", "xxx", "xxy", "xyx", "xyy"];
    let users: Vec<_> = (0..60).map(|n| format!("random{n}")).collect();
    let mut acls = vec!["DENY User:* * ALTER TOPIC PREFIXED xx".to_owned()];
    for user in &users {
        for _ in 0..rng.usize(1..8) {
            let mut any =
                |words: &'static str| rng.choice(Vec::from_iter(words.split(' '))).unwrap();
            let (permission, pattern) = (any("ALLOW ALLOW DENY"), any("LITERAL PREFIXED"));
            let host = any("* * * 127.0.0.1 127.0.0.2 127.0.0.0/24 10.0.0.0/8 localhost");
            let operation =
                any("ALL ALL WRITE WRITE READ DELETE ALTER DESCRIBE ALTER_CONFIGS CREATE");
            let name = any("* x x y xx xy xxx xyx");
            acls.push(format!(
                "{permission} User:{user} {host} {operation} TOPIC {pattern} {name}"
            ));
        }
    }
    site.add_users(&users);
    add_acls(&mut site.admin(), &acls);
    site.admin().producer_id();
    site.settle();
    let metadata =
        MetadataRequest { include_topic_authorized_operations: true, ..requests::metadata(&names) };
    for user in &users {
        let mut connection = site.log_in(user);
        transcript.note(format!("the topics of {user}"), &connection.ask(&metadata).topics);
        let granted = connection.ask(&InitProducerIdRequest::default());
        transcript.note(format!("a producer id for {user}"), &granted.error_code);
    }
}

/// A group's description names the topics that it reads.
fn hidden_assignments(site: &Site, transcript: &mut Transcript) {
    let topic = site.furnish(&["assigned"]).remove(0);
    site.add_users(["watcher"]);
    add_acls(&mut site.admin(), ["ALLOW User:watcher * READ GROUP LITERAL watched"]);
    site.settle();
    let join = Sender::outsider("watched").called("m").first_beat(&[&topic]);
    eventually("the member has its topic", || {
        site.admin().ask(&join).assignment.is_some_and(|it| !it.topic_partitions.is_empty())
    });
    transcript.ask(
        "a group of a hidden topic",
        site.log_in("watcher"),
        &describe_consumers(&["watched"]),
    );
    transcript.ask("subscribing to a hidden topic", site.log_in("watcher"), &join);
}

/// And a transaction's names those that it writes.
fn hidden_writes(site: &Site, transcript: &mut Transcript) {
    let topic = site.admin().create_topic("written", 1, &[]);
    add_acls(&mut site.admin(), ["ALLOW User:watcher * DESCRIBE TRANSACTIONAL_ID LITERAL written"]);
    let add = add_partition(&topic, site.start_transactions(&topic.name));
    transcript.note("adding a topic", &site.admin().call(3, &add).unwrap());
    site.settle();
    let describe = DescribeTransactionsRequest { transactional_ids: vec![topic.name] };
    for (who, mut connection) in [("all", site.admin()), ("no", site.log_in("watcher"))] {
        let described = connection.ask(&describe).transaction_states.remove(0);
        transcript.note(
            format!("a transaction, with {who} topics"),
            &(described.error_code, described.topics),
        );
    }
}
