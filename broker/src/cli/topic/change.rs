//! Creating, altering and deleting topics.

use anyhow::Context;
use clap::{ArgGroup, value_parser};
use serde_json::json;
use spliceway_protocol::ErrorCode;
use spliceway_protocol::messages::*;

use crate::cli::client::{Admin, REQUEST_TIMEOUT_MS, Report, check, sole};
use crate::cli::count::Count;
use crate::cli::text::key_and_value;

#[derive(clap::Args)]
pub struct Create {
    topic: String,
    /// By default the broker's num.partitions
    #[arg(short, long, value_name = "N", value_parser = value_parser!(i32).range(1..))]
    partitions: Option<i32>,
    /// Copies of each partition; by default the broker's default.replication.factor
    #[arg(short, long, alias = "replication-factor", value_name = "N")]
    #[arg(value_parser = value_parser!(i16).range(1..))]
    replicas: Option<i16>,
    /// A setting of its own, such as retention.ms=86400000; may be repeated
    #[arg(short, long, value_name = "KEY=VALUE", value_parser = key_and_value)]
    config: Vec<(String, String)>,
    /// Succeed, and change nothing, if it exists
    #[arg(long)]
    if_not_exists: bool,
}

impl Create {
    pub fn run(self, admin: &mut Admin) -> anyhow::Result<Report> {
        let config = |(name, value)| CreatableConfig { name, value: Some(value) };
        let name = self.topic;
        let topics = vec![CreatableTopic {
            name: name.clone(),
            num_partitions: self.partitions.unwrap_or(-1),
            replication_factor: self.replicas.unwrap_or(-1),
            assignments: Vec::new(),
            configs: self.config.into_iter().map(config).collect(),
        }];
        let request =
            CreateTopicsRequest { topics, timeout_ms: REQUEST_TIMEOUT_MS, validate_only: false };
        let created = admin.ask(&request, |response| {
            let created = sole(response.topics)?;
            let is_excused =
                self.if_not_exists && created.error_code == ErrorCode::TOPIC_ALREADY_EXISTS;
            if !is_excused {
                check(created.error_code, &created.error_message)?;
            }
            Ok((!is_excused).then_some(created))
        });
        let created = created.with_context(|| format!("cannot create {name}"))?;
        admin.await_topic(&name);
        let text = match &created {
            None => format!("{name} exists already."),
            // The counts are only for those who may read its settings.
            Some(created) if created.num_partitions < 0 => format!("Created {name}."),
            Some(created) => format!(
                "Created {name}, with {} and {} of each.",
                Count(created.num_partitions as u64, "partition", "partitions"),
                Count(created.replication_factor as u64, "replica", "replicas"),
            ),
        };
        Ok(Report { text, json: json!({ "name": name, "created": created.is_some() }) })
    }
}

#[derive(clap::Args)]
#[command(group = ArgGroup::new("changes").required(true).multiple(true))]
pub struct Alter {
    topic: String,
    /// Grow to this many partitions, which changes where keys go
    #[arg(short, long, group = "changes", value_name = "N")]
    #[arg(value_parser = value_parser!(i32).range(1..))]
    partitions: Option<i32>,
    /// Set a setting; may be repeated
    #[arg(short, long, group = "changes", value_name = "KEY=VALUE", value_parser = key_and_value)]
    config: Vec<(String, String)>,
    /// Go back to the broker's value of a setting; may be repeated
    #[arg(long, group = "changes", value_name = "KEY")]
    delete_config: Vec<String>,
}

impl Alter {
    pub fn run(self, admin: &mut Admin) -> anyhow::Result<Report> {
        let name = &self.topic;
        // Both are tried first, so that a mistake in either leaves the topic as it was.
        for validate_only in [true, false] {
            let outcome = self.configure(admin, validate_only);
            let outcome = outcome.and_then(|()| self.grow(admin, validate_only));
            outcome.with_context(|| format!("cannot alter {name}"))?;
        }
        let json = json!({ "name": name, "altered": true });
        Ok(Report { text: format!("Altered {name}."), json })
    }

    fn configure(&self, admin: &mut Admin, validate_only: bool) -> anyhow::Result<()> {
        let edit =
            |name: &str, operation, value| ConfigEdit { name: name.into(), operation, value };
        let set = self.config.iter().map(|(k, v)| edit(k, ConfigOperation::SET, Some(v.clone())));
        let unset = self.delete_config.iter().map(|key| edit(key, ConfigOperation::DELETE, None));
        let configs: Vec<_> = set.chain(unset).collect();
        if configs.is_empty() {
            return Ok(());
        }
        let (resource_type, resource_name) = (ResourceType::TOPIC, self.topic.clone());
        let resources =
            vec![IncrementalAlterConfigsResource { resource_type, resource_name, configs }];
        admin.ask(&IncrementalAlterConfigsRequest { resources, validate_only }, |response| {
            let altered = sole(response.responses)?;
            Ok(check(altered.error_code, &altered.error_message)?)
        })
    }

    fn grow(&self, admin: &mut Admin, validate_only: bool) -> anyhow::Result<()> {
        let Some(count) = self.partitions else { return Ok(()) };
        let topics =
            vec![CreatePartitionsTopic { name: self.topic.clone(), count, assignments: None }];
        let request =
            CreatePartitionsRequest { topics, timeout_ms: REQUEST_TIMEOUT_MS, validate_only };
        admin.ask(&request, |response| {
            let grown = sole(response.results)?;
            Ok(check(grown.error_code, &grown.error_message)?)
        })
    }
}

pub fn delete(admin: &mut Admin, name: &str, if_exists: bool) -> anyhow::Result<Report> {
    let request = DeleteTopicsRequest {
        topics: vec![DeletableTopic { name: Some(name.into()), ..Default::default() }],
        topic_names: vec![name.into()],
        timeout_ms: REQUEST_TIMEOUT_MS,
    };
    let deleted = admin.ask(&request, |response| {
        let deleted = sole(response.responses)?;
        if if_exists && deleted.error_code == ErrorCode::UNKNOWN_TOPIC_OR_PARTITION {
            return Ok(false);
        }
        check(deleted.error_code, &deleted.error_message)?;
        Ok(true)
    });
    let deleted = deleted.with_context(|| format!("cannot delete {name}"))?;
    let text = if deleted { format!("Deleted {name}.") } else { format!("There is no {name}.") };
    Ok(Report { text, json: json!({ "name": name, "deleted": deleted }) })
}
