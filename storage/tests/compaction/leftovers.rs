//! Directories as Kafka leaves them when it stops in a swap. It renames a log before its indexes,
//! and renames old segments before it deletes them.

use spliceway_storage::disk::Disk;

use crate::cleaner::eager;
use crate::support::Owner;

const EXTENSIONS: [&str; 3] = ["log", "index", "timeindex"];
const SOURCES: [u8; 2] = [0, 2];
const DIRTY: &str = "a0 b1 a2 c3 z4";
const CLEAN: &str = "b1 a2 c3 z4";

fn name(base: u8, extension: &str, suffix: &str) -> std::path::PathBuf {
    Owner::path(&format!("{base:020}.{extension}{suffix}"))
}

fn dirty_log() -> Owner {
    let mut owner = Owner::new(eager());
    owner.segment("a b");
    owner.segment("a c");
    owner.put("z");
    owner.checkpoint().unwrap();
    owner
}

/// A dirty log, and beside it its cleaned first segment with `suffix`.
fn with_copy(suffix: &str) -> Owner {
    let (owner, mut cleaned) = (dirty_log(), dirty_log());
    cleaned.clean();
    for extension in EXTENSIONS {
        let bytes = cleaned.disk.content(&name(0, extension, "")).unwrap();
        owner.disk.set_content(&name(0, extension, suffix), &bytes);
    }
    owner
}

#[test]
fn every_state_of_kafkas_swap_is_settled() {
    let of_segment = |base, from, to| EXTENSIONS.map(|extension| (base, extension, from, to));
    let renames = [
        of_segment(0, ".cleaned", ".swap"),
        of_segment(SOURCES[0], "", ".deleted"),
        of_segment(SOURCES[1], "", ".deleted"),
        of_segment(0, ".swap", ""),
    ]
    .concat();
    for done in 0..=renames.len() {
        let mut owner = with_copy(".cleaned");
        for &(base, extension, from, to) in &renames[..done] {
            owner.disk.rename(&name(base, extension, from), &name(base, extension, to)).unwrap();
        }
        owner.reopen().unwrap();
        owner.assert_no_leftovers();
        assert_eq!(owner.summary(), if done < EXTENSIONS.len() { DIRTY } else { CLEAN });
    }
}

#[test]
fn a_split_counts_only_once_all_its_parts_are_renamed() {
    for (first_suffix, bases) in [(".cleaned", &[0, 2, 4][..]), (".swap", &[0, 1, 2, 4])] {
        let mut owner = dirty_log();
        let whole = owner.disk.content(&name(0, "log", "")).unwrap();
        let (first, second) = whole.split_at(whole.len() / 2);
        owner.disk.set_content(&name(0, "log", first_suffix), first);
        owner.disk.set_content(&name(1, "log", ".swap"), second);
        owner.reopen().unwrap();
        owner.assert_no_leftovers();
        assert_eq!((&*owner.bases(), &*owner.summary()), (bases, DIRTY));
    }
}

#[test]
fn a_damaged_swap_is_reported_and_its_sources_stay() {
    let mut owner = with_copy(".swap");
    let swap = name(0, "log", ".swap");
    let mut bytes = owner.disk.content(&swap).unwrap();
    bytes[70] ^= 1;
    owner.disk.set_content(&swap, &bytes);
    let error = owner.reopen().unwrap_err().to_string();
    assert!(error.contains(".log.swap is damaged at position 0"), "{error}");

    owner.disk.set_content(&name(0, "log", ".cleaned"), b"");
    owner.reopen().unwrap();
    assert_eq!(owner.summary(), DIRTY);
}
