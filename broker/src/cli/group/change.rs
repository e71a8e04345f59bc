//! Resetting and deleting a group's offsets.

use anyhow::{Context, ensure};
use clap::ArgGroup;
use serde_json::json;
use spliceway_protocol::ErrorCode;
use spliceway_protocol::messages::*;

use super::Membership;
use crate::cli::client::{
    Admin, Committed, Isolation, Offsets, Position, Report, Topic, check, sole,
};
use crate::cli::text::{ids, plain, table};

#[derive(clap::Args)]
#[command(group = ArgGroup::new("target").required(true))]
pub struct Reset {
    group: String,
    /// Where to: start, end, an offset, -N from the end, an age such as 15m, or a time such as
    /// 2026-01-31T08:00:00Z
    #[arg(long, group = "target", value_name = "POSITION", allow_negative_numbers = true)]
    to: Option<Position>,
    /// Move the offsets that it has by this many records, back if negative
    #[arg(long, group = "target", value_name = "N", allow_negative_numbers = true)]
    by: Option<i64>,
    /// By default, every topic that it has offsets for; may be repeated
    #[arg(short, long)]
    topic: Vec<String>,
    /// Only these partitions, with commas
    #[arg(short, long, value_name = "N", value_delimiter = ',', requires = "topic")]
    partition: Vec<i32>,
    /// Only show what would change
    #[arg(long)]
    dry_run: bool,
}

impl Reset {
    pub fn run(self, admin: &mut Admin) -> anyhow::Result<Report> {
        let group = plain(&self.group);
        if !self.dry_run {
            Membership::ensure_idle(admin, &self.group)?;
        }
        let before = admin.committed(&self.group, true)?;
        let all = before.keys().filter(|_| self.topic.is_empty());
        let mut after = Committed::new();
        for name in self.topic.iter().chain(all) {
            let mut topic = admin.topic(name)?;
            after.insert(name.clone(), self.targets(admin, &mut topic, before.get(name))?);
        }
        ensure!(!after.is_empty(), "{group} has no offsets: name a topic with --topic");
        if !self.dry_run {
            admin.commit(&self.group, &after)?;
        }
        Ok(self.report(&before, &after))
    }

    fn targets(
        &self,
        admin: &mut Admin,
        topic: &mut Topic,
        current: Option<&Offsets>,
    ) -> anyhow::Result<Offsets> {
        let (partitions, name) = (topic.select(&self.partition)?, topic.name.clone());
        let mut resolve = |position: Position| {
            position.resolve(admin, topic, &partitions, Isolation::Uncommitted)
        };
        let Some(distance) = self.by else {
            return resolve(self.to.expect("clap requires one of the two"));
        };
        let (starts, ends) = (resolve(Position::Start)?, resolve(Position::End)?);
        let moved = current.into_iter().flatten().filter_map(|(index, offset)| {
            let offset = offset.saturating_add(distance);
            Some((*index, offset.min(*ends.get(index)?).max(starts[index])))
        });
        let moved: Offsets = moved.collect();
        ensure!(!moved.is_empty(), "{} has no offsets to move in {name}", plain(&self.group));
        Ok(moved)
    }

    fn report(&self, before: &Committed, after: &Committed) -> Report {
        let (mut rows, mut objects) = (Vec::new(), Vec::new());
        for (topic, offsets) in after {
            for (partition, to) in offsets {
                let from = before.get(topic).and_then(|offsets| offsets.get(partition));
                rows.push([topic.clone(), partition.to_string(), ids(from), to.to_string()]);
                objects
                    .push(json!({"topic": topic, "partition": partition, "from": from, "to": to}));
            }
        }
        let mut text = table(["TOPIC", "PARTITION", "FROM", "TO"], rows.into_iter());
        if self.dry_run {
            text += "\n\nThis was a dry run, and nothing has changed.";
        }
        let json = json!({ "name": self.group, "dry_run": self.dry_run, "partitions": objects });
        Report { text, json }
    }
}

/// The coordinator's refusals come without words.
fn explained(code: ErrorCode) -> anyhow::Result<()> {
    let words = match code {
        ErrorCode::GROUP_ID_NOT_FOUND => "there is no such group",
        ErrorCode::NON_EMPTY_GROUP => "it has members, which must be stopped first",
        ErrorCode::GROUP_SUBSCRIBED_TO_TOPIC => "its members read that topic",
        _ => "",
    };
    Ok(check(code, &Some(words.into()))?)
}

pub fn delete(admin: &mut Admin, group: &str) -> anyhow::Result<Report> {
    let (request, name) = (DeleteGroupsRequest { groups_names: vec![group.into()] }, plain(group));
    admin
        .ask_coordinator(group, &request, |response| explained(sole(response.results)?.error_code))
        .with_context(|| format!("cannot delete {name}"))?;
    Ok(Report { text: format!("Deleted {name}."), json: json!({ "name": group, "deleted": true }) })
}

pub fn forget(admin: &mut Admin, group: &str, topic: &str) -> anyhow::Result<Report> {
    let partitions = admin.topic(topic)?.partitions;
    let partitions =
        partitions.iter().map(|it| OffsetDeletePartition { index: it.index }).collect();
    let topics = vec![OffsetDeleteTopic { name: topic.into(), partitions }];
    let request = OffsetDeleteRequest { group_id: group.into(), topics };
    let what = format!("the offsets of {} for {topic}", plain(group));
    let outcome = admin.ask_coordinator(group, &request, |response| {
        explained(response.error_code)?;
        let mut partitions = response.topics.iter().flat_map(|topic| &topic.partitions);
        partitions.try_for_each(|partition| explained(partition.error_code))
    });
    outcome.with_context(|| format!("cannot delete {what}"))?;
    let json = json!({ "name": group, "topic": topic, "deleted": true });
    Ok(Report { text: format!("Deleted {what}."), json })
}
