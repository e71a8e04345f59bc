//! One measurement of one side.

use std::collections::BTreeMap;
use std::fmt;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde::{Deserialize, Deserializer, Serialize};

use super::broker::Broker;
use super::host::machine_cpu_time;

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum, Serialize, Deserialize,
)]
#[serde(rename_all = "lowercase")]
pub enum Side {
    Spliceway,
    Kafka,
    Floor,
}

impl fmt::Display for Side {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

pub type Samples = BTreeMap<Side, Vec<Sample>>;

/// Of a broker on another host no CPU time is known. That is NaN, and null in the JSON.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Sample {
    /// In the row's unit.
    pub figure: f64,
    /// The work done each second.
    pub per_second: f64,
    /// The work done for each second of the broker's CPU time.
    #[serde(deserialize_with = "null_as_nan")]
    pub per_cpu_second: f64,
    pub seconds: f64,
    /// Cores kept busy by the broker's processes.
    #[serde(deserialize_with = "null_as_nan")]
    pub broker_cpu: f64,
    /// Cores kept busy by anything.
    #[serde(deserialize_with = "null_as_nan")]
    pub machine_cpu: f64,
    /// How busy the generator's busiest thread was, from 0 to 1.
    pub generator_cpu: Option<f64>,
    pub details: BTreeMap<String, f64>,
    /// Quantiles, each with its latency.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub latency_ms: Vec<(f64, f64)>,
}

fn null_as_nan<'de, D: Deserializer<'de>>(from: D) -> Result<f64, D::Error> {
    Ok(Option::deserialize(from)?.unwrap_or(f64::NAN))
}

impl Sample {
    pub fn note(&mut self, name: &str, value: f64) {
        self.details.insert(name.into(), value);
    }
}

/// The clocks at the start of a measurement.
pub struct Meter {
    machine: Duration,
    broker: Duration,
    start: Instant,
}

impl Meter {
    /// For a broker that has yet to be started.
    pub fn from_launch() -> Result<Self> {
        Ok(Self { machine: machine_cpu_time()?, broker: Duration::ZERO, start: Instant::now() })
    }

    pub fn start(broker: &Broker) -> Result<Self> {
        Ok(Self { broker: broker.cpu_time()?, ..Self::from_launch()? })
    }

    /// A sample whose figure is the rate of `work`.
    pub fn stop(&self, broker: &Broker, work: f64) -> Result<Sample> {
        let seconds = self.start.elapsed().as_secs_f64();
        let cpu_seconds = (broker.cpu_time()? - self.broker).as_secs_f64();
        Ok(Sample {
            figure: work / seconds,
            per_second: work / seconds,
            per_cpu_second: work / cpu_seconds,
            seconds,
            broker_cpu: cpu_seconds / seconds,
            machine_cpu: (machine_cpu_time()? - self.machine).as_secs_f64() / seconds,
            ..Sample::default()
        })
    }
}

/// The median of some property of `samples`, among those that have it.
pub fn median_of<S>(samples: &[S], property: impl Fn(&S) -> Option<f64>) -> Option<f64> {
    median(samples.iter().filter_map(property).filter(|it| !it.is_nan()).collect())
}

/// The range of several samples, as a share of their median.
pub fn spread_of(samples: &[Sample], value: fn(&Sample) -> f64) -> Option<f64> {
    let values = || samples.iter().map(value);
    let range = values().reduce(f64::max)? - values().reduce(f64::min)?;
    Some(range / median_of(samples, |it| Some(value(it)))?).filter(|_| samples.len() > 1)
}

pub fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    let upper = *values.get(values.len() / 2)?;
    Some(upper.midpoint(values[(values.len() - 1) / 2]))
}

/// Measures each entrant `runs` times, in an order that reverses from one round to the next.
pub fn alternate<E>(
    entrants: &mut [E],
    runs: usize,
    mut measure: impl FnMut(&mut E) -> Result<(Side, Sample)>,
) -> Result<Samples> {
    let mut samples = Samples::new();
    for _ in 0..runs {
        for entrant in entrants.iter_mut() {
            let (side, sample) = measure(entrant)?;
            samples.entry(side).or_default().push(sample);
        }
        entrants.reverse();
    }
    Ok(samples)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn medians() {
        let median = |figures: &[f64]| {
            let samples = figures.iter().map(|&figure| Sample { figure, ..Sample::default() });
            median_of(&samples.collect::<Vec<_>>(), |sample| Some(sample.figure))
        };
        assert_eq!(median(&[]), None);
        assert_eq!(median(&[9.0, 1.0, 2.0]), Some(2.0));
        assert_eq!(median(&[9.0, 1.0, 2.0, 3.0]), Some(2.5));
    }

    #[test]
    fn nobody_always_goes_first() {
        let mut order = Vec::new();
        let samples = alternate(&mut [Side::Spliceway, Side::Kafka], 2, |&mut side| {
            order.push(side);
            Ok((side, Sample::default()))
        });
        assert_eq!(order, [Side::Spliceway, Side::Kafka, Side::Kafka, Side::Spliceway]);
        assert_eq!(samples.unwrap()[&Side::Kafka].len(), 2);
    }
}
