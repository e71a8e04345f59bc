//! Sizes and times on the command line, and figures in reports.

use std::time::Duration;

pub const KIB: usize = 1 << 10;
pub const MIB: usize = 1 << 20;
/// Rates are decimal.
pub const MB: f64 = 1e6;

pub fn parse_size(text: &str) -> Result<usize, String> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let scale = match unit {
        "" | "B" => Some(1),
        "KiB" => Some(KIB),
        "MiB" => Some(MIB),
        "GiB" => Some(KIB * MIB),
        _ => None,
    };
    let size = scale.and_then(|scale| number.parse::<usize>().ok()?.checked_mul(scale));
    size.ok_or_else(|| "expected a size such as 100, 16KiB, 1MiB or 2GiB".into())
}

pub fn parse_positive(text: &str) -> Result<f64, String> {
    let number = text.parse().ok().filter(|number| (1e-3..=1e9).contains(number));
    number.ok_or_else(|| "expected a number from 0.001 to 1000000000".into())
}

pub fn parse_seconds(text: &str) -> Result<Duration, String> {
    parse_positive(text).map(Duration::from_secs_f64)
}

pub fn parse_count(text: &str) -> Result<usize, String> {
    const MAX: usize = 1_000_000;
    let count = text.parse().ok().filter(|count| (1..=MAX).contains(count));
    count.ok_or_else(|| format!("expected a whole number from 1 to {MAX}"))
}

/// At least three significant digits, with thousands separated.
pub fn figure(value: f64) -> String {
    if !value.is_normal() {
        return value.to_string();
    }
    if value < 999.5 {
        let decimals = (2.0 - value.abs().log10().floor()).max(0.0) as usize;
        return format!("{value:.decimals$}");
    }
    let mut digits = format!("{value:.0}");
    for at in (1..digits.len()).rev().skip(2).step_by(3) {
        digits.insert(at, ',');
    }
    digits
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_take_binary_units() {
        assert_eq!(parse_size("100"), Ok(100));
        assert_eq!(parse_size("16KiB"), Ok(16_384));
        for bad in ["", "KiB", "1kb", "-1", "99999999999999GiB"] {
            assert!(parse_size(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn figures_keep_three_digits() {
        let shown = [0.0, 0.01234, 1.5, 42.42, 999.7, 123_456.0, 1_234_567.0].map(figure);
        assert_eq!(shown, ["0", "0.0123", "1.50", "42.4", "1,000", "123,456", "1,234,567"]);
    }
}
