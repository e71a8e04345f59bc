//! What a run got done.

use std::time::Duration;

use hdrhistogram::Histogram;
use serde::Serialize;

/// Longer latencies are counted as this.
const LONGEST: Duration = Duration::from_secs(600);

#[derive(Clone)]
pub struct Tally {
    pub requests: u64,
    pub records: u64,
    /// Keys and values for a producer, and whole batches as stored for a consumer.
    pub bytes: u64,
    pub wire_bytes: u64,
    latency_nanos: Histogram<u64>,
}

impl Default for Tally {
    fn default() -> Self {
        let latency_nanos = Histogram::new_with_bounds(100, LONGEST.as_nanos() as u64, 3)
            .expect("the bounds are valid");
        Self { requests: 0, records: 0, bytes: 0, wire_bytes: 0, latency_nanos }
    }
}

impl Tally {
    pub fn record_latency(&mut self, latency: Duration) {
        self.latency_nanos.saturating_record(latency.as_nanos() as u64);
    }

    pub fn add(&mut self, other: &Self) {
        self.requests += other.requests;
        self.records += other.records;
        self.bytes += other.bytes;
        self.wire_bytes += other.wire_bytes;
        self.latency_nanos += &other.latency_nanos;
    }

    /// What was added since this tally was `earlier`.
    pub fn since(&self, earlier: &Self) -> Self {
        Self {
            requests: self.requests - earlier.requests,
            records: self.records - earlier.records,
            bytes: self.bytes - earlier.bytes,
            wire_bytes: self.wire_bytes - earlier.wire_bytes,
            latency_nanos: self.latency_nanos.clone() - &earlier.latency_nanos,
        }
    }

    fn ms_at(&self, quantile: f64) -> f64 {
        self.latency_nanos.value_at_quantile(quantile) as f64 / 1e6
    }

    /// Eight quantiles for each nine, up to 99.99% or as far as there are samples to tell.
    pub fn latency_curve_ms(&self) -> Vec<(f64, f64)> {
        let tails = (0..=32).map(|step| 10f64.powf(f64::from(-step) / 8.0));
        let known = tails.take_while(|tail| tail * self.latency_nanos.len() as f64 >= 1.0);
        known.map(|tail| (1.0 - tail, self.ms_at(1.0 - tail))).collect()
    }

    pub fn latency_ms(&self) -> Percentiles {
        let at = |quantile| self.ms_at(quantile);
        Percentiles { p50: at(0.5), p90: at(0.9), p99: at(0.99), p999: at(0.999), max: at(1.0) }
    }
}

#[derive(Debug, Clone, Copy, Serialize)]
pub struct Percentiles {
    pub p50: f64,
    pub p90: f64,
    pub p99: f64,
    #[serde(rename = "p99.9")]
    pub p999: f64,
    pub max: f64,
}
