//! `memory`: the load of `produce-keyed`, with Kafka on as small a heap as it can work with.

use std::rc::Rc;

use anyhow::{Context, Result};

use super::loads::contest;
use crate::compare::broker::{Broker, Setup};
use crate::compare::profile::LONG_LIVED;
use crate::compare::rig::{Placement, Rig};
use crate::compare::row::Evidence;
use crate::compare::sample::Side;
use crate::compare::stable::{Contender, Stable};
use crate::compare::warm::warm;
use crate::interrupt;
use crate::workload::Workload;

/// The search starts here, and halves or doubles. Each step takes a new JVM and a whole warm-up.
const FIRST_HEAP_MIB: usize = 128;
const SMALLEST_HEAP_MIB: usize = 64;
const KEPT_RATE: f64 = 0.9;

/// The cleaner takes 128 MiB of the heap by default, and this load compacts nothing.
const SMALL_CLEANER: &str = "log.cleaner.dedupe.buffer.size=2097152";

pub fn measure(rig: &Rig, stable: &mut Stable) -> Result<Evidence> {
    if !rig.options.includes(Side::Kafka) {
        return contest(rig, Workload::Memory.into(), None);
    }
    let reference = stable.best(rig, Workload::ProduceKeyed.into())?;
    let (heap_mib, kafka) = smallest_heap(rig, &reference)?;
    let kept = 100.0 * kafka.warmth.best_rate / reference.warmth.best_rate;
    let mut evidence = contest(rig, Workload::Memory.into(), Some(kafka))?;
    evidence.notes.push(format!("Its heap was {heap_mib} MiB, which kept {kept:.0}% of its rate."));
    Ok(evidence)
}

fn smallest_heap(rig: &Rig, reference: &Contender) -> Result<(usize, Contender)> {
    let mut heap_mib = FIRST_HEAP_MIB;
    loop {
        let full_size = heap_mib >= reference.profile.heap_mib();
        let attempt = with_heap(rig, reference, heap_mib);
        interrupt::check()?;
        match attempt {
            Ok(kafka) if keeps_rate(&kafka, reference) && heap_mib == FIRST_HEAP_MIB => {
                return Ok(even_smaller(rig, reference).unwrap_or((heap_mib, kafka)));
            }
            Ok(kafka) if keeps_rate(&kafka, reference) || full_size => {
                return Ok((heap_mib, kafka));
            }
            Err(error) if full_size => return Err(error).context("Kafka failed with every heap"),
            Ok(_) | Err(_) => heap_mib *= 2,
        }
    }
}

fn even_smaller(rig: &Rig, reference: &Contender) -> Option<(usize, Contender)> {
    if rig.options.quick {
        return None;
    }
    let kafka = with_heap(rig, reference, SMALLEST_HEAP_MIB).ok()?;
    keeps_rate(&kafka, reference).then_some((SMALLEST_HEAP_MIB, kafka))
}

fn keeps_rate(kafka: &Contender, reference: &Contender) -> bool {
    kafka.warmth.best_rate >= KEPT_RATE * reference.warmth.best_rate
}

/// Fails if the heap is too small to run at all.
fn with_heap(rig: &Rig, reference: &Contender, heap_mib: usize) -> Result<Contender> {
    eprintln!("  trying a heap of {heap_mib} MiB");
    let settings = reference.profile.settings(rig.broker_cores(Placement::Apart).count());
    let setup = Setup::Kafka { heap_mib, settings }.with(&LONG_LIVED).with(&[SMALL_CLEANER]);
    let warmed = Broker::standing_by(rig, setup, Placement::Apart).and_then(|broker| {
        let warmth = warm(rig, &broker, Workload::Memory.into())?;
        Ok(Contender { broker: Rc::new(broker), profile: reference.profile, warmth })
    });
    warmed.inspect_err(|error| eprintln!("  that failed: {error:#}"))
}
