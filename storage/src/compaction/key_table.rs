//! Where each key last occurs, in memory of a fixed size.
//!
//! Keys are known by a 128-bit hash alone, so a collision would lose a record. The hash has a
//! random key of its own, which leaves a producer no way to make one.

use siphasher::sip128::SipHasher13;
use spliceway_protocol::{Offset, Uuid};

/// Four words of hash, then the offset counted from [`KeyTable::origin`]. An array of integers,
/// because those are allocated as zeroed pages that cost nothing until they are touched.
type Slot = [u32; 5];
const OFFSET: usize = 4;
const VACANT: u32 = 0;

/// Probes grow long in a table that is fuller.
const MAX_LOAD_PERCENT: usize = 80;

pub(super) struct KeyTable {
    hasher: SipHasher13,
    slots: Vec<Slot>,
    /// How many more keys fit.
    room: usize,
    /// Just before the first offset that was put in.
    origin: Option<Offset>,
}

impl KeyTable {
    /// A table for up to `keys`, if `max_bytes` allow. It holds one key in any case.
    pub(super) fn new(keys: usize, max_bytes: usize) -> Self {
        let slots = keys.saturating_mul(2).min(max_bytes / size_of::<Slot>()).max(2);
        Self {
            hasher: SipHasher13::new_with_key(&Uuid::random().0),
            slots: vec![Slot::default(); slots],
            room: slots * MAX_LOAD_PERCENT / 100,
            origin: None,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.origin.is_none()
    }

    /// Notes an occurrence of `key` after all that are known. False if there is no room for it.
    pub(super) fn insert(&mut self, key: &[u8], offset: Offset) -> bool {
        let origin = *self.origin.get_or_insert(offset + -1);
        let Ok(relative) = u32::try_from(offset - origin) else {
            return false;
        };
        let (at, [a, b, c, d]) = self.find(key);
        if self.slots[at][OFFSET] == VACANT {
            let Some(room) = self.room.checked_sub(1) else {
                return false;
            };
            self.room = room;
        }
        self.slots[at] = [a, b, c, d, relative];
        true
    }

    /// True if `key` is known to occur after `offset`.
    pub(super) fn supersedes(&self, key: &[u8], offset: Offset) -> bool {
        self.origin.is_some_and(|origin| {
            let relative = self.slots[self.find(key).0][OFFSET];
            relative != VACANT && origin + relative.into() > offset
        })
    }

    /// The slot that holds `key` or would take it, and its hash. Some slot is always vacant.
    fn find(&self, key: &[u8]) -> (usize, [u32; 4]) {
        let hash = self.hasher.hash(key);
        let words = [hash.h1, hash.h1 >> 32, hash.h2, hash.h2 >> 32].map(|word| word as u32);
        let mut at = ((u128::from(hash.h1) * self.slots.len() as u128) >> 64) as usize;
        while self.slots[at][OFFSET] != VACANT && self.slots[at][..OFFSET] != words {
            at = if at + 1 == self.slots.len() { 0 } else { at + 1 };
        }
        (at, words)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn takes_no_more_memory_than_it_needs_or_may() {
        let bytes = |table: KeyTable| size_of_val(&table.slots[..]);
        assert_eq!(bytes(KeyTable::new(10, 1 << 30)), 400);
        assert_eq!(bytes(KeyTable::new(usize::MAX, 1000)), 1000);
    }

    #[test]
    fn a_full_table_refuses_new_keys_and_follows_known_ones() {
        let mut table = KeyTable::new(1000, 1000);
        let taken = (0..100).take_while(|&key| table.insert(&[key], Offset(key.into()))).count();
        assert_eq!(taken, 40);
        assert!(table.insert(&[0], Offset(41)));
        assert!(table.supersedes(&[0], Offset(0)));
        assert!(!table.supersedes(&[0], Offset(41)));
        assert!(!table.supersedes(&[40], Offset(0)));
    }

    #[test]
    fn an_offset_too_far_from_the_first_waits_for_the_next_table() {
        let mut table = KeyTable::new(10, 1000);
        assert!(table.insert(b"key", Offset(1 << 40)));
        assert!(!table.insert(b"key", Offset(2 << 40)));
        assert!(!table.supersedes(b"key", Offset(1 << 40)));
    }
}
