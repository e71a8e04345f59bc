//! Slowing a pass down, and stopping it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use super::{CleaningError, Result};

/// The longest sleep between two looks at the abort flag, and the least that is worth a sleep.
const NAP: Duration = Duration::from_millis(10);

/// Stops the passes that were given a clone of it, from any thread.
#[derive(Debug, Default, Clone)]
pub struct Abort(Arc<AtomicBool>);

impl Abort {
    pub fn raise(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub fn is_raised(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

pub(crate) struct Pace {
    bytes_per_second: f64,
    abort: Abort,
    /// When the bytes so far would have been done at exactly the allowed rate.
    due: Instant,
}

impl Pace {
    pub(crate) fn new(bytes_per_second: u64, abort: Abort) -> Self {
        Self { bytes_per_second: bytes_per_second.max(1) as f64, abort, due: Instant::now() }
    }

    /// Waits until the rate allows `bytes` more.
    pub(super) fn spend(&mut self, bytes: u64) -> Result<()> {
        let mut now = Instant::now();
        // Time that went unused earns a short burst at most.
        self.due = self.due.max(now.checked_sub(NAP).unwrap_or(now))
            + Duration::from_secs_f64(bytes as f64 / self.bytes_per_second);
        while !self.abort.is_raised() {
            if self.due <= now + NAP {
                return Ok(());
            }
            std::thread::sleep(NAP);
            now = Instant::now();
        }
        Err(CleaningError::Aborted)
    }

    /// The same, for work that nothing aborts.
    pub(crate) fn wait_for(&mut self, bytes: u64) {
        let _never_aborted = self.spend(bytes);
    }

    /// Waits out what was too short for a nap, so that many small jobs keep to the rate too.
    pub(crate) fn finish(self) {
        std::thread::sleep(self.due.saturating_duration_since(Instant::now()));
    }
}
