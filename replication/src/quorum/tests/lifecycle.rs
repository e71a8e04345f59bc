//! Starting, committing, compacting and stopping.

use std::fs;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};

use openraft::storage::{RaftLogStorage, RaftStateMachine};
use openraft::{LeaderId, Snapshot};
use spliceway_protocol::{BrokerId, Uuid};
use tempfile::tempdir;

use super::{commit, open, purged_through, restart, snapshot, stored};
use crate::fixtures::{NODE, create, register, remove, set_configs, topic_id};
use crate::quorum::MAX_ENTRIES_PER_SNAPSHOT;
use crate::quorum::log_file::DRAFT_NAME;
use crate::quorum::proposer::MAX_PROPOSAL_BYTES;
use crate::quorum::state_machine::StateMachine;
use crate::quorum::store::Store;
use crate::quorum::types::{self, Item, LogId};
use crate::{ConfigTarget, OpenError, Outcome, ProposeError, Quorum, Record, Rejection};

#[tokio::test]
async fn the_first_start_founds_a_cluster_that_later_starts_keep() {
    let root = tempdir().unwrap();
    let dir = root.path().join("data/metadata");
    let quorum = Quorum::open(&dir, Some(BrokerId(7))).await.unwrap();
    let directory_id = quorum.directory_id();
    assert_ne!(quorum.image().cluster_id(), Uuid::ZERO);

    commit(&quorum, register(&quorum.image(), NODE, false)).await;
    let quorum = restart(quorum, &dir).await;
    assert_eq!((quorum.node_id(), quorum.directory_id()), (BrokerId(7), directory_id));
    quorum.shutdown().await;

    let error = Quorum::open(&dir, Some(BrokerId(8))).await.err().unwrap();
    assert!(error.to_string().contains("belongs to node 7, not node 8"), "{error}");

    let other = open(root.path().join("other")).await;
    assert_eq!(other.node_id(), BrokerId(1));
    assert_ne!(other.directory_id(), directory_id);
    assert_ne!(other.image().cluster_id(), quorum.image().cluster_id());
}

#[tokio::test]
async fn a_directory_serves_one_quorum_at_a_time() {
    let dir = tempdir().unwrap();
    let _first = open(&dir).await;
    assert!(matches!(Quorum::open(&dir, None).await, Err(OpenError::InUse { .. })));
}

#[tokio::test]
async fn a_proposal_is_one_entry_and_is_published_before_it_returns() {
    let dir = tempdir().unwrap();
    let quorum = open(&dir).await;
    let mut images = quorum.images();
    let before = images.borrow_and_update().version();

    let records = vec![create(1, "a", 1), create(2, "a", 1), create(3, "b", 1)];
    let committed = quorum.propose(records).await.unwrap();

    let applied = || Ok(Outcome::Applied);
    assert_eq!(committed.outcomes, [applied(), Err(Rejection::TopicExists), applied()]);
    assert_eq!(committed.version, before + 1);
    assert!(images.has_changed().unwrap());
    assert_eq!(images.borrow().version(), committed.version);
    assert_eq!(images.borrow().topics().len(), 2);
}

#[tokio::test]
async fn a_thread_without_tokio_can_propose_and_shut_down() {
    struct Unpark(Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }

    let dir = tempdir().unwrap();
    let quorum = open(&dir).await;
    let (handle, (done, finished)) = (quorum.clone(), tokio::sync::oneshot::channel());
    thread::spawn(move || {
        let mut work = pin!(async {
            commit(&handle, create(1, "t", 1)).await;
            handle.shutdown().await;
        });
        let waker = Waker::from(Arc::new(Unpark(thread::current())));
        while work.as_mut().poll(&mut Context::from_waker(&waker)).is_pending() {
            thread::park();
        }
        done.send(()).unwrap();
    });
    finished.await.unwrap();
    assert!(quorum.image().topic("t").is_some());
}

#[tokio::test]
async fn a_shutdown_refuses_proposals_and_is_no_failure() {
    let dir = tempdir().unwrap();
    let quorum = open(&dir).await;
    quorum.shutdown().await;
    assert_eq!(quorum.propose(vec![create(1, "t", 1)]).await, Err(ProposeError::Stopped));
    let failed = pin!(quorum.failed()).poll(&mut Context::from_waker(Waker::noop()));
    assert_eq!(failed, Poll::Pending);
}

#[tokio::test]
async fn a_failed_write_is_fatal() {
    let dir = tempdir().unwrap();
    let quorum = open(&dir).await;
    quorum.store.close().await;
    assert!(quorum.raft.client_write([create(1, "t", 1)].into()).await.is_err());
    assert!(quorum.failed().await.to_string().contains("the log is closed"));
    assert!(quorum.image().topic("t").is_none());
}

#[tokio::test]
async fn an_oversized_proposal_is_refused() {
    let dir = tempdir().unwrap();
    let quorum = open(&dir).await;
    let record = set_configs(ConfigTarget::Cluster, &"x".repeat(MAX_PROPOSAL_BYTES as usize));
    assert_eq!(quorum.propose(vec![record]).await, Err(ProposeError::TooLarge));
    commit(&quorum, create(1, "t", 1)).await;
}

#[tokio::test]
async fn everything_survives_a_restart_from_entries_and_from_a_snapshot() {
    let dir = tempdir().unwrap();
    let quorum = open(&dir).await;
    for record in [
        create(1, "kept", 3),
        create(2, "gone", 1),
        remove(2),
        set_configs(ConfigTarget::Cluster, "a"),
        set_configs(ConfigTarget::Broker(NODE), "b"),
        set_configs(ConfigTarget::Topic(topic_id(1)), "c"),
        Record::AllocateProducerIds { count: 1000 },
        register(&quorum.image(), NODE, false),
    ] {
        commit(&quorum, record).await;
    }
    let quorum = restart(quorum, &dir).await;

    snapshot(&quorum).await;
    assert!(matches!(stored(&dir).items[..], [Item::Snapshot(_), Item::Vote(_)]));
    let quorum = restart(quorum, &dir).await;

    commit(&quorum, create(3, "later", 1)).await;
    let image = restart(quorum, &dir).await.image();
    assert!(image.was_removed(topic_id(2)));
    assert_eq!(image.partition_count(), 4);
}

#[tokio::test]
async fn many_entries_bring_a_snapshot() {
    let dir = tempdir().unwrap();
    let quorum = open(&dir).await;
    for _ in 0..MAX_ENTRIES_PER_SNAPSHOT + 10 {
        commit(&quorum, Record::AllocateProducerIds { count: 1 }).await;
    }
    purged_through(&quorum, 1).await;
    assert!(stored(&dir).items.len() < 20);
    restart(quorum, &dir).await;
}

#[tokio::test]
async fn large_entries_bring_a_snapshot() {
    let dir = tempdir().unwrap();
    let quorum = open(&dir).await;
    for topic in 0..40 {
        commit(&quorum, create(topic, &"x".repeat(200_000), 1)).await;
        commit(&quorum, remove(topic)).await;
    }
    purged_through(&quorum, 60).await;
    assert!(stored(&dir).end < 3_000_000);
    restart(quorum, &dir).await;
}

#[tokio::test]
async fn a_snapshot_that_cannot_be_written_loses_nothing() {
    let dir = tempdir().unwrap();
    let quorum = open(&dir).await;
    let obstacle = dir.path().join(DRAFT_NAME);
    fs::create_dir(&obstacle).unwrap();
    commit(&quorum, create(1, "before", 1)).await;
    snapshot(&quorum).await;
    commit(&quorum, create(2, "after", 1)).await;
    assert!(matches!(stored(&dir).items[0], Item::Entry(_)));

    fs::remove_dir(&obstacle).unwrap();
    let quorum = restart(quorum, &dir).await;
    snapshot(&quorum).await;
    assert_eq!(stored(&dir).items.len(), 2);
}

#[tokio::test]
async fn a_followers_truncation_and_installed_snapshot_survive_a_restart() {
    let dir = tempdir().unwrap();
    let reopen = async |store: Store| {
        store.close().await;
        Store::open(dir.path().into(), None, true).await.unwrap()
    };
    let mut store = Store::open(dir.path().into(), None, true).await.unwrap();
    let founding = store.state().last_log_id().unwrap();
    store.truncate(founding).await.unwrap();
    let mut store = reopen(store).await;
    assert_eq!(store.state().last_log_id(), Some(LogId::default()));

    let last = LogId::new(LeaderId::new(5, 2.into()), 100);
    let members = types::Membership::new(vec![[store.member()].into()], ());
    let membership = types::StoredMembership::new(Some(LogId::default()), members);
    let mut sent = types::Snapshot { last_applied: Some(last), membership, ..Default::default() };
    sent.image.version = last.index;
    sent.image.apply(&register(&sent.image, NODE, false)).unwrap();
    sent.image.apply(&create(1, "t", 1)).unwrap();
    let Snapshot { meta, snapshot: image } = sent.clone().into();
    store.save_vote(&types::Vote::new_committed(5, 2.into())).await.unwrap();
    store.purge(last).await.unwrap();
    StateMachine::new(store.clone()).install_snapshot(&meta, image).await.unwrap();

    let store = reopen(store).await;
    let state = store.state();
    assert_eq!((state.snapshot.as_ref(), state.last_log_id()), (Some(&sent), Some(last)));
}
