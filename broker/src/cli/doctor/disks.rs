//! The file system of a data directory.

use std::io;
use std::path::{self, Path};

use indicatif::HumanBytes;
use rustix::fs::{self, Access};

use super::{Check, Finding};

const CHECK: Check = Check("directory");

/// Below this share of free space there is a warning.
const MIN_FREE_PERCENT: u64 = 10;

const USE_LOCAL: &str = "use XFS or ext4 on a local disk";
const IN_MEMORY: &str = "the data is lost at a reboot";
const REMOTE: &str = "syncs, locks and reads from the page cache may not work as on a local disk";

/// By the numbers of statfs(2): a name, and what is wrong with it.
const FILE_SYSTEMS: &[(u32, &str, Option<&str>)] = &[
    (0x5846_5342, "XFS", None),
    (0xef53, "ext4", None),
    (0x0102_1994, "tmpfs", Some(IN_MEMORY)),
    (0x8584_58f6, "ramfs", Some(IN_MEMORY)),
    (0x794c_7630, "overlayfs", Some("the data goes with the container unless it is on a volume")),
    (0x6969, "NFS", Some(REMOTE)),
    (0xff53_4d42, "CIFS", Some(REMOTE)),
    (0xfe53_4d42, "SMB", Some(REMOTE)),
    (0x0102_1997, "9p", Some(REMOTE)),
    (0x6573_5546, "FUSE", Some(REMOTE)),
    (0x9123_683e, "Btrfs", Some(UNTESTED)),
    (0x2fc1_2fc1, "ZFS", Some(UNTESTED)),
];
const UNTESTED: &str = "Spliceway is not tested on it";

pub(super) fn examine(dir: &Path) -> Vec<Finding> {
    findings(dir).unwrap_or_else(|error| {
        let advice = "create it for the broker's user, or choose another with --data-dir";
        vec![CHECK.fail(format!("{} cannot be written: {error}", dir.display()), advice)]
    })
}

fn findings(dir: &Path) -> io::Result<Vec<Finding>> {
    // The broker creates what is missing.
    let full = path::absolute(dir)?;
    let nearest = full.ancestors().find(|path| path.exists()).unwrap_or(&full);
    if !nearest.is_dir() {
        return Err(io::ErrorKind::NotADirectory.into());
    }
    fs::access(nearest, Access::WRITE_OK | Access::EXEC_OK)?;
    let (kind, space, name) = (fs::statfs(nearest)?.f_type, fs::statvfs(nearest)?, dir.display());
    let mut findings = vec![judge_type(dir, kind as u32)];

    let (free, size) = (space.f_bavail * space.f_frsize, space.f_blocks * space.f_frsize);
    let found = format!("{name} has {} free of {}", HumanBytes(free), HumanBytes(size));
    findings.push(match free < size / 100 * MIN_FREE_PERCENT {
        true => CHECK.warn(found, "a full disk pauses writes: add space, or shorten retention"),
        false => CHECK.ok(found),
    });
    if full.starts_with("/tmp") || full.starts_with("/var/tmp") {
        let advice = "old files there get deleted: use a place such as /var/lib/spliceway";
        findings.push(CHECK.warn(format!("{name} is in a temporary directory"), advice));
    }
    Ok(findings)
}

fn judge_type(dir: &Path, kind: u32) -> Finding {
    let known = FILE_SYSTEMS.iter().find(|(magic, ..)| *magic == kind);
    let (name, flaw) = known.map_or(("an unknown file system", Some(UNTESTED)), |it| (it.1, it.2));
    let found = format!("{} is on {name}", dir.display());
    match flaw {
        Some(flaw) => CHECK.warn(found, format!("{flaw}: {USE_LOCAL}")),
        None => CHECK.ok(found),
    }
}
