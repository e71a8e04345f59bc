//! Cuts each topic into one run of partitions for each of its readers.

use spliceway_replication::PartitionId;

use super::Subscriber;
use crate::group::topics::TopicShape;

pub(super) fn assign(topics: &[TopicShape], members: &[Subscriber<'_>]) -> Vec<Vec<PartitionId>> {
    let mut shares = vec![Vec::new(); members.len()];
    for topic in topics {
        let readers: Vec<_> =
            (0..members.len()).filter(|at| members[*at].reads(topic.id)).collect();
        let mut rest = (0..topic.partitions).map(|index| PartitionId { topic: topic.id, index });
        for (served, reader) in readers.iter().enumerate() {
            let count = rest.len().div_ceil(readers.len() - served);
            shares[*reader].extend(rest.by_ref().take(count));
        }
    }
    shares
}
