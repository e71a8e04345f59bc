//! Time, as the state machines are told it.

use std::ops::Add;
use std::time::Duration;

/// The time since some start, on a clock that never goes back.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment(pub Duration);

impl Moment {
    /// Zero if `earlier` is later.
    pub fn since(self, earlier: Self) -> Duration {
        self.0.saturating_sub(earlier.0)
    }
}

impl Add<Duration> for Moment {
    type Output = Self;

    fn add(self, time: Duration) -> Self {
        Self(self.0 + time)
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Timing {
    /// Between a broker's heartbeats.
    pub heartbeat: Duration,
    /// The silence after which the controller fences a broker.
    pub session: Duration,
    /// How long a follower that is heard from may stay behind.
    pub max_lag: Duration,
}

impl Timing {
    /// The silence after which a leader gives up on a follower. Longer than a session, so that the
    /// controller deals with a dead broker first, in one record.
    pub(crate) fn silence(self) -> Duration {
        self.session + self.session / 4
    }

    /// Between attempts at a proposal, which may have been lost.
    pub(crate) fn retry(self) -> Duration {
        self.session / 4
    }
}
