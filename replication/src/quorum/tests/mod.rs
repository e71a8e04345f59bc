mod cluster;
mod consistency;
mod disk;
mod format;
mod lifecycle;
mod openraft_suite;

use std::fs;
use std::path::Path;

use super::frame::{self, Contents};
use super::log_file::FILE_NAME;
use super::{Committed, Quorum};
use crate::Record;
use crate::fixtures::{NODE, register};

/// A node that runs alone, and on whose broker topics can be created.
async fn open(dir: impl AsRef<Path>) -> Quorum {
    let quorum = Quorum::open(dir, None).await.unwrap();
    if quorum.image().broker(NODE).is_none() {
        commit(&quorum, register(&quorum.image(), NODE, false)).await;
    }
    quorum
}

/// Commits a record that must take effect.
async fn commit(quorum: &Quorum, record: Record) {
    let Committed { outcomes, .. } = quorum.propose(vec![record]).await.unwrap();
    assert!(matches!(outcomes[..], [Ok(_)]), "{outcomes:?}");
}

/// Restarts the quorum, which must come back with the same image.
async fn restart(quorum: Quorum, dir: impl AsRef<Path>) -> Quorum {
    let image = quorum.image();
    quorum.shutdown().await;
    let quorum = open(dir).await;
    assert!(quorum.image() == image, "the image changed over a restart");
    quorum
}

/// Takes a snapshot, and waits for the attempt to store it.
async fn snapshot(quorum: &Quorum) {
    quorum.raft.trigger().snapshot().await.unwrap();
    purged_through(quorum, quorum.image().version()).await;
}

async fn purged_through(quorum: &Quorum, index: u64) {
    let mut metrics = quorum.raft.metrics();
    metrics.wait_for(|now| now.purged.is_some_and(|last| last.index >= index)).await.unwrap();
}

fn stored(dir: impl AsRef<Path>) -> Contents {
    frame::decode_file(&fs::read(dir.as_ref().join(FILE_NAME)).unwrap()).unwrap()
}
