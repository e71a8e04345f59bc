//! Histories with an anomaly planted, each beside the nearest that is legal.

mod offsets;
mod records;
mod transactions;

use std::io::Cursor;

use super::report::Kind::{self, *};
use super::{Report, check};

const PREAMBLE: &str = "
    0 partition k/0 keep; 0 partition k/1 keep; 0 partition e/0 expire 3; 0 partition c/0 compact
    1 start writer; 2 start other-writer; 3 start reader; 4 start other-reader";

/// Events are parted by semicolons or lines, and `wait MILLISECONDS` lets time pass.
fn text_of(events: &str) -> String {
    let (mut text, mut now) = (String::from("spliceway-history 1\n"), 0);
    for event in events.split([';', '\n']).map(str::trim).filter(|it| !it.is_empty()) {
        match event.strip_prefix("wait ") {
            Some(millis) => now += millis.parse::<u64>().unwrap(),
            None => text += &format!("{now} {event}\n"),
        }
    }
    text
}

/// `audit` is what process 9 finds at the end. Partitions have offsets 0 to 99 unless it differs.
fn report(events: &str, audit: &str) -> Report {
    let bounds = ["k/0", "k/1", "e/0", "c/0"].map(|it| format!("9 bounds {it} 0 100")).join(";");
    let whole = format!("{PREAMBLE}; {events}; 9 start auditor; {bounds}; {audit}");
    check(Cursor::new(text_of(&whole))).unwrap()
}

#[track_caller]
fn expect(kinds: &[Kind], events: &str, audit: &str) {
    let report = report(events, audit);
    assert_eq!(Vec::from_iter(report.counts.keys().copied()), kinds, "{report}");
    assert_eq!(report.is_clean(), kinds.is_empty());
}

#[test]
fn a_stall_or_a_missing_final_read_is_no_progress() {
    expect(&[NoProgress], "0 stall waited for writer to write to k/0", "");
    let cut_short = format!("{PREAMBLE}; 1 send 0 k/0 7; 1 ack 0 k/0 0; 9 start auditor");
    let report = check(Cursor::new(text_of(&cut_short))).unwrap();
    assert_eq!(Vec::from_iter(report.counts), [(NoProgress, 1)]);
}

#[test]
fn evidence_quotes_the_lines_and_the_faults_around_them() {
    let report = report("1 send 0 k/0 7; 3 ask; wait 5; 1 ack 0 k/0 0; 0 note kill node 2", "");
    let expected = "lost: 1.0 in k/0 at 0 is gone
  line 10: 0 1 send 0 k/0 7
  line 12: 5 1 ack 0 k/0 0
  line 13: 5 0 note kill node 2
  line 15: 5 9 bounds k/0 0 100";
    assert_eq!(report.anomalies[0].to_string(), expected);
}

#[test]
fn a_flood_of_one_kind_is_counted_and_hides_no_other() {
    let lost: String = (0..50).map(|n| format!("1 send {n} k/0 7; 1 ack {n} k/0 {n};")).collect();
    let report = report(&format!("{lost} 0 stall waited"), "");
    assert!(report.to_string().contains("Anomalies: lost (50), no progress (1)"), "{report}");
    assert_eq!(report.anomalies.len(), 6);
}

#[test]
fn what_is_no_history_is_refused_with_the_cause() {
    let refusal = |text: &str| format!("{:#}", check(Cursor::new(text)).unwrap_err());
    assert_eq!(refusal(""), "it is not a history");
    assert_eq!(refusal("spliceway-history 2"), "it has version 2, and this program reads 1");
    for (event, cause) in [
        ("1 dance", "no event is named `dance`"),
        ("1 ack 0 k/0", "a word is missing"),
        ("1 ack 0 k/0 x", "expected a number, not `x`"),
        ("1 ack 0 k/0 0", "that record was not sent"),
        ("1 send 1 k/0 7", "expected record 0"),
        ("1 send 0 x/0 7", "that partition was not declared"),
        ("1 commit", "none is open"),
        ("5 begin", "that process is not running"),
    ] {
        let text = text_of(&format!("{PREAMBLE}; {event}"));
        assert_eq!(refusal(&text), format!("line 10, `0 {event}`: {cause}"));
    }
}
