//! What the ACLs grant to one caller, by the rules of Kafka's StandardAuthorizer.

use std::fmt;
use std::iter::once;
use std::net::IpAddr;

use spliceway_protocol::ErrorCode;
use spliceway_protocol::messages::{
    AclOperation, AclPermission, AclResourceType, CLUSTER_RESOURCE, PatternType,
};
use spliceway_replication::{AclRule, Acls};

use super::{Operations, hosts};
use crate::security::Principal;
use crate::settings::{Settings, quote};

const EVERY_USER: &str = "User:*";

#[derive(Debug, Clone, Copy)]
pub enum Resource<'a> {
    Cluster,
    Topic(&'a str),
    Group(&'a str),
    TransactionalId(&'a str),
}

impl<'a> Resource<'a> {
    #[inline]
    pub fn kind(self) -> AclResourceType {
        match self {
            Self::Cluster => AclResourceType::CLUSTER,
            Self::Topic(_) => AclResourceType::TOPIC,
            Self::Group(_) => AclResourceType::GROUP,
            Self::TransactionalId(_) => AclResourceType::TRANSACTIONAL_ID,
        }
    }

    #[inline]
    pub(super) fn name(self) -> &'a str {
        match self {
            Self::Cluster => CLUSTER_RESOURCE,
            Self::Topic(name) | Self::Group(name) | Self::TransactionalId(name) => name,
        }
    }

    pub(super) fn error(self) -> ErrorCode {
        match self {
            Self::Cluster => ErrorCode::CLUSTER_AUTHORIZATION_FAILED,
            Self::Topic(_) => ErrorCode::TOPIC_AUTHORIZATION_FAILED,
            Self::Group(_) => ErrorCode::GROUP_AUTHORIZATION_FAILED,
            Self::TransactionalId(_) => ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
        }
    }
}

impl fmt::Display for Resource<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cluster => f.write_str("the cluster"),
            Self::Topic(name) => write!(f, "topic {:?}", quote(name)),
            Self::Group(id) => write!(f, "group {:?}", quote(id)),
            Self::TransactionalId(id) => write!(f, "transactional id {:?}", quote(id)),
        }
    }
}

/// The principals in `super.users`. Semicolons part them, since the name in a certificate has commas.
pub(super) fn super_users(settings: &Settings) -> impl Iterator<Item = &str> {
    let listed = settings.super_users.iter().flat_map(|text| text.split(';'));
    listed.map(str::trim).filter(|principal| !principal.is_empty())
}

/// A caller, with all that decides what it may do but the ACLs.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Identity {
    principal: Principal,
    host: IpAddr,
    is_super_user: bool,
    /// It may do anything to a resource that no ACL covers.
    has_benefit_of_doubt: bool,
}

impl Identity {
    pub fn new(settings: &Settings, principal: Principal, host: IpAddr) -> Self {
        Self {
            is_super_user: super_users(settings).any(|listed| listed == principal.as_str()),
            has_benefit_of_doubt: settings.allow_everyone_if_no_acl_found,
            host: host.to_canonical(),
            principal,
        }
    }

    /// Takes a few lookups, however many ACLs there are, and allocates nothing.
    pub fn granted(&self, acls: &Acls, resource: Resource<'_>) -> Operations {
        if self.is_super_user {
            return Operations::ALL;
        }
        let (mut allowed, mut denied) = (Operations::default(), Operations::default());
        let mut is_covered = false;
        for rules in acls.covering(resource.kind(), resource.name()) {
            is_covered = true;
            for rule in self.own(rules) {
                match rule.permission {
                    AclPermission::ALLOW => allowed |= Operations::implied_by(rule.operation),
                    _ => denied |= Operations::named_by(rule.operation),
                }
            }
        }
        if !is_covered && self.has_benefit_of_doubt {
            return Operations::ALL;
        }
        allowed.without(denied)
    }

    /// Whether there could be a topic that it may write to, which is all that an idempotent
    /// producer needs for an id (KIP-679). This reads every pattern of topics.
    pub(super) fn may_write_some_topic(&self, acls: &Acls) -> bool {
        let topics = acls.patterns().filter(|(kind, ..)| *kind == AclResourceType::TOPIC);
        let own = topics.filter(|(.., rules)| self.own(rules).next().is_some());
        // No other name that a pattern covers is denied by fewer ACLs than its example.
        let examples = own.map(|(_, pattern_type, name, _)| match pattern_type {
            PatternType::PREFIXED => format!("{name}\0"),
            _ => name.to_owned(),
        });
        // Only the wildcard covers the empty name.
        once(String::new())
            .chain(examples)
            .any(|name| self.granted(acls, Resource::Topic(&name)).contains(AclOperation::WRITE))
    }

    /// `rules` are in the order of their principals.
    fn own<'a>(&'a self, rules: &'a [AclRule]) -> impl Iterator<Item = &'a AclRule> {
        let of = move |principal: &'a str| {
            let first = rules.partition_point(|rule| rule.principal.as_str() < principal);
            rules[first..].iter().take_while(move |rule| rule.principal == principal)
        };
        let rules = of(self.principal.as_str()).chain(of(EVERY_USER));
        rules.filter(|rule| hosts::matches(&rule.host, self.host))
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} from {}", self.principal, self.host)
    }
}
