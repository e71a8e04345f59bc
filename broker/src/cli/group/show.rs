//! Listing and describing groups.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Context;
use serde::Serialize;
use serde_json::json;
use spliceway_protocol::BrokerId;
use spliceway_protocol::messages::*;

use super::membership::{Member, Membership};
use crate::cli::client::{Admin, Report, check};
use crate::cli::text::{ids, plain, table_or};

pub fn list(admin: &mut Admin) -> anyhow::Result<Report> {
    let groups = admin.persist(groups_of_every_broker).context("cannot list the groups")?;
    let row = |(coordinator, it): &(BrokerId, ListedGroup)| {
        let (id, state) = (it.group_id.clone(), it.group_state.clone());
        [id, it.group_type.to_lowercase(), state, coordinator.to_string()]
    };
    let object = |(coordinator, it): &(BrokerId, ListedGroup)| {
        json!({
            "name": it.group_id,
            "protocol": it.group_type.to_lowercase(),
            "state": it.group_state,
            "coordinator": coordinator.0,
        })
    };
    let header = ["GROUP", "PROTOCOL", "STATE", "COORDINATOR"];
    let text = table_or("There are no groups.", header, groups.values().map(row));
    Ok(Report { text, json: groups.values().map(object).collect() })
}

fn groups_of_every_broker(
    admin: &mut Admin,
) -> anyhow::Result<BTreeMap<String, (BrokerId, ListedGroup)>> {
    let mut groups = BTreeMap::new();
    for broker in admin.live_brokers()? {
        let listed = admin.call_broker(broker, &ListGroupsRequest::default())?;
        check(listed.error_code, &None)?;
        groups.extend(listed.groups.into_iter().map(|it| (it.group_id.clone(), (broker, it))));
    }
    Ok(groups)
}

/// How far a group has come in one partition.
#[derive(Serialize)]
struct Progress {
    topic: String,
    partition: i32,
    committed: Option<i64>,
    end: Option<i64>,
    lag: Option<i64>,
    member: Option<String>,
}

pub fn describe(admin: &mut Admin, group: &str) -> anyhow::Result<Report> {
    let membership = Membership::read(admin, group)?;
    let membership = membership.with_context(|| format!("there is no group {}", plain(group)))?;
    let coordinator = admin.coordinator(group)?.node_id;
    let progress = progress(admin, group, &membership)?;
    let lag: i64 = progress.iter().filter_map(|it| it.lag).fold(0, i64::saturating_add);
    let Membership { protocol, state, assignor, members } = &membership;
    let assignor = Some(assignor).filter(|name| !name.is_empty());
    let text = format!(
        "Group        {}\nProtocol     {protocol}\nState        {state}\nAssignor     {}\n\
         Coordinator  {coordinator}\nLag          {lag}\n\n{}\n\n{}",
        plain(group),
        plain(&ids(assignor)),
        progress_table(&progress),
        member_table(members),
    );
    let json = json!({
        "name": group,
        "protocol": protocol,
        "state": state,
        "assignor": assignor,
        "coordinator": coordinator,
        "lag": lag,
        "partitions": progress,
        "members": members,
    });
    Ok(Report { text, json })
}

/// For each partition that has an offset or an owner.
fn progress(admin: &mut Admin, group: &str, found: &Membership) -> anyhow::Result<Vec<Progress>> {
    let committed = admin.committed(group, false)?;
    let mut topics = BTreeMap::<_, BTreeSet<i32>>::new();
    for (topic, offsets) in &committed {
        topics.entry(topic).or_default().extend(offsets.keys());
    }
    for (topic, partitions) in found.members.iter().flat_map(|member| &member.assignment) {
        topics.entry(topic).or_default().extend(partitions);
    }
    let mut progress = Vec::new();
    for (name, partitions) in topics {
        // A classic member may still be assigned a topic that is gone.
        let topic = admin.topic(name).ok();
        let ends = topic.map(|it| admin.known_offsets(&it, ListOffsetsPartition::LATEST));
        progress.extend(partitions.into_iter().map(|partition| {
            let committed = committed.get(name).and_then(|it| it.get(&partition)).copied();
            let end = ends.as_ref().and_then(|ends| ends.get(&partition)).copied();
            let lag = end.zip(committed).map(|(end, at)| end.saturating_sub(at).max(0));
            let member = found.owner(name, partition).map(|member| member.id.clone());
            Progress { topic: name.clone(), partition, committed, end, lag, member }
        }));
    }
    Ok(progress)
}

fn progress_table(progress: &[Progress]) -> String {
    let row = |it: &Progress| {
        let [committed, end, lag] = [it.committed, it.end, it.lag].map(ids);
        [it.topic.clone(), it.partition.to_string(), committed, end, lag, ids(&it.member)]
    };
    let header = ["TOPIC", "PARTITION", "COMMITTED", "END", "LAG", "MEMBER"];
    table_or("It has no offsets.", header, progress.iter().map(row))
}

fn member_table(members: &[Member]) -> String {
    let row = |it: &Member| {
        let partitions = it.assignment.values().map(Vec::len).sum::<usize>().to_string();
        [it.id.clone(), ids(&it.instance), it.client.clone(), it.host.clone(), partitions]
    };
    let header = ["MEMBER", "INSTANCE", "CLIENT", "HOST", "PARTITIONS"];
    table_or("It has no members.", header, members.iter().map(row))
}
