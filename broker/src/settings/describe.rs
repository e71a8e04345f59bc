//! Settings as DescribeConfigs and CreateTopics report them.

use spliceway_protocol::BrokerId;
use spliceway_protocol::messages::{ConfigSource, ConfigSynonym, ConfigType, DescribedConfig};
use spliceway_replication::ConfigTarget;

use super::dynamic::Offer;
use super::kind::INT;
use super::scoped::Scoped;
use super::table::UNSUPPORTED;
use super::{Kind, Layers, Scope, Setting};

const FIXED_HELP: &str = "Spliceway supports no other value.";

impl Layers<'_> {
    /// Every setting of a topic, in the order of their names.
    pub fn describe_topic(self) -> Vec<DescribedConfig> {
        let adjustable = Scope::Topic.settings().map(|(name, setting)| {
            let value = Some(self.value(name).map(|value| value.to_string()).unwrap_or_default());
            describe(name, value, setting, self.offers(setting))
        });
        let fixed = UNSUPPORTED.iter().filter_map(|(name, fixed)| {
            fixed.map(|(kind, value)| self.describe_fixed(name, kind, value))
        });
        let mut configs: Vec<_> = adjustable.chain(fixed).collect();
        configs.sort_by(|a, b| a.name.cmp(&b.name));
        configs
    }

    /// Every setting of this broker.
    pub fn describe_broker(self, node: BrokerId) -> Vec<DescribedConfig> {
        let describe = |setting: &'static Setting| {
            let mut config = self.describe_own(setting);
            if setting.key == "node.id" {
                config.value = Some(node.to_string());
            }
            config
        };
        let of_listener = |Scoped { name, setting, value }: &Scoped| {
            let offer =
                Offer { key: setting.key, value: value.clone(), source: ConfigSource::STATIC };
            let config =
                self::describe(name, Some(value.to_string()), setting, [offer].into_iter());
            DescribedConfig { read_only: true, ..config }
        };
        Setting::all().map(describe).chain(self.given.1.values().map(of_listener)).collect()
    }

    /// The defaults that were set for all brokers.
    pub fn describe_cluster(self) -> Vec<DescribedConfig> {
        let layers = self.with(ConfigTarget::Cluster, self.cluster);
        let settings = self.cluster.keys().filter_map(|key| Scope::Broker.find(key));
        let describe = |setting| {
            let mut config = layers.describe_own(setting);
            config.synonyms.truncate(1);
            config
        };
        settings.map(describe).collect()
    }

    /// A broker's key shows its own value, even where a stronger synonym overrides it.
    fn describe_own(self, setting: &'static Setting) -> DescribedConfig {
        let mut offers =
            self.offers(setting).skip_while(|offer| offer.key != setting.key).peekable();
        let value = offers.peek().map(|offer| offer.value.to_string());
        let read_only = Scope::Broker.find(setting.key).is_none();
        DescribedConfig { read_only, ..describe(setting.key, value, setting, offers) }
    }

    fn describe_fixed(self, name: &str, kind: Kind, value: &str) -> DescribedConfig {
        let mut config = DescribedConfig {
            name: name.into(),
            value: Some(value.into()),
            source: ConfigSource::DEFAULT,
            config_type: config_type(kind),
            documentation: Some(FIXED_HELP.into()),
            ..DescribedConfig::default()
        };
        if self.topic.contains_key(name) {
            let source = ConfigSource::TOPIC;
            config.source = source;
            config.synonyms =
                vec![ConfigSynonym { name: name.into(), value: Some(value.into()), source }];
        }
        config
    }
}

fn describe(
    name: &str,
    value: Option<String>,
    setting: &Setting,
    offers: impl Iterator<Item = Offer>,
) -> DescribedConfig {
    let is_sensitive = matches!(setting.kind, Kind::Secret);
    let synonym = |Offer { key, value, source }| ConfigSynonym {
        name: key.into(),
        value: (!is_sensitive).then(|| value.to_string()),
        source,
    };
    // Kafka lists a default in hours only after a value in milliseconds.
    let mut after_own = false;
    let is_shown = |offer: &Offer| {
        after_own |= offer.key == setting.key && offer.source != ConfigSource::TOPIC;
        after_own || offer.source != ConfigSource::DEFAULT
    };
    let synonyms: Vec<_> = offers.filter(is_shown).map(synonym).collect();
    DescribedConfig {
        name: name.into(),
        value: value.filter(|_| !is_sensitive),
        is_sensitive,
        source: synonyms.first().map_or(ConfigSource::DEFAULT, |winner| winner.source),
        synonyms,
        config_type: config_type(setting.kind),
        documentation: Some(setting.help.into()),
        ..DescribedConfig::default()
    }
}

fn config_type(kind: Kind) -> ConfigType {
    match kind {
        Kind::Number { max: ..=INT, .. } | Kind::GzipLevel => ConfigType::INT,
        Kind::Number { .. } => ConfigType::LONG,
        Kind::Ratio => ConfigType::DOUBLE,
        Kind::Bool => ConfigType::BOOLEAN,
        Kind::Secret => ConfigType::PASSWORD,
        Kind::AnyOf(_)
        | Kind::Items(..)
        | Kind::Paths
        | Kind::Cores
        | Kind::Voters
        | Kind::Replicas => ConfigType::LIST,
        Kind::OneOf(_)
        | Kind::Text
        | Kind::Principals
        | Kind::Path
        | Kind::ListenAddress
        | Kind::PublicAddress => ConfigType::STRING,
    }
}
