use std::collections::BTreeSet;
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use spliceway_protocol::batch::{Codec, Compression};
use spliceway_protocol::messages::{ConfigSource, DescribedConfig};
use spliceway_protocol::{BrokerId, Uuid};
use spliceway_replication::{ConfigTarget, Configs, Image, Record, Topic};
use spliceway_storage::LogConfig;

use super::*;

const NODE: BrokerId = BrokerId(1);
const HOUR_MS: i64 = 3_600_000;

/// Splits `a=1 b=2`.
fn pairs<T: for<'a> From<&'a str>, C: FromIterator<(T, T)>>(text: &str) -> C {
    let pairs = text.split_whitespace().map(|pair| pair.split_once('=').unwrap());
    pairs.map(|(key, value)| (key.into(), value.into())).collect()
}

fn load(file: impl AsRef<[u8]>, variables: &str, arguments: &str) -> Result<Settings, String> {
    let mut properties = tempfile::NamedTempFile::new().unwrap();
    properties.write_all(file.as_ref()).unwrap();
    let file = Some(properties.path().to_owned());
    let sources = Sources { file, variables: pairs(variables), arguments: pairs(arguments) };
    sources.load().map_err(|error| error.to_string())
}

fn with(arguments: &str) -> Settings {
    load("", "", arguments).unwrap()
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: Result<T, String>, words: &str) {
    let message = result.unwrap_err();
    assert!(message.contains(words), "{message:?} lacks {words:?}");
}

fn image(cluster: &str, broker: &str) -> Image {
    let mut image = Image::default();
    for (target, text) in [(ConfigTarget::Cluster, cluster), (ConfigTarget::Broker(NODE), broker)] {
        let record = Record::SetConfigs { target, assumed: Configs::new(), configs: pairs(text) };
        image.apply(&record).unwrap();
    }
    image
}

fn resolve(settings: &Settings, image: &Image, configs: &str) -> TopicConfig {
    let topic =
        Topic { id: Uuid::ZERO, name: "t".into(), partitions: vec![], configs: pairs(configs) };
    TopicConfig::resolve(settings, image, NODE, &topic)
}

fn named(configs: Vec<DescribedConfig>, name: &str) -> DescribedConfig {
    configs.into_iter().find(|config| config.name == name).unwrap()
}

#[test]
fn defaults_need_no_source() {
    let settings = Sources::default().load().unwrap();
    assert_eq!(settings.listen.to_string(), "127.0.0.1:9092");
    assert_eq!(settings.metadata_dir(), Path::new("./data"));
    assert_eq!(settings.connections_max_idle, Duration::from_secs(600));
    assert_eq!(settings.socket_send_buffer_bytes, None);
    assert_eq!(settings.topic_defaults.log, LogConfig::default());
    assert_eq!(settings.topic_defaults.rules.max_batch_bytes, 1_048_588);
    assert_eq!(settings.topic_defaults.rules.timestamp_after_max_ms, HOUR_MS);
}

#[test]
fn no_name_is_used_twice() {
    let names: Vec<_> = Setting::all().flat_map(Setting::names).collect();
    assert_eq!(BTreeSet::from_iter(&names).len(), names.len());
}

#[test]
fn no_setting_is_also_listed_as_foreign() {
    assert_eq!(foreign::keys().find(|key| Setting::find(key).is_some()), None);
}

#[test]
fn settings_of_groups_must_agree_with_each_other() {
    for conflict in [
        "group.min.session.timeout.ms=1h",
        "group.consumer.heartbeat.interval.ms=45s",
        "group.consumer.min.session.timeout.ms=46s",
        "group.consumer.min.heartbeat.interval.ms=6s",
        "group.consumer.assignors=",
    ] {
        assert_refused(load("", "", conflict), conflict.split('=').next().unwrap());
    }
}

#[test]
fn both_ends_of_every_range_fit_their_types() {
    for setting in Setting::all() {
        let Kind::Number { min, max, .. } = setting.kind else { continue };
        for end in [min, max] {
            match load("", "", &format!("{}={end}", setting.key)) {
                Ok(it) => assert_eq!(it.given.get(setting).unwrap().to_string(), end.to_string()),
                // It fits its type, and conflicts with another setting's default.
                Err(conflict) => assert_eq!(conflict.matches("group.").count(), 2, "{conflict}"),
            }
        }
        let beyond = [i128::from(min) - 1, i128::from(max) + 1].map(|it| it.to_string());
        for beyond in beyond.iter().filter(|it| !foreign::means_unset(setting.key, it)) {
            assert_refused(load("", "", &format!("{}={beyond}", setting.key)), setting.key);
        }
    }
}

#[test]
fn flags_beat_variables_which_beat_the_file() {
    let file = "shards=1\nnum.partitions=1\nnode.id=1";
    let settings = load(file, "SPLICEWAY_SHARDS=2 SPLICEWAY_NUM_PARTITIONS=2", "shards=3").unwrap();
    assert_eq!((settings.shards, settings.num_partitions), (Some(3), 2));
    assert_eq!(settings.node_id, Some(NODE));
}

#[test]
fn a_stronger_source_beats_a_stronger_synonym() {
    let retention = |file, flags| load(file, "", flags).unwrap().topic_defaults.log.retention_ms;
    assert_eq!(retention("log.retention.ms=5\nlog.retention.hours=1", ""), Some(5));
    assert_eq!(retention("log.retention.ms=5", "log.retention.hours=1"), Some(HOUR_MS));
    assert_eq!(retention("log.retention.minutes=-1", ""), None);
}

#[test]
fn numbers_take_units() {
    let bytes = |text| with(&format!("log.sync.bytes={text}")).log_sync_bytes;
    assert_eq!(["7", "256MiB", "1.5kib", "2MB"].map(bytes), [7, 256 << 20, 1536, 2_000_000]);
    assert_eq!(with("io.spin.us=2ms").io_spin, Duration::from_millis(2));
    assert_eq!(with("log.roll.hours=2d").topic_defaults.log.segment_ms, 48 * HOUR_MS);
    for unclear in ["1m", "1MiB", "1us", "1,000", "1.5", "-1s", "s", "99999999999999999d"] {
        let result = load("", "", &format!("log.sync.interval.ms={unclear}"));
        assert_refused(result, "expected milliseconds, at least 1");
    }
}

#[test]
fn cores_and_addresses() {
    assert_eq!(with("cores=8,0-3,2").cores, Some(vec![0, 1, 2, 3, 8]));
    assert_eq!(with("listen=[::1]:0").listen.host, "::1");
    let wrong = "cores=3-1 cores=0-99999999999 listen=9092 listen=::1:9092 listen=h:70000 \
                 listen=PLAINTEXT://h:1 advertise=0.0.0.0:1 advertise=[::]:1 advertise=h:0 \
                 log.dirs= log.dirs=a,,b log.dirs=\"a\"";
    for argument in wrong.split(' ') {
        assert_refused(load("", "", argument), "invalid value");
    }
}

#[test]
fn misspellings_get_suggestions_in_the_spelling_of_their_source() {
    assert_refused(load("\nnum.partition=1", "", ""), "line 2; did you mean num.partitions?");
    assert_refused(load("", "SPLICEWAY_SHRADS=1", ""), "did you mean SPLICEWAY_SHARDS?");
    assert_refused(load("", "SPLICEWAY_PORT=9092", ""), "did you mean SPLICEWAY_LISTEN?");
    assert_refused(load("", "", "retention.ms=1"), "did you mean log.retention.ms?");
    assert_eq!(load("a=1\nshards=0", "", "").unwrap_err().lines().count(), 2);
}

#[test]
fn variables_that_kubernetes_sets_are_not_settings() {
    let variables = "SPLICEWAY_PORT=tcp://10.0.0.1:9092 SPLICEWAY_SERVICE_HOST=10.0.0.1 \
                     SPLICEWAY_SERVICE_PORT_KAFKA=9092 SPLICEWAY_0_PORT_9092_TCP_PORT=9092 \
                     SPLICEWAY_SHARDS= SPLICEWAY_DATA_DIR=/d HOME=/";
    let settings = load("", variables, "").unwrap();
    assert_eq!((settings.shards, settings.log_dirs), (None, vec!["/d".into()]));
}

#[test]
fn files_are_read_as_editors_save_them() {
    let text = "# é\r\n  shards = 4  \r\n \r\nlog.dirs: /é, \\ \r\n    /b\r\n";
    let marked = format!("\u{feff}{text}");
    let utf16 = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let latin1 = text.chars().map(|c| c as u8).collect();
    for file in [text.into(), marked.into_bytes(), utf16, latin1] as [Vec<u8>; 4] {
        let settings = load(file, "", "").unwrap();
        assert_eq!(settings.shards, Some(4));
        assert_eq!(settings.log_dirs, ["/é", "/b"].map(PathBuf::from));
    }
    assert_eq!(load("broker.rack=", "", "").unwrap().broker_rack, None);
    assert_refused(load("log.dirs=/a # fast disk", "", ""), "needs its own line");
}

#[test]
fn kafkas_other_keys_are_named_by_reason() {
    let arguments = pairs("num.io.threads=8 zookeeper.ssl.client.enable=true background.threads=1");
    let (_, ignored) = Sources { arguments, ..Sources::default() }.read().unwrap();
    assert!(ignored[0].starts_with("ignoring zookeeper.ssl.client.enable: for ZooKeeper"));
    assert!(ignored[1].starts_with("ignoring background.threads, num.io.threads: for the JVM"));
    assert_eq!(ignored.len(), 2);
    assert_refused(load("num.io.thraeds=8", "", ""), "did you mean num.io.threads?");
}

#[test]
fn what_would_change_behaviour_is_not_ignored() {
    load("log.cleaner.enable=TRUE\ncreate.topic.policy.class.name=", "", "").unwrap();
    assert_refused(load("log.cleaner.enable=false", "", ""), "line 1 can only be true");
    assert_refused(load("create.topic.policy.class.name=a.B", "", ""), "Java plugins");
    assert_refused(load("remote.log.storage.system.enable=true", "", ""), "no tiered storage");
}

#[test]
fn refusals_do_not_show_secrets() {
    for file in [
        "delegation.token.secret.key=hunter2",
        "listener.name.a.gssapi.sasl.kerberos.service.name=hunter2",
        "MIIEvQIBADANBgkqhkiG9w0BAQEFAAShunter2",
        "  user_hunter2=\"a\";",
    ] {
        let refusal = load(file, "", "").unwrap_err();
        assert!(refusal.contains("line 1") && !refusal.contains("hunter2"), "{refusal}");
    }
}

#[test]
fn kafkas_ways_to_leave_things_unset() {
    let file = "broker.id=-1\nqueued.max.request.bytes=-1\nlog.dirs=/a\nlog.dir=/tmp/kafka-logs";
    let settings = load(file, "", "").unwrap();
    assert_eq!((settings.node_id, settings.queued_max_request_bytes), (None, None));
    assert_eq!(settings.log_dirs, [Path::new("/a")]);
}

#[test]
fn a_node_of_a_kraft_cluster_does_not_found_its_own() {
    let with_quorum = |list| load(format!("controller.quorum.bootstrap.servers={list}"), "", "");
    assert_refused(with_quorum("localhost:9093,localhost:9095"), "list the voters");
    assert_refused(load("process.roles=broker", "", ""), "list the voters");
    assert_refused(load("process.roles=controller", "", ""), "lacks broker");
}

#[test]
fn compaction_lags_must_be_in_order() {
    let lags = "log.cleaner.min.compaction.lag.ms=2 log.cleaner.max.compaction.lag.ms=1";
    assert_refused(load("", "", lags), "(2) exceeds max.compaction.lag.ms (1)");
}

#[test]
fn each_layer_beats_those_below_it() {
    let settings = with("log.retention.hours=1");
    let retention = |cluster, broker, topic| {
        resolve(&settings, &image(cluster, broker), topic).log.retention_ms
    };
    let (cluster, broker) = ("log.retention.ms=3", "log.retention.ms=2");
    assert_eq!(retention("", "", ""), Some(HOUR_MS));
    assert_eq!(retention(cluster, "", ""), Some(3));
    assert_eq!(retention(cluster, broker, ""), Some(2));
    assert_eq!(retention(cluster, broker, "retention.ms=-1"), None);
    assert_eq!(retention(cluster, broker, "retention.ms=unreadable"), Some(2));
}

#[test]
fn topic_settings_reach_the_rules() {
    let configs = "cleanup.policy=compact compression.type=zstd compression.zstd.level=-5";
    let config = resolve(&with(""), &Image::default(), configs);
    assert!(config.log.compact && !config.log.delete && config.rules.keys_required);
    assert_eq!(config.rules.compression, Some(Compression { codec: Codec::Zstd, level: Some(-5) }));
}

#[test]
fn descriptions_name_the_source_and_the_synonyms() {
    let (settings, image) = (with("log.segment.bytes=2MiB"), image("log.segment.bytes=4096", ""));
    let own = pairs("segment.bytes=2048 retention.bytes=-1");
    let layers = Layers::new(&settings, &image, NODE);
    let topic = |name| named(layers.with_topic(&own).describe_topic(), name);

    let synonyms = topic("segment.bytes").synonyms;
    let chain: Vec<_> = synonyms.iter().map(|s| (s.source, s.value.as_deref().unwrap())).collect();
    let expected = [
        (ConfigSource::TOPIC, "2048"),
        (ConfigSource::CLUSTER, "4096"),
        (ConfigSource::STATIC, "2097152"),
        (ConfigSource::DEFAULT, "1073741824"),
    ];
    assert_eq!(chain, expected);
    assert_eq!(topic("retention.bytes").source, ConfigSource::TOPIC);
    assert_eq!(topic("retention.ms").source, ConfigSource::DEFAULT);
    assert_eq!(topic("retention.ms").value.unwrap(), "604800000");
    assert_eq!(named(layers.describe_broker(NODE), "log.retention.ms").value, None);
    assert_eq!(layers.describe_cluster().len(), 1);
}

#[test]
fn changes_at_run_time_are_refused_by_name() {
    assert_eq!(Scope::Topic.accept("cleanup.policy", "compact, delete").unwrap(), "compact,delete");
    assert_eq!(Scope::Topic.accept("preallocate", "FALSE").unwrap(), "false");
    assert_refused(Scope::Topic.accept("preallocate", "true"), "only preallocate=false");
    assert_refused(Scope::Topic.accept("file.delete.delay.ms", "1"), "does not support");
    assert_refused(Scope::Topic.accept("segment.bytes", "1GiB"), "1024 to 2147483647");
    assert_refused(Scope::Topic.accept("retension.ms", "1"), "Did you mean retention.ms?");
    assert_refused(Scope::Broker.accept("log.retention.hours", "1"), "mean log.retention.ms?");
    assert_refused(Scope::Broker.accept("shards", "1"), "Cannot update shards");
}
