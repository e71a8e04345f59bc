//! Puts a plan into words.

use std::collections::BTreeSet;

use indicatif::HumanBytes;
use serde_json::{Value, json};
use spliceway_protocol::BrokerId;

use super::plan::{Move, Obstacle, Plan};
use super::view::View;
use crate::cli::count::Count;
use crate::cli::text::{ids, numbers, some_of, table};

pub fn partitions(count: usize) -> Count {
    Count(count as u64, "partition", "partitions")
}

pub fn plan(view: &View, plan: &Plan) -> String {
    let row = |planned: &Move| {
        let copied = planned.added().next().map(|_| HumanBytes(planned.bytes()).to_string());
        let note = if planned.is_under_way { " (under way)" } else { "" };
        let copied = copied.unwrap_or("-".into()) + note;
        [planned.partition.to_string(), ids(&planned.from), ids(&planned.to), copied]
    };
    let copies = plan.moves.iter().flat_map(Move::added).count();
    let mut text = format!(
        "{}\n\n{}\n\nThe plan changes {} and copies {}, {} in all.",
        table(["PARTITION", "FROM", "TO", "TO COPY"], plan.moves.iter().map(row)),
        broker_table(view, plan),
        partitions(plan.moves.len()),
        Count(copies as u64, "replica", "replicas"),
        HumanBytes(plan.moves.iter().map(Move::bytes).fold(0, u64::saturating_add)),
    );
    if !plan.stranded.is_empty() {
        text += &format!("\nIt leaves out {} that cannot move.", partitions(plan.stranded.len()));
    }
    if !plan.crowded.is_empty() {
        let crowded = some_of(&plan.crowded);
        text += &format!("\nNo free broker keeps the spread over racks of {crowded}.");
    }
    text
}

/// In the form that `kafka-reassign-partitions` reads.
pub fn json(plan: &Plan) -> Value {
    let entry = |planned: &Move| {
        json!({
            "topic": planned.partition.topic,
            "partition": planned.partition.index,
            "replicas": numbers(&planned.to),
            "from": numbers(&planned.from),
            "bytes": planned.bytes(),
        })
    };
    json!({ "version": 1, "partitions": plan.moves.iter().map(entry).collect::<Value>() })
}

fn broker_table(view: &View, plan: &Plan) -> String {
    let moved: BTreeSet<_> = plan.moves.iter().map(|planned| &planned.partition).collect();
    let others = view.partitions.iter().filter(|partition| !moved.contains(&partition.name));
    let others = others.map(|partition| &partition.target);
    let before: Vec<_> = plan.moves.iter().map(|it| &it.from).chain(others.clone()).collect();
    let after: Vec<_> = plan.moves.iter().map(|it| &it.to).chain(others).collect();
    let change = |counts: &dyn Fn(&[BrokerId]) -> bool| {
        let [before, after] = [&before, &after].map(|all| all.iter().filter(|r| counts(r)).count());
        if before == after { before.to_string() } else { format!("{before} -> {after}") }
    };
    let row = |broker: BrokerId| {
        [
            format!("{broker}{}", if view.is_live(broker) { "" } else { " (down)" }),
            change(&|replicas| replicas.contains(&broker)),
            change(&|replicas| replicas.first() == Some(&broker)),
        ]
    };
    table(["BROKER", "REPLICAS", "PREFERRED LEADERS"], view.all_brokers().into_iter().map(row))
}

/// What a rebalance leaves alone, a line for each cause.
pub fn left_alone(view: &View) -> Vec<String> {
    let has_replicas = |id: &BrokerId| view.partitions.iter().any(|p| p.target.contains(id));
    let dead = view.all_brokers().into_iter().filter(|&id| !view.is_live(id)).filter(has_replicas);
    let keeps = |id| {
        format!(
            "Broker {id} is down and keeps its replicas: `spliceway cluster drain {id}` moves them."
        )
    };
    let mut lines: Vec<_> = dead.map(keeps).collect();
    let offline = some_of(view.partitions.iter().filter(|p| p.leader.is_none()).map(|p| &p.name));
    if !offline.is_empty() {
        lines.push(format!("Offline partitions cannot move: {offline}."));
    }
    lines
}

/// Why `broker` cannot be emptied.
pub fn stranded(plan: &Plan, broker: BrokerId) -> String {
    let explain = |obstacle| {
        let names = plan.stranded.iter().filter(|(cause, _)| *cause == obstacle);
        let names = Some(some_of(names.map(|(_, name)| name))).filter(|names| !names.is_empty())?;
        Some(match obstacle {
            Obstacle::NoRoom => format!(
                "\n{names}: no other live broker is without a replica. \
                 Start another broker, or lower the replication factor"
            ),
            Obstacle::Offline => format!(
                "\n{names}: offline, so there is no leader to copy from. \
                 Restart a broker that has the data, force an unclean election, or delete the topic"
            ),
        })
    };
    let causes: String =
        [Obstacle::NoRoom, Obstacle::Offline].into_iter().filter_map(explain).collect();
    let count = partitions(plan.stranded.len());
    format!("{count} cannot leave broker {broker}{causes}")
}
