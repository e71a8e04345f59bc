//! Prometheus's text format.

use std::fmt::{Display, Write};

use foldhash::HashMap;

use super::histogram::Histogram;
use super::table::{Metric, SECTIONS};

/// Takes samples in any order. `labels` are the values of a metric's labels, in the table's order.
#[derive(Default)]
pub(super) struct Page(HashMap<&'static str, String>);

impl Page {
    pub fn put(&mut self, metric: &Metric, labels: &[&str], value: impl Display) {
        self.line(metric, "", labels, None, value);
    }

    pub fn put_flag(&mut self, metric: &Metric, labels: &[&str], holds: bool) {
        self.put(metric, labels, u8::from(holds));
    }

    pub fn put_summary(&mut self, metric: &Metric, labels: &[&str], seconds: f64, count: u64) {
        self.line(metric, "_sum", labels, None, seconds);
        self.line(metric, "_count", labels, None, count);
    }

    pub fn put_histogram(&mut self, metric: &Metric, labels: &[&str], histogram: &Histogram) {
        for (bound, count) in histogram.buckets() {
            self.line(metric, "_bucket", labels, Some(&bound), count);
        }
        self.put_summary(metric, labels, histogram.seconds(), histogram.count());
    }

    fn line(
        &mut self,
        metric: &Metric,
        suffix: &str,
        labels: &[&str],
        bound: Option<&str>,
        value: impl Display,
    ) {
        assert_eq!(labels.len(), metric.labels.len(), "the labels of {}", metric.name);
        let text = self.0.entry(metric.name).or_default();
        text.extend([metric.name, suffix]);
        let mut separator = "{";
        let labels = metric.labels.iter().copied().zip(labels.iter().copied());
        for (name, value) in labels.chain(bound.map(|bound| ("le", bound))) {
            text.extend([std::mem::replace(&mut separator, ","), name, "=\""]);
            push_escaped(text, value);
            text.push('"');
        }
        let end = if separator == "," { "}" } else { "" };
        writeln!(text, "{end} {value}").expect("a string takes all");
    }

    pub fn finish(mut self) -> String {
        let mut text = String::new();
        for Metric { name, kind, help, .. } in SECTIONS.iter().flat_map(|(_, metrics)| *metrics) {
            if let Some(samples) = self.0.remove(name) {
                text.extend([
                    "# HELP ",
                    name,
                    " ",
                    help,
                    "\n# TYPE ",
                    name,
                    " ",
                    kind.name(),
                    "\n",
                ]);
                text += &samples;
            }
        }
        text
    }
}

/// The format can escape only a line feed. Any other control character is spelt out, since it
/// would steer the terminal of whoever reads the page, and Prometheus refuses a NUL.
fn push_escaped(text: &mut String, value: &str) {
    for (at, c) in value.char_indices() {
        match c {
            '"' => text.push_str("\\\""),
            '\n' => text.push_str("\\n"),
            // Or two names would share a label, and Prometheus would refuse the page.
            '\\' if value[at..].starts_with("\\u{") => text.push_str("\\\\u{5c}"),
            '\\' => text.push_str("\\\\"),
            c if c.is_control() => text.extend(['\\'].into_iter().chain(c.escape_unicode())),
            c => text.push(c),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::table::{GROUP_MEMBERS, READY};
    use super::*;

    #[test]
    fn names_stay_inside_their_labels_and_apart() {
        let mut page = Page::default();
        for name in ["a\"} 1\nup{b=\"\\", "\0", "\\u{0}"] {
            page.put(GROUP_MEMBERS, &[name], 2);
            page.put_flag(READY, &[], true);
        }
        let text = page.finish();
        let samples: Vec<_> = text.lines().filter(|line| !line.starts_with('#')).collect();
        let expected = [
            "spliceway_ready 1",
            r#"spliceway_group_members{group="a\"} 1\nup{b=\"\\"} 2"#,
            r#"spliceway_group_members{group="\\u{0}"} 2"#,
            r#"spliceway_group_members{group="\\u{5c}u{0}"} 2"#,
        ];
        assert_eq!(samples[2..], expected);
    }
}
