//! The kinds of fault, and the actions that they are made of.

use std::fmt;
use std::time::Duration;

use crate::network::Flow;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Kind {
    Kill,
    Pause,
    Partition,
    OneWayPartition,
    PowerLoss,
    WipedDisk,
    FullDisk,
    FlippedBits,
    ClockJump,
    RollingRestart,
    Reassignment,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let value = clap::ValueEnum::to_possible_value(self).ok_or(fmt::Error)?;
        f.pad(value.get_name())
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Action {
    Kill(i32),
    Start(i32),
    /// SIGTERM, and a start as soon as the process has ended.
    Restart(i32),
    Pause(i32),
    Resume(i32),
    Block(Vec<Flow>),
    Unblock(Vec<Flow>),
    /// Kills the node, and drops what it had not synced.
    CutPower(i32),
    /// Kills the node, and gives it an empty disk.
    Wipe(i32),
    Fill(i32),
    Free(i32),
    /// The seed picks the place, among the files that are there by then.
    Flip {
        node: i32,
        seed: u64,
    },
    SetClock {
        node: i32,
        ahead_seconds: i32,
    },
    Move {
        partition: PartitionName,
        to: Vec<i32>,
    },
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Fault {
    pub kind: Kind,
    /// Whom it strikes, in words.
    pub target: String,
    /// In order, each with its time from the start of the round.
    pub steps: Vec<(Duration, Action)>,
}

impl Fault {
    pub fn duration(&self) -> Duration {
        self.steps[self.steps.len() - 1].0 - self.steps[0].0
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.kind, self.target)?;
        match self.duration() {
            Duration::ZERO => Ok(()),
            duration => write!(f, ", for {:.1} s", duration.as_secs_f64()),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct PartitionName {
    pub topic: String,
    pub index: i32,
}

/// As its directory is named.
impl fmt::Display for PartitionName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.topic, self.index)
    }
}
