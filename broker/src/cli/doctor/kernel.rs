//! The kernel and its io_uring.

use std::io;

use io_uring::IoUring;

use super::{Check, Finding};
use crate::server::host::ring_advice;
use crate::settings::Settings;

/// The first in which a ring's workers can be limited.
const MIN_VERSION: (u32, u32) = (5, 15);

pub(super) fn version() -> Finding {
    judge_version(&rustix::system::uname().release().to_string_lossy())
}

fn judge_version(release: &str) -> Finding {
    let (check, found) = (Check("kernel"), format!("Linux {release}"));
    let mut numbers = release.split(|c: char| !c.is_ascii_digit()).flat_map(str::parse);
    match numbers.next().zip(numbers.next()) {
        // Distributions bring io_uring to older kernels, so the ring itself has the last word.
        Some(version) if version < MIN_VERSION => check.warn(found, "use Linux 5.15 or later"),
        _ => check.ok(found),
    }
}

pub(super) fn io_uring(settings: &Settings) -> Finding {
    let check = Check("io_uring");
    match try_ring(settings.io_ring_depth) {
        Ok(()) => check.ok("available"),
        Err(error) => check.fail(format!("cannot be used: {error}"), ring_advice(&error)),
    }
}

/// Makes each of the three system calls, since a seccomp profile names them one by one.
fn try_ring(depth: u32) -> io::Result<()> {
    let ring = IoUring::new(depth)?;
    ring.submitter().register_iowq_max_workers(&mut [0; 2])?;
    ring.submit().map(drop)
}

#[test]
fn versions_are_compared_as_numbers() {
    use super::Status::{Ok, Warning};
    let releases = ["5.4.0-150-generic", "5.14.0-427.el9.x86_64", "5.15.0", "6.1-rc1", "10.0"];
    assert_eq!(releases.map(|it| judge_version(it).status), [Warning, Warning, Ok, Ok, Ok]);
}
