//! The keys of a Kafka `server.properties` that are not in our table, and what becomes of each.
//!
//! A key is ignored only if no data is lost and nobody gains access by that.

/// Reasons, each with the keys that are ignored for it. A `*` stands for any start or ending.
pub(super) const IGNORED: &[(&str, &str)] = &[
    (
        "for the JVM's threads and queues, where Spliceway has one thread on each core",
        "background.threads num.io.threads num.network.threads num.recovery.threads.per.data.dir \
         num.replica.alter.log.dirs.threads num.replica.fetchers queued.max.requests \
         log.cleaner.threads group.coordinator.threads group.coordinator.background.threads \
         group.consumer.assignor.offload.enable *.purgatory.purge.interval.requests",
    ),
    (
        "for the JVM's buffers and providers",
        "log.cleaner.io.buffer.size log.cleaner.io.buffer.load.factor offsets.load.buffer.size \
         transaction.state.log.load.buffer.size group.coordinator.cached.buffer.max.bytes \
         replica.socket.receive.buffer.bytes ssl.keymanager.algorithm ssl.trustmanager.algorithm \
         ssl.protocol ssl.secure.random.implementation",
    ),
    (
        "for JMX and Java's reporters, where Spliceway has metrics.listen",
        "metric.reporters metrics.num.samples metrics.recording.level metrics.sample.window.ms \
         auto.include.jmx.reporter telemetry.max.bytes kafka.metrics.* kafka.csv.metrics.* \
         metrics.jmx.* confluent.metrics.reporter.* confluent.support.* cruise.control.metrics.*",
    ),
    (
        "for ZooKeeper, which is not used: nodes form a cluster only through voters",
        "zookeeper.* broker.id.generation.enable reserved.broker.max.id",
    ),
    (
        "for KRaft, where every Spliceway node is a broker and the voters are also controllers",
        "process.roles controller.quorum.bootstrap.servers controller.quorum.append.linger.ms \
         controller.quorum.auto.join.enable controller.quorum.election.backoff.max.ms \
         controller.quorum.fetch.* controller.quorum.request.timeout.ms \
         controller.quorum.retry.backoff.ms controller.socket.timeout.ms controller.performance.* \
         initial.broker.registration.timeout.ms internal.metadata.* metadata.log.max.* \
         metadata.log.segment.* metadata.max.* server.max.startup.time.ms early.start.listeners",
    ),
    (
        "for replication between brokers, which uses the listener of controller.listener.names",
        "sasl.mechanism.inter.broker.protocol",
    ),
    (
        "for formats and upgrades of Kafka itself",
        "inter.broker.protocol.version log.message.format.version \
         log.message.downconversion.enable group.coordinator.new.enable \
         group.coordinator.rebalance.protocols offsets.topic.compression.codec \
         unstable.api.versions.enable unstable.feature.versions.enable",
    ),
    (
        "for share groups, streams groups or tiered storage, which Spliceway lacks",
        "group.share.* share.* errors.deadletterqueue.* group.streams.* remote.* rsm.config.* \
         rlmm.config.* log.remote.* follower.fetch.last.tiered.offset.enable",
    ),
    (
        "for timing and tuning that Spliceway does by itself",
        "add.partitions.to.txn.* controlled.shutdown.* group.coordinator.append.linger.ms \
         group.consumer.max.assignment.interval.ms group.consumer.min.assignment.interval.ms \
         group.consumer.max.heartbeat.interval.ms group.consumer.max.session.timeout.ms \
         group.consumer.regex.refresh.interval.ms leader.imbalance.per.broker.percentage \
         log.dir.failure.timeout.ms log.flush.offset.checkpoint.interval.ms \
         log.flush.scheduler.interval.ms log.flush.start.offset.checkpoint.interval.ms \
         log.initial.task.delay.ms log.preallocate log.segment.delete.delay.ms \
         max.request.partition.size.limit offsets.commit.required.acks \
         producer.id.expiration.check.interval.ms replica.fetch.backoff.ms replica.fetch.min.bytes \
         replica.high.watermark.checkpoint.interval.ms replica.socket.timeout.ms request.timeout.ms \
         socket.connection.setup.* socket.listen.backlog.size unclean.leader.election.interval.ms \
         alter.log.dirs.replication.quota.* replication.quota.* controller.quota.*",
    ),
];

/// Keys that may only be empty or say what Spliceway does anyway, and why.
pub(super) const FIXED: &[(&str, &str, &str)] = &[
    ("alter.config.policy.class.name", "", NO_PLUGINS),
    ("client.quota.callback.class", "", NO_PLUGINS),
    ("config.providers", "", NO_PLUGINS),
    ("create.topic.policy.class.name", "", NO_PLUGINS),
    ("compression.lz4.level", "9", "lz4 has one level"),
    ("cordoned.log.dirs", "", "every data directory takes new partitions"),
    ("log.cleaner.enable", "true", "compacted topics are always compacted"),
    ("log.local.retention.bytes", "-2", NO_TIERS),
    ("log.local.retention.ms", "-2", NO_TIERS),
    ("max.connection.creation.rate", "2147483647", "only the number of connections is limited"),
    ("max.decompressed.message.bytes", "2147483639", "the limit is max.decompressed.batch.bytes"),
    ("principal.builder.class", PRINCIPAL_BUILDER, NO_PLUGINS),
    ("remote.log.storage.system.enable", "false", NO_TIERS),
    ("ssl.key.password", "", ONLY_PEM),
    ("ssl.keystore.password", "", ONLY_PEM),
    ("ssl.truststore.password", "", ONLY_PEM),
    ("transaction.partition.verification.enable", "true", "transactional writes are verified"),
    ("transaction.two.phase.commit.enable", "false", "there is no two-phase commit"),
];

const NO_PLUGINS: &str = "Java plugins cannot be loaded";
const ONLY_PEM: &str = "stores must be PEM, and keys not encrypted";
const PRINCIPAL_BUILDER: &str =
    "org.apache.kafka.common.security.authenticator.DefaultKafkaPrincipalBuilder";
const NO_TIERS: &str = "there is no tiered storage";

/// Keys whose job another setting does, in a way that cannot be guessed from their value.
pub(super) const REPLACED: &[(&str, &str)] = &[
    ("advertised.host.name", "advertise"),
    ("advertised.port", "advertise"),
    ("host.name", "listen"),
    ("log.message.timestamp.difference.max.ms", "log.message.timestamp.after.max.ms"),
    ("port", "listen"),
];

/// Kafka's ways to leave a setting of ours unset, which our ranges do not include.
const UNSET: &[(&str, &str)] = &[
    ("broker.id", "-1"),
    ("controller.quorum.voters", ""),
    ("log.cleaner.io.max.bytes.per.second", "1.7976931348623157E308"),
    ("node.id", "-1"),
    ("queued.max.request.bytes", "-1"),
    ("replica.selector.class", ""),
];

/// A key with one of these parts guards something.
const SECURITY_WORDS: &str =
    "acl authentication authorizer delegation listener password principal reauth sasl security ssl";

pub(super) enum Verdict {
    Ignored(&'static str),
    /// It asks for what Spliceway does anyway.
    Holds,
    /// The end of a sentence that names the key. It never quotes the value, which may be a secret.
    Refused(String),
    /// It has to do with security, so the broker must not start without it.
    Guards,
    Unknown,
}

pub(super) fn judge(key: &str, value: &str) -> Verdict {
    let value = value.trim();
    if let Some((_, only, why)) = FIXED.iter().find(|(fixed, ..)| *fixed == key) {
        return match *only {
            _ if value.is_empty() || value.eq_ignore_ascii_case(only) => Verdict::Holds,
            "" => Verdict::Refused(format!("cannot be honoured: {why}")),
            _ => Verdict::Refused(format!("can only be {only}: {why}")),
        };
    }
    let covers = |patterns: &str| patterns.split(' ').any(|pattern| matches(pattern, key));
    if let Some((reason, _)) = IGNORED.iter().find(|(_, patterns)| covers(patterns)) {
        return Verdict::Ignored(reason);
    }
    match key.split('.').any(|part| SECURITY_WORDS.split(' ').any(|word| word == part)) {
        true if value.is_empty() => Verdict::Holds,
        true => Verdict::Guards,
        false => Verdict::Unknown,
    }
}

pub(super) fn means_unset(key: &str, value: &str) -> bool {
    UNSET.contains(&(key, value.trim()))
}

fn matches(pattern: &str, key: &str) -> bool {
    match pattern.split_once('*') {
        Some((start, end)) => key.starts_with(start) && key.ends_with(end),
        None => pattern == key,
    }
}

/// The keys that are listed in full.
pub(super) fn keys() -> impl Iterator<Item = &'static str> {
    let ignored = IGNORED.iter().flat_map(|(_, patterns)| patterns.split(' '));
    ignored.filter(|key| !key.contains('*')).chain(FIXED.iter().map(|(key, ..)| *key))
}
