//! A copy of the groups' offsets, for the metrics.

use crate::group::Coordinator;
use crate::group::membership::Membership;

/// What a series takes in a scrape beside its labels, and how many a group has for each topic.
const SERIES_BYTES: usize = 80;
const SERIES_PER_TOPIC: usize = 4;

#[derive(Default)]
pub struct Survey {
    pub groups: Vec<SurveyedGroup>,
    /// Groups for which there was no room.
    pub omitted: usize,
    bytes: usize,
}

pub struct SurveyedGroup {
    pub id: String,
    pub members: usize,
    /// For each topic, its partitions' indexes and offsets.
    pub offsets: Vec<(String, Vec<(i32, i64)>)>,
}

impl Coordinator {
    /// Adds its groups to `survey`, as far as that stays within `max_bytes`.
    pub fn survey(&self, survey: &mut Survey, max_bytes: usize) {
        for (id, group) in &self.groups {
            let (topics, series) = (&group.offsets.topics, SERIES_BYTES + id.len());
            let costs = topics.iter().map(|(name, partitions)| {
                SERIES_PER_TOPIC * (series + name.len())
                    + partitions.len() * size_of::<(i32, i64)>()
            });
            let bytes = survey.bytes + series + costs.sum::<usize>();
            if bytes > max_bytes {
                survey.omitted += 1;
                continue;
            }
            let offsets = topics.iter().filter_map(|(name, partitions)| {
                let commits = partitions.iter().map(|(index, stored)| (*index, stored.offset));
                // Clients commit -1 to say that they have no position.
                let commits: Vec<_> = commits.filter(|(_, offset)| *offset >= 0).collect();
                (!commits.is_empty()).then(|| (name.clone(), commits))
            });
            let members = match &group.membership {
                Membership::Classic(group) => group.members().len(),
                Membership::Consumer(group) => group.member_count(),
            };
            survey.bytes = bytes;
            survey.groups.push(SurveyedGroup {
                id: id.to_string(),
                members,
                offsets: offsets.collect(),
            });
        }
    }
}
