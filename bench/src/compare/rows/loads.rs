//! The rows that put a load on a running broker.

use std::rc::Rc;

use anyhow::{Context, Result};
use spliceway_protocol::batch::Codec;

use super::announce;
use crate::compare::bout::Load;
use crate::compare::broker::Broker;
use crate::compare::profile::RETENTION_CHECKS;
use crate::compare::rig::{Placement, Rig};
use crate::compare::row::{Evidence, Row};
use crate::compare::sample::{Samples, Side, alternate};
use crate::compare::setup::Setup;
use crate::compare::stable::{Contender, Stable, best_of};
use crate::compare::warm::warm;
use crate::units::{MB, figure};
use crate::workload::Workload;

/// Records a second in `fanout`. A broker that fell behind would send several batches in one
/// response, and so do less work for each delivery than one that kept up.
pub const FANOUT_RATE: f64 = 1_000.0;

pub fn plain(rig: &Rig, stable: &mut Stable, load: Load) -> Result<Evidence> {
    let kafka = rig.options.includes(Side::Kafka).then(|| stable.best(rig, load)).transpose()?;
    contest(rig, load, kafka)
}

pub fn compressed(rig: &Rig, stable: &mut Stable) -> Result<Row> {
    worst_codec(|name, load| Ok(Row::new(name, load.workload.into(), plain(rig, stable, load)?)))
}

/// The row of `produce-compressed`, from one that `measure` makes for each codec.
pub fn worst_codec(mut measure: impl FnMut(String, Load) -> Result<Row>) -> Result<Row> {
    let workload = Workload::ProduceCompressed;
    let variant = |codec| {
        let mut load = Load::from(workload);
        load.producers.payload.codec = codec;
        measure(format!("{} {codec}", workload.name()), load)
    };
    let variants = [Codec::Lz4, Codec::Zstd].into_iter().map(variant).collect::<Result<_>>()?;
    Row::worst_of(workload.name(), variants).context("no codec was measured")
}

pub fn latency(rig: &Rig, stable: &mut Stable) -> Result<Evidence> {
    paced(rig, stable, Workload::Latency, |sustained| rig.options.offered_rate(sustained))
}

pub fn fanout(rig: &Rig, stable: &mut Stable) -> Result<Evidence> {
    paced(rig, stable, Workload::Fanout, |_| FANOUT_RATE)
}

/// An open loop, at a rate that may depend on what Kafka sustains.
fn paced(
    rig: &Rig,
    stable: &mut Stable,
    workload: Workload,
    rate: impl FnOnce(Option<f64>) -> f64,
) -> Result<Evidence> {
    let flat_out = Load::from(workload);
    let with_kafka = rig.options.includes(Side::Kafka);
    let mut kafkas = if with_kafka { stable.contenders(rig, flat_out)? } else { Vec::new() };
    let sustained = kafkas.iter().map(|kafka| kafka.warmth.best_rate).reduce(f64::max);
    let rate = rate(sustained);
    let load = Load { rate: Some(rate), ..flat_out };
    // At the lower rate fetches wait for records, which takes the JVM through other code.
    for kafka in &mut kafkas {
        kafka.warmth = warm(rig, &kafka.broker, load)?;
    }
    let kafka = with_kafka.then(|| best_of(rig, kafkas, load)).transpose()?;
    let mut evidence = contest(rig, load, kafka)?;
    evidence.notes.push(format!("{} records a second were offered.", figure(rate)));
    Ok(evidence)
}

pub fn replicated(rig: &Rig) -> Result<Evidence> {
    let flat_out = Load::from(Workload::Replicated);
    let kafka =
        rig.options.includes(Side::Kafka).then(|| kafka_cluster(rig, flat_out)).transpose()?;
    let record_mb = flat_out.producers.payload.bytes_per_record() as f64 / MB;
    let rate =
        rig.options.offered_rate(kafka.as_ref().map(|kafka| kafka.warmth.best_rate / record_mb));
    let mut evidence = contest(rig, Load { latency_rate: Some(rate), ..flat_out }, kafka)?;
    evidence.notes.push(format!("Latency is at {} records a second.", figure(rate)));
    Ok(evidence)
}

/// No other row needs these JVMs, so they end with this one. Three of them have three times the
/// code to compile, so most of the time for warming goes to the winner of an early trial.
fn kafka_cluster(rig: &Rig, load: Load) -> Result<Contender> {
    let mut kafka = Stable::default().best(rig, Load { warm_up_scale: 0.5, ..load })?;
    kafka.warmth = warm(rig, &kafka.broker, Load { warm_up_scale: 2.5, ..load })?;
    Ok(kafka)
}

/// Measures `load` on every side and in both placements.
pub fn contest(rig: &Rig, load: Load, kafka: Option<Contender>) -> Result<Evidence> {
    let mut evidence = Evidence::default();
    if let Some(kafka) = &kafka {
        evidence.notes = kafka.notes();
        evidence.kafka_settings = kafka.broker.setup.kafka_settings();
    }
    let kafka = kafka.map(|kafka| kafka.broker);
    evidence.runs = runs(rig, load, kafka.clone(), Placement::Apart)?;
    if !rig.options.no_shared {
        evidence.shared_runs = runs(rig, load, kafka, Placement::Shared)?;
    }
    Ok(evidence)
}

pub fn spliceway_for(workload: Workload) -> Setup {
    match workload {
        Workload::Drain => Setup::SPLICEWAY.with(&[RETENTION_CHECKS]),
        _ => Setup::SPLICEWAY,
    }
}

fn runs(rig: &Rig, load: Load, kafka: Option<Rc<Broker>>, placement: Placement) -> Result<Samples> {
    let mut setups = vec![spliceway_for(load.workload)];
    let has_floor =
        !matches!(load.workload, Workload::Latency | Workload::Drain | Workload::Memory);
    if has_floor && placement == Placement::Apart {
        setups.push(Setup::Floor);
    }
    let mut brokers = Vec::from_iter(kafka);
    for setup in setups.into_iter().filter(|setup| rig.options.includes(setup.side())) {
        let broker = Broker::ready_for(rig, setup, load.workload, placement)?;
        warm(rig, &broker, load)?;
        brokers.push(Rc::new(broker));
    }
    alternate(&mut brokers, rig.options.runs(), |broker| {
        Ok(announce(broker.side(), placement, load.measure(rig, broker, placement)?))
    })
}
