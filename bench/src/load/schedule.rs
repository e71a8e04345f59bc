//! When each request of a run is due, and when the run is over. No I/O.

use std::time::{Duration, Instant};

/// How long past its end an open loop goes on sending requests that fell due before it. Dropping
/// them at once would hide the very delays that made them late.
const GRACE: Duration = Duration::from_secs(5);

/// How fast and for how long a generator runs. The first limit reached ends the run.
#[derive(Debug, Clone, Copy)]
pub struct Pace {
    pub duration: Duration,
    /// Records a second, on a fixed schedule. `None` sends whenever a response makes room.
    pub rate: Option<f64>,
    /// Bytes of Produce requests.
    pub max_bytes: usize,
    /// Ends when every producer has written to every partition.
    pub one_lap: bool,
}

impl Pace {
    pub const UNLIMITED: Self = Self {
        duration: Duration::from_secs(u32::MAX as u64),
        rate: None,
        max_bytes: usize::MAX,
        one_lap: false,
    };
    pub const ONE_LAP: Self = Self { one_lap: true, ..Self::UNLIMITED };

    /// The part of this pace that falls to `fraction` of the connections.
    pub(super) fn share(self, fraction: f64) -> Self {
        let max_bytes = (self.max_bytes as f64 * fraction) as usize;
        Self { rate: self.rate.map(|rate| rate * fraction), max_bytes, ..self }
    }
}

/// In an open loop the connections take turns: turn `n` belongs to connection `n % connections`.
pub struct Schedule {
    start: Instant,
    end: Instant,
    /// Seconds between turns, in an open loop.
    interval: Option<f64>,
    connections: u64,
    next_turn: u64,
    bytes_left: usize,
}

impl Schedule {
    pub fn new(pace: Pace, start: Instant, connections: usize, records_per_request: f64) -> Self {
        Self {
            start,
            end: start + pace.duration,
            interval: pace.rate.map(|rate| records_per_request / rate),
            connections: connections as u64,
            next_turn: 0,
            bytes_left: pace.max_bytes,
        }
    }

    /// If a connection that has made `sent` requests may make another, when that one was due.
    pub fn due(&self, connection: usize, sent: u64, now: Instant) -> Option<Instant> {
        let due = self.time_of(sent * self.connections + connection as u64).unwrap_or(now);
        let open = self.bytes_left > 0 && due < self.end && now < self.end + GRACE;
        (open && due <= now).then_some(due)
    }

    pub fn spend(&mut self, bytes: usize) {
        self.bytes_left = self.bytes_left.saturating_sub(bytes);
    }

    pub fn stop(&mut self) {
        self.bytes_left = 0;
    }

    /// When the next turn comes, if there is one.
    pub fn next_turn_at(&self) -> Option<Instant> {
        self.time_of(self.next_turn).filter(|&at| at < self.end && self.bytes_left > 0)
    }

    /// The connection whose turn has come.
    pub fn take_turn(&mut self, now: Instant) -> Option<usize> {
        self.next_turn_at().filter(|&at| at <= now)?;
        // Each connection catches up by itself, so only the last round needs announcing.
        let current = ((now.min(self.end) - self.start).as_secs_f64() / self.interval?) as u64;
        let turn = self.next_turn.max(current.saturating_sub(self.connections));
        self.next_turn = turn + 1;
        Some((turn % self.connections) as usize)
    }

    fn time_of(&self, turn: u64) -> Option<Instant> {
        Some(self.start + Duration::from_secs_f64(self.interval? * turn as f64))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn one_a_second_on_two_connections(start: Instant) -> Schedule {
        let pace = Pace { duration: 10 * SECOND, rate: Some(1.0), ..Pace::UNLIMITED };
        Schedule::new(pace, start, 2, 1.0)
    }

    #[test]
    fn a_late_request_keeps_its_intended_time() {
        let start = Instant::now();
        let schedule = one_a_second_on_two_connections(start);
        assert_eq!(schedule.due(1, 1, start + 2 * SECOND), None);
        assert_eq!(schedule.due(1, 1, start + 12 * SECOND), Some(start + 3 * SECOND));
        assert_eq!(schedule.due(0, 5, start + 12 * SECOND), None);
    }

    #[test]
    fn after_a_stall_every_connection_gets_a_turn() {
        let start = Instant::now();
        let mut schedule = one_a_second_on_two_connections(start);
        let turns: Vec<_> = std::iter::from_fn(|| schedule.take_turn(start + 7 * SECOND)).collect();
        assert_eq!(turns, [1, 0, 1]);
        assert_eq!(schedule.next_turn_at(), Some(start + 8 * SECOND));
    }

    #[test]
    fn the_byte_limit_ends_a_closed_loop() {
        let now = Instant::now();
        let mut schedule = Schedule::new(Pace { max_bytes: 10, ..Pace::UNLIMITED }, now, 1, 1.0);
        assert_eq!(schedule.due(0, 0, now), Some(now));
        schedule.spend(11);
        assert_eq!(schedule.due(0, 1, now), None);
    }
}
