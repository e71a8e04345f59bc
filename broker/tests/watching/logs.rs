//! The log as JSON.

use serde_json::Value;

use crate::harness::{Broker, assert_shows};

/// The level and message of each line, all of which must be JSON.
fn events(log: &str) -> String {
    let events = log.lines().map(|line| serde_json::from_str::<Value>(line).expect(line));
    events.map(|event| format!("{} {}\n", event["level"], event["message"])).collect()
}

#[test]
fn with_json_no_line_is_anything_else() {
    let json = || Broker::builder().set("log.format", "json").set("num.io.threads", 8);
    let mut broker = json().start();
    let refusal = json().listen(broker.address()).try_start().err().unwrap();
    assert_eq!(refusal.status.code(), Some(1));
    assert_shows(&events(&refusal.stderr), &[r#""error" "cannot listen on"#]);

    broker.terminate();
    assert_shows(&events(&broker.banner()), &["is ready | listening on 127.0.0.1:"]);
    assert_shows(
        &events(&broker.log()),
        &[r#""warn" "ignoring num.io.threads"#, r#""info" "stopping"#],
    );
}
