//! Who is in a group, whichever protocol it speaks.

use std::collections::BTreeMap;

use anyhow::{Context, ensure};
use serde::Serialize;
use spliceway_protocol::ErrorCode;
use spliceway_protocol::group::{CONSUMER_PROTOCOL_TYPE, MemberAssignment};
use spliceway_protocol::messages::*;

use crate::cli::client::{Admin, check, sole};
use crate::cli::count::Count;
use crate::cli::text::plain;

pub struct Membership {
    /// `classic` or `consumer`.
    pub(super) protocol: &'static str,
    pub(super) state: String,
    pub(super) assignor: String,
    pub(super) members: Vec<Member>,
}

#[derive(Serialize)]
pub(super) struct Member {
    pub id: String,
    pub instance: Option<String>,
    pub client: String,
    pub host: String,
    /// The partitions of each topic.
    pub assignment: BTreeMap<String, Vec<i32>>,
}

impl Membership {
    /// `None` if there is no such group.
    pub(super) fn read(admin: &mut Admin, group: &str) -> anyhow::Result<Option<Self>> {
        let found = Self::classic(admin, group).transpose();
        let found = found.or_else(|| Self::consumer(admin, group).transpose()).transpose();
        let mut found = found.with_context(|| format!("cannot describe {}", plain(group)))?;
        found.iter_mut().for_each(|it| it.members.sort_by(|a, b| a.id.cmp(&b.id)));
        Ok(found)
    }

    /// Fails if the group has members, whose offsets are theirs alone to commit.
    pub fn ensure_idle(admin: &mut Admin, group: &str) -> anyhow::Result<()> {
        let count = Self::read(admin, group)?.map_or(0, |found| found.members.len());
        let members = Count(count as u64, "member", "members");
        ensure!(count == 0, "{} has {members}, which must be stopped first", plain(group));
        Ok(())
    }

    fn classic(admin: &mut Admin, group: &str) -> anyhow::Result<Option<Self>> {
        let request = DescribeGroupsRequest { groups: vec![group.into()], ..Default::default() };
        admin.ask_coordinator(group, &request, |response| {
            let found = sole(response.groups)?;
            if found.error_code == ErrorCode::GROUP_ID_NOT_FOUND || found.group_state == "Dead" {
                return Ok(None);
            }
            check(found.error_code, &found.error_message)?;
            let is_of_consumers = found.protocol_type == CONSUMER_PROTOCOL_TYPE;
            let members = found.members.into_iter().map(|it| Member::classic(it, is_of_consumers));
            let (state, assignor) = (found.group_state, found.protocol_data);
            Ok(Some(Self { protocol: "classic", state, assignor, members: members.collect() }))
        })
    }

    fn consumer(admin: &mut Admin, group: &str) -> anyhow::Result<Option<Self>> {
        let request =
            ConsumerGroupDescribeRequest { group_ids: vec![group.into()], ..Default::default() };
        admin.ask_coordinator(group, &request, |response| {
            let found = sole(response.groups)?;
            if found.error_code == ErrorCode::GROUP_ID_NOT_FOUND {
                return Ok(None);
            }
            check(found.error_code, &found.error_message)?;
            let members = found.members.into_iter().map(Member::consumer).collect();
            let (state, assignor) = (found.group_state, found.assignor_name);
            Ok(Some(Self { protocol: "consumer", state, assignor, members }))
        })
    }

    pub(super) fn owner(&self, topic: &str, partition: i32) -> Option<&Member> {
        let owns =
            |it: &&Member| it.assignment.get(topic).is_some_and(|of| of.contains(&partition));
        self.members.iter().find(owns)
    }
}

impl Member {
    /// Others, such as Connect's workers, are assigned things that are not partitions.
    fn classic(described: DescribedGroupMember, is_consumer: bool) -> Self {
        let assignment = MemberAssignment::from_bytes(&described.member_assignment).ok();
        let topics = assignment.filter(|_| is_consumer).unwrap_or_default().assigned_partitions;
        Self {
            id: described.member_id,
            instance: described.group_instance_id,
            client: described.client_id,
            host: described.client_host.trim_start_matches('/').into(),
            assignment: topics.into_iter().map(|it| (it.topic, it.partitions)).collect(),
        }
    }

    fn consumer(described: DescribedConsumer) -> Self {
        let topics = described.assignment.topic_partitions;
        Self {
            id: described.member_id,
            instance: described.instance_id,
            client: described.client_id,
            host: described.client_host.trim_start_matches('/').into(),
            assignment: topics.into_iter().map(|it| (it.topic_name, it.partitions)).collect(),
        }
    }
}
