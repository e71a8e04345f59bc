//! What the broker needs of its host, checked before anything is written.

use std::io;

use anyhow::{Context, Result, anyhow, bail};
use rustix::io::Errno;
use rustix::process::{self, Resource, Rlimit};
use rustix::thread::{self, CpuSet};

use crate::settings::Settings;

/// Rings count as locked memory.
pub const MIN_MEMLOCK_BYTES: u64 = 512 << 10;

/// Descriptors for the process and for each shard, before any file or connection.
const MIN_DESCRIPTORS: usize = 32;
const MIN_DESCRIPTORS_PER_SHARD: usize = 12;

pub const MEMLOCK_ADVICE: &str = "raise it with `ulimit -l`, LimitMEMLOCK= in a systemd unit, or \
    `--ulimit memlock=-1` in Docker";

pub struct Host {
    pub cores: Vec<usize>,
    pub core_set: CpuSet,
    pub shards: usize,
    pub max_open_files: usize,
    pub max_connections: usize,
}

impl Host {
    /// Raises the soft limits, and confines this thread, and so all that it starts, to the cores.
    pub fn prepare(settings: &Settings) -> Result<Self> {
        let memlock = raise(Resource::Memlock);
        if memlock < MIN_MEMLOCK_BYTES {
            let (have, need) = (memlock >> 10, MIN_MEMLOCK_BYTES >> 10);
            bail!(
                "the memlock limit is {have} KiB, and io_uring needs at least {need} KiB: {MEMLOCK_ADVICE}"
            );
        }
        io_uring::IoUring::new(2).map_err(explain_ring_failure)?;

        let allowed = allowed_cores()?;
        let cores = settings.cores.clone().unwrap_or_else(|| allowed.clone());
        if let Some(core) = cores.iter().find(|core| !allowed.contains(core)) {
            bail!(
                "--cores names core {core}, and this process may use only {}",
                describe(&allowed)
            );
        }
        let mut core_set = CpuSet::new();
        cores.iter().for_each(|&core| core_set.set(core));
        thread::sched_setaffinity(None, &core_set)
            .context("cannot move to the cores of --cores")?;
        let descriptors = raise(Resource::Nofile).min(1 << 24) as usize;
        let shards = settings.shards.unwrap_or(cores.len());
        let needed = min_descriptors(shards);
        if descriptors < needed {
            bail!(
                "the descriptor limit is {descriptors}, and {shards} shard(s) need at least {needed}: raise it with `ulimit -n`"
            );
        }
        let (max_open_files, max_connections) = share_descriptors(settings, descriptors, needed);
        Ok(Self { cores, core_set, shards, max_open_files, max_connections })
    }
}

/// The limits on open files and on connections. Whatever is asked for, neither may take the
/// descriptors of the other, or those that pipes, other nodes and passing work need.
fn share_descriptors(settings: &Settings, descriptors: usize, reserved: usize) -> (usize, usize) {
    let limit = |key: &str, asked: Option<usize>, usual: usize, most: usize| {
        let granted = asked.map_or(usual, |asked| asked.min(most.max(usual)));
        if asked.is_some_and(|asked| asked > granted) {
            tracing::warn!(
                "{key} is lowered to {granted}, since the descriptor limit is {descriptors}: raise that with `ulimit -n`"
            );
        }
        granted
    };
    let spare = (descriptors - descriptors / 10).saturating_sub(reserved);
    let usual_connections = descriptors / 5 * 2;
    let least_connections = settings.max_connections.unwrap_or(usize::MAX).min(usual_connections);
    let most_files = spare.saturating_sub(least_connections);
    let files =
        limit("log.max.open.files", settings.log_max_open_files, descriptors / 4, most_files);
    let most_connections = spare.saturating_sub(files);
    (files, limit("max.connections", settings.max_connections, usual_connections, most_connections))
}

pub fn allowed_cores() -> Result<Vec<usize>> {
    let allowed =
        thread::sched_getaffinity(None).context("cannot learn which cores are allowed")?;
    Ok((0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core)).collect())
}

pub fn min_descriptors(shards: usize) -> usize {
    MIN_DESCRIPTORS + shards * MIN_DESCRIPTORS_PER_SHARD
}

/// Raises a soft limit to the hard one, and returns the limit that then holds.
fn raise(resource: Resource) -> u64 {
    let maximum = process::getrlimit(resource).maximum;
    let _kept_if_refused = process::setrlimit(resource, Rlimit { current: maximum, maximum });
    process::getrlimit(resource).current.unwrap_or(u64::MAX)
}

pub fn explain_ring_failure(error: io::Error) -> anyhow::Error {
    anyhow!("cannot use io_uring ({error}): {}", ring_advice(&error))
}

pub fn ring_advice(error: &io::Error) -> String {
    match Errno::from_io_error(error) {
        Some(Errno::PERM | Errno::ACCESS | Errno::NOSYS) => {
            "it is blocked or missing. In a container, use a seccomp profile that allows \
             io_uring_setup, io_uring_enter and io_uring_register. On a host, set \
             `sysctl kernel.io_uring_disabled=0`"
                .into()
        }
        Some(Errno::NOMEM) => format!(
            "the memlock limit, which all processes of a user share, is too low for this many shards and this io.ring.depth: {MEMLOCK_ADVICE}"
        ),
        Some(Errno::MFILE) => "the descriptor limit is too low: raise it with `ulimit -n`".into(),
        _ => "Spliceway needs Linux 5.15 or later".into(),
    }
}

/// Writes cores as `--cores` takes them.
pub fn describe(cores: &[usize]) -> String {
    let runs = cores.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    runs.collect::<Vec<_>>().join(",")
}
