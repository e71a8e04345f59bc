//! Turns admin requests into metadata records, and commits them.
//!
//! The submodules plan: they check a request against an image and return a record, without I/O.

pub mod acls;
pub mod configs;
pub mod internal_topics;
pub mod partitions;
mod placement;
pub mod quotas;
mod refusal;
#[cfg(test)]
mod tests;
pub mod topics;
pub mod users;

use std::ops::Range;
use std::sync::Arc;

use spliceway_protocol::{ErrorCode, ProducerId};
use spliceway_replication::{ConfigTarget, Election, Image, Outcome, ProposeError, Quorum, Record};
use tokio::sync::{Mutex, watch};

pub use refusal::{Refusal, mark_repeated};

/// The most topics or other resources that one request may change. Planning runs on a shard.
pub const MAX_CHANGES: usize = 10_000;

/// What the metadata may grow to. A node that joins gets it in one message, of up to 256 MiB.
const MAX_METADATA_BYTES: usize = 192 << 20;

/// Producer ids that one commit reserves. A restart abandons what is left of them.
const PRODUCER_ID_BLOCK: u32 = 1000;

/// Far above Kafka's, since an imported partition remembers the producers that it had there.
const FIRST_PRODUCER_ID: i64 = 1 << 40;

/// The record that makes a change, and what the handler wants to know once it is made.
pub type Plan<T> = Result<(Record, T), Refusal>;

pub struct Controller {
    quorum: Quorum,
    applied: watch::Receiver<u64>,
    /// Held from reading the image until the commit, so that plans do not go stale.
    turn: Mutex<()>,
    producer_ids: Mutex<Range<ProducerId>>,
}

impl Controller {
    /// `applied` follows the image version that every local shard has applied.
    pub fn new(quorum: Quorum, applied: watch::Receiver<u64>) -> Self {
        Self { quorum, applied, turn: Mutex::default(), producer_ids: Mutex::default() }
    }

    /// Plans a change for each item, and commits those that are valid together. Each plan sees the
    /// image as the earlier ones leave it. Returns a result per item, once every shard has the
    /// image that explains it: a topic that "already exists" can be used straight away, too.
    pub async fn change<I, T>(
        &self,
        items: &[I],
        validate_only: bool,
        plan: impl FnMut(&Image, &I) -> Plan<T>,
    ) -> Vec<Result<T, Refusal>> {
        if items.len() > MAX_CHANGES {
            let message = format!("One request may make at most {MAX_CHANGES} changes.");
            return refuse_all(items, &Refusal::new(ErrorCode::POLICY_VIOLATION, message));
        }
        // Another broker may have answered the request that this one builds on.
        if let Err(error) = self.quorum.catch_up().await {
            return refuse_all(items, &not_committed(error));
        }
        let turn = self.turn.lock().await;
        let (records, mut results) = rehearse(self.quorum.image(), items, plan);
        if !validate_only && !records.is_empty() {
            let outcomes = self.commit(records).await;
            for (result, outcome) in results.iter_mut().filter(|r| r.is_ok()).zip(outcomes) {
                if let Err(refusal) = outcome {
                    *result = Err(refusal);
                }
            }
        }
        let version = self.quorum.image().version();
        drop(turn);
        self.applied(version).await;
        results
    }

    /// [`Self::change`], unless the whole request is refused.
    pub async fn change_if<I, T>(
        &self,
        permitted: Result<(), Refusal>,
        items: &[I],
        validate_only: bool,
        plan: impl FnMut(&Image, &I) -> Plan<T>,
    ) -> Vec<Result<T, Refusal>> {
        match permitted {
            Ok(()) => self.change(items, validate_only, plan).await,
            Err(refusal) => refuse_all(items, &refusal),
        }
    }

    /// Waits until every shard has an image of this version, and its new logs are open.
    pub async fn applied(&self, version: u64) {
        // This fails only when the broker is stopping, and what was committed stays so.
        _ = self.applied.clone().wait_for(|applied| *applied >= version).await;
    }

    /// An id that no producer has had.
    pub async fn next_producer_id(&self) -> Result<ProducerId, Refusal> {
        let mut block = self.producer_ids.lock().await;
        if block.is_empty() {
            *block = self.allocate_producer_ids().await?;
        }
        let id = block.start;
        block.start = ProducerId(id.0 + 1);
        Ok(ProducerId(FIRST_PRODUCER_ID + id.0))
    }

    /// Takes a new block well before it is needed, so that producers can start without the quorum.
    pub async fn stock_producer_ids(&self) {
        let is_low = |block: &Range<ProducerId>| {
            block.end.0 - block.start.0 < i64::from(PRODUCER_ID_BLOCK / 2)
        };
        if is_low(&*self.producer_ids.lock().await)
            && !self.quorum.is_down()
            && let Ok(block) = self.allocate_producer_ids().await
        {
            *self.producer_ids.lock().await = block;
        }
    }

    async fn allocate_producer_ids(&self) -> Result<Range<ProducerId>, Refusal> {
        let record = Record::AllocateProducerIds { count: PRODUCER_ID_BLOCK };
        match self.commit(vec![record]).await.remove(0)? {
            Outcome::ProducerIds(ids) => Ok(ids),
            Outcome::Applied => unreachable!("an allocation yields ids"),
        }
    }

    /// Returns one outcome for each record.
    async fn commit(&self, records: Vec<Record>) -> Vec<Result<Outcome, Refusal>> {
        let count = records.len();
        let events: Vec<_> =
            records.iter().map(|record| event(&self.quorum.image(), record)).collect();
        let outcomes = match self.quorum.propose(records).await {
            Ok(committed) => committed.outcomes,
            Err(error) => return vec![Err(not_committed(error)); count],
        };
        for (event, _) in events.iter().zip(&outcomes).filter(|(_, outcome)| outcome.is_ok()) {
            event.iter().for_each(|event| tracing::info!("{event}"));
        }
        outcomes.into_iter().map(|outcome| outcome.map_err(Refusal::from)).collect()
    }
}

fn refuse_all<I, T>(items: &[I], refusal: &Refusal) -> Vec<Result<T, Refusal>> {
    items.iter().map(|_| Err(refusal.clone())).collect()
}

fn not_committed(error: ProposeError) -> Refusal {
    tracing::warn!("cannot change the metadata: {error}");
    error.into()
}

/// Tries the plans out on a copy of the image. Returns the records of those that hold.
fn rehearse<I, T>(
    image: Arc<Image>,
    items: &[I],
    mut plan: impl FnMut(&Image, &I) -> Plan<T>,
) -> (Vec<Record>, Vec<Result<T, Refusal>>) {
    let mut draft = Arc::unwrap_or_clone(image);
    let mut records = Vec::new();
    let add = |item| {
        let (record, result) = plan(&draft, item)?;
        try_out(&mut draft, &record)?;
        records.push(record);
        Ok(result)
    };
    let results = items.iter().map(add).collect();
    (records, results)
}

/// Once the metadata has reached its limit, only changes that do not add to it pass.
fn try_out(draft: &mut Image, record: &Record) -> Result<(), Refusal> {
    let before = (draft.bytes() >= MAX_METADATA_BYTES).then(|| draft.clone());
    draft.apply(record)?;
    if let Some(before) = before.filter(|before| draft.bytes() > before.bytes()) {
        *draft = before;
        let message = format!(
            "The topics, settings, ACLs, users and quotas of a cluster may take {} MiB.",
            MAX_METADATA_BYTES >> 20
        );
        return Err(Refusal::new(ErrorCode::POLICY_VIOLATION, message));
    }
    Ok(())
}

/// What the broker's log says about a record, given the image before it.
fn event(image: &Image, record: &Record) -> Option<String> {
    let name = |id| image.topic_by_id(id).map(|topic| &topic.name);
    Some(match record {
        Record::CreateTopic { name, assignments, .. } => {
            format!("created topic {name} with {} partition(s)", assignments.len())
        }
        Record::RemoveTopic { id } => format!("deleted topic {}", name(*id)?),
        Record::AddPartitions { id, assignments, .. } => {
            format!("added {} partition(s) to topic {}", assignments.len(), name(*id)?)
        }
        Record::SetConfigs { target, configs, .. } => match *target {
            ConfigTarget::Cluster => format!("configured all brokers with {configs:?}"),
            ConfigTarget::Broker(id) => format!("configured broker {id} with {configs:?}"),
            ConfigTarget::Topic(id) => format!("configured topic {} with {configs:?}", name(id)?),
        },
        Record::UnregisterBroker { id } => format!("unregistered broker {id}"),
        Record::ElectLeader { partition, election: Election::Unclean } => {
            format!("elected a leader of {}-{} uncleanly", name(partition.topic)?, partition.index)
        }
        Record::CreateAcl { acl } => format!("created the ACL {acl}"),
        Record::DeleteAcls { acls } => match &acls[..] {
            [] => return None,
            [acl] => format!("deleted the ACL {acl}"),
            [acl, others @ ..] => format!("deleted the ACL {acl}, and {} more", others.len()),
        },
        Record::SetCredential { user, mechanism, credential } => {
            let verb = if credential.is_some() { "set" } else { "deleted" };
            format!("{verb} the {} credential of user {user:?}", mechanism.name())
        }
        Record::IntroduceUser { user, .. } if image.users().credentials(user).is_none() => {
            format!("created user {user:?} from initial.users.file")
        }
        Record::SetQuotas { entity, rates } => quotas::event(entity, rates),
        _ => return None,
    })
}
