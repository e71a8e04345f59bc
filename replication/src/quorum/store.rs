//! What Raft keeps: read from memory, and written through to the [`LogFile`] on a blocking thread.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use openraft::{BasicNode, ErrorSubject, ErrorVerb, LeaderId, StorageError};
use spliceway_protocol::{BrokerId, Uuid};
use tokio::task::spawn_blocking;

use super::log_file::{Directory, LogFile};
use super::types::{
    Entry, Item, LogId, MemberId, Membership, Payload, Snapshot, StorageResult, Vote,
};
use super::{FatalError, OpenError, consistency};
use crate::Record;

const DEFAULT_NODE_ID: BrokerId = BrokerId(1);

/// The sum of a file's items.
#[derive(Default)]
pub(super) struct State {
    pub vote: Option<Vote>,
    pub snapshot: Option<Snapshot>,
    pub purged: Option<LogId>,
    pub entries: BTreeMap<u64, Entry>,
}

impl State {
    fn replay(items: Vec<Item>) -> Self {
        let mut state = Self::default();
        items.into_iter().for_each(|item| state.apply(item));
        if let Some(covered) = state.covered() {
            state.purge(covered);
        }
        state
    }

    fn apply(&mut self, item: Item) {
        match item {
            Item::Vote(vote) => self.vote = Some(vote),
            Item::Entry(entry) => _ = self.entries.insert(entry.log_id.index, entry),
            Item::Truncate(index) => _ = self.entries.split_off(&index),
            Item::Snapshot(snapshot) => self.keep_snapshot(*snapshot),
        }
    }

    /// A snapshot that was being built while a later one was installed is of no use.
    pub fn keep_snapshot(&mut self, snapshot: Snapshot) {
        if snapshot.last_applied >= self.covered() {
            self.snapshot = Some(snapshot);
        }
    }

    pub fn purge(&mut self, last: LogId) {
        self.entries.retain(|index, _| *index > last.index);
        self.purged = self.purged.max(Some(last));
    }

    pub fn last_log_id(&self) -> Option<LogId> {
        self.entries.last_key_value().map(|(_, entry)| entry.log_id).or(self.purged)
    }

    pub fn cluster_id(&self) -> Option<Uuid> {
        let founded = |entry: &Entry| match &entry.payload {
            Payload::Normal(records) => match records[..] {
                [Record::FoundCluster { id }] => Some(id),
                _ => None,
            },
            _ => None,
        };
        let in_snapshot = self.snapshot.as_ref().map(|snapshot| snapshot.image.cluster_id());
        in_snapshot.or_else(|| self.entries.values().find_map(founded))
    }

    fn covered(&self) -> Option<LogId> {
        self.snapshot.as_ref()?.last_applied
    }

    /// The fewest items that replay to this state. There are none while entries are purged ahead
    /// of the snapshot, as they are while one from a leader is being installed.
    fn compacted(&self) -> Option<Vec<Item>> {
        let snapshot = self.snapshot.clone().filter(|_| self.covered() >= self.purged)?;
        let later = self.entries.values().filter(|entry| Some(entry.log_id) > self.covered());
        let mut items = vec![Item::Snapshot(Box::new(snapshot))];
        items.extend(self.vote.map(Item::Vote));
        items.extend(later.cloned().map(Item::Entry));
        Some(items)
    }
}

#[derive(Clone)]
pub(super) struct Store {
    member: MemberId,
    state: Arc<Mutex<State>>,
    /// `None` once closed. Its queue puts all writes in one order.
    file: Arc<tokio::sync::Mutex<Option<LogFile>>>,
}

impl Store {
    /// A new store is empty, unless it `founds` a cluster at once.
    pub async fn open(
        dir: PathBuf,
        node_id: Option<BrokerId>,
        founds: bool,
    ) -> Result<Self, OpenError> {
        spawn_blocking(move || Self::open_or_create(&dir, node_id, founds))
            .await
            .map_err(FatalError::new)?
    }

    fn open_or_create(
        dir: &Path,
        node_id: Option<BrokerId>,
        founds: bool,
    ) -> Result<Self, OpenError> {
        let directory = Directory::lock(dir)?;
        let path = directory.log_path();
        let failed = |cause| OpenError::Io { path: path.clone(), cause };
        if !path.try_exists().map_err(failed)? {
            let node = node_id.unwrap_or(DEFAULT_NODE_ID);
            let member = MemberId { node, directory: Uuid::random() };
            let items = if founds { founding_items(member) } else { Vec::new() };
            let file = LogFile::create(directory, member, &items).map_err(failed)?;
            return Ok(Self::new(file, items));
        }
        let (file, items) = LogFile::open(directory)?;
        let stored = file.member().node;
        if let Some(requested) = node_id.filter(|requested| *requested != stored) {
            return Err(OpenError::WrongNodeId { path, stored, requested });
        }
        let store = Self::new(file, items);
        let checked = consistency::check(&store.state());
        checked.map(|()| store).map_err(|reason| OpenError::Inconsistent { path, reason })
    }

    pub fn new(file: LogFile, items: Vec<Item>) -> Self {
        Self {
            member: file.member(),
            state: Arc::new(Mutex::new(State::replay(items))),
            file: Arc::new(tokio::sync::Mutex::new(Some(file))),
        }
    }

    pub fn member(&self) -> MemberId {
        self.member
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("nothing panics while it holds the state")
    }

    /// `None` while this node is empty. It is known before anything is applied.
    pub fn cluster_id(&self) -> Option<Uuid> {
        self.state().cluster_id()
    }

    /// Makes an empty node the sole voter of a new cluster.
    pub async fn found(&self) -> Result<(), FatalError> {
        self.write(founding_items(self.member)).await.map_err(FatalError::new)
    }

    /// Makes `items` durable with one sync, and then visible.
    pub async fn write(&self, items: Vec<Item>) -> StorageResult<()> {
        self.with_file(move |file, store| {
            file.append(&items)?;
            let mut state = store.state();
            items.into_iter().for_each(|item| state.apply(item));
            Ok(())
        })
        .await
    }

    /// Stores the latest snapshot in place of the entries that it covers, if the disk has room.
    pub async fn compact(&self) -> StorageResult<()> {
        self.with_file(|file, store| {
            let items = store.state().compacted();
            items.map_or(Ok(()), |items| file.compact(&items))
        })
        .await
    }

    /// Runs `work` on a blocking thread, after all earlier work on the file.
    pub async fn with_file<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut LogFile, &Self) -> io::Result<T> + Send + 'static,
    ) -> StorageResult<T> {
        let mut file = self.file.clone().lock_owned().await;
        let store = self.clone();
        let task = spawn_blocking(move || {
            work(file.as_mut().ok_or_else(|| io::Error::other("the log is closed"))?, &store)
        });
        let result = task.await.unwrap_or_else(|error| Err(error.into()));
        result.map_err(|e| StorageError::from_io_error(ErrorSubject::Store, ErrorVerb::Write, e))
    }

    /// Waits for work in progress, and releases the directory.
    pub async fn close(&self) {
        self.file.lock().await.take();
    }
}

/// What a sole voter holds once it has joined, elected itself and named the cluster. Writing that
/// at once saves the syncs of each step, and a crash cannot leave the cluster half founded.
fn founding_items(member: MemberId) -> Vec<Item> {
    const FIRST_TERM: u64 = 1;
    let addresses = BTreeMap::from([(member, BasicNode::default())]);
    let membership = Membership::new(vec![BTreeSet::from([member])], addresses);
    vec![
        Item::Entry(Entry { log_id: LogId::default(), payload: Payload::Membership(membership) }),
        Item::Vote(Vote::new_committed(FIRST_TERM, member)),
        Item::Entry(Entry {
            log_id: LogId::new(LeaderId::new(FIRST_TERM, member), 1),
            payload: Payload::Normal([Record::FoundCluster { id: Uuid::random() }].into()),
        }),
    ]
}
