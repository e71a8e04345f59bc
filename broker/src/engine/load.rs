//! How busy this shard is, from the clock readings that the reactor makes anyway.

use std::cell::Cell;
use std::time::{Duration, Instant};

/// A shard that does not look at its sockets for this long has stalled.
const STALL: Duration = Duration::from_millis(25);

#[derive(Debug, Default, Clone, Copy, PartialEq)]
pub struct Load {
    /// Neither asleep nor polling for work.
    pub busy: Duration,
    pub stalls: u64,
    pub stalled: Duration,
}

thread_local! {
    static LOAD: Cell<Load> = Cell::default();
    static WAVE_START: Cell<Instant> = Cell::new(Instant::now());
}

pub fn load() -> Load {
    LOAD.get()
}

/// When the shard last looked for work: a clock that costs nothing, and is seldom more than a
/// millisecond slow.
#[inline]
pub fn wave_start() -> Instant {
    WAVE_START.get()
}

/// The last wave of tasks ended at `end`, and the next one starts at `next`.
pub(super) fn note_pause(end: Instant, next: Instant) {
    let (wave, mut load) = (end.saturating_duration_since(WAVE_START.replace(next)), LOAD.get());
    load.busy += wave;
    if wave >= STALL {
        load.stalls += 1;
        load.stalled += wave;
    }
    LOAD.set(load);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_waves_are_busy_and_only_long_ones_stall() {
        let (start, ms) = (wave_start(), Duration::from_millis);
        note_pause(start + ms(2), start + ms(500));
        note_pause(start + ms(540), start + ms(900));
        assert_eq!(load(), Load { busy: ms(42), stalls: 1, stalled: ms(40) });
    }
}
