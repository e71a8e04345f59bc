//! Where Spliceway differs from Kafka on purpose. `docs/compatibility.md` lists the same.

/// Each pattern matches whole lines of the report, with `*` for any text.
const INTENDED: &[&str] = &[];

pub fn covers(mismatch: &str) -> bool {
    INTENDED.iter().any(|pattern| matches(pattern, mismatch))
}

/// The patterns that excuse nothing any more.
pub fn unseen<'a>(
    mismatches: impl Iterator<Item = &'a String> + Clone,
) -> impl Iterator<Item = &'static str> {
    let unseen = move |pattern: &&str| !mismatches.clone().any(|line| matches(pattern, line));
    INTENDED.iter().copied().filter(unseen)
}

fn matches(pattern: &str, text: &str) -> bool {
    let Some((start, pattern)) = pattern.split_once('*') else { return pattern == text };
    let Some(text) = text.strip_prefix(start) else { return false };
    (0..=text.len()).filter_map(|skipped| text.get(skipped..)).any(|rest| matches(pattern, rest))
}
