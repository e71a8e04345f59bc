//! Fuzz targets for every parser of bytes from a client, another node or a disk.
//!
//! `scripts/fuzz` runs them under libFuzzer, and this crate's tests on seeded mutations. A target
//! repairs the checksums of its input unless that says otherwise, so that mutations get past them.

#[cfg(test)]
mod mutations;
#[path = "../../storage/tests/support/mod.rs"]
pub mod support;
mod targets;

use targets::{batches, files, nodes, requests, sasl};

const MIB: u64 = 1 << 20;

pub struct Target {
    name: &'static str,
    /// Valid inputs.
    seeds: fn() -> Vec<Vec<u8>>,
    /// True if the parser has accepted the input. Panics if it has done something wrong.
    run: fn(&[u8]) -> bool,
    /// The most that an input of up to 16 KiB may make it hold at once.
    max_bytes: u64,
}

static TARGETS: [Target; 5] = [
    Target { name: "requests", seeds: requests::seeds, run: requests::run, max_bytes: 4 * MIB },
    Target { name: "batches", seeds: batches::seeds, run: batches::run, max_bytes: 16 * MIB },
    Target { name: "sasl", seeds: sasl::seeds, run: sasl::run, max_bytes: 4 * MIB },
    Target { name: "nodes", seeds: nodes::seeds, run: nodes::run, max_bytes: 16 * MIB },
    Target { name: "files", seeds: files::seeds, run: files::run, max_bytes: 64 * MIB },
];

impl Target {
    pub fn named(name: &str) -> Option<&'static Self> {
        TARGETS.iter().find(|target| target.name == name)
    }

    pub fn seeds(&self) -> Vec<Vec<u8>> {
        (self.seeds)()
    }

    /// True if the input was accepted. Panics on a finding.
    pub fn check(&self, input: &[u8]) -> bool {
        let mut is_accepted = false;
        let held = allocation_counter::measure(|| is_accepted = (self.run)(input)).bytes_max;
        assert!(held <= self.max_bytes, "{} bytes of input took {held} of memory", input.len());
        is_accepted
    }
}
