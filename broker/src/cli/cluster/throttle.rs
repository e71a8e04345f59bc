//! Kafka's replication throttles, and putting back what they replaced.
//!
//! A run that is killed leaves its moves going, so it must leave them throttled. The earlier
//! settings are therefore kept in a file, from which the next run that finishes restores them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};
use spliceway_protocol::messages::*;
use spliceway_protocol::{BrokerId, ErrorCode, Uuid};

use super::plan::Move;
use super::view::{View, by_topic};
use crate::cli::client::{self, Admin};

const RATES: [&str; 2] =
    ["leader.replication.throttled.rate", "follower.replication.throttled.rate"];
const LISTS: [&str; 2] =
    ["leader.replication.throttled.replicas", "follower.replication.throttled.replicas"];

/// The setting for leaders and the one for followers. `None` is not set.
type Pair = [Option<String>; 2];

#[derive(Default, Serialize, Deserialize)]
struct Earlier {
    brokers: BTreeMap<i32, Pair>,
    topics: BTreeMap<String, Pair>,
}

pub struct Throttle {
    /// `None` for a user without a home, who cannot throttle.
    file: Option<PathBuf>,
    earlier: Earlier,
    is_imposed: bool,
}

impl Throttle {
    /// Takes over what an interrupted run has left.
    pub fn resume(admin: &Admin) -> anyhow::Result<Self> {
        let state =
            env::var_os("XDG_STATE_HOME").filter(|path| !path.is_empty()).map(PathBuf::from);
        let state = state.or_else(|| Some(env::home_dir()?.join(".local/state")));
        // Parsed, because it becomes part of a path.
        let cluster = admin.cluster_id().parse::<Uuid>().map_err(anyhow::Error::msg)?;
        let file = state.map(|state| state.join(format!("spliceway/throttle-{cluster}.json")));
        let read = |file: &Path| match fs::read(file) {
            Ok(bytes) => serde_json::from_slice(&bytes)
                .with_context(|| format!("cannot read {}; mend or delete it", file.display())),
            Err(_none_was_left) => Ok(Earlier::default()),
        };
        let earlier = file.as_deref().map(read).transpose()?.unwrap_or_default();
        Ok(Self { file, earlier, is_imposed: false })
    }

    /// The file, while it holds settings that are yet to be restored.
    pub fn pending(&self) -> Option<&Path> {
        let Earlier { brokers, topics } = &self.earlier;
        self.file.as_deref().filter(|_| !brokers.is_empty() || !topics.is_empty())
    }

    /// Limits each live broker in `moves` to `rate` bytes a second, in each direction.
    pub fn impose(
        &mut self,
        admin: &mut Admin,
        view: &View,
        moves: &[Move],
        rate: u64,
    ) -> anyhow::Result<()> {
        let copying = moves.iter().filter(|planned| planned.added().next().is_some());
        let involved = copying.clone().flat_map(|planned| planned.from.iter().chain(&planned.to));
        let brokers: BTreeSet<_> = involved.copied().filter(|&id| view.is_live(id)).collect();
        for &broker in &brokers {
            let present = read_rates(admin, broker)?;
            self.earlier.brokers.entry(broker.0).or_insert(present);
        }
        let topics: BTreeSet<_> = copying.map(|planned| planned.partition.topic.as_str()).collect();
        for (topic, present) in read_lists(admin, topics)? {
            self.earlier.topics.entry(topic).or_insert(present);
        }
        self.save()?;
        self.is_imposed = true;
        let rates = [(); 2].map(|()| Some(rate.to_string()));
        brokers.into_iter().try_for_each(|broker| write_rates(admin, broker, &rates))
    }

    /// Puts the replicas of `moves` under the limit. All traffic of a listed replica counts towards
    /// it, so listing the whole plan at once would let producers starve the few moves that run.
    pub fn cover<'a>(
        &self,
        admin: &mut Admin,
        moves: impl Iterator<Item = &'a Move>,
    ) -> anyhow::Result<()> {
        let copying = moves.filter(|planned| self.is_imposed && planned.added().next().is_some());
        let topics = by_topic(copying.map(|it| (&it.partition, it)), |topic, moves| {
            let [leaders, followers] = self.earlier.topics.get(&topic).cloned().unwrap_or_default();
            let sources = moves.iter().flat_map(|it| it.from.iter().map(move |&id| (*it, id)));
            let takers = moves.iter().flat_map(|it| it.added().map(move |id| (*it, id)));
            (topic, [Some(extended(leaders, sources)), Some(extended(followers, takers))])
        });
        write_lists(admin, &topics.into_iter().collect())
    }

    /// What cannot be restored stays in the file.
    pub fn restore(&mut self, admin: &mut Admin) -> anyhow::Result<()> {
        write_lists(admin, &self.earlier.topics)?;
        self.earlier.topics.clear();
        let registered: Vec<_> = admin.brokers()?.iter().map(|broker| broker.broker_id).collect();
        self.earlier.brokers.retain(|id, _| registered.contains(id));
        let mut failures = Vec::new();
        self.earlier.brokers.retain(|&id, rates| {
            let failure = write_rates(admin, BrokerId(id), rates).err();
            failures.extend(failure.iter().map(|error| format!("{error:#}")));
            failure.is_some()
        });
        self.save()?;
        ensure!(failures.is_empty(), "{}\nrun this again to restore them", failures.join("\n"));
        Ok(())
    }

    fn save(&self) -> anyhow::Result<()> {
        let file = self.file.as_ref().context("set XDG_STATE_HOME or HOME to use --throttle")?;
        let replace = || {
            let draft = file.with_extension("draft");
            fs::create_dir_all(file.parent().expect("the path was joined"))?;
            fs::write(&draft, serde_json::to_vec(&self.earlier)?)?;
            fs::rename(&draft, file)
        };
        match if self.pending().is_some() { replace() } else { fs::remove_file(file) } {
            Err(error) if error.kind() == io::ErrorKind::NotFound && self.pending().is_none() => {
                Ok(())
            }
            saved => saved.with_context(|| format!("cannot write {}", file.display())),
        }
    }
}

fn extended<'a>(list: Option<String>, more: impl Iterator<Item = (&'a Move, BrokerId)>) -> String {
    let list = list.unwrap_or_default();
    if list.trim() == "*" {
        return list;
    }
    let present = list.split(',').map(str::trim).filter(|entry| !entry.is_empty());
    let more = more.map(|(planned, broker)| format!("{}:{broker}", planned.partition.index));
    Vec::from_iter(present.map(String::from).chain(more).collect::<BTreeSet<_>>()).join(",")
}

fn read_rates(admin: &mut Admin, broker: BrokerId) -> anyhow::Result<Pair> {
    let request = describe(ResourceType::BROKER, [broker.to_string()], RATES);
    let result = admin.call_broker(broker, &request)?.results.pop().unwrap_or_default();
    pair(&result, RATES, ConfigSource::BROKER)
}

fn read_lists(admin: &mut Admin, topics: BTreeSet<&str>) -> anyhow::Result<Vec<(String, Pair)>> {
    let request = describe(ResourceType::TOPIC, topics.into_iter().map(String::from), LISTS);
    let mut results = admin.retry(|link| link.call(&request))?.results;
    results.retain(|result| result.error_code != ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
    let named = |result: &DescribeConfigsResult| {
        Ok((result.resource_name.clone(), pair(result, LISTS, ConfigSource::TOPIC)?))
    };
    results.iter().map(named).collect()
}

fn describe(
    resource_type: ResourceType,
    names: impl IntoIterator<Item = String>,
    keys: [&str; 2],
) -> DescribeConfigsRequest {
    let resource = |resource_name| DescribeConfigsResource {
        resource_type,
        resource_name,
        configuration_keys: Some(keys.map(String::from).into()),
    };
    let resources = names.into_iter().map(resource).collect();
    DescribeConfigsRequest { resources, ..Default::default() }
}

/// The values that were set on the resource itself, not those that it inherits.
fn pair(
    result: &DescribeConfigsResult,
    keys: [&str; 2],
    own: ConfigSource,
) -> anyhow::Result<Pair> {
    client::check(result.error_code, &result.error_message)
        .with_context(|| format!("cannot read the settings of {}", result.resource_name))?;
    let own = result.configs.iter().filter(|config| config.source == own);
    Ok(keys.map(|key| own.clone().find(|config| config.name == key)?.value.clone()))
}

fn write_rates(admin: &mut Admin, broker: BrokerId, rates: &Pair) -> anyhow::Result<()> {
    let request = edit(ResourceType::BROKER, [(&broker.to_string(), rates)], RATES);
    // Any Spliceway broker takes it, even for one that is down. Kafka insists on the one concerned.
    let through_any = admin.retry(|link| check_edits(link.call(&request)?));
    through_any
        .or_else(|_| check_edits(admin.call_broker(broker, &request)?))
        .with_context(|| format!("cannot set the rates of broker {broker}"))
}

fn write_lists(admin: &mut Admin, topics: &BTreeMap<String, Pair>) -> anyhow::Result<()> {
    if topics.is_empty() {
        return Ok(());
    }
    let request = edit(ResourceType::TOPIC, topics, LISTS);
    admin.retry(|link| check_edits(link.call(&request)?)).context("cannot list throttled replicas")
}

fn edit<'a>(
    resource_type: ResourceType,
    resources: impl IntoIterator<Item = (&'a String, &'a Pair)>,
    keys: [&str; 2],
) -> IncrementalAlterConfigsRequest {
    let edit = |(key, value): (&str, &Option<String>)| ConfigEdit {
        name: key.into(),
        operation: if value.is_some() { ConfigOperation::SET } else { ConfigOperation::DELETE },
        value: value.clone(),
    };
    let resource = |(name, values): (&String, &Pair)| IncrementalAlterConfigsResource {
        resource_type,
        resource_name: name.clone(),
        configs: keys.into_iter().zip(values).map(edit).collect(),
    };
    let resources = resources.into_iter().map(resource).collect();
    IncrementalAlterConfigsRequest { resources, validate_only: false }
}

fn check_edits(response: AlterConfigsResponse) -> anyhow::Result<()> {
    let exists = |it: &&AlteredResource| it.error_code != ErrorCode::UNKNOWN_TOPIC_OR_PARTITION;
    let mut existing = response.responses.iter().filter(exists);
    Ok(existing.try_for_each(|it| client::check(it.error_code, &it.error_message))?)
}
