//! The Kafka processes that outlive a row, since starting and warming one takes most of a minute.

use std::collections::BTreeMap;
use std::rc::Rc;

use anyhow::{Context, Result};

use super::bout::Load;
use super::broker::Broker;
use super::profile::Profile;
use super::rig::{Placement, Rig};
use super::row::Measure;
use super::setup::Setup;
use super::warm::{Warmth, warm};
use crate::workload::Workload;

/// A Kafka that is ready for a load.
#[derive(Clone)]
pub struct Contender {
    pub broker: Rc<Broker>,
    pub profile: Profile,
    pub warmth: Warmth,
}

impl Contender {
    pub fn notes(&self) -> Vec<String> {
        let settings = if self.profile == Profile::Stock { "stock" } else { "tuned" };
        let mut notes = vec![format!("Kafka ran with {settings} settings.")];
        if !self.warmth.steady {
            notes.push("It was not yet steady when its warm-up ended.".into());
        }
        notes
    }
}

#[derive(Default)]
pub struct Stable {
    /// By their settings, their number of nodes, and whether they use TLS.
    kafkas: BTreeMap<(Profile, usize, bool), Rc<Broker>>,
    /// The winner for each load so far, by its name and codec.
    winners: BTreeMap<(String, &'static str), Contender>,
}

impl Stable {
    /// Stock and tuned Kafka, each warmed for `load`.
    pub fn contenders(&mut self, rig: &Rig, load: Load) -> Result<Vec<Contender>> {
        // A slow load would take minutes to get its code compiled, so a fast relative goes first.
        let (tuned, relative) = match load.workload {
            Workload::Durable => (Profile::ManyThreads, Some(Workload::ProduceSmall)),
            Workload::Drain => (Profile::ManyThreads, Some(Workload::Latency)),
            _ => (Profile::FewThreads, None),
        };
        let profiles = if rig.options.quick { &[tuned][..] } else { &[Profile::Stock, tuned] };
        let prepare = |&profile| {
            let broker = self.kafka(rig, profile, load.workload)?;
            if let Some(relative) = relative {
                warm(rig, &broker, relative.into())?;
            }
            Ok(Contender { warmth: warm(rig, &broker, load)?, broker, profile })
        };
        profiles.iter().map(prepare).collect()
    }

    pub fn best(&mut self, rig: &Rig, load: Load) -> Result<Contender> {
        let key = (load.workload.name(), load.producers.payload.codec.name());
        if let Some(winner) = self.winners.get(&key) {
            return Ok(winner.clone());
        }
        let winner = best_of(rig, self.contenders(rig, load)?, load)?;
        self.winners.insert(key, winner.clone());
        Ok(winner)
    }

    fn kafka(&mut self, rig: &Rig, profile: Profile, workload: Workload) -> Result<Rc<Broker>> {
        let key = (profile, workload.replicas(), workload == Workload::Tls);
        if let Some(broker) = self.kafkas.get(&key) {
            return Ok(broker.clone());
        }
        let setup = Setup::kafka(rig, profile).long_lived();
        let broker = Rc::new(Broker::ready_for(rig, setup, workload, Placement::Apart)?);
        self.kafkas.insert(key, broker.clone());
        Ok(broker)
    }
}

/// The winner of one trial run each.
pub fn best_of(rig: &Rig, mut contenders: Vec<Contender>, load: Load) -> Result<Contender> {
    if contenders.len() == 1 {
        return Ok(contenders.remove(0));
    }
    let better = Measure::from(load.workload).better;
    let mut trials = Vec::new();
    for contender in contenders {
        let figure = load.measure(rig, &contender.broker, Placement::Apart)?.figure;
        eprintln!("  trial of {:?}: {}", contender.profile, crate::units::figure(figure));
        trials.push((better.ratio(figure, 1.0), contender));
    }
    let winner = trials.into_iter().max_by(|a, b| a.0.total_cmp(&b.0));
    winner.map(|(_, contender)| contender).context("there is no Kafka to choose from")
}
