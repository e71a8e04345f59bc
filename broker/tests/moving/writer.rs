//! A producer that follows a topic's leaders from broker to broker.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use crate::harness::records::{batch, idempotent};
use crate::harness::{RaiseOnDrop, eventually};
use crate::site::{Contents, Site};

/// Leaves most of the machine to the moves.
const PAUSE: Duration = Duration::from_millis(20);

impl Site {
    /// Writes to every partition before, during and after `meanwhile`.
    pub fn while_writing(&self, contents: &mut Contents, meanwhile: impl FnOnce()) {
        let producer = self.connect(1).producer_id();
        let (rounds, ending) = (AtomicUsize::new(0), AtomicBool::new(false));
        thread::scope(|scope| {
            let writer = scope.spawn(|| {
                for round in (0..).take_while(|_| !ending.load(Ordering::Relaxed)) {
                    for partition in 0..contents.records.len() as i32 {
                        let batch = batch([format!("{round} to {partition}")]);
                        self.write(contents, partition, idempotent(batch, producer, 0, round));
                    }
                    rounds.fetch_add(1, Ordering::Relaxed);
                    thread::sleep(PAUSE);
                }
            });
            let advance = || {
                let goal = rounds.load(Ordering::Relaxed) + 2;
                eventually("the producer gets on", || {
                    writer.is_finished() || rounds.load(Ordering::Relaxed) >= goal
                });
            };
            let _ending = RaiseOnDrop(&ending);
            advance();
            meanwhile();
            advance();
        });
    }
}
