//! Rules that the simulator takes out, one at a time, to show that it would notice.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Safeguard {
    /// A follower's log is checked against the leader's by epoch (KIP-101).
    EpochTruncation,
    /// A replica counts for the high watermark from the request to add it on (KIP-497).
    PendingIsr,
    /// A broker that stopped uncleanly is not taken to be complete (KIP-966).
    UncleanStops,
}

#[cfg(test)]
thread_local! {
    pub(crate) static MISSING: std::cell::Cell<Option<Safeguard>> = const { std::cell::Cell::new(None) };
}

impl Safeguard {
    #[cfg(not(test))]
    #[inline]
    pub(crate) fn holds(self) -> bool {
        true
    }

    #[cfg(test)]
    pub(crate) fn holds(self) -> bool {
        MISSING.get() != Some(self)
    }
}
