//! This broker as a member of its cluster: what it tells the controller, and being the controller.

mod clean_stop;
mod control;
mod events;
mod handover;
mod heartbeats;
mod registration;
mod throttle;
mod upkeep;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use spliceway_protocol::BrokerId;
use spliceway_replication::{Broker, Image, Moment, Quorum, Record, Timing};
use tokio::sync::mpsc;

pub use clean_stop::note_clean_stop;
pub use control::control;
use events::Changes;
pub use events::log_changes;
pub use handover::hand_over;
pub use heartbeats::keep_session;
pub use registration::{Addresses, register};
use throttle::Throttle;
pub use upkeep::upkeep;

use crate::settings::Settings;

/// The most records in one entry. Those of a failover should take few syncs.
const MAX_PROPOSAL_RECORDS: usize = 10_000;

/// Brokers whose last fetch is remembered. At the limit, those without a connection are forgotten.
const MAX_CONTACTS: usize = 4096;

pub struct Cluster {
    pub quorum: Quorum,
    pub timing: Timing,
    /// Of what this broker sends to replicas that are catching up.
    pub leader_throttle: Throttle,
    /// Of what it fetches to catch up itself.
    pub follower_throttle: Throttle,
    pub changes: Changes,
    started: Instant,
    proposals: mpsc::UnboundedSender<Record>,
    contacts: Mutex<BTreeMap<BrokerId, Arc<Contact>>>,
}

/// When a follower last fetched anything from this broker.
#[derive(Default)]
pub struct Contact(AtomicU64);

impl Contact {
    pub fn note(&self, now: Moment) {
        self.0.store(now.0.as_millis() as u64, Ordering::Relaxed);
    }
}

impl Cluster {
    /// Starts the task that commits what replicas propose.
    pub fn start(quorum: Quorum, settings: &Settings) -> Self {
        let (proposals, proposed) = mpsc::unbounded_channel();
        tokio::spawn(commit_proposals(quorum.clone(), proposed));
        Self {
            quorum,
            timing: Timing {
                heartbeat: settings.broker_heartbeat_interval,
                session: settings.broker_session_timeout,
                max_lag: settings.replica_lag_time_max,
            },
            leader_throttle: Throttle::default(),
            follower_throttle: Throttle::default(),
            changes: Changes::default(),
            started: Instant::now(),
            proposals,
            contacts: Mutex::default(),
        }
    }

    #[inline]
    pub fn now(&self) -> Moment {
        Moment(self.started.elapsed())
    }

    /// This very process, once `image` has its registration.
    pub fn me<'a>(&self, image: &'a Image) -> Option<&'a Broker> {
        let process = self.quorum.process_id();
        image.broker(self.quorum.node_id()).filter(|it| it.registration.process == process)
    }

    /// The record may be lost. Its author learns the outcome from the image, or repeats it.
    pub fn propose(&self, record: Record) {
        let _stopping = self.proposals.send(record);
    }

    pub fn contact(&self, follower: BrokerId) -> Arc<Contact> {
        let mut contacts = self.contacts.lock().unwrap_or_else(PoisonError::into_inner);
        if contacts.len() >= MAX_CONTACTS {
            contacts.retain(|_, contact| Arc::strong_count(contact) > 1);
        }
        contacts.entry(follower).or_default().clone()
    }

    fn heard(&self) -> BTreeMap<BrokerId, Moment> {
        let contacts = self.contacts.lock().unwrap_or_else(PoisonError::into_inner);
        let moment = |contact: &Contact| Duration::from_millis(contact.0.load(Ordering::Relaxed));
        contacts.iter().map(|(id, contact)| (*id, Moment(moment(contact)))).collect()
    }
}

/// The queue is bounded by its authors, who repeat a record only after a pause, and by the failure
/// that empties it.
async fn commit_proposals(quorum: Quorum, mut proposed: mpsc::UnboundedReceiver<Record>) {
    let mut records = Vec::new();
    while proposed.recv_many(&mut records, MAX_PROPOSAL_RECORDS).await > 0 {
        if let Err(error) = quorum.propose(std::mem::take(&mut records)).await {
            tracing::debug!("cannot change the state of partitions: {error}");
            while proposed.try_recv().is_ok() {}
        }
    }
}
