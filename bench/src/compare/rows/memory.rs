//! `memory`: the load of `produce-keyed`, with Kafka on as small a heap as it can work with.

use std::rc::Rc;

use anyhow::Result;

use super::loads::contest;
use crate::compare::broker::Broker;
use crate::compare::profile::Profile;
use crate::compare::rig::{Placement, Rig};
use crate::compare::row::Evidence;
use crate::compare::sample::Side;
use crate::compare::setup::Setup;
use crate::compare::stable::{Contender, Stable};
use crate::compare::warm::warm;
use crate::interrupt;
use crate::workload::Workload;

/// The search starts here, and doubles. Each step takes a new JVM and a whole warm-up.
const SMALLEST_HEAP_MIB: usize = 64;
const QUICK_HEAP_MIB: usize = 128;
const KEPT_RATE: f64 = 0.9;

/// The cleaner takes 128 MiB of the heap by default, and this load compacts nothing.
const SMALL_CLEANER: &str = "log.cleaner.dedupe.buffer.size=2097152";

pub fn measure(rig: &Rig, stable: &mut Stable) -> Result<Evidence> {
    if !rig.options.includes(Side::Kafka) {
        return contest(rig, Workload::Memory.into(), None);
    }
    // The winner has been compiling since the first row. A new JVM would lose to it on any heap.
    let profile = stable.best(rig, Workload::ProduceKeyed.into())?.profile;
    let reference = with_heap(rig, profile, profile.heap_mib())?;
    let (heap_mib, kafka) = smallest_heap(rig, &reference)?;
    let kept = 100.0 * kafka.warmth.best_rate / reference.warmth.best_rate;
    let mut evidence = contest(rig, Workload::Memory.into(), Some(kafka))?;
    evidence.notes.push(format!("Its heap was {heap_mib} MiB, which kept {kept:.0}% of its rate."));
    Ok(evidence)
}

fn smallest_heap(rig: &Rig, reference: &Contender) -> Result<(usize, Contender)> {
    let full_mib = reference.profile.heap_mib();
    let mut heap_mib = if rig.options.quick { QUICK_HEAP_MIB } else { SMALLEST_HEAP_MIB };
    while heap_mib < full_mib {
        let attempt = with_heap(rig, reference.profile, heap_mib);
        interrupt::check()?;
        match attempt {
            Ok(kafka) if keeps_rate(&kafka, reference) => return Ok((heap_mib, kafka)),
            Ok(_) | Err(_) => heap_mib *= 2,
        }
    }
    Ok((full_mib, reference.clone()))
}

fn keeps_rate(kafka: &Contender, reference: &Contender) -> bool {
    kafka.warmth.best_rate >= KEPT_RATE * reference.warmth.best_rate
}

/// Fails if the heap is too small to run at all.
fn with_heap(rig: &Rig, profile: Profile, heap_mib: usize) -> Result<Contender> {
    eprintln!("  trying a heap of {heap_mib} MiB");
    let settings = profile.settings(rig.broker_cores(Placement::Apart).count());
    let setup = Setup::Kafka { heap_mib, settings }.long_lived().with(&[SMALL_CLEANER]);
    let warmed = Broker::standing_by(rig, setup, 1, Placement::Apart).and_then(|broker| {
        let warmth = warm(rig, &broker, Workload::Memory.into())?;
        Ok(Contender { broker: Rc::new(broker), profile, warmth })
    });
    warmed.inspect_err(|error| eprintln!("  that failed: {error:#}"))
}
