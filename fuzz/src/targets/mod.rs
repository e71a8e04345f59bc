//! Each target has `seeds` and `run`. An input's first byte says what the rest is.

pub mod batches;
pub mod files;
mod log;
mod metadata;
pub mod nodes;
pub mod requests;
pub mod sasl;

fn tagged(tag: u8, bytes: impl AsRef<[u8]>) -> Vec<u8> {
    [&[tag], bytes.as_ref()].concat()
}

/// The parts of `bytes` between separators. Unlike lengths, those survive insertions.
fn split<'a>(bytes: &'a [u8], separator: &[u8]) -> impl Iterator<Item = &'a [u8]> {
    let mut rest = Some(bytes);
    std::iter::from_fn(move || {
        let bytes = rest?;
        let end = bytes.windows(separator.len()).position(|window| window == separator);
        rest = end.map(|end| &bytes[end + separator.len()..]);
        Some(&bytes[..end.unwrap_or(bytes.len())])
    })
}
