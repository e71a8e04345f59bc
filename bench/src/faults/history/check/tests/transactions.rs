use super::*;

const OPEN: &str = "1 begin; 1 send 0 k/0 7; 1 send 1 k/1 7; 1 ack 0 k/0 0; 1 ack 1 k/1 0";
const HALF: &str = "9 read k/0 0 1.0 7";
const WHOLE: &str = "9 read k/0 0 1.0 7; 9 read k/1 0 1.1 7";

#[test]
fn a_committed_transaction_is_there_in_full() {
    let committed = format!("{OPEN}; 1 commit; 1 committed");
    expect(&[], &committed, WHOLE);
    expect(&[Torn], &committed, HALF);
    expect(&[Lost], &committed, "");
}

#[test]
fn a_commit_without_an_answer_is_all_or_nothing() {
    for ending in ["1 commit; 1 exit", "1 commit; 1 error fenced; 1 abort; 1 exit"] {
        let unknown = format!("{OPEN}; {ending}");
        expect(&[], &unknown, WHOLE);
        expect(&[], &unknown, "");
        expect(&[Torn], &unknown, HALF);
        expect(&[Lost], &format!("{unknown}; 3 read k/0 0 1.0 7"), "");
    }
}

#[test]
fn nothing_else_is_ever_read() {
    for ending in ["1 abort; 1 aborted", "1 abort", "1 exit", "1 commit; 1 abort; 1 aborted"] {
        let aborted = format!("{OPEN}; {ending}");
        expect(&[], &aborted, "");
        expect(&[AbortedRead], &aborted, HALF);
        expect(&[AbortedRead], &format!("{aborted}; 3 read k/0 0 1.0 7"), "");
    }
}

#[test]
fn a_read_may_overtake_the_answer_to_a_commit_but_not_the_request() {
    expect(&[], &format!("{OPEN}; 1 commit; 3 read k/0 0 1.0 7; 1 committed"), WHOLE);
    let early = format!("{OPEN}; 3 read k/0 0 1.0 7; 1 commit; 1 committed");
    expect(&[UncommittedRead], &early, WHOLE);
}

#[test]
fn a_consumer_passes_over_aborted_records_only() {
    let around = |ending| {
        format!(
            "2 send 0 k/0 7; 1 begin; 1 send 0 k/0 7; 1 ack 0 k/0 1; {ending}; 2 send 1 k/0 7
             3 read k/0 0 2.0 7; 3 read k/0 3 2.1 7"
        )
    };
    let without = "9 read k/0 0 2.0 7; 9 read k/0 3 2.1 7";
    expect(&[], &around("1 abort; 1 aborted"), without);
    expect(&[], &around("1 commit"), without);
    let with = "9 read k/0 0 2.0 7; 9 read k/0 1 1.0 7; 9 read k/0 3 2.1 7";
    expect(&[NeverDelivered], &around("1 commit"), with);
}

#[test]
fn retention_and_compaction_tear_no_transaction() {
    let events = "1 begin; 1 send 0 k/0 7; 1 send 1 e/0 7; 1 send 2 c/0 7
        1 ack 0 k/0 0; 1 ack 1 e/0 0; 1 ack 2 c/0 0; 1 commit; 2 send 0 c/0 7";
    expect(&[], events, &format!("{HALF}; 9 read c/0 2 2.0 7; 9 bounds e/0 1 100"));
    expect(&[Torn], events, &format!("{HALF}; 9 read c/0 2 2.0 7"));
}

/// Process 2 copies the record at offset 0 of k/0 to k/1.
fn copying(number: u32, ending: &str) -> String {
    let copy = format!("2 send {number} k/1 7 k/0 0; 2 ack {number} k/1 {number}");
    format!("2 begin; {copy}; 2 offer g k/0 1; {ending};")
}

fn audit(copies: &[u32], offset: i64) -> String {
    let copies: String = copies.iter().map(|n| format!("9 read k/1 {n} 2.{n} 7;")).collect();
    format!("9 ask; 9 told g k/0 {offset}; {HALF}; {copies}")
}

#[test]
fn copies_and_their_offsets_commit_together() {
    let unknown = format!("1 send 0 k/0 7; {}", copying(0, "2 commit"));
    expect(&[], &unknown, &audit(&[0], 1));
    expect(&[], &unknown, &audit(&[], -1));
    expect(&[Torn], &unknown, &audit(&[0], -1));
    expect(&[Torn], &unknown, &audit(&[], 1));
    expect(&[NoProgress], &unknown, HALF);
}

#[test]
fn a_record_is_copied_once() {
    let twice = |first| format!("1 send 0 k/0 7; {}", copying(0, first) + &copying(1, "2 commit"));
    expect(&[], &twice("2 abort; 2 aborted"), &audit(&[1], 1));
    expect(&[Duplicated], &twice("2 commit; 2 committed"), &audit(&[0, 1], 1));
}

#[test]
fn a_copier_reads_no_aborted_record() {
    let events = format!("1 begin; 1 send 0 k/0 7; 1 ack 0 k/0 0; {}", copying(0, "2 abort"));
    expect(&[AbortedRead], &events, "9 ask; 9 told g k/0 -1");
}
