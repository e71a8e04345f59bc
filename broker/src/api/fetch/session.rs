//! Incremental fetch sessions (KIP-227): the broker remembers what a client wants, and reports
//! only what has changed.
//!
//! A session belongs to its connection and ends with it, since clients start a new one after a
//! reconnection anyway. So no cache is shared between shards, and none needs eviction.

use std::rc::Rc;
use std::sync::atomic::{AtomicI32, AtomicUsize, Ordering};

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use spliceway_protocol::messages::{FetchPartition, FetchRequest};
use spliceway_protocol::{ErrorCode, LeaderEpoch, Offset, Uuid};
use spliceway_replication::Position;

use super::read::Wanted;

const INITIAL_EPOCH: i32 = 0;
const FINAL_EPOCH: i32 = -1;

/// At the limit, a connection's oldest session gives way.
const MAX_SESSIONS_PER_CONNECTION: usize = 16;

/// Partitions in all sessions of the process, at about 100 bytes each. At the limit a client gets
/// no session, and fetches in full.
const MAX_PARTITIONS: usize = 2_000_000;

static OPEN_SESSIONS: AtomicUsize = AtomicUsize::new(0);
static PARTITIONS: AtomicUsize = AtomicUsize::new(0);
static LAST_ID: AtomicI32 = AtomicI32::new(0);

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) enum TopicRef {
    Name(Rc<str>),
    Id(Uuid),
}

impl TopicRef {
    fn new(name: &str, id: Uuid, uses_ids: bool) -> Self {
        if uses_ids { Self::Id(id) } else { Self::Name(name.into()) }
    }
}

pub(super) struct Entry {
    pub(super) wanted: Wanted,
    /// The high watermark, last stable offset and log start that the client was last told.
    pub(super) reported: Option<(Offset, Offset, Offset)>,
}

/// The partitions of a fetch, in the order in which they are served.
pub(super) type Partitions = IndexMap<(TopicRef, i32), Entry, RandomState>;

/// One fetch's partitions, with or without a session to keep them in.
pub(super) struct Session {
    pub(super) partitions: Partitions,
    /// Only what has changed is to be reported.
    pub(super) is_incremental: bool,
    uses_ids: bool,
    slot: Option<Slot>,
}

/// A session's share of the limits of the process.
struct Slot {
    id: i32,
    next_epoch: i32,
    weight: usize,
}

impl Slot {
    fn take(max_sessions: usize) -> Option<Self> {
        let is_free = OPEN_SESSIONS.fetch_add(1, Ordering::Relaxed) < max_sessions;
        let id = (LAST_ID.fetch_add(1, Ordering::Relaxed) & i32::MAX) % i32::MAX + 1;
        Some(Self { id, next_epoch: 1, weight: 0 }).filter(|_| is_free)
    }

    fn try_resize(&mut self, weight: usize) -> bool {
        let change = weight.wrapping_sub(std::mem::replace(&mut self.weight, weight));
        change == 0
            || PARTITIONS.fetch_add(change, Ordering::Relaxed).wrapping_add(change)
                <= MAX_PARTITIONS
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        OPEN_SESSIONS.fetch_sub(1, Ordering::Relaxed);
        PARTITIONS.fetch_sub(self.weight, Ordering::Relaxed);
    }
}

impl Session {
    /// Zero if there is no session.
    pub(super) fn id(&self) -> i32 {
        self.slot.as_ref().map_or(0, |slot| slot.id)
    }

    /// Moves the partitions at these places, in ascending order, behind the others, so that the
    /// limits of a response starve none.
    pub(super) fn send_to_back(&mut self, served: &[usize]) {
        if self.slot.is_some() && !served.is_empty() && served.len() < self.partitions.len() {
            let mut is_served = (0..).map(|at| served.binary_search(&at).is_ok());
            let back: Vec<_> =
                self.partitions.extract_if(.., |_, _| is_served.next() == Some(true)).collect();
            self.partitions.extend(back);
        }
    }

    fn update(&mut self, request: &FetchRequest) {
        let before = self.partitions.len();
        for topic in &request.topics {
            let topic_ref = TopicRef::new(&topic.name, topic.topic_id, self.uses_ids);
            for partition in &topic.partitions {
                let wanted = wanted(partition);
                let entry = self.partitions.entry((topic_ref.clone(), partition.index));
                let entry = entry.or_insert(Entry { wanted, reported: None });
                // A follower drops what it was told in an earlier epoch.
                entry
                    .reported
                    .take_if(|_| entry.wanted.current_leader_epoch < wanted.current_leader_epoch);
                entry.wanted = wanted;
            }
        }
        if self.partitions.len() > before && !self.fits() {
            self.slot = None;
        }
    }

    fn forget(&mut self, request: &FetchRequest) {
        let forgotten = request.forgotten_topics.iter().flat_map(|topic| {
            let topic_ref = TopicRef::new(&topic.name, topic.topic_id, self.uses_ids);
            topic.partitions.iter().map(move |&index| (topic_ref.clone(), index))
        });
        let forgotten: foldhash::HashSet<_> = forgotten.collect();
        if !forgotten.is_empty() {
            self.partitions.retain(|key, _| !forgotten.contains(key));
        }
    }

    fn fits(&mut self) -> bool {
        let weight = |topic: &TopicRef| match topic {
            TopicRef::Name(name) => 1 + name.len() / 256,
            TopicRef::Id(_) => 1,
        };
        let partitions = self.partitions.keys();
        self.slot
            .as_mut()
            .is_some_and(|slot| slot.try_resize(partitions.map(|(topic, _)| weight(topic)).sum()))
    }
}

fn wanted(partition: &FetchPartition) -> Wanted {
    Wanted {
        position: Position {
            offset: Offset(partition.fetch_offset),
            last_epoch: LeaderEpoch::from_wire(partition.last_fetched_epoch),
        },
        max_bytes: partition.partition_max_bytes.max(0) as usize,
        // In this API every negative epoch means none.
        current_leader_epoch: partition.current_leader_epoch.max(-1),
        log_start: Offset(partition.log_start_offset),
    }
}

/// The sessions of one connection, least recently used first.
#[derive(Default)]
pub struct Sessions(Vec<Session>);

impl Sessions {
    /// Takes out the session that `request` continues, or makes a new one, and applies the request.
    pub(super) fn begin(
        &mut self,
        request: &FetchRequest,
        uses_ids: bool,
        max_sessions: usize,
    ) -> Result<Session, ErrorCode> {
        let known = self.0.iter().position(|session| session.id() == request.session_id);
        if let INITIAL_EPOCH | FINAL_EPOCH = request.session_epoch {
            drop(known.map(|at| self.0.remove(at)));
            let slot = (request.session_epoch == INITIAL_EPOCH)
                .then(|| Slot::take(max_sessions))
                .flatten();
            let mut session = Session {
                partitions: Partitions::default(),
                is_incremental: false,
                uses_ids,
                slot,
            };
            session.update(request);
            return Ok(session);
        }

        let at = known.ok_or(ErrorCode::FETCH_SESSION_ID_NOT_FOUND)?;
        let session = &mut self.0[at];
        let slot = session.slot.as_mut().filter(|slot| slot.next_epoch == request.session_epoch);
        let slot = slot.ok_or(ErrorCode::INVALID_FETCH_SESSION_EPOCH)?;
        if session.uses_ids != uses_ids {
            return Err(ErrorCode::FETCH_SESSION_TOPIC_ID_ERROR);
        }
        slot.next_epoch = slot.next_epoch.checked_add(1).unwrap_or(1);

        let mut session = self.0.remove(at);
        session.is_incremental = true;
        session.update(request);
        session.forget(request);
        if session.partitions.is_empty() {
            session.slot = None;
        } else if session.slot.is_none() {
            return Err(ErrorCode::FETCH_SESSION_ID_NOT_FOUND);
        }
        Ok(session)
    }

    /// Keeps a session for the next fetch.
    pub(super) fn keep(&mut self, session: Session) {
        if session.slot.is_some() {
            if self.0.len() == MAX_SESSIONS_PER_CONNECTION {
                self.0.remove(0);
            }
            self.0.push(session);
        }
    }
}
