//! Reading committed offsets.

use foldhash::HashSet;
use spliceway_protocol::ErrorCode;
use spliceway_protocol::group::StoredOffset;
use spliceway_protocol::messages::{
    OffsetFetchGroup, OffsetFetchTopic, PartitionOffset, TopicOffsets,
};

use super::Offsets;
use crate::group::Coordinator;
use crate::group::membership::Membership;
use crate::group::topics::Topics;

impl Coordinator {
    /// With `by_id`, topics are named by their ids. With `require_stable`, a partition that has an
    /// offset in an open transaction gets an error, and its consumer asks again.
    pub fn fetch_offsets(
        &self,
        request: &OffsetFetchGroup,
        by_id: bool,
        require_stable: bool,
    ) -> Result<Vec<TopicOffsets>, ErrorCode> {
        let (group, none) = (self.groups.get(request.group_id.as_str()), Offsets::default());
        if let Some(Membership::Consumer(group)) = group.map(|group| &group.membership) {
            group.check_fetch(request.member_id.as_deref(), request.member_epoch)?;
        }
        let offsets = group.map_or(&none, |group| &group.offsets);
        let mut topics = match &request.topics {
            Some(wanted) => offsets.some(wanted, &*self.topics, by_id),
            None => offsets.all(&*self.topics),
        };
        for TopicOffsets { name, topic_id, partitions } in
            topics.iter_mut().filter(|_| require_stable)
        {
            let name = if by_id { self.topics.name(*topic_id).unwrap_or_default() } else { name };
            for partition in partitions.iter_mut().filter(|it| offsets.is_pending(name, it.index)) {
                *partition =
                    PartitionOffset::missing(partition.index, ErrorCode::UNSTABLE_OFFSET_COMMIT);
            }
        }
        Ok(topics)
    }
}

/// Offsets go by their topic's name. Those of a deleted topic have been removed by now, so one
/// with another topic id was imported, and is as good as any.
impl Offsets {
    fn all(&self, topics: &dyn Topics) -> Vec<TopicOffsets> {
        let known = self.topics.iter().filter_map(|(name, offsets)| {
            let partitions = offsets.iter().map(|(index, offset)| found(*index, offset)).collect();
            Some(TopicOffsets { name: name.clone(), topic_id: topics.shape(name)?.id, partitions })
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
            let partitions = topic.partition_indexes.iter().filter_map(|&index| {
                let Some(name) = name else {
                    return Some(PartitionOffset::missing(index, ErrorCode::UNKNOWN_TOPIC_ID));
                };
                match self.get(name, index) {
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

fn found(index: i32, offset: &StoredOffset) -> PartitionOffset {
    PartitionOffset {
        index,
        committed_offset: offset.offset,
        committed_leader_epoch: offset.leader_epoch,
        metadata: Some(offset.metadata.clone()),
        error_code: ErrorCode::NONE,
    }
}
