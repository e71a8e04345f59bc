//! Listing, describing and deleting groups.

use spliceway_protocol::ErrorCode;
use spliceway_protocol::group::CONSUMER_PROTOCOL_TYPE;
use spliceway_protocol::messages::{
    DescribedConsumerGroup, DescribedGroup, ListGroupsRequest, ListedGroup,
};

use super::coordinator::Group;
use super::membership::Membership;
use super::step::Step;
use super::{Coordinator, Now};
use crate::controller::Refusal;

impl Coordinator {
    pub fn list(&self, request: &ListGroupsRequest) -> Vec<ListedGroup> {
        let allows = |filter: &[String], value: &str| {
            filter.is_empty() || filter.iter().any(|item| item.trim().eq_ignore_ascii_case(value))
        };
        // A filter can be long, and there are few answers to it.
        let mut verdicts = foldhash::HashMap::default();
        let listed = self.groups.iter().filter_map(|(id, group)| {
            let (kind, protocol_type, state) = match &group.membership {
                Membership::Classic(group) => ("classic", group.protocol_type(), group.state()),
                Membership::Consumer(group) => ("consumer", CONSUMER_PROTOCOL_TYPE, group.state()),
            };
            let wanted = verdicts.entry((kind, state)).or_insert_with(|| {
                allows(&request.types_filter, kind) && allows(&request.states_filter, state)
            });
            wanted.then(|| ListedGroup {
                group_id: id.to_string(),
                protocol_type: protocol_type.into(),
                group_state: state.into(),
                group_type: kind.into(),
            })
        });
        listed.collect()
    }

    pub fn describe_classic(&self, id: &str) -> Result<DescribedGroup, Refusal> {
        match self.membership(id)? {
            Membership::Classic(group) => Ok(group.describe()),
            Membership::Consumer(_) => Err(not_found(id, "is not a classic group")),
        }
    }

    pub fn describe_consumer(&self, id: &str) -> Result<DescribedConsumerGroup, Refusal> {
        match self.membership(id)? {
            Membership::Consumer(group) => Ok(group.describe(&self.config, &*self.topics)),
            Membership::Classic(_) => Err(not_found(id, "is not a consumer group")),
        }
    }

    pub fn delete(&mut self, now: Now, id: &str) -> Result<(), ErrorCode> {
        if self.membership(id).map_err(|refusal| refusal.code)?.has_members() {
            return Err(ErrorCode::NON_EMPTY_GROUP);
        }
        self.check_writable()?;
        self.step(now, id, Group::delete);
        Ok(())
    }

    fn membership(&self, id: &str) -> Result<&Membership, Refusal> {
        self.groups.get(id).map(|group| &group.membership).ok_or_else(|| not_found(id, "not found"))
    }
}

impl Group {
    pub fn delete(&mut self, step: &mut Step<'_>) {
        self.offsets.remove_where(step, |_, _, _| true);
        self.membership.erase(step);
        self.exists = false;
    }
}

fn not_found(id: &str, why: &str) -> Refusal {
    Refusal::new(ErrorCode::GROUP_ID_NOT_FOUND, format!("Group {id} {why}."))
}
