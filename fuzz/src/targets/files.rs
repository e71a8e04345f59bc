//! The files that a start reads: a data directory with one partition, or the metadata log. The
//! first byte is a set of the options below.
//!
//! A directory is a list of files, each a separator, its name, a newline and its content. The
//! names of those outside the partition start with a slash.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use spliceway_protocol::BrokerId;
use spliceway_replication::{OpenError, Quorum, fuzzing};
use spliceway_storage::disk::Disk;
use spliceway_storage::inspect;

use super::{log, metadata, split, tagged};
use crate::support::{DATA_DIR, Owner, SimDisk, batch};

const METADATA_LOG: u8 = 1;
/// Checksums are left as they are.
const UNSEALED: u8 = 2;
const COMPACTED: u8 = 4;
/// The directory goes to `spliceway log`, and not to a broker.
const INSPECTED: u8 = 8;

const SEPARATOR: &[u8] = b"\n==>";

/// For a start that hangs under a test, where no fuzzer is watching.
const PATIENCE: Duration = Duration::from_secs(60);

pub fn run(input: &[u8]) -> bool {
    let Some((&options, bytes)) = input.split_first() else { return false };
    let seals = options & UNSEALED == 0;
    if options & METADATA_LOG != 0 {
        return start_quorum(&if seals { fuzzing::with_true_crcs(bytes) } else { bytes.into() });
    }
    let (disk, paths) = unpack(bytes, seals);
    if options & INSPECTED != 0 {
        let disk: Arc<dyn Disk> = Arc::new(disk);
        for path in &paths {
            let _damage: spliceway_storage::Result<_> =
                inspect::dump(&disk, path, true, |_| Ok(()));
        }
        return inspect::verify(&disk, DATA_DIR.as_ref(), drop).is_ok();
    }
    let opened = Owner::open(&disk, log::config(options & COMPACTED != 0), log::NOW_MS);
    let claim = |owner: Owner| owner.dir.claim(log::CLUSTER, BrokerId(1), None).map(|()| owner);
    opened.and_then(claim).map(log::exercise).is_ok()
}

fn start_quorum(file: &[u8]) -> bool {
    if !fuzzing::is_safe_to_start(file) {
        return false;
    }
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join(fuzzing::LOG_NAME), file).unwrap();
    let start = async {
        let quorum = match Quorum::open(dir.path(), None).await {
            Ok(quorum) => quorum,
            Err(OpenError::Fatal(error)) => panic!("the damage was not named: {error}"),
            Err(_) => return false,
        };
        metadata::exercise((*quorum.image()).clone(), &[], None);
        quorum.propose(metadata::history()).await.unwrap();
        quorum.shutdown().await;
        true
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async { tokio::time::timeout(PATIENCE, start).await.expect("it starts") })
}

fn unpack(bytes: &[u8], seals: bool) -> (SimDisk, Vec<PathBuf>) {
    let disk = SimDisk::default();
    disk.create_dir_all(&Owner::path("")).unwrap();
    let files = split(bytes, SEPARATOR).filter_map(|file| {
        let (name, content) = file.split_at(file.iter().position(|&byte| byte == b'\n')?);
        let (name, content) = (str::from_utf8(name).ok()?, &content[1..]);
        let path = path_of(name)?;
        disk.set_content(
            &path,
            &if seals { with_true_crcs(name, content) } else { content.into() },
        );
        Some(path)
    });
    let paths = files.collect();
    (disk, paths)
}

fn path_of(name: &str) -> Option<PathBuf> {
    let (dir, name) = match name.strip_prefix('/') {
        Some(name) => (DATA_DIR.into(), name),
        None => (Owner::path(""), name),
    };
    let is_plain = Path::new(name).file_name().is_some_and(|plain| plain == name);
    (is_plain && name != Owner::partition().to_string()).then(|| dir.join(name))
}

fn with_true_crcs(name: &str, content: &[u8]) -> Vec<u8> {
    match content.split_at_checked(6) {
        _ if name.contains(".log") => log::with_true_crcs(content),
        Some((head, rest)) if name.contains(".snapshot") => {
            [&head[..2], &crc32c::crc32c(rest).to_be_bytes(), rest].concat()
        }
        _ => content.into(),
    }
}

fn pack(disk: &SimDisk) -> Vec<u8> {
    let mut bytes = Vec::new();
    for (dir, prefix) in [(DATA_DIR.into(), "/"), (Owner::path(""), "")] {
        for name in disk.names(&dir).iter().filter(|name| !name.starts_with('.')) {
            if let Some(content) = disk.content(&dir.join(name)) {
                bytes
                    .extend([SEPARATOR, format!("{prefix}{name}\n").as_bytes(), &content].concat());
            }
        }
    }
    bytes
}

pub fn seeds() -> Vec<Vec<u8>> {
    let mut owner = log::sample();
    let stopped = pack(&owner.disk);
    let mut seeds = [0, UNSEALED, COMPACTED, INSPECTED].map(|it| tagged(it, &stopped)).to_vec();
    owner.append_all((0..9).map(|time| batch(400 + time, "e", Some("unsynced")))).unwrap();
    seeds.extend([0, COMPACTED].map(|options| tagged(options, pack(&owner.disk))));
    // Killed at every few steps of a compaction, and once after it.
    for operations in (1..).step_by(7) {
        let mut owner = log::sample();
        owner.disk.kill_after(operations);
        let is_done = log::clean(&mut owner).is_ok() && owner.checkpoint().is_ok();
        seeds.push(tagged(COMPACTED, pack(&owner.disk)));
        if is_done {
            break;
        }
    }
    for file in fuzzing::sample_logs(&metadata::history()) {
        seeds.extend([METADATA_LOG, METADATA_LOG | UNSEALED].map(|it| tagged(it, &file)));
    }
    seeds
}
