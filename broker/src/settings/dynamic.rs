//! Settings that change at run time: which value wins, and which changes are allowed.

use spliceway_protocol::BrokerId;
use spliceway_protocol::messages::ConfigSource;
use spliceway_replication::{ConfigTarget, Configs, Image, MIN_ISR_KEY, Policy};

use super::kind::Unit;
use super::table::{FOLLOWER_RATE, LEADER_RATE, TOPIC_DEFAULTS, TOPIC_ONLY, UNSUPPORTED};
use super::value::{FromValue, Value};
use super::{Given, Kind, Setting, Settings, TopicConfig, closest};

static NOTHING: Configs = Configs::new();

/// How much of a refused name or value is quoted back.
const MAX_QUOTED_BYTES: usize = 100;

/// Topics and brokers have different names for the same settings.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    Topic,
    Broker,
}

/// Everything that can give a topic setting its value, strongest first.
#[derive(Clone, Copy)]
pub struct Layers<'a> {
    pub(super) topic: &'a Configs,
    pub(super) broker: &'a Configs,
    pub(super) cluster: &'a Configs,
    pub(super) given: &'a Given,
    /// Of the topic, on which the default of the minimum ISR depends.
    replicas: usize,
}

/// A value that one layer offers.
pub(super) struct Offer {
    pub key: &'static str,
    pub value: Value,
    pub source: ConfigSource,
}

impl<'a> Layers<'a> {
    /// The layers of a topic that has no settings of its own.
    pub fn new(settings: &'a Settings, image: &'a Image, node: BrokerId) -> Self {
        let (broker, cluster) = (image.broker_configs(node), image.cluster_configs());
        Self { broker, cluster, ..Self::at_start(&settings.given) }
    }

    pub(super) fn at_start(given: &'a Given) -> Self {
        Self { topic: &NOTHING, broker: &NOTHING, cluster: &NOTHING, given, replicas: 1 }
    }

    pub fn with_topic(self, topic: &'a Configs) -> Self {
        Self { topic, ..self }
    }

    pub fn with_replicas(self, replicas: usize) -> Self {
        Self { replicas, ..self }
    }

    /// The layers as `target` would see them if it had `configs`.
    pub fn with(self, target: ConfigTarget, configs: &'a Configs) -> Self {
        match target {
            ConfigTarget::Topic(_) => self.with_topic(configs),
            ConfigTarget::Broker(_) => Self { broker: configs, ..self },
            ConfigTarget::Cluster => Self { broker: &NOTHING, cluster: configs, ..self },
        }
    }

    /// The values of `setting` and its synonyms, the one that wins first. A stored value that this
    /// release cannot read is passed over.
    pub(super) fn offers(self, setting: &'static Setting) -> impl Iterator<Item = Offer> {
        let main = setting.synonyms().next().unwrap_or(setting);
        let stored = [
            (self.topic, main.topic.unwrap_or_default(), ConfigSource::TOPIC),
            (self.broker, main.key, ConfigSource::BROKER),
            (self.cluster, main.key, ConfigSource::CLUSTER),
        ];
        let stored = stored.into_iter().filter_map(|(configs, key, source)| {
            Some(Offer { key, value: main.kind.read(configs.get(key)?)?, source })
        });
        let given = setting.synonyms().filter_map(|row| {
            Some(Offer { key: row.key, value: self.given.get(row)?, source: ConfigSource::STATIC })
        });
        let defaults = setting.synonyms().filter_map(move |row| {
            Some(Offer {
                key: row.key,
                value: self.default_of(row)?,
                source: ConfigSource::DEFAULT,
            })
        });
        stored.chain(given).chain(defaults)
    }

    fn default_of(self, setting: &Setting) -> Option<Value> {
        match setting.key {
            MIN_ISR_KEY => {
                Some(Value::Number(Policy::default().min_isr_of(self.replicas).into(), Unit::Count))
            }
            _ => setting.default_value(),
        }
    }

    /// The value that someone has given the broker's setting `key`.
    fn chosen<T: FromValue>(self, key: &str) -> Option<T> {
        let offer = self.offers(Scope::Broker.find(key)?).next()?;
        (offer.source != ConfigSource::DEFAULT).then(|| T::from_value(Some(offer.value)))
    }

    /// What this broker would have hold for topics that have no settings of their own.
    pub fn policy(self) -> Policy {
        let unclean_elections = self.chosen("unclean.leader.election.enable").unwrap_or(false);
        Policy { min_isr: self.chosen(MIN_ISR_KEY), unclean_elections }
    }

    /// The bytes a second of the leader's throttle, and of the follower's.
    pub fn throttled_rates(self, settings: &Settings) -> (u64, u64) {
        (
            self.chosen(LEADER_RATE).unwrap_or(settings.leader_replication_throttled_rate),
            self.chosen(FOLLOWER_RATE).unwrap_or(settings.follower_replication_throttled_rate),
        )
    }

    /// The value that holds for the topic setting `name`.
    pub(super) fn value(self, name: &str) -> Option<Value> {
        Some(self.offers(Scope::Topic.find(name)?).next()?.value.for_topic())
    }

    /// Checks the settings that depend on each other.
    pub fn check(self) -> Result<(), String> {
        TopicConfig::from_layers(self).check()
    }

    /// The items that a list setting has in these layers, or `None` if it is no list.
    pub fn items(self, scope: Scope, key: &str) -> Option<Vec<String>> {
        let setting = scope.find(key)?;
        match self.offers(setting).next().map(|offer| offer.value) {
            Some(Value::List(items)) => Some(items),
            None if matches!(setting.kind, Kind::Replicas) => Some(Vec::new()),
            _ => None,
        }
    }
}

impl Scope {
    pub fn of(target: ConfigTarget) -> Self {
        match target {
            ConfigTarget::Topic(_) => Self::Topic,
            ConfigTarget::Broker(_) | ConfigTarget::Cluster => Self::Broker,
        }
    }

    /// The settings that can change at run time, by their names in this scope.
    pub(super) fn settings(self) -> impl Iterator<Item = (&'static str, &'static Setting)> {
        let shared =
            TOPIC_DEFAULTS.chunk_by(|a, b| a.topic == b.topic).map(|synonyms| &synonyms[0]);
        let of_topics = TOPIC_ONLY.iter().filter(move |_| self == Self::Topic);
        let of_brokers = Setting::all().filter(move |it| self == Self::Broker && it.is_dynamic);
        shared.chain(of_topics).chain(of_brokers).filter_map(move |main| {
            Some((if self == Self::Topic { main.topic? } else { main.key }, main))
        })
    }

    pub(super) fn find(self, key: &str) -> Option<&'static Setting> {
        self.settings().find(|(name, _)| *name == key).map(|(_, setting)| setting)
    }

    /// Checks one setting that a client wants to store, and returns the text to store.
    pub fn accept(self, key: &str, text: &str) -> Result<String, String> {
        let Some(setting) = self.find(key) else {
            return self.accept_unsupported(key, text);
        };
        let value = setting.kind.read(text).ok_or_else(|| {
            let (text, expected) = (quote(text), setting.kind.expected());
            format!("Invalid value {text} for configuration {key}: expected {expected}")
        })?;
        Ok(value.to_string())
    }

    fn accept_unsupported(self, key: &str, text: &str) -> Result<String, String> {
        let is = |(kind, only): &(Kind, &str)| kind.read(text) == kind.read(only);
        match UNSUPPORTED.iter().find(|(name, _)| self == Self::Topic && *name == key) {
            Some((_, Some(fixed))) if is(fixed) => Ok(fixed.1.into()),
            Some((_, Some((_, only)))) => Err(format!("Spliceway supports only {key}={only}")),
            Some((_, None)) => Err(format!("Spliceway does not support the topic config {key}")),
            None => Err(self.explain_unknown(key)),
        }
    }

    fn explain_unknown(self, key: &str) -> String {
        let setting = Setting::find(key).or(Self::Topic.find(key));
        let synonym = self.settings().find(|(_, main)| {
            main.topic.is_some() && setting.is_some_and(|s| s.topic == main.topic)
        });
        let names = self.settings().map(|(name, _)| name);
        let key = quote(key);
        let suggestion = synonym.map(|(name, _)| name).or_else(|| closest(key, names));
        let advice =
            |name: Option<&str>| name.map_or(String::new(), |n| format!(". Did you mean {n}?"));
        match self {
            Self::Topic => format!("Unknown topic config name: {key}{}", advice(suggestion)),
            Self::Broker if Setting::find(key).is_some() => {
                let advice = advice(synonym.map(|(name, _)| name));
                format!("Cannot update {key} while the broker runs{advice}")
            }
            Self::Broker => format!("Unknown broker config name: {key}{}", advice(suggestion)),
        }
    }
}

/// The start of a client's text, short enough for an error message.
pub fn quote(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_QUOTED_BYTES)]
}
