//! Durations, counted in fixed buckets.

use std::ops::AddAssign;
use std::time::Duration;

/// The buckets' upper bounds. One more takes the rest.
const BOUNDS_MICROS: [u64; 18] = [
    50, 100, 250, 500, 1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000,
    1_000_000, 2_500_000, 5_000_000, 10_000_000, 30_000_000,
];

#[derive(Debug, Default, Clone, Copy)]
pub(super) struct Histogram {
    counts: [u64; BOUNDS_MICROS.len() + 1],
    micros: u64,
}

impl Histogram {
    #[inline]
    pub fn note(&mut self, duration: Duration) {
        let micros = duration.as_micros() as u64;
        self.counts[BOUNDS_MICROS.partition_point(|bound| *bound < micros)] += 1;
        self.micros += micros;
    }

    pub fn count(&self) -> u64 {
        self.counts.iter().sum()
    }

    pub fn seconds(&self) -> f64 {
        self.micros as f64 / 1e6
    }

    /// Each bound as Prometheus writes it, with the number of durations up to it.
    pub fn buckets(&self) -> impl Iterator<Item = (String, u64)> {
        let bounds = BOUNDS_MICROS.iter().map(|micros| (*micros as f64 / 1e6).to_string());
        let totals = self.counts.iter().scan(0, |total, count| {
            *total += count;
            Some(*total)
        });
        bounds.chain(["+Inf".into()]).zip(totals)
    }
}

impl AddAssign<&Self> for Histogram {
    fn add_assign(&mut self, other: &Self) {
        self.counts.iter_mut().zip(other.counts).for_each(|(count, more)| *count += more);
        self.micros += other.micros;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bucket_includes_its_bound_and_all_below() {
        let mut histogram = Histogram::default();
        [50, 51, 60_000_000]
            .map(Duration::from_micros)
            .into_iter()
            .for_each(|it| histogram.note(it));
        let buckets: Vec<_> = histogram.buckets().collect();
        assert_eq!(buckets[..2], [("0.00005".into(), 1), ("0.0001".into(), 2)]);
        assert_eq!(buckets[17..], [("30".into(), 2), ("+Inf".into(), 3)]);
        assert_eq!(histogram.seconds(), 60.000101);
    }
}
