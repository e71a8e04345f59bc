//! The figures as lines of text that fit a terminal.

use super::figures::{Core, Figures, Group, Topic};
use super::terminal::Size;
use crate::logging::printable;

const KEYS: &str = "c cores, t topics, g groups, a all, q quit";

/// The width of a column of figures, with the gap before it.
const FIGURE_WIDTH: usize = 8;
const MIN_NAME_WIDTH: usize = 10;
const BAR_WIDTH: usize = 6;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum View {
    All,
    Cores,
    Topics,
    Groups,
}

struct Table {
    view: View,
    /// The first columns are names, and the others figures.
    names: usize,
    header: &'static [&'static str],
    rows: Vec<Vec<String>>,
}

/// Without a size, all of it, and with no styles.
pub(super) fn lines(figures: &Figures, view: View, size: Option<Size>) -> Vec<String> {
    let mut lines = summary(figures, size.is_some());
    let mut tables = vec![cores(&figures.cores), topics(&figures.topics), groups(&figures.groups)];
    tables.retain(|table| view == View::All || view == table.view);
    // Each table has a blank line and a header.
    let room = size.map_or(usize::MAX, |it| it.rows.saturating_sub(lines.len() + 2 * tables.len()));
    let wanted: Vec<_> = tables.iter().map(|table| table.rows.len()).collect();
    for (table, height) in tables.iter().zip(share(room, &wanted)) {
        lines.push(String::new());
        lines.extend(table.lines(height, size));
    }
    lines
}

/// Deals out lines one at a time, so that what a short table leaves goes to the long ones.
fn share(mut room: usize, wanted: &[usize]) -> Vec<usize> {
    let mut given = vec![0; wanted.len()];
    while room > 0
        && let Some(next) =
            (0..wanted.len()).filter(|&it| given[it] < wanted[it]).min_by_key(|&it| given[it])
    {
        given[next] += 1;
        room -= 1;
    }
    given
}

fn summary(figures: &Figures, has_keys: bool) -> Vec<String> {
    let total = |rate: fn(&Topic) -> f64| bytes(figures.topics.iter().map(rate).sum());
    let traffic = format!(
        "in {}/s   out {}/s   requests {}/s   errors {}/s",
        total(|topic| topic.produced_byte_rate),
        total(|topic| topic.fetched_byte_rate),
        count(figures.cores.iter().map(|core| core.request_rate).sum()),
        count(figures.error_rate),
    );
    let health = format!(
        "nodes {}/{}   under-replicated partitions {}   offline {}",
        figures.nodes,
        figures.nodes + figures.problems.len(),
        figures.under_replicated_partitions,
        figures.offline_partitions,
    );
    let title = has_keys.then(|| format!("Spliceway   {KEYS}"));
    let problems = figures.problems.iter().map(|problem| printable(problem));
    title.into_iter().chain([health, traffic]).chain(problems).collect()
}

fn cores(cores: &[Core]) -> Table {
    let row = |it: &Core| {
        let filled = "|".repeat((it.load * BAR_WIDTH as f64).round() as usize);
        let load = format!("{filled:BAR_WIDTH$}{:3.0}%", it.load * 100.0);
        vec![
            format!("{}/{}", it.node, it.core),
            if it.responsive { load } else { "STUCK".into() },
            count(it.request_rate),
            time(it.produce_p50_seconds),
            time(it.produce_p99_seconds),
            it.stalls.to_string(),
            bytes(it.spliced_byte_rate),
            bytes(it.copied_byte_rate),
            count(it.connections as f64),
        ]
    };
    let header = &["NODE/CORE", "LOAD", "REQ/S", "P50", "P99", "STALLS", "SPLICE", "COPY", "CONNS"];
    Table { view: View::Cores, names: 2, header, rows: cores.iter().map(row).collect() }
}

fn topics(topics: &[Topic]) -> Table {
    let row = |it: &Topic| {
        vec![
            printable(&it.topic),
            bytes(it.produced_byte_rate),
            count(it.produced_record_rate),
            bytes(it.fetched_byte_rate),
            time(it.mean_append_seconds),
            bytes(it.size_bytes as f64),
            it.lag.map_or("-".into(), |lag| count(lag as f64)),
        ]
    };
    let header = &["TOPIC", "IN/S", "RECS/S", "OUT/S", "APPEND", "SIZE", "LAG"];
    Table { view: View::Topics, names: 1, header, rows: topics.iter().map(row).collect() }
}

fn groups(groups: &[Group]) -> Table {
    let row = |it: &Group| {
        let at_least = if it.unmeasured_partitions > 0 { ">" } else { "" };
        vec![
            printable(&it.group),
            printable(&it.topic),
            it.members.to_string(),
            count(it.record_rate),
            it.lag.map_or("?".into(), |lag| format!("{at_least}{}", count(lag as f64))),
            time(it.lag_seconds),
        ]
    };
    let header = &["GROUP", "TOPIC", "MEMBERS", "RECS/S", "LAG", "BEHIND"];
    Table { view: View::Groups, names: 2, header, rows: groups.iter().map(row).collect() }
}

impl Table {
    fn lines(&self, height: usize, size: Option<Size>) -> Vec<String> {
        let shown = if (2..self.rows.len()).contains(&height) { height - 1 } else { height };
        let (rows, header) = (&self.rows[..shown], self.header.iter().map(|it| it.to_string()));
        let header: Vec<_> = header.collect();
        let widths = self.name_widths(&header, rows, size);
        let line = |row: &Vec<String>| {
            let names = row.iter().zip(&widths).map(|(name, &width)| fit(name, width));
            let figures = row[self.names..].iter().map(|it| format!("{it:>FIGURE_WIDTH$}"));
            let mut line = names.collect::<Vec<_>>().join(" ");
            // Half a figure would be a wrong one.
            let room =
                size.map_or(usize::MAX, |it| it.columns.saturating_sub(line.chars().count()));
            line.extend(figures.take(room / FIGURE_WIDTH));
            line
        };
        let header = match size {
            Some(Size { columns, .. }) => format!("\x1b[7m{:columns$}\x1b[0m", line(&header)),
            None => line(&header),
        };
        let more = (shown < height).then(|| format!("and {} more", self.rows.len() - shown));
        [header].into_iter().chain(rows.iter().map(line)).chain(more).collect()
    }

    fn name_widths(
        &self,
        header: &[String],
        rows: &[Vec<String>],
        size: Option<Size>,
    ) -> Vec<usize> {
        let longest = |column: usize| {
            let widths = rows.iter().map(|row| row[column].chars().count());
            widths.fold(header[column].len(), usize::max)
        };
        let wanted: Vec<_> = (0..self.names).map(longest).collect();
        let taken = (header.len() - self.names) * FIGURE_WIDTH + self.names - 1;
        let room = size.map_or(usize::MAX, |size| size.columns.saturating_sub(taken));
        share(room.max(self.names * MIN_NAME_WIDTH), &wanted)
    }
}

fn fit(name: &str, width: usize) -> String {
    match name.chars().count() > width {
        true => name.chars().take(width - 1).chain(['~']).collect(),
        false => format!("{name:width$}"),
    }
}

/// Three digits at most, in the first of `units` that allows it.
fn scaled(mut value: f64, units: &[&str]) -> String {
    let mut unit = 0;
    while value >= 999.5 && unit + 1 < units.len() {
        (value, unit) = (value / 1000.0, unit + 1);
    }
    let decimals = usize::from(value < 9.95 && (unit > 0 || value.fract() > 0.05));
    // An empty sum is a negative zero.
    format!("{:.decimals$}{}", value.abs(), units[unit])
}

fn count(value: f64) -> String {
    scaled(value, &["", "k", "M", "G", "T", "P", "E"])
}

fn bytes(value: f64) -> String {
    scaled(value.round(), &["B", "kB", "MB", "GB", "TB", "PB"])
}

fn time(seconds: Option<f64>) -> String {
    match seconds {
        None => "-".into(),
        Some(seconds @ ..120.0) => scaled((seconds * 1e6).round(), &["us", "ms", "s"]),
        Some(seconds @ ..7200.0) => format!("{:.0}min", seconds / 60.0),
        Some(seconds) => format!("{}h", count((seconds / 3600.0).round())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_have_three_digits() {
        assert_eq!(
            [0.0, 2.5, 999.4, 999.6, 12_345.0].map(count),
            ["0", "2.5", "999", "1.0k", "12k"]
        );
        let times = [0.000_25, 0.0123, 90.0, 600.0, 36e3].map(|seconds| time(Some(seconds)));
        assert_eq!(times, ["250us", "12ms", "90s", "10min", "10h"]);
    }

    #[test]
    fn many_long_names_fit_the_terminal() {
        let topic = |n| Topic { topic: format!("{n}\x1b{}", "x".repeat(200)), ..Topic::default() };
        let figures = Figures { topics: (0..100).map(topic).collect(), ..Figures::default() };
        for (columns, rows) in [(0, 0), (1, 9), (30, 10)] {
            assert!(lines(&figures, View::All, Some(Size { columns, rows })).len() <= rows.max(9));
        }
        let lines = lines(&figures, View::All, Some(Size { columns: 80, rows: 24 }));
        assert_eq!((lines.len(), &*lines[21]), (24, "and 86 more"));
        assert!(lines[7].starts_with("0\\u{1b}xxx") && lines[7].len() == 80, "{}", lines[7]);
    }
}
