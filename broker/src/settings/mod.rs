//! The broker's settings: the table that declares them, the sources that give them values, and
//! the settings of topics, which change at run time.

mod describe;
mod dynamic;
mod foreign;
mod kind;
mod kraft;
mod listeners;
#[cfg(test)]
mod reference;
mod scoped;
mod sources;
mod table;
#[cfg(test)]
mod tests;
mod throttles;
mod topic;
mod value;

pub use dynamic::{Layers, Scope, quote};
pub use kind::{Kind, read_size};
pub use listeners::{Port, Ports, Protocol};
pub use sources::{CONFIG_VARIABLE, Sources};
pub use table::{GROUPS, MAX_NEW_PARTITIONS, Settings};
pub use throttles::{Throttled, Throttles};
pub use topic::TopicConfig;
pub use value::{Address, Secret};

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use table::TOPIC_DEFAULTS;
use value::Value;

/// How alike a known name must be to be suggested, from 0 to 1.
const MIN_LIKENESS: f64 = 0.6;

/// Settings that `--help` and the manual show together.
pub struct Group {
    pub title: &'static str,
    pub settings: &'static [Setting],
}

/// One row of the table.
#[derive(Debug, Clone, Copy)]
pub struct Setting {
    pub key: &'static str,
    pub kind: Kind,
    /// Other keys that mean the same.
    aliases: &'static [&'static str],
    /// The key or alias after which the flag is named.
    flag: &'static str,
    /// The topic setting whose default this is.
    topic: Option<&'static str>,
    default: Option<&'static str>,
    /// What holds when there is neither a value nor a default.
    otherwise: &'static str,
    help: &'static str,
    /// It may be set for a broker at run time, though it is no default of topics.
    is_dynamic: bool,
    /// It may be given for one listener, as `listener.name.NAME.KEY`.
    is_per_listener: bool,
}

impl Setting {
    const fn new(key: &'static str, kind: Kind) -> Self {
        Self {
            key,
            kind,
            aliases: &[],
            flag: key,
            topic: None,
            default: None,
            otherwise: "",
            help: "",
            is_dynamic: false,
            is_per_listener: false,
        }
    }

    const fn aliases(self, aliases: &'static [&'static str]) -> Self {
        Self { aliases, ..self }
    }

    const fn flag(self, flag: &'static str) -> Self {
        Self { flag, ..self }
    }

    const fn for_topics(self, name: &'static str) -> Self {
        Self { topic: Some(name), ..self }
    }

    const fn default(self, default: &'static str) -> Self {
        Self { default: Some(default), ..self }
    }

    const fn otherwise(self, otherwise: &'static str) -> Self {
        Self { otherwise, ..self }
    }

    const fn dynamic(self) -> Self {
        Self { is_dynamic: true, ..self }
    }

    const fn help(self, help: &'static str) -> Self {
        Self { help: help.trim_ascii(), ..self }
    }

    fn all() -> impl Iterator<Item = &'static Self> {
        GROUPS.iter().flat_map(|group| group.settings)
    }

    fn find(key: &str) -> Option<&'static Self> {
        Self::all().find(|setting| setting.names().any(|name| name == key))
    }

    fn names(&self) -> impl Iterator<Item = &'static str> + use<> {
        [self.key].into_iter().chain(self.aliases.iter().copied())
    }

    /// The rows that set the same thing, this one included, strongest first.
    fn synonyms(&'static self) -> impl Iterator<Item = &'static Self> {
        let rows = if self.topic.is_some() { TOPIC_DEFAULTS } else { std::slice::from_ref(self) };
        rows.iter().filter(|row| row.topic == self.topic)
    }

    /// The names of its flags without their dashes, the main one first.
    pub fn flags(&self) -> impl Iterator<Item = String> {
        let others = self.names().filter(|name| *name != self.flag);
        [self.flag].into_iter().chain(others).map(|name| name.replace('.', "-"))
    }

    pub fn description(&self) -> &'static str {
        self.help
    }

    /// The default, as a reader wants it.
    pub fn default_text(&self) -> &'static str {
        self.default.unwrap_or(self.otherwise)
    }

    fn default_value(&self) -> Option<Value> {
        self.default.map(|text| self.kind.read_with_units(text).expect("defaults are valid"))
    }
}

/// The values that were given at the start: by key, and by listener and key.
#[derive(Debug, Default, Clone)]
struct Given(BTreeMap<&'static str, Value>, BTreeMap<(String, &'static str), scoped::Scoped>);

impl Given {
    fn get(&self, setting: &Setting) -> Option<Value> {
        self.0.get(setting.key).cloned()
    }

    fn or_default(&self, setting: &Setting) -> Option<Value> {
        self.get(setting).or_else(|| setting.default_value())
    }
}

impl Settings {
    /// The directory of the metadata quorum.
    pub fn metadata_dir(&self) -> &Path {
        self.metadata_log_dir.as_ref().unwrap_or(&self.log_dirs[0])
    }

    /// The data directories, and that of the metadata if it is another.
    pub fn directories(&self) -> impl Iterator<Item = &PathBuf> {
        let metadata = self.metadata_log_dir.iter().filter(|dir| !self.log_dirs.contains(dir));
        self.log_dirs.iter().chain(metadata)
    }

    pub fn logs_json(&self) -> bool {
        self.log_format == "json"
    }

    pub fn has_authorizer(&self) -> bool {
        self.authorizer_class_name.as_ref().is_some_and(|name| !name.is_empty())
    }

    pub fn serves_from_followers(&self) -> bool {
        self.broker_rack.is_some() && self.replica_selector_class == table::RACK_AWARE
    }

    /// Checks the settings of a cluster that depend on each other.
    fn check_cluster(&self) -> Result<(), String> {
        match (self.find_ports()?.nodes, &self.voters, self.node_id) {
            (None, None, _) => return Ok(()),
            (Some(_), Some(_), Some(_)) => {}
            _ => {
                return Err(
                    "a node of a cluster needs all of --node-id, --cluster-listen and --voters"
                        .into(),
                );
            }
        }
        let longest_pause = self.broker_heartbeat_interval.max(self.replica_fetch_wait_max);
        if self.broker_session_timeout.min(self.replica_lag_time_max) < 3 * longest_pause {
            return Err(
                "broker.session.timeout.ms and replica.lag.time.max.ms must be at least three \
                times broker.heartbeat.interval.ms and replica.fetch.wait.max.ms"
                    .into(),
            );
        }
        Ok(())
    }

    /// Settings of groups that are valid one by one, but not together.
    fn group_problems(&self) -> impl Iterator<Item = String> {
        let (session, heartbeat) =
            (self.group_consumer_session_timeout, self.group_consumer_heartbeat_interval);
        let rules = [
            (
                self.group_min_session_timeout <= self.group_max_session_timeout,
                "group.min.session.timeout.ms is above group.max.session.timeout.ms",
            ),
            (
                heartbeat < session,
                "group.consumer.heartbeat.interval.ms must be below group.consumer.session.timeout.ms",
            ),
            (
                self.group_consumer_min_session_timeout <= Some(session),
                "group.consumer.session.timeout.ms is below group.consumer.min.session.timeout.ms",
            ),
            (
                self.group_consumer_min_heartbeat_interval <= Some(heartbeat),
                "group.consumer.heartbeat.interval.ms is below group.consumer.min.heartbeat.interval.ms",
            ),
            (
                !self.group_consumer_assignors.is_empty(),
                "group.consumer.assignors needs an assignor",
            ),
        ];
        rules.into_iter().filter(|(holds, _)| !holds).map(|(_, problem)| problem.into())
    }
}

/// The known name that `name` is most likely a misspelling of.
fn closest<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let name = name.to_lowercase().replace(['-', '_'], ".");
    known
        .map(|known| (strsim::normalized_damerau_levenshtein(&name, known), known))
        .filter(|(likeness, _)| *likeness >= MIN_LIKENESS)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, known)| known)
}
