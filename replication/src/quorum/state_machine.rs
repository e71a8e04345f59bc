//! The [`Image`] as openraft's state machine.

use std::sync::Arc;

use openraft::storage::RaftStateMachine;
use openraft::{BasicNode, RaftSnapshotBuilder, SnapshotMeta};
use tokio::sync::watch;

use super::Committed;
use super::store::Store;
use super::types::{
    Entry, Item, LogId, MemberId, Payload, Snapshot, StorageResult, StoredMembership, Types,
};
use crate::Image;

pub(super) struct StateMachine {
    store: Store,
    current: Snapshot,
    images: watch::Sender<Arc<Image>>,
}

impl StateMachine {
    pub fn new(store: Store) -> Self {
        let current = store.state().snapshot.clone().unwrap_or_default();
        let images = watch::Sender::new(Arc::new(current.image.clone()));
        Self { store, current, images }
    }

    pub fn images(&self) -> watch::Receiver<Arc<Image>> {
        self.images.subscribe()
    }

    fn apply_entry(&mut self, Entry { log_id, payload }: Entry) -> Committed {
        let Snapshot { last_applied, membership, image } = &mut self.current;
        *last_applied = Some(log_id);
        image.version = log_id.index;
        let mut outcomes = Vec::new();
        match payload {
            Payload::Blank => {}
            Payload::Normal(records) => outcomes.extend(records.iter().map(|r| image.apply(r))),
            Payload::Membership(new) => *membership = StoredMembership::new(Some(log_id), new),
        }
        Committed { version: image.version, outcomes }
    }

    fn publish(&self) {
        self.images.send_replace(Arc::new(self.current.image.clone()));
    }
}

impl RaftStateMachine<Types> for StateMachine {
    type SnapshotBuilder = SnapshotBuilder;

    async fn applied_state(&mut self) -> StorageResult<(Option<LogId>, StoredMembership)> {
        Ok((self.current.last_applied, self.current.membership.clone()))
    }

    async fn apply<I>(&mut self, entries: I) -> StorageResult<Vec<Committed>>
    where
        I: IntoIterator<Item = Entry> + Send,
    {
        let results = entries.into_iter().map(|entry| self.apply_entry(entry)).collect();
        self.publish();
        Ok(results)
    }

    async fn get_snapshot_builder(&mut self) -> SnapshotBuilder {
        SnapshotBuilder { store: self.store.clone(), snapshot: self.current.clone() }
    }

    async fn begin_receiving_snapshot(&mut self) -> StorageResult<Box<Image>> {
        Ok(Box::default())
    }

    async fn install_snapshot(
        &mut self,
        meta: &SnapshotMeta<MemberId, BasicNode>,
        image: Box<Image>,
    ) -> StorageResult<()> {
        let snapshot = Snapshot::from(openraft::Snapshot { meta: meta.clone(), snapshot: image });
        self.store.write(vec![Item::Snapshot(Box::new(snapshot.clone()))]).await?;
        self.current = snapshot;
        self.publish();
        Ok(())
    }

    async fn get_current_snapshot(&mut self) -> StorageResult<Option<openraft::Snapshot<Types>>> {
        Ok(self.store.state().snapshot.clone().map(Into::into))
    }
}

/// Takes a snapshot in memory, which cannot fail. It reaches the disk in the same step in which
/// the entries that it covers leave it, when openraft purges them.
pub(super) struct SnapshotBuilder {
    store: Store,
    snapshot: Snapshot,
}

impl RaftSnapshotBuilder<Types> for SnapshotBuilder {
    async fn build_snapshot(&mut self) -> StorageResult<openraft::Snapshot<Types>> {
        self.store.state().keep_snapshot(self.snapshot.clone());
        Ok(self.snapshot.clone().into())
    }
}

impl From<Snapshot> for openraft::Snapshot<Types> {
    fn from(Snapshot { last_applied, membership, image }: Snapshot) -> Self {
        let snapshot_id = last_applied.unwrap_or_default().to_string();
        let meta =
            SnapshotMeta { last_log_id: last_applied, last_membership: membership, snapshot_id };
        Self { meta, snapshot: Box::new(image) }
    }
}

impl From<openraft::Snapshot<Types>> for Snapshot {
    fn from(openraft::Snapshot { meta, snapshot }: openraft::Snapshot<Types>) -> Self {
        Self { last_applied: meta.last_log_id, membership: meta.last_membership, image: *snapshot }
    }
}
