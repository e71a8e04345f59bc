//! What the members of a consumer group have between them. It is kept up as each one changes, so
//! that a join or a departure costs the same in a group of any size.

use std::sync::Arc;

use foldhash::HashMap;
use spliceway_replication::PartitionId;

use super::member::{Member, regex_of};
use crate::access::Identity;
use crate::group::classic::protocol_names;
use crate::group::counts::{Counts, Sign};

/// A regular expression, and who subscribes by it if that is known.
pub(super) type RegexUser = (String, Option<Arc<Identity>>);

#[derive(Default)]
pub(super) struct Census {
    /// The topics that members subscribe to by name.
    pub topics: Counts<String>,
    pub regexes: Counts<String>,
    pub regex_users: Counts<RegexUser>,
    /// The assignors that members ask for.
    pub assignors: Counts<String>,
    /// How many members hold each partition. That is one at most, except in the middle of replaying
    /// a compacted log or of migrating a cooperative group.
    pub holders: HashMap<PartitionId, usize>,
    /// Instance ids with their member ids. Such a replay can also give an instance two for a while.
    instances: Counts<(String, String)>,
    /// The partitions in all targets.
    pub targets: usize,
    pub classic_members: usize,
    /// What the classic members offer.
    pub protocols: Counts<String>,
    pub bytes: usize,
}

impl Census {
    pub fn count(&mut self, sign: Sign, id: &str, member: &Member) {
        let about = &member.about;
        about.subscribed_topic_names.iter().for_each(|name| self.topics.count(sign, name));
        about.server_assignor.iter().for_each(|name| self.assignors.count(sign, name));
        if let Some(regex) = regex_of(about) {
            self.regexes.count(sign, regex);
            self.regex_users.count(sign, &(regex.to_owned(), member.identity.clone()));
        }
        if let Some(instance) = &about.instance_id {
            self.instances.count(sign, &(instance.clone(), id.to_owned()));
        }
        if let Some(terms) = &about.classic {
            sign.apply(&mut self.classic_members, 1);
            protocol_names(&terms.protocols).for_each(|name| self.protocols.count(sign, name));
        }
        for partition in member.progress.held() {
            let holders = self.holders.entry(partition).or_default();
            sign.apply(holders, 1);
            if *holders == 0 {
                self.holders.remove(&partition);
            }
        }
        sign.apply(&mut self.targets, member.target.len());
        sign.apply(&mut self.bytes, member.bytes(id));
    }

    /// The id of the member that has this instance id.
    pub fn holder_of(&self, instance: &str) -> Option<&str> {
        let next = self.instances.keys_from((instance.into(), String::new())).next();
        next.filter(|(held, _)| held == instance).map(|(_, id)| id.as_str())
    }
}
