//! A comparison as one HTML page that needs no other file, and no script.

mod bars;
mod curves;
mod ratios;
mod svg;

use super::markdown::{self, verdict};
use super::report::Report;
use super::row::Row;
use svg::escape;

pub use ratios::chart as ratio_chart;

const STYLE: &str = include_str!("style.css");

pub fn document(report: &Report) -> String {
    let rows = || markdown::expand(&report.workloads);
    let curves = rows().filter_map(|row| Some(card(&row.name, &curves::chart(row)?, "")));
    let failures = report.failures.iter().map(|it| card(&it.name, "", &it.error));
    let sections = [
        ("Times better than Kafka", ratio_chart(&report.workloads).unwrap_or_default()),
        ("Workloads", cards(rows().map(figures))),
        ("Latency by percentile", cards(curves)),
        ("With Kafka's own clients", cards(report.clients.iter().map(figures))),
        ("Failed", cards(failures)),
    ];
    let filled = sections.iter().filter(|(_, body)| !body.is_empty());
    let body: String = filled.map(|(title, body)| format!("<h2>{title}</h2>\n{body}\n")).collect();
    format!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <title>Spliceway beside Apache Kafka</title>\n<style>\n{STYLE}</style>\n\
         <h1>Spliceway beside Apache Kafka</h1>\n<p>{}</p>\n{body}</html>\n",
        escape(&markdown::introduction(report, "as a line"))
    )
}

fn figures(row: &Row) -> String {
    let mut sentences = Vec::new();
    if let (Some(target), Some(_)) = (row.target, row.verdict) {
        sentences.push(format!("Target {target}×: {}.", verdict(row)));
    }
    if let Some(ratio) = row.shared.as_ref().and_then(|shared| shared.ratio) {
        sentences.push(format!("On shared cores: {}.", markdown::times(Some(ratio))));
    }
    sentences.extend(row.evidence.notes.iter().cloned());
    card(&row.name, &bars::chart(row), &sentences.join(" "))
}

fn card(name: &str, chart: &str, caption: &str) -> String {
    format!("<section><h3>{}</h3>\n{chart}<p>{}</p></section>\n", escape(name), escape(caption))
}

fn cards(cards: impl Iterator<Item = String>) -> String {
    let cards: String = cards.collect();
    if cards.is_empty() { cards } else { format!("<div class=\"cards\">\n{cards}</div>") }
}

#[cfg(test)]
mod tests {
    use super::super::row::tests::row;
    use super::super::sample::Side;
    use super::*;
    use crate::workload::Workload;

    #[test]
    fn bars_are_in_proportion_and_absent_sides_have_none() {
        let chart = bars::chart(&row(Workload::ProduceBulk, [&[2000.0], &[500.0], &[]]));
        let widths = chart.split("<rect x=").skip(1).map(|it| it.split('"').nth(5).unwrap());
        assert_eq!(Vec::from_iter(widths), ["200.0", "50.0"]);
        assert!(chart.contains(">2,000<") && !chart.contains("Floor"), "{chart}");
    }

    #[test]
    fn a_loss_is_charted_like_a_win() {
        let rows = [0.5, 300.0].map(|it| row(Workload::ProduceBulk, [&[it], &[1.0], &[]]));
        let chart = ratio_chart(&rows).unwrap();
        assert!(chart.contains(">0.500×<") && chart.contains(">300×<"), "{chart}");
        assert!(!chart.contains("\"-") && !chart.contains("NaN"), "{chart}");
        assert_eq!(ratio_chart(&[row(Workload::ProduceBulk, [&[1.0], &[], &[]])]), None);
    }

    #[test]
    fn each_run_with_latencies_has_a_curve() {
        let mut row = row(Workload::Latency, [&[1.0, 2.0], &[9.0], &[]]);
        assert_eq!(curves::chart(&row), None);
        for run in row.evidence.runs.get_mut(&Side::Spliceway).unwrap() {
            run.latency_ms = vec![(0.0, 0.0), (0.5, 0.1), (0.99, run.figure)];
        }
        let chart = curves::chart(&row).unwrap();
        assert_eq!(chart.matches("<polyline").count(), 2);
        assert!(!chart.contains("inf") && !chart.contains("NaN"), "{chart}");
    }

    #[test]
    fn errors_cannot_bring_markup() {
        assert!(card("a", "", "<b>&").contains("&lt;b&gt;&amp;"));
    }
}
