//! The results of `failover`, as JSON and as Markdown.

use std::collections::BTreeMap;

use serde::Serialize;

use super::journal::Client;
use super::scenario::Scenario;
use super::trial::Trial;
use crate::compare::host::Machine;
use crate::compare::markdown::{ABSENT, failures, table};
use crate::compare::report::{Failure, Versions};
use crate::compare::sample::{Side, median_of};
use crate::units::figure;

#[derive(Serialize)]
pub struct Report {
    pub machine: Machine,
    pub versions: Versions,
    pub load: bool,
    pub scenarios: Vec<Row>,
    pub failures: Vec<Failure>,
}

#[derive(Serialize)]
pub struct Row {
    pub name: Scenario,
    target_ms: Option<f64>,
    pub runs: BTreeMap<Side, Vec<Trial>>,
}

impl From<Scenario> for Row {
    fn from(name: Scenario) -> Self {
        let target_ms = name.target().map(|target| target.as_millis() as f64);
        Self { name, target_ms, runs: BTreeMap::new() }
    }
}

impl Report {
    pub fn markdown(&self) -> String {
        let load = if self.load { "under full load" } else { "with no other load" };
        let mut text = format!(
            "{}\nThe longest gap in a partition's acknowledgements, in ms, {load}, at a client with \
             short timeouts and at one with defaults.\nFigures are medians, with the worst run in \
             brackets. A gap marked + lasted until the fault was undone.\n\n{}",
            self.versions.on(&self.machine),
            gaps(&self.scenarios),
        );
        let sections =
            [("Details", details(&self.scenarios)), ("Failed", failures(&self.failures))];
        for (title, body) in sections.iter().filter(|(_, body)| !body.is_empty()) {
            text += &format!("\n{title}:\n\n{body}");
        }
        text
    }
}

fn gaps(rows: &[Row]) -> String {
    let header =
        ["Scenario", "Spliceway", "Kafka", "Spliceway, defaults", "Kafka, defaults", "Target"];
    let line = |row: &Row| {
        let gaps = Client::BOTH.into_iter().flat_map(|client| {
            let runs = [Side::Spliceway, Side::Kafka].map(|side| row.runs.get(&side));
            runs.map(|runs| runs.map_or(ABSENT.into(), |runs| gap(runs, client)))
        });
        [format!("`{}`", row.name.name())].into_iter().chain(gaps).chain([verdict(row)]).collect()
    };
    table(&header, rows.iter().map(line))
}

pub fn gap(runs: &[Trial], client: Client) -> String {
    let stuck = runs.iter().any(|run| run.stuck.contains(&client));
    spread(runs, |run| run.gap_ms.get(&client).copied()) + if stuck { "+" } else { "" }
}

fn spread(runs: &[Trial], value: impl Fn(&Trial) -> Option<f64>) -> String {
    match (median_of(runs, &value), runs.iter().filter_map(&value).reduce(f64::max)) {
        (Some(median), Some(worst)) if runs.len() > 1 => {
            format!("{} ({})", figure(median), figure(worst))
        }
        (Some(only), _) => figure(only),
        (None, _) => ABSENT.into(),
    }
}

/// A target is met only if every run met it.
fn verdict(row: &Row) -> String {
    let target = row.target_ms.map_or("no election".into(), figure);
    let meets = |run: &Trial| match row.target_ms {
        Some(target) => run.gap_ms[&Client::Short] < target,
        None => run.leaders_changed == 0,
    };
    match row.runs.get(&Side::Spliceway).map(|runs| runs.iter().all(meets)) {
        Some(true) => target + ", met",
        Some(false) => target + ", not met",
        None => target,
    }
}

fn details(rows: &[Row]) -> String {
    let header = [
        "Scenario",
        "Broker",
        "Gap on return",
        "Leaders changed",
        "Records checked",
        "Failed sends",
        "Load, MB/s",
    ];
    let line = |row: &Row, side: &Side, runs: &[Trial]| {
        let total = |count: fn(&Trial) -> usize| runs.iter().map(count).sum::<usize>().to_string();
        vec![
            format!("`{}`", row.name.name()),
            side.to_string(),
            spread(runs, |run| run.return_gap_ms.get(&Client::Short).copied()),
            total(|run| run.leaders_changed),
            total(|run| run.acknowledged),
            total(|run| run.client_errors.values().sum()),
            median_of(runs, |run| run.load_mb_per_second).map_or(ABSENT.into(), figure),
        ]
    };
    let lines =
        rows.iter().flat_map(|row| row.runs.iter().map(move |(side, runs)| line(row, side, runs)));
    table(&header, lines)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_slow_run_misses_the_target_and_a_stuck_client_is_marked() {
        let trial = |short| Trial {
            gap_ms: [(Client::Short, short), (Client::Default, 75_000.0)].into(),
            stuck: vec![Client::Default],
            ..Trial::default()
        };
        let mut row = Row::from(Scenario::StopLeader);
        row.runs.insert(Side::Spliceway, [100.0, 400.0, 120.0].map(trial).into());
        let expected = "\
| Scenario      | Spliceway | Kafka | Spliceway, defaults | Kafka, defaults | Target       |
| ------------- | --------- | ----- | ------------------- | --------------- | ------------ |
| `stop-leader` | 120 (400) | -     | 75,000 (75,000)+    | -               | 300, not met |
";
        assert_eq!(gaps(&[row]), expected);
    }
}
