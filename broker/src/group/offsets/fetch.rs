//! Reading committed offsets.

use foldhash::HashSet;
use spliceway_protocol::group::StoredOffset;
use spliceway_protocol::messages::{
    OffsetFetchGroup, OffsetFetchTopic, PartitionOffset, TopicOffsets,
};
use spliceway_protocol::{ErrorCode, Uuid};

use super::Offsets;
use crate::group::Coordinator;
use crate::group::membership::Membership;
use crate::group::topics::Topics;

impl Coordinator {
    /// With `by_id`, topics are named by their ids.
    pub fn fetch_offsets(
        &self,
        request: &OffsetFetchGroup,
        by_id: bool,
    ) -> Result<Vec<TopicOffsets>, ErrorCode> {
        let (group, none) = (self.groups.get(request.group_id.as_str()), Offsets::default());
        if let Some(Membership::Consumer(group)) = group.map(|group| &group.membership) {
            group.check_fetch(request.member_id.as_deref(), request.member_epoch)?;
        }
        let offsets = group.map_or(&none, |group| &group.offsets);
        Ok(match &request.topics {
            Some(wanted) => offsets.some(wanted, &*self.topics, by_id),
            None => offsets.all(&*self.topics),
        })
    }
}

impl Offsets {
    fn all(&self, topics: &dyn Topics) -> Vec<TopicOffsets> {
        let known = self.topics.iter().filter_map(|(name, offsets)| {
            let topic_id = topics.shape(name)?.id;
            let current = offsets.iter().filter(|(_, offset)| is_of(offset, topic_id));
            let partitions: Vec<_> = current.map(|(index, offset)| found(*index, offset)).collect();
            (!partitions.is_empty()).then(|| TopicOffsets {
                name: name.clone(),
                topic_id,
                partitions,
            })
        });
        known.collect()
    }

    /// An offset is sent once however often it is asked for, or a small request could ask for
    /// gigabytes of its metadata.
    fn some(
        &self,
        wanted: &[OffsetFetchTopic],
        topics: &dyn Topics,
        by_id: bool,
    ) -> Vec<TopicOffsets> {
        let mut sent = HashSet::default();
        let mut answers = Vec::with_capacity(wanted.len());
        for topic in wanted {
            let name = if by_id { topics.name(topic.topic_id) } else { Some(topic.name.as_str()) };
            let id = name.and_then(|name| topics.shape(name)).map_or(Uuid::ZERO, |shape| shape.id);
            let partitions = topic.partition_indexes.iter().filter_map(|&index| {
                let Some(name) = name else {
                    return Some(PartitionOffset::missing(index, ErrorCode::UNKNOWN_TOPIC_ID));
                };
                match self.get(name, index).filter(|offset| is_of(offset, id)) {
                    Some(offset) => sent.insert((name, index)).then(|| found(index, offset)),
                    None => Some(PartitionOffset::missing(index, ErrorCode::NONE)),
                }
            });
            let partitions = partitions.collect();
            answers.push(TopicOffsets {
                name: topic.name.clone(),
                topic_id: topic.topic_id,
                partitions,
            });
        }
        answers
    }
}

/// False for an offset in an earlier topic of the same name.
fn is_of(offset: &StoredOffset, topic: Uuid) -> bool {
    offset.topic_id == topic || offset.topic_id == Uuid::ZERO || topic == Uuid::ZERO
}

fn found(index: i32, offset: &StoredOffset) -> PartitionOffset {
    PartitionOffset {
        index,
        committed_offset: offset.offset,
        committed_leader_epoch: offset.leader_epoch,
        metadata: Some(offset.metadata.clone()),
        error_code: ErrorCode::NONE,
    }
}
