//! A limit on the rate of replication, which all shards share. Only replicas that are named by a
//! topic's settings and are out of sync ever touch it (KIP-73).

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use spliceway_replication::Moment;

/// How much unused time is saved up. It covers the wait of a long poll.
const BURST: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Throttle(Mutex<Bucket>);

#[derive(Default)]
struct Bucket {
    bytes_per_second: u64,
    /// Negative after a batch that was larger than what was left.
    bytes: f64,
    filled: Moment,
}

impl Throttle {
    fn bucket(&self, now: Moment) -> MutexGuard<'_, Bucket> {
        let mut bucket = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let (rate, passed) = (bucket.bytes_per_second as f64, now.since(bucket.filled));
        bucket.bytes = (bucket.bytes + rate * passed.as_secs_f64()).min(rate * BURST.as_secs_f64());
        bucket.filled = bucket.filled.max(now);
        bucket
    }

    pub fn set_rate(&self, now: Moment, bytes_per_second: u64) {
        self.bucket(now).bytes_per_second = bytes_per_second;
    }

    /// How many bytes may go now. One batch may always follow any that are allowed.
    pub fn allowance(&self, now: Moment) -> usize {
        self.bucket(now).bytes as usize
    }

    pub fn spend(&self, now: Moment, bytes: usize) {
        self.bucket(now).bytes -= bytes as f64;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_debt_is_paid_off_and_savings_are_limited() {
        let (throttle, at) = (Throttle::default(), |seconds| Moment(Duration::from_secs(seconds)));
        throttle.set_rate(at(0), 100);
        assert_eq!(throttle.allowance(at(60)), 100);
        throttle.spend(at(60), 350);
        assert_eq!([62, 63, 70].map(|seconds| throttle.allowance(at(seconds))), [0, 50, 100]);
    }
}
