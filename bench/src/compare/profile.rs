//! The ways in which Kafka is set up.

/// For a Kafka that stays up between runs. None of these changes the path of a record.
pub const LONG_LIVED: [&str; 4] = [
    // It is paused while another broker runs, and must not fence itself for that.
    "broker.session.timeout.ms=86400000",
    // The files of one run must be gone before the next.
    "log.segment.delete.delay.ms=100",
    "log.initial.task.delay.ms=1000",
    RETENTION_CHECKS,
];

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
