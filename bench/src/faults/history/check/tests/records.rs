use super::*;

const ONE: &str = "1 send 0 k/0 7; 1 ack 0 k/0 0";

/// Process 1 writes a record with each key, at offsets from 0.
fn written(partition: &str, keys: &[u32]) -> String {
    let write = |(n, key)| format!("1 send {n} {partition} {key}; 1 ack {n} {partition} {n};");
    keys.iter().enumerate().map(write).collect()
}

#[test]
fn a_record_that_was_acknowledged_or_read_must_stay() {
    expect(&[], ONE, "9 read k/0 0 1.0 7");
    expect(&[Lost], ONE, "");
    expect(&[Lost], ONE, "9 bounds k/0 50 100");
    expect(&[Lost], ONE, "9 bounds k/0 0 0");
    expect(&[Lost], "1 send 0 k/0 7; 1 ack 0 k/0 -1", "");
    expect(&[Lost], "1 send 0 k/0 7; 3 read k/0 0 1.0 7", "");
}

#[test]
fn a_write_without_an_answer_may_be_there_or_not_or_come_late() {
    let unanswered = "1 send 0 k/0 7; 1 error timed out; 1 exit";
    expect(&[], unanswered, "");
    expect(&[], unanswered, "9 read k/0 0 1.0 7");
    expect(&[], unanswered, "3 read k/0 100 1.0 7");
    expect(&[Lost], unanswered, "3 read k/0 99 1.0 7");
    expect(&[Lost], &format!("{unanswered}; 3 read k/0 100 1.0 7"), "");
}

#[test]
fn a_record_has_one_offset() {
    expect(&[Duplicated], ONE, "9 read k/0 0 1.0 7; 9 read k/0 1 1.0 7");
    expect(&[Duplicated], ONE, "9 read k/0 4 1.0 7");
    expect(&[Duplicated], "1 send 0 k/0 7", "9 read k/0 0 1.0 7; 9 read k/0 1 1.0 7");
    let compacted_since = "1 send 0 c/0 7; 3 read c/0 0 1.0 7; 1 ack 0 c/0 1";
    expect(&[Duplicated], compacted_since, "9 read c/0 1 1.0 7");
    expect(&[Duplicated], &written("c/0", &[7, 7]), "9 read c/0 2 1.0 7");
}

#[test]
fn an_offset_has_one_record() {
    let rival = format!("{ONE}; 2 send 0 k/0 7");
    expect(&[], &rival, "9 read k/0 0 1.0 7");
    expect(&[Lost, TwoValues], &rival, "9 read k/0 0 2.0 7");
    let expired_since = "1 send 0 e/0 7; 2 send 0 e/0 7; 3 read e/0 0 1.0 7; 4 read e/0 0 2.0 7";
    expect(&[TwoValues], expired_since, "9 bounds e/0 50 100");
}

#[test]
fn a_producers_records_keep_their_order_in_each_partition() {
    let swapped = "9 read k/0 0 1.1 7; 9 read k/0 1 1.0 7";
    expect(&[Reordered], "1 send 0 k/0 7; 1 send 1 k/0 7", swapped);
    expect(&[], "1 send 0 k/0 7; 2 send 0 k/0 7", "9 read k/0 0 2.0 7; 9 read k/0 1 1.0 7");
    expect(&[], "1 send 0 k/0 7; 1 send 1 k/1 7", "9 read k/1 0 1.1 7; 9 read k/0 1 1.0 7");
}

#[test]
fn a_consumer_goes_back_only_after_it_has_lost_its_partitions() {
    let (read, audit) = ("3 read k/0 0 1.0 7", "9 read k/0 0 1.0 7");
    expect(&[Reordered], &format!("{ONE}; {read}; {read}"), audit);
    expect(&[], &format!("{ONE}; {read}; 3 rewind; {read}"), audit);
}

#[test]
fn what_is_read_is_what_was_sent() {
    for forgery in ["read k/0 1 1.1 7", "read k/0 0 1.0 8", "read k/1 0 1.0 7", "garbled k/0 0"] {
        expect(&[Corrupt], &format!("{ONE}; 3 {forgery}"), "9 read k/0 0 1.0 7");
    }
}

#[test]
fn an_audience_receives_everything_through_one_process_or_another() {
    let (events, audit) = (format!("0 follow reader k/0; {ONE}"), "9 read k/0 0 1.0 7");
    expect(&[NeverDelivered], &format!("{events}; 4 read k/0 0 1.0 7"), audit);
    expect(&[], &format!("{events}; 5 start reader; 5 read k/0 0 1.0 7"), audit);
}

#[test]
fn a_consumer_may_not_skip_a_record_even_if_it_comes_back_for_it() {
    let skipped = written("k/0", &[7, 7, 7]) + "3 read k/0 0 1.0 7; 3 read k/0 2 1.2 7";
    let audit = "9 read k/0 0 1.0 7; 9 read k/0 1 1.1 7; 9 read k/0 2 1.2 7";
    expect(&[NeverDelivered], &format!("{skipped}; 3 rewind; 3 read k/0 1 1.1 7"), audit);
}

#[test]
fn retention_takes_only_the_oldest_and_leaves_enough() {
    let (events, last) = (written("e/0", &[7; 4]), "9 read e/0 2 1.2 7; 9 read e/0 3 1.3 7");
    expect(&[], &events, &format!("9 read e/0 1 1.1 7; {last}; 9 bounds e/0 1 4"));
    expect(&[Lost], &events, &format!("{last}; 9 bounds e/0 1 4"));
    expect(&[Lost], &events, &format!("{last}; 9 bounds e/0 2 4"));
}

#[test]
fn retention_explains_a_gap_only_far_behind_the_end() {
    let skip = "3 read e/0 0 1.0 7; 3 read e/0 2 1.2 7";
    expect(&[], &(written("e/0", &[7; 5]) + skip), "9 bounds e/0 50 100");
    expect(&[NeverDelivered], &(written("e/0", &[7; 4]) + skip), "9 bounds e/0 50 100");
}

#[test]
fn compaction_takes_only_what_a_later_record_replaces() {
    let events = written("c/0", &[7, 8, 7]);
    expect(&[], &events, "9 read c/0 1 1.1 8; 9 read c/0 2 1.2 7");
    expect(&[Lost], &events, "9 read c/0 2 1.2 7");
    expect(&[Lost], &events, "9 read c/0 0 1.0 7; 9 read c/0 1 1.1 8");
    expect(&[Lost], &written("k/0", &[7, 7]), "9 read k/0 1 1.1 7");

    let unanswered = written("c/0", &[7]) + "2 send 0 c/0 7";
    expect(&[], &unanswered, "9 read c/0 1 2.0 7");
    expect(&[Lost], &unanswered, "");
    let aborted = written("c/0", &[7]) + "2 begin; 2 send 0 c/0 7; 2 ack 0 c/0 1; 2 abort";
    expect(&[Lost], &aborted, "");
}

#[test]
fn compaction_explains_a_gap_only_of_replaced_records() {
    let skip = "3 read c/0 0 1.0 6; 3 read c/0 2 1.2 7";
    let audit = "9 read c/0 0 1.0 6; 9 read c/0 2 1.2 7";
    expect(&[], &(written("c/0", &[6, 7, 7]) + skip), audit);
    let audit = "9 read c/0 0 1.0 6; 9 read c/0 1 1.1 8; 9 read c/0 2 1.2 7";
    expect(&[NeverDelivered], &(written("c/0", &[6, 8, 7]) + skip), audit);
}
