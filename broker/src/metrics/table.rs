//! Every metric. This one table gives the names on `/metrics`, those that `top` reads, and
//! `docs/metrics.md`. People's alerts depend on them: add rows, and change none.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Counter,
    Gauge,
    Histogram,
    /// A sum and a count, without quantiles.
    Summary,
}

impl Kind {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Counter => "counter",
            Self::Gauge => "gauge",
            Self::Histogram => "histogram",
            Self::Summary => "summary",
        }
    }
}

pub struct Metric {
    pub name: &'static str,
    pub(super) kind: Kind,
    pub(super) labels: &'static [&'static str],
    pub(super) help: &'static str,
}

macro_rules! metrics {
    ($($title:literal {$(
        $(#[doc = $help:literal])+
        $constant:ident: $kind:ident $name:literal [$($label:ident),*];
    )*})*) => {
        $($(
            $(#[doc = $help])+
            pub const $constant: &Metric = &Metric {
                name: $name,
                kind: Kind::$kind,
                labels: &[$(stringify!($label)),*],
                help: concat!($($help),+).trim_ascii(),
            };
        )*)*

        pub(super) const SECTIONS: &[(&str, &[&Metric])] = &[$(($title, &[$($constant),*])),*];
    };
}

metrics! {
    "Node" {
        /// Always 1.
        BUILD_INFO: Gauge "spliceway_build_info" [version];
        /// Always 1, once the node has started.
        NODE_INFO: Gauge "spliceway_node_info" [node_id, cluster_id];
        /// 1 if /readyz succeeds.
        READY: Gauge "spliceway_ready" [];
        /// CPU time of all threads, the kernel's io_uring workers included.
        CPU: Counter "process_cpu_seconds_total" [];
        /// Resident memory.
        MEMORY: Gauge "process_resident_memory_bytes" [];
        /// Open descriptors.
        OPEN_FDS: Gauge "process_open_fds" [];
        /// The limit on descriptors.
        MAX_FDS: Gauge "process_max_fds" [];
        /// When the process started, in seconds since 1970.
        START_TIME: Gauge "process_start_time_seconds" [];
    }

    "Cluster" {
        /// 1 on the node that leads the metadata quorum. The sum over a cluster should be 1.
        ACTIVE_CONTROLLER: Gauge "spliceway_active_controller" [];
        /// The cluster's brokers that are active, fenced or stopped. Every node reports them all.
        BROKERS: Gauge "spliceway_brokers" [state];
        /// The last entry of the metadata log that this node has applied.
        METADATA_INDEX: Gauge "spliceway_metadata_applied_index" [];
        /// The cluster's partitions that have no leader, or whose leader is this node and cannot use
        /// their files. Take the maximum over a cluster.
        OFFLINE_PARTITIONS: Gauge "spliceway_offline_partitions" [];
        /// Partitions that this node leads.
        LEADER_PARTITIONS: Gauge "spliceway_leader_partitions" [];
        /// Those of them that have fewer replicas in sync than their replication factor.
        UNDER_REPLICATED: Gauge "spliceway_under_replicated_partitions" [];
        /// Those of them that have fewer in sync than min.insync.replicas, and so commit nothing.
        UNDER_MIN_ISR: Gauge "spliceway_under_min_isr_partitions" [];
        /// Those of them that are being moved.
        REASSIGNING: Gauge "spliceway_reassigning_partitions" [];
        /// Those of them whose preferred leader is another node.
        UNPREFERRED: Gauge "spliceway_unpreferred_leader_partitions" [];
        /// The most that a follower of any of them is behind.
        FOLLOWER_LAG: Gauge "spliceway_follower_max_lag_records" [];
        /// Replicas that are assigned to this node.
        REPLICAS: Gauge "spliceway_replicas" [];
        /// Those of them that a disk fault has taken out of service.
        OFFLINE_REPLICAS: Gauge "spliceway_offline_replicas" [];
        /// Those of them with damage that is known and not yet repaired.
        DAMAGED_REPLICAS: Gauge "spliceway_damaged_replicas" [];
        /// Times that this node has repaired a segment, or rebuilt a log's damaged indexes.
        REPAIRS: Counter "spliceway_repairs_total" [];
        /// Times that the ISR of a partition led by this node has shrunk.
        ISR_SHRINKS: Counter "spliceway_isr_shrinks_total" [];
        /// Times that one has grown.
        ISR_EXPANDS: Counter "spliceway_isr_expands_total" [];
        /// Times that this node has taken over the lead of a partition.
        LEADERSHIPS: Counter "spliceway_leaderships_gained_total" [];
    }

    "Requests" {
        /// Time from taking up a request until its response is ready to send. That includes the
        /// wait of acks=all, of a long poll and of a rebalance. The source is client or broker.
        REQUEST_DURATION: Histogram "spliceway_request_duration_seconds" [api, source];
        /// Responses with an error in any part, by the first such error.
        REQUEST_ERRORS: Counter "spliceway_request_errors_total" [api, source, error];
    }

    "Topics" {
        /// Bytes that this node has appended as a leader.
        PRODUCED_BYTES: Counter "spliceway_topic_produced_bytes_total" [topic];
        /// Records in those bytes.
        PRODUCED_RECORDS: Counter "spliceway_topic_produced_records_total" [topic];
        /// Bytes of records in responses to consumers.
        FETCHED_BYTES: Counter "spliceway_topic_fetched_bytes_total" [topic];
        /// Bytes that this node has appended as a follower.
        REPLICATION_IN: Counter "spliceway_topic_replication_in_bytes_total" [topic];
        /// Bytes of records in responses to followers.
        REPLICATION_OUT: Counter "spliceway_topic_replication_out_bytes_total" [topic];
        /// Time of a leader's appends, with any sync that the topic asks for, and without the wait
        /// for followers.
        APPEND_DURATION: Summary "spliceway_topic_append_duration_seconds" [topic];
        /// Records in the partitions that this node leads which an open transaction keeps from
        /// read_committed consumers.
        UNSTABLE_RECORDS: Gauge "spliceway_topic_unstable_records" [topic];
        /// Size of the topic's replicas on this node.
        TOPIC_SIZE: Gauge "spliceway_topic_size_bytes" [topic];
    }

    "Consumer groups" {
        /// Members of a group. Only its coordinator reports a group.
        GROUP_MEMBERS: Gauge "spliceway_group_members" [group];
        /// High watermark less committed offset, summed over the partitions that have a commit.
        GROUP_LAG: Gauge "spliceway_group_lag_records" [group, topic];
        /// The largest of those lags.
        GROUP_MAX_LAG: Gauge "spliceway_group_max_lag_records" [group, topic];
        /// The committed offsets, summed. Its slope is the rate of consumption.
        GROUP_POSITION: Gauge "spliceway_group_committed_records" [group, topic];
        /// Partitions that are missing from the lag, because no leader gave their high watermark.
        GROUP_UNMEASURED: Gauge "spliceway_group_unmeasured_partitions" [group, topic];
        /// Groups that are left out, because the others fill the 32 MiB that a scrape has for them.
        OMITTED_GROUPS: Gauge "spliceway_omitted_groups" [];
    }

    "Cores" {
        /// The core that a shard is pinned to.
        SHARD_CORE: Gauge "spliceway_shard_core" [shard];
        /// 0 if the shard did not answer within 2 seconds. Its figures are then the last known.
        SHARD_RESPONSIVE: Gauge "spliceway_shard_responsive" [shard];
        /// Time in which it neither slept nor polled for work. The rate is its load, from 0 to 1.
        SHARD_BUSY: Counter "spliceway_shard_busy_seconds_total" [shard];
        /// Times that it was busy, or kept off its core, for 25 ms without a look at its sockets.
        SHARD_STALLS: Counter "spliceway_shard_stalls_total" [shard];
        /// Time in those stalls.
        SHARD_STALLED: Counter "spliceway_shard_stalled_seconds_total" [shard];
        /// Requests that it has answered.
        SHARD_REQUESTS: Counter "spliceway_shard_requests_total" [shard];
        /// Time of the Produce requests on its connections.
        SHARD_PRODUCE_DURATION: Histogram "spliceway_shard_produce_duration_seconds" [shard];
        /// Bytes of records that it has sent from files without copying them.
        SHARD_SPLICED: Counter "spliceway_shard_spliced_bytes_total" [shard];
        /// Bytes of records that it has copied: small regions, TLS, or when no pipe was free.
        SHARD_COPIED: Counter "spliceway_shard_copied_bytes_total" [shard];
        /// Its open connections, from clients and followers.
        SHARD_CONNECTIONS: Gauge "spliceway_shard_connections" [shard];
        /// The replicas that it owns.
        SHARD_REPLICAS: Gauge "spliceway_shard_replicas" [shard];
        /// Bytes that it has appended to them.
        SHARD_WRITTEN: Counter "spliceway_shard_written_bytes_total" [shard];
        /// Replicas that it has given to a less busy shard.
        SHARD_MOVES: Counter "spliceway_shard_moves_total" [shard];
    }

    "Disks" {
        /// Size of the file system of a data or metadata directory.
        DIR_SIZE: Gauge "spliceway_directory_capacity_bytes" [directory];
        /// Space that is left on it.
        DIR_AVAILABLE: Gauge "spliceway_directory_available_bytes" [directory];
        /// 0 if a data directory has failed.
        DIR_ONLINE: Gauge "spliceway_directory_online" [directory];
        /// 1 while a data directory is not completing writes.
        DIR_STALLED: Gauge "spliceway_directory_stalled" [directory];
        /// Bytes of segments that the scrub has checked.
        DIR_SCRUBBED: Counter "spliceway_directory_scrubbed_bytes_total" [directory];
    }
}
