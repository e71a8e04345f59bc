//! What the cluster knows, the records that change it, and the rules for applying them.

mod acls;
mod apply;
mod broker;
mod change;
#[cfg(test)]
mod election_tests;
mod image;
mod partition;
mod quotas;
mod record;
#[cfg(test)]
mod tests;
mod users;

pub use acls::{Acl, AclPattern, AclRule, Acls, WILDCARD};
pub use apply::MAX_PARTITIONS;
pub use broker::{Broker, BrokerEpoch, BrokerState, Incarnation, Registration};
pub use change::{MIN_ISR_KEY, Policy};
pub use image::{Configs, Image, Topic, TopicChange};
pub use partition::{LogReport, PartitionId, PartitionState, Reassignment};
pub use quotas::{Flow, QuotaEntity, QuotaName, Quotas, Rates};
pub use record::{ConfigTarget, Election, Outcome, Record, Rejection};
pub use users::{Credentials, ScramCredential, ScramMechanism, Users};
