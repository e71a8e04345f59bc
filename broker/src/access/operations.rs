//! Sets of operations, numbered as on the wire (KIP-430).

use std::ops::BitOrAssign;

use spliceway_protocol::messages::{AclOperation as Op, AclResourceType};

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct Operations(u16);

impl Operations {
    pub const ALL: Self = Self(u16::MAX);

    const ON_CLUSTER: Self = Self::of(&[
        Op::CREATE,
        Op::ALTER,
        Op::DESCRIBE,
        Op::CLUSTER_ACTION,
        Op::DESCRIBE_CONFIGS,
        Op::ALTER_CONFIGS,
        Op::IDEMPOTENT_WRITE,
    ]);
    const ON_GROUP: Self =
        Self::of(&[Op::READ, Op::DELETE, Op::DESCRIBE, Op::DESCRIBE_CONFIGS, Op::ALTER_CONFIGS]);
    const ON_TOPIC: Self = Self(Self::ON_GROUP.0 | Self::of(&[Op::WRITE, Op::CREATE, Op::ALTER]).0);

    const fn of(operations: &[Op]) -> Self {
        match operations {
            [] => Self(0),
            [first @ Op(0..16), rest @ ..] => Self(1 << first.0 | Self::of(rest).0),
            [_, rest @ ..] => Self::of(rest),
        }
    }

    /// Those that an ACL names. This is all that denying it takes away.
    pub(super) fn named_by(operation: Op) -> Self {
        if operation == Op::ALL { Self::ALL } else { Self::of(&[operation]) }
    }

    /// Whoever may use or change something may also look at it.
    pub(super) fn implied_by(operation: Op) -> Self {
        match operation {
            Op::READ | Op::WRITE | Op::DELETE | Op::ALTER => Self::of(&[operation, Op::DESCRIBE]),
            Op::ALTER_CONFIGS => Self::of(&[operation, Op::DESCRIBE_CONFIGS]),
            _ => Self::named_by(operation),
        }
    }

    pub(super) fn without(self, others: Self) -> Self {
        Self(self.0 & !others.0)
    }

    #[inline]
    pub fn contains(self, operation: Op) -> bool {
        self.0 >> operation.0 & 1 == 1
    }

    /// Those that mean something for a topic, a group or the cluster.
    pub fn to_wire(self, resource_type: AclResourceType) -> i32 {
        let meaningful = match resource_type {
            AclResourceType::TOPIC => Self::ON_TOPIC,
            AclResourceType::GROUP => Self::ON_GROUP,
            _ => Self::ON_CLUSTER,
        };
        (self.0 & meaningful.0).into()
    }
}

impl BitOrAssign for Operations {
    fn bitor_assign(&mut self, others: Self) {
        self.0 |= others.0;
    }
}
