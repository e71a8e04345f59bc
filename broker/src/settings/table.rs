//! Every setting. This one table gives the fields of [`Settings`], the flags, the variables, the
//! keys of a properties file, the answers to DescribeConfigs and `docs/settings.md`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use spliceway_protocol::BrokerId;
use tracing::level_filters::LevelFilter;

use super::kind::{INT, Kind, LONG, Unit, bytes, count, millis};
use super::listeners::{ADVERTISED, HOST_COUNTS, LISTENERS, NAMES, PROTOCOL_MAP, PROTOCOLS};
use super::throttles::{FOLLOWER_REPLICAS, LEADER_REPLICAS};
use super::value::{Address, FromValue, Secret};
use super::{Given, Group, Layers, Setting, TopicConfig};

const KIB: i64 = 1 << 10;
const MIB: i64 = 1 << 20;
const GIB: i64 = 1 << 30;
const MAX_SHARDS: i64 = 1024;

/// The most partitions that one request may create, as in Kafka.
pub const MAX_NEW_PARTITIONS: usize = 10_000;

pub(super) const LEADER_RATE: &str = "leader.replication.throttled.rate";
pub(super) const FOLLOWER_RATE: &str = "follower.replication.throttled.rate";

pub(super) const RACK_AWARE: &str = "org.apache.kafka.common.replica.RackAwareReplicaSelector";
const AUTHORIZERS: &[&str] = &[
    "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "kafka.security.authorizer.AclAuthorizer",
    "standard",
    "",
];
const SELECTORS: &[&str] = &[RACK_AWARE, "org.apache.kafka.common.replica.LeaderSelector"];

const MECHANISMS: &[&str] = &["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"];
pub(super) const PEM_START: &str = "-----BEGIN";
const PEM: Kind = Kind::OneOf(&["PEM"]);
const FILES: Kind = Kind::Items("names of files, with commas and without quotes", |item| {
    super::kind::is_plain(item) && !item.contains(PEM_START)
});
const HTTPS: Kind = Kind::Items("https, or nothing", |item| item.eq_ignore_ascii_case("https"));

macro_rules! settings {
    (
        $($title:literal {$(
            $(#[doc = $help:literal])+
            $field:ident: $type:ty = $setting:expr;
        )*})*
        for topics $topic_title:literal {$(
            $(#[doc = $topic_help:literal])+
            _ = $topic_setting:expr;
        )*}
    ) => {
        /// What the broker was started with.
        #[derive(Debug, Clone)]
        pub struct Settings {
            $($($(#[doc = $help])+ pub $field: $type,)*)*
            pub(super) given: Given,
            /// The configuration of a topic for which nothing was set at run time.
            pub(super) topic_defaults: TopicConfig,
        }

        impl Settings {
            pub(super) fn from_given(given: Given) -> Self {
                Self {
                    $($($field: FromValue::from_value(given.or_default(&$setting)),)*)*
                    topic_defaults: TopicConfig::from_layers(Layers::at_start(&given)),
                    given,
                }
            }
        }

        pub static GROUPS: &[Group] = &[
            $(Group { title: $title, settings: &[$($setting.help(concat!($($help),+))),*] },)*
            Group { title: $topic_title, settings: TOPIC_DEFAULTS },
        ];

        /// Rows that set one topic setting stand together, the strongest first.
        pub(super) const TOPIC_DEFAULTS: &[Setting] =
            &[$($topic_setting.help(concat!($($topic_help),+))),*];
    };
}

const fn key(key: &'static str, kind: Kind) -> Setting {
    Setting::new(key, kind)
}

/// A key that one listener may have a value of its own for.
const fn listener(key: &'static str, kind: Kind) -> Setting {
    Setting { is_per_listener: true, ..Setting::new(key, kind) }
}

const fn topic(name: &'static str, broker_key: &'static str, kind: Kind) -> Setting {
    Setting::new(broker_key, kind).for_topics(name)
}

settings! {
    "Node" {
        /// Directories that hold the partitions. They are created if they are missing.
        log_dirs: Vec<PathBuf> =
            key("log.dirs", Kind::Paths).default("./data").aliases(&["data.dir", "log.dir"])
                .flag("data.dir");
        /// Directory that holds the cluster's metadata.
        metadata_log_dir: Option<PathBuf> =
            key("metadata.log.dir", Kind::Path).otherwise("the first data directory");
        /// Address on which clients connect, or that of the first of listeners. Port 0 takes a free
        /// port.
        listen: Address = key("listen", Kind::ListenAddress).default("127.0.0.1:9092");
        /// Address that clients are told to connect to.
        advertise: Option<Address> =
            key("advertise", Kind::PublicAddress).otherwise("the address that the client reached");
        /// Address on which /metrics, /healthz and /readyz are served, to anyone who reaches it.
        metrics_listen: Option<Address> = key("metrics.listen", Kind::ListenAddress).otherwise("none");
        /// Cores to run on.
        cores: Option<Vec<usize>> = key("cores", Kind::Cores).otherwise("all that are allowed");
        /// Threads that share the partitions and connections. May change between starts.
        shards: Option<usize> = key("shards", count(1, MAX_SHARDS)).otherwise("one per core");
        /// This node's id, which the first start stores.
        node_id: Option<BrokerId> =
            key("node.id", count(0, INT)).aliases(&["broker.id"]).otherwise("the stored id, or 1");
        /// Rack or zone of this node. Replicas are spread over racks, and consumers read from theirs.
        broker_rack: Option<String> = key("broker.rack", Kind::Text).otherwise("none");
        /// Least severe messages that are written to standard error.
        log_level: LevelFilter =
            key("log.level", Kind::OneOf(&["error", "warn", "info", "debug", "trace"]))
                .default("info");
        /// Whether those messages are lines of text or of JSON.
        log_format: String = key("log.format", Kind::OneOf(&["text", "json"])).default("text");
    }

    "Cluster" {
        /// Address on which other nodes connect. While its listener is PLAINTEXT, whoever reaches
        /// it is trusted.
        cluster_listen: Option<Address> =
            key("cluster.listen", Kind::ListenAddress).otherwise("none: the node runs alone");
        /// The nodes that vote on metadata, each with its cluster address. Others join without a
        /// vote.
        voters: Option<BTreeMap<BrokerId, Address>> =
            key("voters", Kind::Voters).aliases(&["controller.quorum.voters"]).otherwise("none");
        /// Time without a leader after which a voter stands for election.
        controller_quorum_election_timeout: Duration =
            key("controller.quorum.election.timeout.ms", millis(50, INT)).default("1s");
        /// Time between a broker's heartbeats.
        broker_heartbeat_interval: Duration =
            key("broker.heartbeat.interval.ms", millis(10, INT)).default("200ms");
        /// Silence after which a broker's partitions fail over. A dead process is noticed sooner.
        broker_session_timeout: Duration =
            key("broker.session.timeout.ms", millis(100, INT)).default("3s");
        /// Time for which a follower that is alive may stay behind before it leaves the ISR.
        replica_lag_time_max: Duration =
            key("replica.lag.time.max.ms", millis(100, INT)).default("30s");
        /// Time for which one write may hang before its replica hands over the lead, or leaves the
        /// ISR.
        replica_disk_timeout: Duration =
            key("replica.disk.timeout.ms", millis(100, INT)).default("10s");
        /// Longest wait of a follower's fetch for records.
        replica_fetch_wait_max: Duration =
            key("replica.fetch.wait.max.ms", millis(1, INT)).default("500ms");
        /// Most bytes of one partition in a follower's fetch, unless its first batch is larger.
        replica_fetch_max_bytes: usize = key("replica.fetch.max.bytes", bytes(1, INT)).default("4MiB");
        /// The same for all partitions of the fetch.
        replica_fetch_response_max_bytes: usize =
            key("replica.fetch.response.max.bytes", bytes(1, GIB)).default("10MiB");
        /// Whether a consumer with a client.rack is sent to a replica in that rack.
        replica_selector_class: String =
            key("replica.selector.class", Kind::OneOf(SELECTORS)).default(RACK_AWARE);
        /// Whether leadership returns to preferred replicas by itself.
        auto_leader_rebalance_enable: bool =
            key("auto.leader.rebalance.enable", Kind::Bool).default("true");
        /// Time between searches for such leaderships.
        leader_imbalance_check_interval: Duration =
            key("leader.imbalance.check.interval.seconds", Unit::Seconds.between(1, INT)).default("5");
        /// Bytes a second that this broker sends to throttled replicas. Changes at run time.
        leader_replication_throttled_rate: u64 =
            key(LEADER_RATE, bytes(1, LONG)).default("max").dynamic();
        /// Bytes a second that its throttled replicas fetch. Changes at run time.
        follower_replication_throttled_rate: u64 =
            key(FOLLOWER_RATE, bytes(1, LONG)).default("max").dynamic();
    }

    "Engine" {
        /// Traffic of one shard after which busy partitions are spread over the shards again, at
        /// most once a second. -1 leaves each where it is.
        shard_balance_bytes: Option<u64> =
            key("shard.balance.bytes", bytes(-1, LONG)).default("64MiB");
        /// Entries in each shard's submission ring.
        io_ring_depth: u32 = key("io.ring.depth", count(8, 32_768)).default("256");
        /// How long an idle shard polls before it sleeps. Trades CPU for latency.
        io_spin: Duration = key("io.spin.us", Unit::Micros.between(0, 1_000_000)).default("0");
        /// The least time between an idle shard's looks for work. Trades latency for CPU.
        io_nap: Duration = key("io.nap.us", Unit::Micros.between(0, 10_000)).default("0");
        /// Smallest file region that a fetch splices. Smaller regions are copied.
        io_splice_threshold_bytes: usize =
            key("io.splice.threshold.bytes", bytes(0, INT)).default("64KiB");
        /// Size of each pipe that splices pass through.
        io_pipe_bytes: usize = key("io.pipe.bytes", bytes(8 * KIB, GIB)).default("1MiB");
        /// Pipes that a shard may hold. When all are busy, fetches copy.
        io_pipes_per_shard: usize = key("io.pipes.per.shard", count(0, 4096)).default("16");
        /// Size of one read from a socket.
        io_receive_chunk_bytes: usize =
            key("io.receive.chunk.bytes", bytes(KIB, 64 * MIB)).default("64KiB");
    }

    "Connections" {
        /// Kernel send buffer of each connection. -1 lets the kernel tune it.
        socket_send_buffer_bytes: Option<usize> =
            key("socket.send.buffer.bytes", bytes(-1, INT)).default("-1");
        /// Kernel receive buffer of each connection. -1 lets the kernel tune it.
        socket_receive_buffer_bytes: Option<usize> =
            key("socket.receive.buffer.bytes", bytes(-1, INT)).default("-1");
        /// Largest request. A larger one closes its connection.
        socket_request_max_bytes: usize =
            key("socket.request.max.bytes", bytes(1, INT)).default("100MiB");
        /// Memory for requests that wait to be appended, over all shards. Reads pause at the limit.
        /// More makes larger appends, which helps with slow syncs.
        queued_max_request_bytes: Option<usize> =
            key("queued.max.request.bytes", bytes(64 * KIB, LONG)).otherwise("6MiB for each shard");
        /// Memory for large requests that are still arriving, over all shards. Further ones wait.
        partial_max_request_bytes: Option<usize> =
            key("partial.max.request.bytes", bytes(64 * KIB, LONG)).otherwise("32MiB for each shard");
        /// Memory for large requests that wait and large responses that are not read, over all shards.
        /// At the limit, the connections that have held the most for longest are closed.
        held_max_bytes: Option<usize> =
            key("held.max.bytes", bytes(64 * KIB, LONG)).otherwise("256MiB for each shard");
        /// Time in which a request that has started to arrive must finish.
        request_frame_timeout: Duration =
            key("request.frame.timeout.ms", millis(1, INT)).default("30s");
        /// Time after which an idle connection is closed.
        connections_max_idle: Duration =
            key("connections.max.idle.ms", millis(1, LONG)).default("10min");
        /// Most client connections at once. Further ones wait.
        max_connections: Option<usize> = listener("max.connections", count(1, INT))
            .otherwise("derived from the descriptor limit");
        /// Most client connections from one address. Further ones are closed.
        max_connections_per_ip: Option<usize> =
            key("max.connections.per.ip", count(0, INT)).otherwise("no limit");
        /// Hosts that have another such limit.
        max_connections_per_ip_overrides: Option<Vec<String>> =
            key("max.connections.per.ip.overrides", HOST_COUNTS).otherwise("none");
        /// Most record bytes in one Fetch response, unless its first batch is larger.
        fetch_max_bytes: usize = key("fetch.max.bytes", bytes(KIB, INT)).default("55MiB");
        /// Most incremental fetch sessions.
        max_incremental_fetch_session_cache_slots: usize =
            key("max.incremental.fetch.session.cache.slots", count(0, INT)).default("1000");
        /// Largest size to which a batch may decompress.
        max_decompressed_batch_bytes: usize =
            key("max.decompressed.batch.bytes", bytes(KIB, INT)).default("128MiB");
    }

    "Listeners" {
        /// Names and addresses to listen on. An empty host is every interface.
        listeners: Option<Vec<String>> =
            key("listeners", LISTENERS).otherwise("PLAINTEXT, at the address of listen");
        /// Addresses that the callers of each listener are told to connect to.
        advertised_listeners: Option<Vec<String>> =
            key("advertised.listeners", ADVERTISED).otherwise("those of listeners");
        /// The security protocol of each listener that is not named after one.
        listener_security_protocol_map: Option<Vec<String>> =
            key("listener.security.protocol.map", PROTOCOL_MAP).otherwise("none");
        /// The listener for other nodes, which carries both the quorum and replication.
        controller_listener_names: Vec<String> =
            key("controller.listener.names", NAMES).default("CONTROLLER");
        /// A listener whose protection replication must at least have, or the start is refused.
        inter_broker_listener_name: Option<String> =
            key("inter.broker.listener.name", Kind::Text).otherwise("none");
        /// The same, as a protocol.
        security_inter_broker_protocol: Option<String> =
            key("security.inter.broker.protocol", Kind::OneOf(PROTOCOLS)).otherwise("none");
        /// The principals of all nodes. Nobody else may use the nodes' listener.
        cluster_principals: Option<String> =
            key("cluster.principals", Kind::Principals).otherwise("with SASL, this node's own user");
        /// Time in which a new client must finish the TLS handshake and log in.
        connection_authentication_timeout: Duration =
            key("connection.authentication.timeout.ms", millis(1, INT)).default("10s");
    }

    "TLS" {
        /// PEM files that hold the private key and its chain of certificates, its own first.
        ssl_keystore_location: Option<Vec<PathBuf>> =
            listener("ssl.keystore.location", FILES).otherwise("none");
        /// The private key itself, in PEM, in place of such files.
        ssl_keystore_key: Option<Secret> =
            listener("ssl.keystore.key", Kind::Secret).otherwise("none");
        /// The chain that goes with it.
        ssl_keystore_certificate_chain: Option<Secret> =
            listener("ssl.keystore.certificate.chain", Kind::Secret).otherwise("none");
        /// Format of the keystore. JKS and PKCS12 have to be converted.
        _ssl_keystore_type: String = listener("ssl.keystore.type", PEM).default("PEM");
        /// PEM files of the authorities that sign the certificates of clients and nodes.
        ssl_truststore_location: Option<Vec<PathBuf>> =
            listener("ssl.truststore.location", FILES).otherwise("none");
        /// Those certificates themselves, in place of such files.
        ssl_truststore_certificates: Option<Secret> =
            listener("ssl.truststore.certificates", Kind::Secret).otherwise("none");
        /// Format of the truststore.
        _ssl_truststore_type: String = listener("ssl.truststore.type", PEM).default("PEM");
        /// Time between looks at those files for changes.
        ssl_reload_interval: Duration = key("ssl.reload.interval.ms", millis(10, INT)).default("5s");
        /// Whether clients show a certificate. SASL_SSL heeds it only if it is given for the listener.
        ssl_client_auth: String =
            listener("ssl.client.auth", Kind::OneOf(&["none", "requested", "required"]))
                .default("none");
        /// Rules that turn the subject of a certificate into the name of a user.
        ssl_principal_mapping_rules: String =
            listener("ssl.principal.mapping.rules", Kind::Text).default("DEFAULT");
        /// Versions of TLS.
        ssl_enabled_protocols: Vec<String> =
            listener("ssl.enabled.protocols", Kind::AnyOf(&["TLSv1.2", "TLSv1.3"]))
                .default("TLSv1.2,TLSv1.3");
        /// Cipher suites, by their standard names.
        ssl_cipher_suites: Option<Vec<String>> =
            listener("ssl.cipher.suites", NAMES).otherwise("AES-GCM and ChaCha20, with ECDHE");
        /// Whether the certificate of another node must name the host that was dialled.
        ssl_endpoint_identification_algorithm: Vec<String> =
            listener("ssl.endpoint.identification.algorithm", HTTPS).default("https");
    }

    "SASL" {
        /// Mechanisms by which clients may log in.
        sasl_enabled_mechanisms: Vec<String> =
            listener("sasl.enabled.mechanisms", Kind::AnyOf(MECHANISMS))
                .default("SCRAM-SHA-256,SCRAM-SHA-512");
        /// Users of PLAIN, in place of the stored ones; and the login of a node.
        sasl_jaas_config: Option<Secret> =
            listener("sasl.jaas.config", Kind::Secret).otherwise("none");
        /// The mechanism under which the nodes' listener has its sasl.jaas.config.
        sasl_mechanism_controller_protocol: String =
            key("sasl.mechanism.controller.protocol", Kind::OneOf(MECHANISMS)).default("PLAIN");
        /// Largest request of a client that has not logged in.
        sasl_server_max_receive_size: usize =
            listener("sasl.server.max.receive.size", bytes(KIB, 16 * MIB)).default("16KiB");
        /// Time after which a client must log in again. 0 is never.
        connections_max_reauth: Duration =
            listener("connections.max.reauth.ms", millis(0, LONG)).default("0");
        /// Time for which the answer to a failed login is held back.
        connection_failed_authentication_delay: Duration =
            key("connection.failed.authentication.delay.ms", millis(0, INT)).default("100ms");
    }

    "Access" {
        /// Turns ACLs on. Each name means Kafka's StandardAuthorizer.
        authorizer_class_name: Option<String> =
            key("authorizer.class.name", Kind::OneOf(AUTHORIZERS)).otherwise("none: all is allowed");
        /// Principals that no ACL binds, with semicolons between them: `User:admin;User:CN=ops`.
        super_users: Option<String> = key("super.users", Kind::Principals).otherwise("none");
        /// Whether everyone may use a resource that no ACL covers.
        allow_everyone_if_no_acl_found: bool =
            key("allow.everyone.if.no.acl.found", Kind::Bool).default("false");
        /// File of `NAME=PASSWORD` lines. A start creates the users that it names for the first
        /// time, and the file may then be deleted.
        initial_users_file: Option<PathBuf> = key("initial.users.file", Kind::Path).otherwise("none");
        /// Windows over which a client's rate is measured. After a rest, it may use the quota of
        /// all but one of them at once.
        quota_window_num: u32 = key("quota.window.num", count(1, 3600)).default("11");
        /// Length of each of those windows.
        quota_window_size: Duration =
            key("quota.window.size.seconds", Unit::Seconds.between(1, 3600)).default("1s");
    }

    "Storage" {
        /// Most segment files that are kept open.
        log_max_open_files: Option<usize> =
            key("log.max.open.files", count(1, INT)).otherwise("a quarter of the descriptor limit");
        /// Bytes written to a partition after which writeback is started. 0 leaves it to the
        /// kernel.
        log_writeback_bytes: u64 = key("log.writeback.bytes", bytes(0, LONG)).default("16MiB");
        /// Bytes written to a partition after which it is synced in the background, which bounds
        /// the work of recovery.
        log_sync_bytes: u64 = key("log.sync.bytes", bytes(1, LONG)).default("256MiB");
        /// Time after which a written partition is synced in the background.
        log_sync_interval: Duration = key("log.sync.interval.ms", millis(1, LONG)).default("60s");
        /// Time after which a silent idempotent producer is forgotten.
        producer_id_expiration: Duration =
            key("producer.id.expiration.ms", millis(1, INT)).default("1d");
        /// Memory for what all partitions on this broker remember of their producers. At the limit,
        /// the quietest are forgotten.
        producer_state_max_bytes: usize =
            key("producer.state.max.bytes", bytes(64 * KIB, LONG)).default("1GiB");
        /// Time between searches for segments to delete.
        log_retention_check_interval: Duration =
            key("log.retention.check.interval.ms", millis(1, LONG)).default("30s");
        /// Time between searches for logs to compact.
        log_cleaner_backoff: Duration =
            key("log.cleaner.backoff.ms", millis(0, LONG)).default("15s");
        /// Memory for the keys of compaction, per data directory. Less means more passes.
        log_cleaner_dedupe_buffer_size: usize =
            key("log.cleaner.dedupe.buffer.size", bytes(KIB, LONG)).default("32MiB");
        /// Most bytes that compaction reads and writes in a second, per data directory.
        log_cleaner_io_max_bytes_per_second: u64 =
            key("log.cleaner.io.max.bytes.per.second", bytes(1, LONG)).default("128MiB");
        /// Check all segments for damage in the background.
        log_scrub_enable: bool = key("log.scrub.enable", Kind::Bool).default("true");
        /// Time from the start of one such round to the next. The first begins within 10 minutes.
        log_scrub_interval: Duration = key("log.scrub.interval.ms", millis(1, LONG)).default("1d");
        /// Most bytes that it reads in a second, per data directory.
        log_scrub_io_max_bytes_per_second: u64 =
            key("log.scrub.io.max.bytes.per.second", bytes(KIB, LONG)).default("8MiB");
    }

    "Topics" {
        /// Partitions of a topic that is created without a number.
        num_partitions: i32 =
            key("num.partitions", count(1, MAX_NEW_PARTITIONS as i64)).default("1");
        /// Replicas of a topic that is created without a number.
        default_replication_factor: i16 =
            key("default.replication.factor", count(1, i16::MAX as i64)).default("1");
        /// Whether asking for a missing topic creates it.
        auto_create_topics_enable: bool =
            key("auto.create.topics.enable", Kind::Bool).default("true");
        /// Whether topics may be deleted.
        delete_topic_enable: bool = key("delete.topic.enable", Kind::Bool).default("true");
    }

    "Groups" {
        /// Time for which the first rebalance of a classic group waits for more members.
        group_initial_rebalance_delay: Duration =
            key("group.initial.rebalance.delay.ms", millis(0, INT)).default("0");
        /// Shortest session that a classic member may ask for.
        group_min_session_timeout: Duration =
            key("group.min.session.timeout.ms", millis(1, INT)).default("6s");
        /// Longest session that a classic member may ask for.
        group_max_session_timeout: Duration =
            key("group.max.session.timeout.ms", millis(1, INT)).default("30min");
        /// Most members of a classic group.
        group_max_size: usize = key("group.max.size", count(1, INT)).default("10000");
        /// Time after which a silent member of a consumer group is removed.
        group_consumer_session_timeout: Duration =
            key("group.consumer.session.timeout.ms", millis(1, INT)).default("45s");
        /// Least that the session of a consumer group may be set to.
        group_consumer_min_session_timeout: Option<Duration> =
            key("group.consumer.min.session.timeout.ms", millis(1, INT)).otherwise("none");
        /// Time between the heartbeats of a member of a consumer group.
        group_consumer_heartbeat_interval: Duration =
            key("group.consumer.heartbeat.interval.ms", millis(1, INT)).default("5s");
        /// Least that the time between those heartbeats may be set to.
        group_consumer_min_heartbeat_interval: Option<Duration> =
            key("group.consumer.min.heartbeat.interval.ms", millis(1, INT)).otherwise("none");
        /// Least time between two runs of a consumer group's assignor.
        group_consumer_assignment_interval: Duration =
            key("group.consumer.assignment.interval.ms", millis(0, INT)).default("1s");
        /// Most members of a consumer group.
        group_consumer_max_size: usize =
            key("group.consumer.max.size", count(1, INT)).default("10000");
        /// Assignors that consumer groups may use. The first is the default.
        group_consumer_assignors: Vec<String> =
            key("group.consumer.assignors", Kind::AnyOf(&["uniform", "range"]))
                .default("uniform,range");
        /// Which way a group that has members may move between the classic and consumer protocols.
        group_consumer_migration_policy: String = key(
            "group.consumer.migration.policy",
            Kind::OneOf(&["bidirectional", "upgrade", "downgrade", "disabled"]),
        )
        .default("bidirectional");
        /// Memory for the members and offsets of all groups on this broker. At the limit, they keep
        /// working but cannot grow.
        group_coordinator_max_bytes: usize =
            key("group.coordinator.max.bytes", bytes(64 * KIB, LONG)).default("1GiB");
        /// Longest metadata of a committed offset.
        offset_metadata_max_bytes: usize =
            key("offset.metadata.max.bytes", bytes(0, i16::MAX as i64)).default("4096");
        /// Time for which a change to a group waits to be replicated.
        offsets_commit_timeout: Duration =
            key("offsets.commit.timeout.ms", millis(1, INT)).default("5s");
        /// Time for which offsets outlive their group's use of them.
        offsets_retention: Duration =
            key("offsets.retention.minutes", Unit::Minutes.between(1, INT)).default("7d");
        /// Time between searches for expired offsets and empty groups.
        offsets_retention_check_interval: Duration =
            key("offsets.retention.check.interval.ms", millis(1, INT)).default("10min");
        /// Partitions with which __consumer_offsets is created, and so the most shards that groups
        /// can spread over.
        offsets_topic_num_partitions: i32 =
            key("offsets.topic.num.partitions", count(1, MAX_NEW_PARTITIONS as i64)).default("50");
        /// Replicas of __consumer_offsets. With fewer brokers it has fewer, and gains the rest as
        /// brokers join.
        offsets_topic_replication_factor: usize =
            key("offsets.topic.replication.factor", count(1, i16::MAX as i64)).default("3");
        /// Segment size with which __consumer_offsets is created. Only closed segments are compacted.
        offsets_topic_segment_bytes: usize =
            key("offsets.topic.segment.bytes", bytes(MIB, INT)).default("100MiB");
    }

    "Transactions" {
        /// Longest timeout that a producer may ask for its transactions.
        transaction_max_timeout: Duration =
            key("transaction.max.timeout.ms", millis(1, INT)).default("15min");
        /// Time between searches for transactions that have timed out.
        transaction_abort_timed_out_transaction_cleanup_interval: Duration =
            key("transaction.abort.timed.out.transaction.cleanup.interval.ms", millis(1, INT))
                .default("10s");
        /// Time after which a transactional id without a transaction is forgotten.
        transactional_id_expiration: Duration =
            key("transactional.id.expiration.ms", millis(1, INT)).default("7d");
        /// Time between searches for transactional ids to forget.
        transaction_remove_expired_transaction_cleanup_interval: Duration =
            key("transaction.remove.expired.transaction.cleanup.interval.ms", millis(1, INT))
                .default("1h");
        /// Memory for all transactional ids on this broker. At the limit, they keep working but
        /// cannot grow.
        transaction_coordinator_max_bytes: usize =
            key("transaction.coordinator.max.bytes", bytes(64 * KIB, LONG)).default("1GiB");
        /// Partitions with which __transaction_state is created.
        transaction_state_log_num_partitions: i32 =
            key("transaction.state.log.num.partitions", count(1, MAX_NEW_PARTITIONS as i64))
                .default("50");
        /// Replicas of __transaction_state. With fewer brokers it has fewer, and gains the rest as
        /// brokers join.
        transaction_state_log_replication_factor: usize =
            key("transaction.state.log.replication.factor", count(1, i16::MAX as i64)).default("3");
        /// Minimum ISR with which __transaction_state is created.
        transaction_state_log_min_isr: Option<usize> =
            key("transaction.state.log.min.isr", count(1, INT)).otherwise("that of other topics");
        /// Segment size with which __transaction_state is created.
        transaction_state_log_segment_bytes: usize =
            key("transaction.state.log.segment.bytes", bytes(MIB, INT)).default("100MiB");
    }

    for topics "Topic defaults" {
        /// Size at which a segment is closed and the next begins.
        _ = topic("segment.bytes", "log.segment.bytes", bytes(KIB, INT)).default("1GiB");
        /// Age at which a segment is closed.
        _ = topic("segment.ms", "log.roll.ms", millis(1, LONG)).otherwise("log.roll.hours");
        /// The same in hours.
        _ = topic("segment.ms", "log.roll.hours", Unit::Hours.between(1, INT)).default("168");
        /// Most that is taken off that age at random, so that segments do not all close at once.
        _ = topic("segment.jitter.ms", "log.roll.jitter.ms", millis(0, LONG))
            .otherwise("log.roll.jitter.hours");
        /// The same in hours.
        _ = topic("segment.jitter.ms", "log.roll.jitter.hours", Unit::Hours.between(0, INT))
            .default("0");
        /// Size of an index at which its segment is closed.
        _ = topic("segment.index.bytes", "log.index.size.max.bytes", bytes(4, INT))
            .default("10MiB");
        /// Bytes of log between index entries.
        _ = topic("index.interval.bytes", "log.index.interval.bytes", bytes(0, INT))
            .default("4KiB");
        /// Whether old segments are deleted, compacted or both. An empty list keeps everything.
        _ = topic("cleanup.policy", "log.cleanup.policy", Kind::AnyOf(&["compact", "delete"]))
            .default("delete");
        /// Age of its newest record at which a segment is deleted. -1 is no limit.
        _ = topic("retention.ms", "log.retention.ms", millis(-1, LONG))
            .otherwise("log.retention.minutes");
        /// The same in minutes.
        _ = topic("retention.ms", "log.retention.minutes", Unit::Minutes.between(-1, INT))
            .otherwise("log.retention.hours");
        /// The same in hours.
        _ = topic("retention.ms", "log.retention.hours", Unit::Hours.between(-1, INT))
            .default("168");
        /// Size of a partition beyond which its oldest segments are deleted. -1 is no limit.
        _ = topic("retention.bytes", "log.retention.bytes", bytes(i64::MIN, LONG)).default("-1");
        /// Time for which compaction keeps a tombstone.
        _ = topic("delete.retention.ms", "log.cleaner.delete.retention.ms", millis(0, LONG))
            .default("1d");
        /// Share of a log that must be uncompacted before it is compacted.
        _ = topic("min.cleanable.dirty.ratio", "log.cleaner.min.cleanable.ratio", Kind::Ratio)
            .default("0.5");
        /// Age below which a record is not compacted.
        _ = topic("min.compaction.lag.ms", "log.cleaner.min.compaction.lag.ms", millis(0, LONG))
            .default("0");
        /// Age at which a record is compacted whatever that share is.
        _ = topic("max.compaction.lag.ms", "log.cleaner.max.compaction.lag.ms", millis(1, LONG))
            .default("max");
        /// Records after which a partition is synced. With 1, every acknowledged record is on disk.
        _ = topic("flush.messages", "log.flush.interval.messages", count(1, LONG)).default("max");
        /// Time after which a written partition is synced.
        _ = topic("flush.ms", "log.flush.interval.ms", millis(0, LONG)).default("max");
        /// Largest record batch, as compressed.
        _ = topic("max.message.bytes", "message.max.bytes", bytes(0, INT)).default("1048588");
        /// Whether records carry the producer's time or the broker's.
        _ = topic(
            "message.timestamp.type",
            "log.message.timestamp.type",
            Kind::OneOf(&["CreateTime", "LogAppendTime"]),
        )
        .default("CreateTime");
        /// Most that a producer's timestamp may lie before the broker's clock.
        _ = topic(
            "message.timestamp.before.max.ms",
            "log.message.timestamp.before.max.ms",
            millis(0, LONG),
        )
        .default("max");
        /// Most that a producer's timestamp may lie after the broker's clock.
        _ = topic(
            "message.timestamp.after.max.ms",
            "log.message.timestamp.after.max.ms",
            millis(0, LONG),
        )
        .default("1h");
        /// Codec in which batches are stored. With producer they are stored as they came.
        _ = topic(
            "compression.type",
            "compression.type",
            Kind::OneOf(&["producer", "uncompressed", "gzip", "snappy", "lz4", "zstd"]),
        )
        .default("producer");
        /// Level at which the broker compresses with gzip. -1 is gzip's default.
        _ = topic("compression.gzip.level", "compression.gzip.level", Kind::GzipLevel)
            .default("-1");
        /// Level at which the broker compresses with zstd.
        _ = topic("compression.zstd.level", "compression.zstd.level", count(-131_072, 22))
            .default("3");
        /// Replicas that must have a record before acks=all is answered, or all of a partition's
        /// replicas if it has fewer.
        _ = topic("min.insync.replicas", "min.insync.replicas", count(1, INT))
            .otherwise("2 with three or more replicas, else 1");
        /// Whether a replica that may lack committed records is elected when no other runs.
        _ = topic("unclean.leader.election.enable", "unclean.leader.election.enable", Kind::Bool)
            .default("false");
    }
}

/// The settings of topics that have no default on the broker.
pub(super) const TOPIC_ONLY: &[Setting] = &[
    topic(LEADER_REPLICAS, LEADER_REPLICAS, Kind::Replicas)
        .help("Replicas that are throttled when they send to one that is not in sync."),
    topic(FOLLOWER_REPLICAS, FOLLOWER_REPLICAS, Kind::Replicas)
        .help("Replicas whose fetches are throttled while they are not in sync."),
];

/// Kafka's topic settings for features that Spliceway lacks. Where one value states what Spliceway
/// does anyway, that value is accepted, because tools that copy topics send it.
pub(super) const UNSUPPORTED: &[(&str, Option<(Kind, &str)>)] = &[
    ("compression.lz4.level", None),
    ("errors.deadletterqueue.group.enable", Some((Kind::Bool, "false"))),
    ("file.delete.delay.ms", None),
    ("local.retention.bytes", Some((bytes(-2, LONG), "-2"))),
    ("local.retention.ms", Some((millis(-2, LONG), "-2"))),
    ("max.decompressed.message.bytes", None),
    ("preallocate", Some((Kind::Bool, "false"))),
    ("remote.copy.lag.bytes", None),
    ("remote.copy.lag.ms", None),
    ("remote.log.copy.disable", Some((Kind::Bool, "false"))),
    ("remote.log.delete.on.disable", Some((Kind::Bool, "false"))),
    ("remote.storage.enable", Some((Kind::Bool, "false"))),
];
