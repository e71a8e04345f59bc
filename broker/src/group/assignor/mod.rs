//! The assignors of consumer groups, which share out partitions on the broker.

mod range;
#[cfg(test)]
mod tests;
mod uniform;

use std::collections::BTreeSet;
use std::rc::Rc;

use spliceway_protocol::Uuid;
use spliceway_replication::PartitionId;

use super::topics::TopicShape;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Assignor {
    /// Balances over all topics, and moves as little as it can.
    Uniform,
    /// Gives a member the same partition numbers in topics of the same size, as joins need.
    Range,
}

pub(super) struct Subscriber<'a> {
    /// Sorted.
    pub topics: Rc<[Uuid]>,
    pub previous: &'a BTreeSet<PartitionId>,
}

impl Subscriber<'_> {
    fn reads(&self, topic: Uuid) -> bool {
        self.topics.binary_search(&topic).is_ok()
    }
}

impl Assignor {
    pub fn named(name: &str) -> Option<Self> {
        [Self::Uniform, Self::Range].into_iter().find(|assignor| assignor.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Uniform => "uniform",
            Self::Range => "range",
        }
    }

    /// A share for each member. Every partition of a topic that has a reader goes to exactly one.
    pub(super) fn assign(
        self,
        topics: &[TopicShape],
        members: &[Subscriber<'_>],
    ) -> Vec<Vec<PartitionId>> {
        match self {
            Self::Uniform => uniform::assign(topics, members),
            Self::Range => range::assign(topics, members),
        }
    }
}
