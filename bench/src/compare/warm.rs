//! Bringing a broker up to speed before it is measured.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::bout::{Bout, Load};
use super::broker::Broker;
use super::rig::{Placement, Rig};
use super::sample::{Sample, Side};
use crate::units::figure;

const SLICE: Duration = Duration::from_secs(1);
/// A slice this much faster than every earlier one shows that the rate is still rising.
const RISE: f64 = 1.05;
/// The share of a core above which the compilers are still at work.
const COMPILING: f64 = 0.05;

#[derive(Debug, Clone, Copy, Default)]
pub struct Warmth {
    /// The rate of the fastest slice.
    pub best_rate: f64,
    pub steady: bool,
}

pub fn warm(rig: &Rig, broker: &Broker, load: Load) -> Result<Warmth> {
    broker.appetite.set(0);
    broker.awake(rig, Placement::Apart, || {
        let mut bout: Option<Bout<'_>> = None;
        let slice = |duration| {
            bout.take_if(|bout| bout.is_full()).map(Bout::close).transpose()?;
            let open = bout.take().map_or_else(|| Bout::open(rig, broker, load), Ok)?;
            bout.insert(open).run(duration)
        };
        let warmth = until_steady(rig, broker, &load.workload.name(), load.warm_up_scale, slice)?;
        bout.map(Bout::close).transpose()?;
        Ok(warmth)
    })
}

/// Runs slices of a load until its rate has stopped rising and the JVM has stopped compiling, or for
/// `scale` times the time for warming. A native program gets one slice. The broker must be awake.
pub fn until_steady(
    rig: &Rig,
    broker: &Broker,
    name: &str,
    scale: f64,
    mut slice: impl FnMut(Duration) -> Result<Sample>,
) -> Result<Warmth> {
    let (start, mut warmth) = (Instant::now(), Warmth::default());
    // Among busy threads a compiler would get a fraction of a core, and need minutes.
    let spare = rig.broker_cores(Placement::Shared);
    broker.compilers()?.iter().try_for_each(|thread| spare.pin(Some(thread.id)))?;
    loop {
        let compiled = broker.compile_time()?;
        let sample = slice(SLICE.min(rig.options.run_length()))?;
        let compiling = broker.compile_time()?.saturating_sub(compiled).as_secs_f64();
        let rate = sample.per_second;
        let level = rate < warmth.best_rate * RISE && compiling < sample.seconds * COMPILING;
        warmth.steady = level || broker.side() != Side::Kafka;
        warmth.best_rate = warmth.best_rate.max(rate);
        if warmth.steady || start.elapsed() >= rig.options.warm_up().mul_f64(scale) {
            break;
        }
    }
    if broker.side() == Side::Kafka {
        let state = if warmth.steady { "steady" } else { "not yet steady" };
        let (seconds, rate) = (start.elapsed().as_secs(), figure(warmth.best_rate));
        eprintln!("  Kafka is {state} after {seconds} s of {name}, at {rate}/s");
    }
    Ok(warmth)
}
