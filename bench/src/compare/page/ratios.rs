//! Every row's ratio to Kafka, with its target, on one logarithmic axis.

use super::svg::{Anchor, Decades, Drawing, GRID, INK, colour};
use crate::compare::markdown::times;
use crate::compare::row::{Row, Verdict};
use crate::compare::sample::Side;

const WIDTH: f64 = 760.0;
const X: (f64, f64) = (215.0, 700.0);
const TOP: f64 = 34.0;
const PITCH: f64 = 24.0;
const SHORT_OF_TARGET: &str = "#9ecae9";

/// `None` unless both brokers were measured.
pub fn chart(rows: &[Row]) -> Option<String> {
    let rows = Vec::from_iter(rows.iter().filter_map(|row| Some((row, row.judged().ratio?))));
    if rows.is_empty() {
        return None;
    }
    let values = rows.iter().flat_map(|(row, ratio)| [1.0, *ratio, row.target.unwrap_or(1.0)]);
    let (axis, bottom) = (Decades::around(values, X)?, TOP + PITCH * rows.len() as f64);

    let mut drawing = Drawing::new((WIDTH, bottom + 26.0), "Times better than Apache Kafka");
    drawing.text((X.0 - 8.0, 16.0), Anchor::End, "Times better than Kafka");
    drawing.key((X.0 + 10.0, 16.0), colour(Side::Spliceway), "Row met");
    drawing.key((X.0 + 110.0, 16.0), SHORT_OF_TARGET, "Not met");
    mark_target(&mut drawing, X.0 + 215.0, 16.0);
    drawing.text((X.0 + 223.0, 16.0), Anchor::Start, "Target");
    for tick in axis.ticks() {
        drawing.line((axis.place(tick), TOP), (axis.place(tick), bottom), GRID);
        drawing.text((axis.place(tick), bottom + 12.0), Anchor::Middle, &format!("{tick}×"));
    }
    for (line, (row, ratio)) in rows.into_iter().enumerate() {
        let y = TOP + PITCH * (line as f64 + 0.5);
        let name =
            if row.generator_limited { format!("{}, by CPU", row.name) } else { row.name.clone() };
        let fill = match row.verdict {
            Some(Verdict::Met | Verdict::NearFloor) => colour(Side::Spliceway),
            Some(Verdict::Ahead | Verdict::Behind) => SHORT_OF_TARGET,
            None => colour(Side::Floor),
        };
        drawing.text((X.0 - 8.0, y), Anchor::End, &name);
        drawing.bar((axis.place(1.0), axis.place(ratio)), y, fill);
        row.target.inspect(|target| mark_target(&mut drawing, axis.place(*target), y));
        let end = axis.place(ratio.max(row.target.unwrap_or(1.0)));
        drawing.text((end + 6.0, y), Anchor::Start, &times(Some(ratio)));
    }
    Some(drawing.finish())
}

fn mark_target(drawing: &mut Drawing, x: f64, y: f64) {
    drawing.curve([(x, y - 11.0), (x, y + 11.0)].into_iter(), INK);
}
