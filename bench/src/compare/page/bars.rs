//! One row's medians as bars, each with the range of its runs.

use super::svg::{Anchor, Drawing, INK, colour};
use crate::compare::markdown::times;
use crate::compare::row::{Better, Row};
use crate::units::figure;

const WIDTH: f64 = 350.0;
const LEFT: f64 = 70.0;
const LONGEST: f64 = 200.0;
const PITCH: f64 = 22.0;

pub fn chart(row: &Row) -> String {
    let (figures, sides) = (&row.figures, &row.evidence.runs);
    let mut drawing = Drawing::new((WIDTH, PITCH * (sides.len() + 1) as f64), &row.name);
    let direction = if figures.better == Better::Higher { "more" } else { "less" };
    let heading = format!("{}, {direction} is better", figures.unit);
    drawing.text((0.0, PITCH / 2.0), Anchor::Start, &heading);
    drawing.text((WIDTH, PITCH / 2.0), Anchor::End, &times(figures.ratio));

    let most = sides.values().flatten().map(|run| run.figure).fold(f64::MIN_POSITIVE, f64::max);
    let place = |value: f64| LEFT + LONGEST * value / most;
    for (line, (&side, runs)) in sides.iter().enumerate() {
        let Some(median) = figures.of(side) else { continue };
        let (y, each) = (PITCH * (line as f64 + 1.5), || runs.iter().map(|run| run.figure));
        let [low, high] = [f64::min, f64::max].map(|pick| place(each().fold(median, pick)));
        drawing.text((0.0, y), Anchor::Start, &side.to_string());
        drawing.bar((LEFT, place(median)), y, colour(side));
        drawing.line((low, y), (high, y), INK);
        drawing.text((high + 5.0, y), Anchor::Start, &figure(median));
    }
    drawing.finish()
}
