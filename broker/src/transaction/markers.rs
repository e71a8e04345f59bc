//! Getting a transaction's marker into each of its partitions.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use spliceway_protocol::batch::Marker;
use spliceway_protocol::group::OFFSETS_TOPIC;
use spliceway_protocol::messages::{TxnMarker, TxnTopic};
use spliceway_protocol::{BrokerId, ErrorCode, Producer};

use super::Ending;
use super::entry::EPOCH_PER_TRANSACTION;
use super::runtime::COMMIT_TIMEOUT;
use crate::catalog::Route;
use crate::controller::topics::is_internal;
use crate::engine::{self, now_ms};
use crate::partition::{Origin, Queued};
use crate::shard::{Ack, Acks, Message, Shard, Stored};

/// The pause after a failure doubles from the first of these to the second.
const MIN_PAUSE: Duration = Duration::from_millis(2);
const MAX_PAUSE: Duration = Duration::from_millis(250);

impl Ending {
    pub fn of(marker: &TxnMarker) -> Self {
        Self {
            producer: Producer::new(marker.producer_id, marker.producer_epoch),
            marker: Marker {
                committed: marker.committed,
                coordinator_epoch: marker.coordinator_epoch,
            },
            raises_epoch: i16::from(marker.transaction_version) >= EPOCH_PER_TRANSACTION,
        }
    }

    fn to_wire(self, topics: Vec<TxnTopic>) -> TxnMarker {
        TxnMarker {
            producer_id: self.producer.id.0,
            producer_epoch: self.producer.epoch,
            committed: self.marker.committed,
            topics,
            coordinator_epoch: self.marker.coordinator_epoch,
            transaction_version: if self.raises_epoch { EPOCH_PER_TRANSACTION as i8 } else { 0 },
        }
    }
}

impl Shard {
    /// Starts to write a marker to partitions that this broker leads. Gives an error code for each.
    pub fn write_markers<'a>(
        self: &'a Rc<Self>,
        ending: Ending,
        topics: &[TxnTopic],
    ) -> impl Future<Output = impl Iterator<Item = ErrorCode> + use<>> + use<'a> {
        let acks = Acks::expect(self, partitions(topics).count(), COMMIT_TIMEOUT);
        let Ending { producer, marker, raises_epoch } = ending;
        let batch = marker.to_batch(producer, now_ms());
        for (at, (topic, index)) in partitions(topics).enumerate() {
            let (ack, route) = (acks.ack(at), self.catalog().route(topic, index));
            match route {
                Err(code) => self.acknowledge(ack, Err(code.into())),
                Ok(route) if topic == OFFSETS_TOPIC => self.mark_offsets(route, ending, ack),
                Ok(_) if is_internal(topic) => {
                    self.acknowledge(ack, Err(ErrorCode::INVALID_TOPIC_EXCEPTION.into()))
                }
                Ok(Route { shard, key }) => {
                    let origin = Origin::Marker { marker, raises_epoch };
                    let queued = Queued { batch: batch.clone(), stamp: false, ack, origin };
                    self.post(shard, Message::Append { key, queued });
                }
            }
        }
        acks.errors()
    }

    fn mark_offsets(self: &Rc<Self>, route: Route, ending: Ending, ack: Ack) {
        self.run_on(route.shard, move |owner| {
            let shard = owner.clone();
            let respond = move |outcome: Result<(), ErrorCode>| {
                let code = |error| match error {
                    ErrorCode::NOT_COORDINATOR
                    | ErrorCode::COORDINATOR_NOT_AVAILABLE
                    | ErrorCode::COORDINATOR_LOAD_IN_PROGRESS => ErrorCode::NOT_LEADER_OR_FOLLOWER,
                    error => error,
                };
                shard.acknowledge(
                    ack,
                    outcome.map(|()| Stored::default()).map_err(|error| code(error).into()),
                );
            };
            owner.groups.end_transaction(route.key, ending, Box::new(respond));
        });
    }

    /// Ends when each partition has committed the marker, wherever it is led, or needs none.
    pub(super) async fn deliver_markers(
        self: &Rc<Self>,
        ending: Ending,
        mut topics: Vec<TxnTopic>,
    ) {
        let mut pause = MIN_PAUSE;
        loop {
            topics = self.try_markers(ending, topics).await;
            if topics.is_empty() {
                return;
            }
            Box::pin(self.drop_deleted(&mut topics)).await;
            engine::sleep(pause).await;
            pause = (2 * pause).min(MAX_PAUSE);
        }
    }

    /// Returns the partitions that still lack it.
    async fn try_markers(self: &Rc<Self>, ending: Ending, topics: Vec<TxnTopic>) -> Vec<TxnTopic> {
        let mut by_leader = self.sort_by_leader(&topics);
        let mut left = by_leader.remove(&None).unwrap_or_default();
        let own = by_leader.remove(&Some(self.node.id)).unwrap_or_default();
        let send = |(leader, topics): (Option<BrokerId>, Vec<TxnTopic>)| {
            Some((
                self.couriers.markers.send(self, leader?, ending.to_wire(topics.clone())),
                topics,
            ))
        };
        let sent = Vec::from_iter(by_leader.into_iter().filter_map(send));
        if !own.is_empty() {
            // A partition whose disk hangs does not answer, and may get another leader.
            tokio::select! {
                biased;
                codes = self.write_markers(ending, &own) => keep_unmarked(&mut left, &own, codes),
                () = engine::sleep(2 * COMMIT_TIMEOUT) => left.extend_from_slice(&own),
            }
        }
        for (answer, topics) in sent {
            keep_unmarked(&mut left, &topics, answer.await.into_iter());
        }
        left
    }

    fn sort_by_leader(&self, topics: &[TxnTopic]) -> BTreeMap<Option<BrokerId>, Vec<TxnTopic>> {
        let (catalog, mut by_leader) = (self.catalog(), BTreeMap::new());
        for (name, index) in partitions(topics) {
            let state =
                catalog.image.topic(name).and_then(|topic| topic.partitions.get(index as usize));
            push(by_leader.entry(state.and_then(|state| state.leader)).or_default(), name, index);
        }
        by_leader
    }

    /// A partition that this broker has yet to hear of must not be taken for a deleted one.
    async fn drop_deleted(&self, topics: &mut Vec<TxnTopic>) {
        let quorum = &self.node.cluster.quorum;
        let exists = |name: &str, index: i32| {
            quorum
                .image()
                .topic(name)
                .is_some_and(|topic| (index as usize) < topic.partitions.len())
        };
        if partitions(topics).all(|(name, index)| exists(name, index))
            || quorum.catch_up().await.is_err()
        {
            return;
        }
        topics.retain_mut(|TxnTopic { name, partitions }| {
            partitions.retain(|index| exists(name, *index));
            !partitions.is_empty()
        });
    }
}

fn partitions(topics: &[TxnTopic]) -> impl Iterator<Item = (&str, i32)> {
    topics
        .iter()
        .flat_map(|topic| topic.partitions.iter().map(|index| (topic.name.as_str(), *index)))
}

fn push(topics: &mut Vec<TxnTopic>, name: &str, index: i32) {
    match topics.last_mut() {
        Some(last) if last.name == name => last.partitions.push(index),
        _ => topics.push(TxnTopic { name: name.into(), partitions: vec![index] }),
    }
}

/// A partition that knows a later epoch of the producer has no transaction of this one open.
pub(super) fn needs_no_more(answer: ErrorCode) -> bool {
    matches!(answer, ErrorCode::NONE | ErrorCode::INVALID_PRODUCER_EPOCH)
}

fn keep_unmarked(
    left: &mut Vec<TxnTopic>,
    asked: &[TxnTopic],
    mut codes: impl Iterator<Item = ErrorCode>,
) {
    for (name, index) in partitions(asked) {
        if !codes.next().is_some_and(needs_no_more) {
            push(left, name, index);
        }
    }
}
