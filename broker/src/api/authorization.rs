//! How handlers ask what their caller may do.
//!
//! A name is checked before it is looked up, so that an answer does not tell what exists.

use std::cell::{OnceCell, RefCell, RefMut};
use std::sync::Arc;

use spliceway_protocol::ErrorCode;
use spliceway_protocol::messages::{AclOperation, ResourceType};

use super::Context;
use crate::access::{Identity, Operations, Resource, Rights};
use crate::connection::Follower;
use crate::controller::Refusal;
use crate::settings::Settings;

/// The wire writes "not asked for" as the smallest number.
const NOT_ASKED_FOR: i32 = i32::MIN;

/// `None` where nothing is checked. The rights begin at first use, when the principal is settled.
pub struct Guard(Option<Box<OnceCell<RefCell<Rights>>>>);

impl Guard {
    /// Other brokers have proved what they are by the cluster's port.
    pub fn new(settings: &Settings, follower: Option<&Follower>) -> Self {
        Self((settings.has_authorizer() && follower.is_none()).then(Box::default))
    }
}

impl Context {
    /// For what the request names. A denial is logged.
    #[inline]
    pub(super) fn check(
        &self,
        operation: AclOperation,
        resource: Resource<'_>,
    ) -> Result<(), ErrorCode> {
        match self.rights() {
            None => Ok(()),
            Some(mut rights) => {
                rights.check(self.shard.catalog().image.acls(), operation, resource)
            }
        }
    }

    /// For a topic that a request gives by name or by id, with the name that was `found` for it. An
    /// unknown id has no name to check, and tells nothing.
    #[inline]
    pub(super) fn check_topic(
        &self,
        operation: AclOperation,
        asked: &str,
        found: Result<&str, ErrorCode>,
    ) -> Result<(), ErrorCode> {
        match found {
            Err(ErrorCode::UNKNOWN_TOPIC_ID) => Ok(()),
            _ => self.check(operation, Resource::Topic(found.unwrap_or(asked))),
        }
    }

    /// [`Self::check`] for an answer that has room for a message.
    pub(super) fn permit(
        &self,
        operation: AclOperation,
        resource: Resource<'_>,
    ) -> Result<(), Refusal> {
        self.check(operation, resource).map_err(|code| {
            Refusal::new(code, format!("{} may not {operation} {resource}.", self.peer.principal()))
        })
    }

    /// For leaving things out of a list, and for one of several ways to be allowed. Logs nothing.
    pub(super) fn may(&self, operation: AclOperation, resource: Resource<'_>) -> bool {
        self.granted(resource).contains(operation)
    }

    pub(super) fn may_see_topic(&self, name: &str) -> bool {
        self.may(AclOperation::DESCRIBE, Resource::Topic(name))
    }

    pub(super) fn may_write_some_topic(&self) -> bool {
        self.rights()
            .is_none_or(|mut it| it.may_write_some_topic(self.shard.catalog().image.acls()))
    }

    /// What holds for the whole cluster holds for each topic, but only for creating and deleting.
    pub(super) fn permit_on_topic_or_cluster(
        &self,
        operation: AclOperation,
        name: &str,
    ) -> Result<(), Refusal> {
        if self.may(operation, Resource::Cluster) {
            return Ok(());
        }
        self.permit(operation, Resource::Topic(name))
    }

    pub(super) fn permit_on_configs(
        &self,
        operation: AclOperation,
        resource_type: ResourceType,
        name: &str,
    ) -> Result<(), Refusal> {
        match resource_type {
            ResourceType::TOPIC => self.permit(operation, Resource::Topic(name)),
            ResourceType::GROUP => self.permit(operation, Resource::Group(name)),
            _ => self.permit(operation, Resource::Cluster),
        }
    }

    /// The bit set of KIP-430.
    pub(super) fn authorized_operations(&self, wanted: bool, resource: Resource<'_>) -> i32 {
        match resource {
            _ if !wanted => NOT_ASKED_FOR,
            Resource::Cluster if !self.may(AclOperation::DESCRIBE, resource) => 0,
            _ => self.granted(resource).to_wire(resource.kind()),
        }
    }

    /// `None` where nothing is checked.
    pub(super) fn identity(&self) -> Option<Arc<Identity>> {
        self.rights().map(|rights| rights.identity.clone())
    }

    /// Past the connection's memory, which a long list would fill.
    fn granted(&self, resource: Resource<'_>) -> Operations {
        let acls = |rights: RefMut<'_, Rights>| {
            rights.identity.granted(self.shard.catalog().image.acls(), resource)
        };
        self.rights().map_or(Operations::ALL, acls)
    }

    #[inline]
    fn rights(&self) -> Option<RefMut<'_, Rights>> {
        let rights = self.peer.guard.0.as_ref()?.get_or_init(|| {
            let (principal, host) = (self.peer.principal().clone(), self.peer.remote.ip());
            RefCell::new(Rights::new(Identity::new(&self.node().settings, principal, host)))
        });
        Some(rights.borrow_mut())
    }

    /// What the APIs of ACLs check first.
    pub(super) fn permit_on_acls(&self, operation: AclOperation) -> Result<(), Refusal> {
        if !self.node().settings.has_authorizer() {
            let message = "This broker has no authoriser: set authorizer.class.name to use ACLs.";
            return Err(Refusal::new(ErrorCode::SECURITY_DISABLED, message));
        }
        self.permit(operation, Resource::Cluster)
    }
}
