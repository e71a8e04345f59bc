//! Disks that tear, rot and fill up.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::Command;

use tempfile::{TempDir, tempdir};

use super::{commit, open, restart, snapshot, stored};
use crate::fixtures::{NODE, create, register, remove, set_configs, topic_id};
use crate::quorum::frame::{FORMAT_VERSION, HEADER_BYTES};
use crate::quorum::log_file::{DRAFT_NAME, FILE_NAME};
use crate::{ConfigTarget, OpenError, ProposeError, Quorum};

/// Creates the topics "a" and "b", and returns where each of the four frames ends.
async fn log_with_two_topics(dir: &TempDir) -> [usize; 4] {
    let quorum = open(dir).await;
    let (founded, registered) = (stored(dir).first_end, stored(dir).end);
    commit(&quorum, create(1, "a", 1)).await;
    let first = stored(dir).end;
    commit(&quorum, create(2, "b", 1)).await;
    quorum.shutdown().await;
    [founded, registered, first, stored(dir).end]
}

fn overwrite(dir: &TempDir, position: usize, bytes: &[u8]) {
    let file = File::options().write(true).open(dir.path().join(FILE_NAME)).unwrap();
    file.write_all_at(bytes, position as u64).unwrap();
}

#[tokio::test]
async fn a_write_torn_at_any_byte_is_dropped() {
    let dir = tempdir().unwrap();
    let [.., start, end] = log_with_two_topics(&dir).await;
    let path = dir.path().join(FILE_NAME);
    let intact = &fs::read(&path).unwrap()[..end];
    let zeroed = |lost: std::ops::Range<usize>| {
        let mut file = [intact, &[0; 512]].concat();
        file[lost].fill(0);
        file
    };
    for cut in start..end {
        for torn in [zeroed(cut..end), zeroed(start..cut), intact[..cut].to_vec()] {
            fs::write(&path, &torn).unwrap();
            let quorum = open(&dir).await;
            let survivors = if torn.starts_with(intact) { 2 } else { 1 };
            assert_eq!(quorum.image().topics().len(), survivors, "cut at {cut}");
            commit(&quorum, remove(1)).await;
            quorum.shutdown().await;
            let after = stored(&dir);
            assert_eq!((after.items.len(), after.torn), (4 + survivors + 1, 0));
        }
    }
}

#[tokio::test]
async fn damage_before_the_last_frame_is_reported_and_left_alone() {
    let dir = tempdir().unwrap();
    let [founded, registered, last_frame, end] = log_with_two_topics(&dir).await;
    let path = dir.path().join(FILE_NAME);
    let intact = &fs::read(&path).unwrap()[..end];
    for flipped in 0..last_frame {
        let mut damaged = intact.to_vec();
        damaged[flipped] ^= 0x40;
        fs::write(&path, &damaged).unwrap();

        let error = Quorum::open(&dir, None).await.err().unwrap().to_string();
        let frame =
            [0, HEADER_BYTES, founded, registered].into_iter().rfind(|start| *start <= flipped);
        let expected = format!("{} is damaged at byte {}:", path.display(), frame.unwrap());
        assert!(error.starts_with(&expected), "{error}");
        assert_eq!(fs::read(&path).unwrap(), damaged);
    }
}

#[tokio::test]
async fn a_damaged_snapshot_is_never_taken_for_a_torn_tail() {
    let dir = tempdir().unwrap();
    let quorum = open(&dir).await;
    snapshot(&quorum).await;
    quorum.shutdown().await;
    overwrite(&dir, stored(&dir).end - 1, &[0xff]);
    assert!(matches!(Quorum::open(&dir, None).await, Err(OpenError::Damaged { .. })));
}

#[tokio::test]
async fn a_newer_format_is_refused() {
    let dir = tempdir().unwrap();
    open(&dir).await.shutdown().await;
    let mut header = fs::read(dir.path().join(FILE_NAME)).unwrap()[..HEADER_BYTES - 4].to_vec();
    header[8..12].copy_from_slice(&(FORMAT_VERSION + 1).to_be_bytes());
    header.extend(crc32c::crc32c(&header).to_be_bytes());
    overwrite(&dir, 0, &header);

    let error = Quorum::open(&dir, None).await.err().unwrap().to_string();
    assert!(error.contains("format version 3") && error.contains("newer Spliceway"), "{error}");
}

#[tokio::test]
async fn a_draft_left_by_a_crash_is_discarded() {
    let dir = tempdir().unwrap();
    log_with_two_topics(&dir).await;
    fs::write(dir.path().join(DRAFT_NAME), "half a snapshot").unwrap();
    assert_eq!(open(&dir).await.image().topics().len(), 2);
    assert!(!dir.path().join(DRAFT_NAME).exists());
}

/// A small file system on a loop device, which takes root or `sudo`.
struct SmallDisk {
    mount: TempDir,
    image_dir: TempDir,
}

impl SmallDisk {
    fn new(mkfs: &str, mebibytes: u64) -> Self {
        let (mount, image_dir) = (tempdir().unwrap(), tempdir().unwrap());
        let image = image_dir.path().join("image");
        File::create(&image).unwrap().set_len(mebibytes << 20).unwrap();
        run(Command::new(mkfs).arg("-q").arg(&image));
        let disk = Self { mount, image_dir };
        disk.mount();
        disk
    }

    fn mount(&self) {
        let image = self.image_dir.path().join("image");
        run(as_root("mount").args(["-o", "loop"]).arg(image).arg(self.mount.path()));
        run(as_root("chmod").arg("777").arg(self.mount.path()));
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        _ = as_root("umount").arg("--lazy").arg(self.mount.path()).status();
    }
}

fn as_root(program: &str) -> Command {
    let is_root = rustix::process::geteuid().is_root();
    let mut command = Command::new(if is_root { "env" } else { "sudo" });
    command.arg(program);
    command
}

fn run(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
}

/// Takes every free block. A sync can give some back, so it goes on until none does.
fn fill(path: &Path) {
    let mut file = File::options().create(true).append(true).open(path).unwrap();
    for chunk in [1 << 20, 1 << 10, 1 << 10, 1 << 10].map(|length| vec![1; length]) {
        let error = std::iter::repeat_with(|| file.write_all(&chunk)).find_map(Result::err);
        assert_eq!(error.unwrap().kind(), ErrorKind::StorageFull);
        file.sync_all().unwrap();
    }
}

async fn outlast_a_full_disk(disk: SmallDisk) {
    let (dir, filler) = (disk.mount.path().join("metadata"), disk.mount.path().join("filler"));
    let quorum = open(&dir).await;
    commit(&quorum, create(0, "first", 1)).await;
    fill(&filler);

    let large = |topic| create(topic, &format!("t{topic}"), 1000);
    let mut topics = 1;
    while quorum.propose(vec![large(topics)]).await.is_ok() {
        topics += 1;
    }
    assert_eq!(quorum.propose(vec![large(topics)]).await, Err(ProposeError::DiskFull));
    snapshot(&quorum).await;

    let quorum = restart(quorum, &dir).await;
    commit(&quorum, register(&quorum.image(), NODE, false)).await;
    commit(&quorum, set_configs(ConfigTarget::Topic(topic_id(0)), "lower")).await;
    let stale = || vec![set_configs(ConfigTarget::Topic(topic_id(0)), &"x".repeat(10_000))];
    while quorum.propose(stale()).await.is_ok() {}
    assert_eq!(quorum.propose(stale()).await, Err(ProposeError::DiskFull));
    for topic in 0..topics {
        commit(&quorum, remove(topic)).await;
    }
    let quorum = restart(quorum, &dir).await;

    fs::remove_file(&filler).unwrap();
    // XFS frees blocks in the background.
    while quorum.propose(vec![large(topics)]).await == Err(ProposeError::DiskFull) {}
    assert_eq!(quorum.image().topics().len(), 1);
    restart(quorum, &dir).await.shutdown().await;
}

#[tokio::test]
async fn a_full_ext4_disk_refuses_growth_and_still_records_removals() {
    outlast_a_full_disk(SmallDisk::new("mkfs.ext4", 16)).await;
}

#[tokio::test]
async fn a_full_xfs_disk_refuses_growth_and_still_records_removals() {
    outlast_a_full_disk(SmallDisk::new("mkfs.xfs", 300)).await;
}

#[tokio::test]
async fn a_power_loss_is_fatal_and_keeps_all_that_was_committed() {
    let disk = SmallDisk::new("mkfs.xfs", 300);
    let dir = disk.mount.path().join("data/metadata");
    for round in 0..3 {
        let quorum = open(&dir).await;
        if round == 1 {
            snapshot(&quorum).await;
        }
        commit(&quorum, create(round, &format!("t{round}"), 1)).await;
        let image = quorum.image();
        assert_eq!(image.topics().len(), round as usize + 1);

        run(as_root("xfs_io").args(["-x", "-c", "shutdown"]).arg(disk.mount.path()));
        assert_eq!(quorum.propose(vec![remove(round)]).await, Err(ProposeError::Stopped));
        assert!(quorum.failed().await.to_string().contains("Input/output error"));
        quorum.shutdown().await;
        run(as_root("umount").arg(disk.mount.path()));
        disk.mount();

        let quorum = open(&dir).await;
        assert_eq!(quorum.image(), image);
        quorum.shutdown().await;
    }
}
