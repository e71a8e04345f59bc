//! A partition's side of verification: which batches wait for their coordinator, and whether its
//! answer still holds when it comes.

use foldhash::HashMap;
use spliceway_protocol::{Producer, ProducerId};
use spliceway_storage::Progress;

pub enum Standing {
    /// The batch may be written.
    Clear,
    /// It must wait, and its coordinator must be asked.
    Unverified,
    /// It must wait behind another.
    Behind,
}

struct Held<T> {
    batches: Vec<T>,
    /// No marker has come that could have ended the transaction in question.
    still_holds: bool,
}

pub struct Waiting<T>(HashMap<ProducerId, Held<T>>);

impl<T> Default for Waiting<T> {
    fn default() -> Self {
        Self(HashMap::default())
    }
}

impl<T> Waiting<T> {
    pub fn batches(&self) -> impl Iterator<Item = &T> {
        self.0.values().flat_map(|held| &held.batches)
    }

    pub fn standing(
        &self,
        producer: Producer,
        progress: Option<Progress>,
        is_verified: bool,
    ) -> Standing {
        let is_open = progress.is_some_and(|it| it.in_transaction && it.epoch == producer.epoch);
        match self.0.contains_key(&producer.id) {
            true => Standing::Behind,
            false if is_open || is_verified => Standing::Clear,
            false => Standing::Unverified,
        }
    }

    pub fn hold(&mut self, id: ProducerId, batch: T) {
        let held = self.0.entry(id).or_insert(Held { batches: Vec::new(), still_holds: true });
        held.batches.push(batch);
    }

    /// After a marker that raises the epoch, the log itself refuses the ended transaction's batches.
    pub fn note_marker(&mut self, id: ProducerId, raises_epoch: bool) {
        if let Some(held) = self.0.get_mut(&id) {
            held.still_holds &= raises_epoch;
        }
    }

    /// The batches, in order, and whether a confirmation of the first can be trusted.
    pub fn release(&mut self, id: ProducerId) -> (Vec<T>, bool) {
        let held = self.0.remove(&id).expect("a verification has its batches");
        (held.batches, held.still_holds)
    }
}
