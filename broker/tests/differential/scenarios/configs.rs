//! Describing and changing settings.

use spliceway_protocol::messages::*;
use spliceway_protocol::{ApiKey, ErrorCode};

use super::{batch, with};
use crate::harness::requests::{self, creatable, create_topics};
use crate::session::Session;

scenarios![describe, values, replace, edit, list_edits, broker_defaults, refusals];

const TOPIC: ResourceType = ResourceType::TOPIC;
const BROKER: ResourceType = ResourceType::BROKER;
const SET: ConfigOperation = ConfigOperation::SET;
const DELETE: ConfigOperation = ConfigOperation::DELETE;

fn describing(resource_type: ResourceType, name: &str, keys: &[&str]) -> DescribeConfigsRequest {
    let resource = DescribeConfigsResource {
        resource_type,
        resource_name: name.into(),
        configuration_keys: Some(keys.iter().map(|&key| key.into()).collect()),
    };
    DescribeConfigsRequest {
        resources: vec![resource],
        include_synonyms: true,
        ..Default::default()
    }
}

fn replacing(
    resource_type: ResourceType,
    name: &str,
    configs: &[(&str, Option<&str>)],
) -> AlterConfigsRequest {
    let config = |&(name, value): &(&str, Option<&str>)| AlterableConfig {
        name: name.into(),
        value: value.map(String::from),
    };
    let configs = configs.iter().map(config).collect();
    let resources =
        vec![AlterConfigsResource { resource_type, resource_name: name.into(), configs }];
    AlterConfigsRequest { resources, validate_only: false }
}

fn describe(s: &mut Session<'_>) {
    // The second is its default value, which still counts as set.
    let name = s.topic("t", 1, &[("segment.ms", "60000"), ("cleanup.policy", "delete")]).name;
    s.ask("everything", &describing(TOPIC, &name, &[]));
    let keys = ["segment.ms", "cleanup.policy", "retention.ms", "no.such.key"];
    let some = describing(TOPIC, &name, &keys);
    s.ask_at_every_version("some", &some);
    s.ask("without synonyms", &with(some.clone(), |r| r.include_synonyms = false));
    s.ask("twice", &with(some, |r| r.resources.extend_from_within(..)));
    let keys = ["num.partitions", "message.max.bytes", "log.cleaner.backoff.ms", "log.roll.ms"];
    s.ask("the broker", &describing(BROKER, "1", &keys));
    for (kind, name) in
        [(2, "unknown"), (2, "not valid"), (2, ""), (4, ""), (4, "2"), (4, "x"), (99, "x")]
    {
        s.ask(format!("{name:?} of type {kind}"), &describing(ResourceType(kind), name, &keys));
    }
}

/// Values at and beyond the limits of every setting, and in odd spellings.
const VALUES: &[(&str, &[&str])] = &[
    (
        "cleanup.policy",
        &["compact,delete", " compact , delete", "", "Compact", "delete,delete", ","],
    ),
    ("compression.type", &["uncompressed", "none", "GZIP", "", " lz4 "]),
    ("compression.gzip.level", &["-2", "-1", "0", "1", "9", "10"]),
    ("compression.lz4.level", &["0", "9", "17"]),
    ("compression.zstd.level", &["-131073", "-131072", "22", "23"]),
    ("delete.retention.ms", &["-1", "0"]),
    ("file.delete.delay.ms", &["-1", "0"]),
    ("flush.messages", &["0", "1"]),
    ("flush.ms", &["-1", "0"]),
    ("index.interval.bytes", &["-1", "0"]),
    ("max.compaction.lag.ms", &["0", "1"]),
    ("max.message.bytes", &["-1", "0", "2147483647", "2147483648"]),
    ("message.timestamp.after.max.ms", &["-1", "0"]),
    ("message.timestamp.before.max.ms", &["-1", "0"]),
    ("message.timestamp.type", &["LogAppendTime", "logappendtime", ""]),
    ("min.cleanable.dirty.ratio", &["-0.1", "0", "1", "1.1", "1e-2", ".25", "half"]),
    ("min.compaction.lag.ms", &["-1", "0"]),
    ("min.insync.replicas", &["0", "1", "5"]),
    ("no.such.key", &["1"]),
    ("log.retention.ms", &["1"]),
    ("preallocate", &["true", "maybe"]),
    ("remote.storage.enable", &["true"]),
    ("retention.bytes", &["-2", "-1", "0", "1MiB"]),
    ("retention.ms", &["-2", "-1", "0", "", " 5 ", "+5", "05", "1.5", "1d", "9223372036854775808"]),
    ("segment.bytes", &["1023", "1024", "1048576", "2147483648"]),
    ("segment.index.bytes", &["3", "1024"]),
    ("segment.jitter.ms", &["-1", "0"]),
    ("segment.ms", &["0", "1"]),
    ("unclean.leader.election.enable", &["TRUE", "false", "1", "yes"]),
];

fn values(s: &mut Session<'_>) {
    let pairs = VALUES.iter().flat_map(|&(key, values)| values.iter().map(move |&v| (key, v)));
    for (n, (key, value)) in pairs.enumerate() {
        let name = s.name(&n.to_string());
        let created = s.connection.ask(&create_topics([creatable(&name, 1, &[(key, value)])]));
        let outcome = match created.topics[0].error_code {
            ErrorCode::NONE => {
                s.connection.await_topic(&name);
                let mut described = s.connection.ask(&describing(TOPIC, &name, &[key]));
                Ok(described.results[0].configs.pop().and_then(|config| config.value))
            }
            refusal => Err(refusal),
        };
        s.note(format!("{key}={value}"), outcome);
    }
    let lags = [("min.compaction.lag.ms", "2"), ("max.compaction.lag.ms", "1")];
    s.ask("crossed lags", &create_topics([creatable(&s.name("lags"), 1, &lags)]));
    let null = with(creatable(&s.name("null"), 1, &lags[..1]), |t| t.configs[0].value = None);
    s.ask("a null value", &create_topics([null]));
}

fn replace(s: &mut Session<'_>) {
    let name = s.topic("t", 1, &[("segment.ms", "60000")]).name;
    let state = describing(TOPIC, &name, &["segment.ms", "retention.ms"]);
    let retain = |value| replacing(TOPIC, &name, &[("retention.ms", value)]);
    s.ask("a dry run", &with(retain(Some("1")), |r| r.validate_only = true));
    s.ask("an invalid value", &retain(Some("soon")));
    s.ask("a null value", &retain(None));
    s.ask("a key twice", &replacing(TOPIC, &name, &[("retention.ms", Some("1")); 2]));
    s.settle();
    s.ask("unchanged", &state);
    s.ask_at_every_version("one key", &retain(Some("5000")));
    s.settle();
    s.ask("the others are reset", &state);
    s.ask("no keys", &replacing(TOPIC, &name, &[]));
    s.settle();
    s.ask("all are reset", &state);
}

fn edit(s: &mut Session<'_>) {
    let topic = s.topic("t", 1, &[("segment.ms", "60000")]);
    let state = describing(TOPIC, &topic.name, &["segment.ms", "max.message.bytes"]);
    let edit = |edits: &[_]| requests::edit_configs(TOPIC, &topic.name, edits);
    let limit = |value| ("max.message.bytes", SET, value);
    s.ask("a dry run", &with(edit(&[limit(Some("1"))]), |r| r.validate_only = true));
    s.ask("one good and one bad", &edit(&[limit(Some("1")), ("segment.ms", SET, Some("x"))]));
    s.ask("a null value", &edit(&[limit(None)]));
    s.ask("a key twice", &edit(&[limit(Some("1")); 2]));
    s.ask(
        "a topic twice",
        &with(edit(&[limit(Some("1"))]), |r| r.resources.extend_from_within(..)),
    );
    s.ask("an unknown key", &edit(&[("no.such.key", SET, Some("1"))]));
    s.ask("deleting an unknown key", &edit(&[("no.such.key", DELETE, None)]));
    s.ask("deleting what is not set", &edit(&[("retention.ms", DELETE, None)]));
    s.ask("an unknown operation", &edit(&[("retention.ms", ConfigOperation(9), Some("1"))]));
    s.ask("no edits", &edit(&[]));
    s.settle();
    s.ask("unchanged", &state);
    for version in ApiKey::IncrementalAlterConfigs.versions() {
        for (operation, value) in [(SET, Some("100")), (DELETE, None)] {
            let step = format!("the limit is {value:?} v{version}");
            s.ask_at(version, &step, &edit(&[("max.message.bytes", operation, value)]));
            s.settle();
            s.ask(format!("{step}, described"), &state);
            s.produce(format!("{step}, in force"), &topic, &batch(10));
        }
    }
}

fn list_edits(s: &mut Session<'_>) {
    let name = s.topic("t", 1, &[]).name;
    for (step, key, operation, value) in [
        ("adding to the default", "cleanup.policy", ConfigOperation::APPEND, "compact"),
        ("adding what is there", "cleanup.policy", ConfigOperation::APPEND, "delete"),
        ("adding nonsense", "cleanup.policy", ConfigOperation::APPEND, "shred"),
        ("removing", "cleanup.policy", ConfigOperation::SUBTRACT, "delete"),
        ("removing what is not there", "cleanup.policy", ConfigOperation::SUBTRACT, "shred"),
        ("removing the last", "cleanup.policy", ConfigOperation::SUBTRACT, "compact"),
        ("adding two", "cleanup.policy", ConfigOperation::APPEND, "compact,delete"),
        ("adding to a number", "retention.ms", ConfigOperation::APPEND, "1"),
    ] {
        s.ask(step, &requests::edit_configs(TOPIC, &name, &[(key, operation, Some(value))]));
        s.settle();
        s.ask(format!("after {step}"), &describing(TOPIC, &name, &[key]));
    }
}

fn broker_defaults(s: &mut Session<'_>) {
    const KEY: &str = "message.max.bytes";
    let topic = s.topic("t", 1, &[]);
    for (step, broker, operation, value) in [
        ("set for the cluster", "", SET, Some("100")),
        ("set for the broker", "1", SET, Some("1000")),
        ("deleted for the broker", "1", DELETE, None),
        ("deleted for the cluster", "", DELETE, None),
    ] {
        s.ask(step, &requests::edit_configs(BROKER, broker, &[(KEY, operation, value)]));
        s.settle();
        s.ask(format!("{step}, on the cluster"), &describing(BROKER, "", &[KEY]));
        s.ask(format!("{step}, on the broker"), &describing(BROKER, "1", &[KEY]));
        s.ask(
            format!("{step}, on a topic"),
            &describing(TOPIC, &topic.name, &["max.message.bytes"]),
        );
        s.produce(format!("{step}, in force"), &topic, &batch(10));
    }
}

fn refusals(s: &mut Session<'_>) {
    for (kind, name, key, value) in [
        (2, "unknown", "retention.ms", "1"),
        (2, "not valid", "retention.ms", "1"),
        (2, "", "retention.ms", "1"),
        (4, "2", "message.max.bytes", "1"),
        (4, "x", "message.max.bytes", "1"),
        (4, "1", "message.max.bytes", "large"),
        (4, "1", "message.max.bytes", "-1"),
        (4, "1", "log.dirs", "/elsewhere"),
        (4, "", "auto.create.topics.enable", "false"),
        (99, "x", "retention.ms", "1"),
    ] {
        let step = format!("{key}={value} on {name:?} of type {kind}");
        let edit = requests::edit_configs(ResourceType(kind), name, &[(key, SET, Some(value))]);
        s.ask(format!("editing {step}"), &edit);
        s.ask(
            format!("replacing {step}"),
            &replacing(ResourceType(kind), name, &[(key, Some(value))]),
        );
    }
}
