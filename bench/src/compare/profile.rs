//! The ways in which Kafka is set up.

/// A Kafka that is paused while another broker runs must neither fence itself for that nor hold an
/// election. Neither setting changes the path of a record.
pub const PAUSABLE: [&str; 2] =
    ["broker.session.timeout.ms=86400000", "controller.quorum.fetch.timeout.ms=86400000"];

/// The files of one run must be gone before the next.
pub const PROMPT_DELETES: [&str; 3] =
    ["log.segment.delete.delay.ms=100", "log.initial.task.delay.ms=1000", RETENTION_CHECKS];

/// Both brokers get this in `drain`, so that retention deletes during a short run.
pub const RETENTION_CHECKS: &str = "log.retention.check.interval.ms=500";

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Profile {
    Stock,
    /// For loads that the CPU limits: few threads, so that few switches are needed.
    FewThreads,
    /// For loads that wait for the disk: enough threads that the waits overlap.
    ManyThreads,
    /// For restarts.
    Recovery,
}

impl Profile {
    pub fn heap_mib(self) -> usize {
        if self == Self::Stock { 1024 } else { 2048 }
    }

    pub fn settings(self, cores: usize) -> Vec<String> {
        let threads = |network, io| {
            vec![
                format!("num.network.threads={network}"),
                format!("num.io.threads={io}"),
                // The kernel's own sizing, in place of a fixed 100 KB.
                "socket.send.buffer.bytes=-1".into(),
                "socket.receive.buffer.bytes=-1".into(),
                "replica.socket.receive.buffer.bytes=-1".into(),
            ]
        };
        match self {
            Self::Stock => Vec::new(),
            Self::FewThreads => threads(cores, 2 * cores),
            Self::ManyThreads => threads(cores.max(8), (2 * cores).max(32)),
            Self::Recovery => {
                vec![format!("num.recovery.threads.per.data.dir={}", (2 * cores).max(8))]
            }
        }
    }
}
