//! The limits of the process and of the kernel. The broker raises its soft limits to the hard ones.

use indicatif::HumanBytes;
use rustix::process::{Resource, getrlimit};

use super::{Check, Finding, read_number};
use crate::server::host::{MEMLOCK_ADVICE, MIN_MEMLOCK_BYTES, min_descriptors};
use crate::settings::Settings;

/// Leaves room for about 25,000 connections and 16,000 open segments.
const AMPLE_DESCRIPTORS: u64 = 65_536;

/// The kernel's default, which is several times the indexes that the broker maps at once.
const AMPLE_MAPS: u64 = 65_530;

pub(super) fn descriptors(shards: usize) -> Finding {
    let check = Check("descriptors");
    let Some(limit) = getrlimit(Resource::Nofile).maximum else { return check.ok("unlimited") };
    let advice = format!(
        "raise the hard limit to {AMPLE_DESCRIPTORS} or more, with LimitNOFILE= in a systemd unit, \
         `--ulimit nofile=` in Docker, or /etc/security/limits.conf"
    );
    match min_descriptors(shards) as u64 {
        needed if limit < needed => check.fail(format!("{limit}, of {needed} to start"), advice),
        _ if limit < AMPLE_DESCRIPTORS => check.warn(limit.to_string(), advice),
        _ => check.ok(limit.to_string()),
    }
}

pub(super) fn memlock() -> Finding {
    let check = Check("memlock");
    match getrlimit(Resource::Memlock).maximum {
        None => check.ok("unlimited"),
        Some(limit) if limit >= MIN_MEMLOCK_BYTES => check.ok(HumanBytes(limit).to_string()),
        Some(limit) => {
            let found =
                format!("{}, of {} to start", HumanBytes(limit), HumanBytes(MIN_MEMLOCK_BYTES));
            check.fail(found, MEMLOCK_ADVICE)
        }
    }
}

pub(super) fn maps() -> Finding {
    let check = Check("maps");
    let Some(limit) = read_number("/proc/sys/vm/max_map_count") else { return check.ok("unknown") };
    let found = format!("vm.max_map_count is {limit}");
    match limit {
        AMPLE_MAPS.. => check.ok(found),
        _ => check.warn(found, format!("set `sysctl vm.max_map_count={AMPLE_MAPS}`")),
    }
}

pub(super) fn pipes(settings: &Settings, shards: usize) -> Finding {
    // Followers have pipes of their own.
    let pools = if settings.voters.is_some() { 2 * shards } else { shards };
    let max_bytes = read_number("/proc/sys/fs/pipe-max-size");
    let ration = read_number("/proc/sys/fs/pipe-user-pages-soft").filter(|pages| *pages > 0);
    let (count, bytes) = (pools * settings.io_pipes_per_shard, settings.io_pipe_bytes);
    judge_pipes(count as u64, bytes as u64, max_bytes, ration)
}

fn judge_pipes(count: u64, bytes: u64, max_bytes: Option<u64>, ration: Option<u64>) -> Finding {
    let (check, found) = (Check("pipes"), format!("up to {count} of {}", HumanBytes(bytes)));
    let pages = count * bytes.next_power_of_two() / rustix::param::page_size() as u64;
    let too_small = |setting: &str, value: u64| {
        let advice = format!("smaller pipes slow fetches down: set `sysctl {setting}={value}`");
        check.warn(format!("{found}, which is more than {setting} allows"), advice)
    };
    match (max_bytes, ration) {
        (Some(max), _) if count > 0 && max < bytes => too_small("fs.pipe-max-size", bytes),
        // The user's other processes need some too.
        (_, Some(ration)) if ration <= pages => too_small("fs.pipe-user-pages-soft", 2 * pages),
        _ => check.ok(found),
    }
}

#[test]
fn pipes_are_judged_by_size_and_by_ration() {
    let (mib, pages) = (1 << 20, |bytes| Some(bytes / rustix::param::page_size() as u64));
    let advice = |count, bytes| judge_pipes(count, bytes, Some(mib), pages(64 * mib)).advice;
    assert_eq!(advice(32, mib), None);
    assert!(advice(2, 4 * mib).unwrap().contains("fs.pipe-max-size=4194304"));
    assert!(advice(128, mib).unwrap().contains("fs.pipe-user-pages-soft="));
}
