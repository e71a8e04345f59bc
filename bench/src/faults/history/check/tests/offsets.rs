use super::*;

fn stored(offset: i64) -> String {
    format!("3 offer g k/0 {offset}; 3 stored g k/0 {offset};")
}

fn told(offset: i64) -> String {
    format!("4 ask; 4 told g k/0 {offset};")
}

#[track_caller]
fn expect_of(kinds: &[Kind], events: &[&str]) {
    expect(kinds, &events.join(";"), "9 ask; 9 told t k/0 -1");
}

#[test]
fn an_acknowledged_commit_stays() {
    expect_of(&[], &[&told(-1), &stored(5), &stored(9), &told(9)]);
    expect_of(&[OffsetWentBack], &[&stored(5), &stored(9), &told(5)]);
    expect_of(&[OffsetWentBack], &[&stored(5), &told(-1)]);
    expect_of(&[], &[&stored(5), "4 ask; 4 told g k/1 -1; 4 told other k/0 -1"]);
}

#[test]
fn a_fetch_need_not_show_a_commit_that_overlaps_it() {
    expect_of(&[], &[&stored(5), "4 ask", &stored(9), "4 told g k/0 5", &told(9)]);
    expect_of(&[OffsetWentBack], &[&stored(5), "4 ask", &stored(9), "4 told g k/0 5", &told(5)]);
}

#[test]
fn a_commit_without_an_answer_may_show_and_then_stays() {
    let unanswered = stored(5) + "3 offer g k/0 9; 3 exit";
    expect_of(&[], &[&unanswered, &told(5), &told(9)]);
    expect_of(&[OffsetWentBack], &[&unanswered, &told(9), &told(5)]);
}

#[test]
fn a_member_that_has_been_replaced_cannot_set_its_group_back() {
    expect_of(&[OffsetWentBack], &[&stored(9), &stored(5), &told(5)]);
}

#[test]
fn a_stray_copy_of_a_commit_may_arrive_for_a_while() {
    for stray in ["3 offer g k/0 5", "3 offer g k/0 5; wait 1000; 3 stored g k/0 5"] {
        let before = format!("{stray}; {}{}", stored(7), stored(9));
        expect_of(&[], &[&before, &told(5)]);
        expect_of(&[], &[&before, &stored(6), &told(6)]);
        expect_of(&[OffsetWentBack], &[&before, &told(7)]);
        expect_of(&[OffsetWentBack], &[&before, "wait 120001", &told(5)]);
    }
}

#[test]
fn an_offset_comes_from_a_commit() {
    expect_of(&[UncommittedOffset], &[&stored(5), &told(6)]);
    for ending in ["", "1 abort; 1 aborted", "1 commit; 1 aborted"] {
        expect_of(
            &[UncommittedOffset],
            &["1 begin; 1 offer t k/0 5", ending, "4 ask; 4 told t k/0 5"],
        );
    }
}

#[test]
fn the_offsets_of_a_committed_transaction_stay() {
    expect_of(&[], &["1 begin; 1 offer t k/0 5; 1 commit"]);
    expect_of(&[OffsetWentBack], &["1 begin; 1 offer t k/0 5; 1 commit; 1 committed"]);
}
