//! Keeps the tables of `docs/metrics.md` in step with the table of metrics.

use super::table::{Metric, SECTIONS};
use crate::manual::assert_generated;

fn row(Metric { name, kind, labels, help }: &Metric) -> String {
    format!("| `{name}` | {} | {} | {help} |\n", kind.name(), labels.join(", "))
}

#[test]
fn the_manual_matches_the_table() {
    let tables = SECTIONS.iter().map(|(title, metrics)| {
        let rows: String = metrics.iter().map(|metric| row(metric)).collect();
        format!("\n## {title}\n\n| Name | Type | Labels | Meaning |\n|---|---|---|---|\n{rows}")
    });
    assert_generated("metrics", &tables.collect::<String>());
}
