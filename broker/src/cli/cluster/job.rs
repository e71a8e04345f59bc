//! One run of `rebalance` or `drain`, from the plan to the last election.

use anyhow::{anyhow, bail, ensure};
use indicatif::HumanBytes;
use spliceway_protocol::BrokerId;

use super::console::Console;
use super::mover::{self, Blocked, Mover};
use super::plan::{self, Plan};
use super::report;
use super::throttle::Throttle;
use super::view::View;
use crate::cli::client::Admin;
use crate::cli::text;

#[derive(Clone, Copy)]
pub enum Goal {
    Rebalance,
    Drain(BrokerId),
}

pub struct Job {
    pub admin: Admin,
    pub goal: Goal,
    pub console: Console,
    pub is_dry_run: bool,
    pub rate: Option<u64>,
    pub max_moves: usize,
}

impl Job {
    /// Even an empty plan has work: an interrupted run may have stopped after its last move.
    pub fn run(mut self) -> anyhow::Result<()> {
        if self.is_dry_run {
            let (_, plan) = self.plan()?;
            return self.check_stranded(&plan);
        }
        let mut throttle = Throttle::resume(&self.admin)?;
        let plan = self.pursue(&mut throttle).map_err(|error| match throttle.pending() {
            Some(_) => anyhow!("{error:#}\nthe throttle stays until a run finishes"),
            None => error,
        })?;
        if throttle.pending().is_some() {
            throttle.restore(&mut self.admin)?;
            self.console.say("Restored the earlier throttle settings.");
        }
        let elected = mover::elect_preferred(&mut self.admin)?;
        if elected > 0 {
            let count = report::partitions(elected);
            self.console.say(format!("Elected the preferred leader of {count}."));
        }
        self.check_stranded(&plan)?;
        self.conclude()
    }

    /// Plans again when a lost broker has blocked the rest of a plan. Returns the last plan.
    fn pursue(&mut self, throttle: &mut Throttle) -> anyhow::Result<Plan> {
        loop {
            let (view, plan) = self.plan()?;
            let live: Vec<_> = view.live_brokers().collect();
            let Err(error) = self.carry_out(&plan, view, throttle) else { return Ok(plan) };
            if !error.is::<Blocked>() || View::read(&mut self.admin)?.live_brokers().eq(live) {
                return Err(error);
            }
            self.console.say("Planning again, for the brokers that are left.");
        }
    }

    fn plan(&mut self) -> anyhow::Result<(View, Plan)> {
        let mut view = View::read(&mut self.admin)?;
        view.abandon_stalled_moves();
        for broker in view.measure(&mut self.admin) {
            self.console.say(format!("Broker {broker} does not answer, so sizes may be too low."));
        }
        let plan = match self.goal {
            Goal::Rebalance => {
                report::left_alone(&view).iter().for_each(|line| self.console.say(line));
                plan::rebalance(&view)
            }
            Goal::Drain(broker) => {
                let known = view.all_brokers();
                let others = text::ids(&known);
                ensure!(known.contains(&broker), "no broker has the id {broker}, only {others}");
                plan::drain(&view, broker)
            }
        };
        if matches!(self.console, Console::Stderr) {
            Console::Stdout.say(report::json(&plan));
        }
        if !plan.moves.is_empty() {
            self.console.say(report::plan(&view, &plan));
        } else if plan.stranded.is_empty() {
            self.console.say("Nothing needs to move.");
        }
        Ok((view, plan))
    }

    fn carry_out(
        &mut self,
        plan: &Plan,
        view: View,
        throttle: &mut Throttle,
    ) -> anyhow::Result<()> {
        if let Some(rate) = self.rate {
            throttle.impose(&mut self.admin, &view, &plan.moves, rate)?;
            if let Some(file) = throttle.pending() {
                let (rate, file) = (HumanBytes(rate), file.display());
                self.console
                    .say(format!("Throttled to {rate}/s. The earlier settings are in {file}."));
            }
        }
        Mover::new(&mut self.admin, throttle, self.console, &plan.moves, self.max_moves).run(view)
    }

    /// Comes after the moves that are possible, since each copy of a dead broker's data counts.
    fn check_stranded(&self, plan: &Plan) -> anyhow::Result<()> {
        match self.goal {
            Goal::Drain(broker) if !plan.stranded.is_empty() => {
                bail!(report::stranded(plan, broker))
            }
            _ => Ok(()),
        }
    }

    fn conclude(&mut self) -> anyhow::Result<()> {
        let Goal::Drain(broker) = self.goal else {
            self.console.say("The live brokers are balanced.");
            return Ok(());
        };
        let mut late = View::read(&mut self.admin)?.partitions;
        late.retain(|partition| partition.replicas.contains(&broker));
        let names = text::some_of(late.iter().map(|partition| &partition.name));
        ensure!(late.is_empty(), "broker {broker} was given {names} meanwhile; drain it again");
        self.console.say(format!("Broker {broker} has no replicas."));
        Ok(())
    }
}
