//! How each row is measured.

mod clients;
mod loads;
mod memory;
mod restarts;

use anyhow::Result;

pub use clients::{CLIENT_RUNS, ClientRun};
pub use loads::{FANOUT_RATE, spliceway_for, worst_codec};

use super::rig::{Placement, Rig};
use super::row::Row;
use super::sample::{Sample, Side};
use super::stable::Stable;
use crate::units::figure;
use crate::workload::Workload;

pub fn measure(rig: &Rig, stable: &mut Stable, workload: Workload) -> Result<Row> {
    let evidence = match workload {
        Workload::ProduceSmall
        | Workload::ProduceKeyed
        | Workload::ProduceBulk
        | Workload::FetchBacklog
        | Workload::Durable
        | Workload::Tls
        | Workload::Drain => loads::plain(rig, stable, workload.into())?,
        Workload::ProduceCompressed => return loads::compressed(rig, stable),
        Workload::Fanout => loads::fanout(rig, stable)?,
        Workload::Latency => loads::latency(rig, stable)?,
        Workload::Replicated => loads::replicated(rig)?,
        Workload::Memory => memory::measure(rig, stable)?,
        Workload::Start => restarts::start(rig)?,
        Workload::Partitions => restarts::partitions(rig)?,
    };
    Ok(Row::new(workload.name(), workload.into(), evidence))
}

/// Shows a run as it completes.
pub fn announce(side: Side, placement: Placement, sample: Sample) -> (Side, Sample) {
    let (own, per_cpu) = (figure(sample.figure), figure(sample.per_cpu_second));
    let shared = if placement == Placement::Shared { ", on shared cores" } else { "" };
    eprintln!("  {side}: {own} ({per_cpu} a CPU-second{shared})");
    (side, sample)
}
