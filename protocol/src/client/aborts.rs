//! A consumer's part in `read_committed`: the broker sends aborted records too, with a list of them.

use std::cmp::Reverse;
use std::collections::HashSet;

use crate::batch::BatchHeader;
use crate::messages::AbortedTransaction;

/// Follows the batches of one partition in one Fetch response.
pub struct Aborts {
    /// The next to begin is the last.
    ahead: Vec<AbortedTransaction>,
    /// The producers whose aborted transaction has begun, and not yet met its marker.
    aborting: HashSet<i64>,
}

impl Aborts {
    pub fn new(mut listed: Vec<AbortedTransaction>) -> Self {
        listed.sort_by_key(|abort| Reverse(abort.first_offset));
        Self { ahead: listed, aborting: HashSet::new() }
    }

    /// Whether an application gets the batch's records. Must see every batch, in order.
    pub fn admits(&mut self, batch: &BatchHeader) -> bool {
        while let Some(abort) = self.ahead.pop_if(|it| it.first_offset <= batch.last_offset().0) {
            self.aborting.insert(abort.producer_id);
        }
        if batch.is_control() {
            self.aborting.remove(&batch.producer_id);
            return false;
        }
        !(batch.is_transactional() && self.aborting.contains(&batch.producer_id))
    }
}
