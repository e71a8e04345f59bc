//! The few shapes that the charts are made of.

use std::ops::RangeInclusive;

use crate::compare::sample::Side;

pub type Point = (f64, f64);

pub const INK: &str = "#1f2933";
pub const GRID: &str = "#d9dee3";

/// Told apart by colour-blind readers too.
pub fn colour(side: Side) -> &'static str {
    match side {
        Side::Spliceway => "#0072b2",
        Side::Kafka => "#d55e00",
        Side::Floor => "#9aa5b1",
    }
}

pub fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

#[derive(Clone, Copy)]
pub enum Anchor {
    Start,
    Middle,
    End,
}

pub struct Drawing(String);

impl Drawing {
    pub fn new((width, height): Point, title: &str) -> Self {
        Self(format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" role=\"img\" width=\"{width}\" \
             height=\"{height}\" viewBox=\"0 0 {width} {height}\" font-family=\"sans-serif\" \
             font-size=\"12\" fill=\"{INK}\">\n<title>{}</title>\n\
             <rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n",
            escape(title)
        ))
    }

    /// `y` is the middle of the bar, as it is of a text.
    pub fn bar(&mut self, (from, to): (f64, f64), y: f64, colour: &str) {
        const HEIGHT: f64 = 16.0;
        let (x, y, width) = (from.min(to), y - HEIGHT / 2.0, (to - from).abs());
        self.0 += &format!(
            "<rect x=\"{x:.1}\" y=\"{y:.1}\" width=\"{width:.1}\" height=\"{HEIGHT}\" fill=\"{colour}\"/>\n"
        );
    }

    pub fn line(&mut self, (x1, y1): Point, (x2, y2): Point, colour: &str) {
        self.0 += &format!("<path d=\"M{x1:.1} {y1:.1}L{x2:.1} {y2:.1}\" stroke=\"{colour}\"/>\n");
    }

    pub fn curve(&mut self, points: impl Iterator<Item = Point>, colour: &str) {
        let points = Vec::from_iter(points.map(|(x, y)| format!("{x:.1},{y:.1}"))).join(" ");
        self.0 += &format!(
            "<polyline points=\"{points}\" fill=\"none\" stroke=\"{colour}\" stroke-width=\"1.5\"/>\n"
        );
    }

    pub fn text(&mut self, (x, y): Point, anchor: Anchor, text: &str) {
        let anchor = ["start", "middle", "end"][anchor as usize];
        let (y, text) = (y + 4.0, escape(text));
        self.0 +=
            &format!("<text x=\"{x:.1}\" y=\"{y:.1}\" text-anchor=\"{anchor}\">{text}</text>\n");
    }

    /// One entry of a legend.
    pub fn key(&mut self, (x, y): Point, colour: &str, text: &str) {
        self.bar((x, x + 16.0), y, colour);
        self.text((x + 21.0, y), Anchor::Start, text);
    }

    pub fn finish(self) -> String {
        self.0 + "</svg>\n"
    }
}

/// A logarithmic axis, from one power of ten to another.
pub struct Decades {
    powers: RangeInclusive<i32>,
    pixels: (f64, f64),
}

impl Decades {
    /// Ignores values that have no logarithm. `None` if no others are left.
    pub fn around(values: impl Iterator<Item = f64>, pixels: (f64, f64)) -> Option<Self> {
        let powers = Vec::from_iter(values.map(f64::log10).filter(|power| power.is_finite()));
        let low = powers.iter().copied().reduce(f64::min)?.floor() as i32;
        let high = powers.iter().copied().reduce(f64::max)?.ceil() as i32;
        Some(Self { powers: low..=high.max(low + 1), pixels })
    }

    pub fn place(&self, value: f64) -> f64 {
        let (low, high) = (f64::from(*self.powers.start()), f64::from(*self.powers.end()));
        let share = (value.log10().max(low).min(high) - low) / (high - low);
        self.pixels.0 + share * (self.pixels.1 - self.pixels.0)
    }

    pub fn ticks(&self) -> impl Iterator<Item = f64> {
        self.powers.clone().map(|power| 10f64.powi(power))
    }
}
