//! Groups' coordinators, and the offsets that they keep.

use std::collections::BTreeMap;

use anyhow::Context;
use spliceway_protocol::messages::*;
use spliceway_protocol::{ErrorCode, Request};

use super::{Admin, Final, Offsets, address, check, sole};
use crate::cli::text::plain;

/// A group's offsets, by topic.
pub type Committed = BTreeMap<String, Offsets>;

impl Admin {
    pub fn coordinator(&mut self, group: &str) -> anyhow::Result<Coordinator> {
        let request =
            FindCoordinatorRequest { coordinator_keys: vec![group.into()], ..Default::default() };
        self.ask(&request, |response| {
            let found = sole(response.coordinators)?;
            check(found.error_code, &found.error_message)?;
            Ok(found)
        })
    }

    /// Like [`Self::ask`], of the group's coordinator.
    pub fn ask_coordinator<R: Request, T>(
        &mut self,
        group: &str,
        request: &R,
        accept: impl Fn(R::Response) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        self.persist(|admin| {
            let Coordinator { host, port, .. } = admin.coordinator(group)?;
            accept(admin.call_at(&address(&host, port), request)?)
        })
    }

    /// With `require_stable`, waits for transactions that are about to change the offsets.
    pub fn committed(&mut self, group: &str, require_stable: bool) -> anyhow::Result<Committed> {
        let asked = OffsetFetchGroup { group_id: group.into(), topics: None, ..Default::default() };
        let request =
            OffsetFetchRequest { groups: vec![asked], require_stable, ..Default::default() };
        let offsets = self.ask_coordinator(group, &request, |response| {
            let found = sole(response.groups)?;
            check(found.error_code, &None)?;
            let mut committed = Committed::new();
            for TopicOffsets { name, partitions, .. } in found.topics {
                partitions.iter().try_for_each(|it| check(it.error_code, &None))?;
                let set = partitions.iter().filter(|it| it.committed_offset >= 0);
                committed.insert(name, set.map(|it| (it.index, it.committed_offset)).collect());
            }
            Ok(committed)
        });
        offsets.with_context(|| format!("cannot read the offsets of {}", plain(group)))
    }

    /// From outside the group, which a coordinator allows only while it has no members.
    pub fn commit(&mut self, group: &str, offsets: &Committed) -> anyhow::Result<()> {
        let partition = |(&index, &committed_offset)| OffsetCommitPartition {
            index,
            committed_offset,
            ..Default::default()
        };
        let topics = offsets.iter().map(|(name, offsets)| OffsetCommitTopic {
            name: name.clone(),
            partitions: offsets.iter().map(partition).collect(),
            ..Default::default()
        });
        let (group_id, topics) = (group.into(), topics.collect());
        let request = OffsetCommitRequest { group_id, topics, ..Default::default() };
        let outcome = self.ask_coordinator(group, &request, |response| {
            for partition in response.topics.iter().flat_map(|topic| &topic.partitions) {
                if partition.error_code == ErrorCode::UNKNOWN_MEMBER_ID {
                    return Err(Final("it has members, which must be stopped first".into()).into());
                }
                check(partition.error_code, &None)?;
            }
            Ok(())
        });
        outcome.with_context(|| format!("cannot set the offsets of {}", plain(group)))
    }
}
