//! Plans elections and moves of single partitions.

use std::collections::HashSet;

use spliceway_protocol::messages::{PartitionOutcome, ReassignablePartition};
use spliceway_protocol::{BrokerId, ErrorCode};
use spliceway_replication::{Election, Image, PartitionId, PartitionState, Record, Rejection};

use super::{Plan, Refusal, topics};

fn find<'a>(
    image: &'a Image,
    topic: &str,
    index: i32,
) -> Result<(PartitionId, &'a PartitionState), Refusal> {
    let id = PartitionId { topic: topics::find(image, topic)?.id, index };
    Ok((id, image.partition(id).ok_or(Rejection::UnknownPartition)?))
}

pub fn elect(image: &Image, topic: &str, index: i32, election: Election) -> Plan<()> {
    Ok((Record::ElectLeader { partition: find(image, topic, index)?.0, election }, ()))
}

pub fn reassign(
    image: &Image,
    topic: &str,
    asked: &ReassignablePartition,
    may_resize: bool,
) -> Plan<()> {
    let (partition, state) = find(image, topic, asked.index)?;
    let target = asked.replicas.as_ref().map(|ids| check_brokers(image, ids)).transpose()?;
    let present = state.target().len();
    if let Some(wanted) = target.as_ref().map(Vec::len).filter(|it| !may_resize && *it != present) {
        let message = format!("The replication factor would change from {present} to {wanted}.");
        return Err(Refusal::new(ErrorCode::INVALID_REPLICATION_FACTOR, message));
    }
    Ok((Record::Reassign { partition, target }, ()))
}

/// An assignment that a client chose.
pub(super) fn check_brokers(image: &Image, ids: &[i32]) -> Result<Vec<BrokerId>, Refusal> {
    let mut seen = HashSet::new();
    if let Some(id) = ids.iter().find(|id| !seen.insert(**id)) {
        return Err(topics::misassigned(format!("Broker {id} is listed twice.")));
    }
    if ids.is_empty() {
        return Err(topics::misassigned("A partition needs at least one replica."));
    }
    let known = |&id: &i32| {
        let broker = image.broker(BrokerId(id)).map(|broker| broker.id());
        broker.ok_or_else(|| topics::misassigned(format!("There is no broker {id}.")))
    };
    ids.iter().map(known).collect()
}

pub fn outcome(index: i32, result: Result<(), Refusal>) -> PartitionOutcome {
    let (error_code, error_message) = Refusal::to_wire(result);
    PartitionOutcome { index, error_code, error_message }
}
