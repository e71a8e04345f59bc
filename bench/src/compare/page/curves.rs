//! Latency against percentile, with a curve for each run. Each nine takes the same width.

use super::svg::{Anchor, Decades, Drawing, GRID, colour};
use crate::compare::row::Row;

const SIZE: (f64, f64) = (350.0, 240.0);
const X: (f64, f64) = (62.0, 325.0);
const Y: (f64, f64) = (215.0, 32.0);
const QUANTILES: [f64; 5] = [0.0, 0.9, 0.99, 0.999, 0.9999];

/// `None` for a row that times no requests.
pub fn chart(row: &Row) -> Option<String> {
    let sides = &row.evidence.runs;
    let points = sides.values().flatten().flat_map(|run| &run.latency_ms);
    let ms = Decades::around(points.map(|(_, ms)| *ms), Y)?;
    let tail = Decades::around([1.0, 9_999.0].into_iter(), X)?;
    let across = |quantile: f64| tail.place(1.0 / (1.0 - quantile));

    let mut drawing = Drawing::new(SIZE, &format!("Latency in {}", row.name));
    for tick in ms.ticks() {
        drawing.line((X.0, ms.place(tick)), (X.1, ms.place(tick)), GRID);
        drawing.text((X.0 - 5.0, ms.place(tick)), Anchor::End, &format!("{tick} ms"));
    }
    for quantile in QUANTILES {
        let (x, percent) = (across(quantile), (quantile * 1e4).round() / 100.0);
        drawing.line((x, Y.0), (x, Y.1), GRID);
        drawing.text((x, Y.0 + 14.0), Anchor::Middle, &format!("{percent}%"));
    }
    for (at, (&side, runs)) in sides.iter().enumerate() {
        drawing.key((X.0 + 95.0 * at as f64, 12.0), colour(side), &side.to_string());
        for run in runs.iter().filter(|run| !run.latency_ms.is_empty()) {
            let points = run.latency_ms.iter().map(|it| (across(it.0), ms.place(it.1)));
            drawing.curve(points, colour(side));
        }
    }
    Some(drawing.finish())
}
