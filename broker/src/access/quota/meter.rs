//! The meters that all shards share. Only clients that have a quota touch one.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::precedence::Share;

/// The debt that a request inherits. A client that reconnects instead of pausing could otherwise
/// cost those who share its quota hours.
const MAX_INHERITED_DEBT: Duration = Duration::from_secs(60);

/// Beyond this, meters that no connection uses are forgotten even if they are not at rest.
const MAX_METERS: usize = 100_000;

const NANOS_PER_SECOND: u128 = 1_000_000_000;

/// A token bucket in one number, so that it needs no lock.
#[repr(align(64))]
pub(super) struct Meter {
    rate: u64,
    /// For how long a client that has rested may ignore its rate.
    burst: Duration,
    created: Instant,
    /// When all that was sent would have been sent at the rate, in nanoseconds from `created`.
    paid_until: AtomicU64,
}

impl Meter {
    /// Returns the pause after which the rate holds again.
    pub(super) fn spend(&self, now: Instant, bytes: u64) -> Duration {
        let now = self.nanos_at(now);
        let free_until = now + self.burst.as_nanos() as u64;
        let cost = u128::from(bytes) * NANOS_PER_SECOND / u128::from(self.rate);
        let pay = |paid_until: u64| {
            let from = paid_until.clamp(now, free_until + MAX_INHERITED_DEBT.as_nanos() as u64);
            from.saturating_add(cost.try_into().unwrap_or(u64::MAX))
        };
        let (Ok(before) | Err(before)) =
            self.paid_until.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |it| Some(pay(it)));
        Duration::from_nanos(pay(before).saturating_sub(free_until))
    }

    pub(super) fn burst_bytes(&self) -> usize {
        self.rate.saturating_mul(self.burst.as_secs().max(1)).try_into().unwrap_or(usize::MAX)
    }

    fn is_at_rest(&self, now: Instant) -> bool {
        self.paid_until.load(Ordering::Relaxed) <= self.nanos_at(now)
    }

    fn nanos_at(&self, now: Instant) -> u64 {
        now.saturating_duration_since(self.created).as_nanos() as u64
    }
}

/// A connection comes here once, and again when the quotas or its client id change.
pub struct Meters {
    burst: Duration,
    /// Clients choose names of any length, so only a keyed hash of them is kept.
    hasher: RandomState,
    by_hash: Mutex<HashMap<u64, Arc<Meter>>>,
}

impl Meters {
    /// Kafka measures over at least all its windows but one, which amounts to a burst that long.
    pub fn new(windows: u32, window: Duration) -> Self {
        Self {
            burst: window * (windows - 1),
            hasher: RandomState::new(),
            by_hash: Mutex::default(),
        }
    }

    pub(super) fn get(&self, share: &Share<'_>) -> Arc<Meter> {
        let (hash, now) = (self.hasher.hash_one(share), Instant::now());
        let mut meters = self.by_hash.lock().expect("nothing panics while it holds the meters");
        if meters.len() == meters.capacity() {
            let has_room = meters.len() < MAX_METERS;
            meters.retain(|_, it| Arc::strong_count(it) > 1 || (has_room && !it.is_at_rest(now)));
            let kept = meters.len();
            meters.reserve(kept);
        }
        let (rate, burst) = (share.rate, self.burst);
        let new = || Arc::new(Meter { rate, burst, created: now, paid_until: AtomicU64::new(0) });
        meters.entry(hash).or_insert_with(new).clone()
    }
}

#[cfg(test)]
mod tests {
    use spliceway_replication::Flow;

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn of(meters: &Meters, user: &str) -> Arc<Meter> {
        meters.get(&Share { user: Some(user), client_id: None, flow: Flow::Produce, rate: 1000 })
    }

    #[test]
    fn a_burst_is_free_and_the_rest_is_paid_at_the_rate() {
        let meter = of(&Meters::new(11, SECOND), "ann");
        let at = |seconds| meter.created + SECOND * seconds;
        assert_eq!(meter.spend(at(0), 10_000), Duration::ZERO);
        assert_eq!(meter.spend(at(0), 3000), 3 * SECOND);
        assert_eq!(meter.spend(at(3), 1000), SECOND);
        // However long the rest, it earns one burst.
        assert_eq!(meter.spend(at(500), 12_000), 2 * SECOND);
        meter.spend(at(500), u64::MAX);
        assert_eq!(meter.spend(at(500), 1000), MAX_INHERITED_DEBT + SECOND);
    }

    #[test]
    fn meters_are_forgotten_unless_they_are_used_or_owe() {
        let meters = Meters::new(1, SECOND);
        let used = of(&meters, "used");
        of(&meters, "owes").spend(Instant::now(), 1_000_000);
        (0..1000).for_each(|number| drop(of(&meters, &number.to_string())));
        assert!(meters.by_hash.lock().unwrap().len() < 20);
        assert!(Arc::ptr_eq(&used, &of(&meters, "used")));
        assert!(!of(&meters, "owes").is_at_rest(Instant::now()));
    }
}
