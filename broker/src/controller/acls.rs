//! Plans changes to the ACLs, and finds those that a filter names.

use spliceway_protocol::ErrorCode;
use spliceway_protocol::messages::{
    AclCreation, AclFilter, AclOperation, AclPermission, AclResourceType, CLUSTER_RESOURCE,
    PatternType,
};
use spliceway_replication::{Acl, AclPattern, AclRule, Acls, Image, Record, WILDCARD};

use super::{MAX_CHANGES, Plan, Refusal};
use crate::access::hosts;

/// The most ACLs in a cluster.
const MAX_ACLS: usize = 1_000_000;

/// The rules of one pattern are one sorted list, which each change to them shifts.
const MAX_RULES_OF_PATTERN: usize = 100_000;

/// The ACLs that the filters of one request may look at. One without a name looks at all.
const MAX_SEARCHED: usize = 10 * MAX_ACLS;

/// What the further filters of a request may still do.
pub struct Allowance {
    deletions: usize,
    searched: usize,
}

impl Default for Allowance {
    fn default() -> Self {
        Self { deletions: MAX_CHANGES, searched: MAX_SEARCHED }
    }
}

pub fn create(image: &Image, asked: &AclCreation) -> Plan<()> {
    if let Some(fault) = fault(asked) {
        return Err(Refusal::invalid_request(fault));
    }
    if image.acls().count() >= MAX_ACLS {
        let message = format!("A cluster holds at most {MAX_ACLS} ACLs.");
        return Err(Refusal::new(ErrorCode::POLICY_VIOLATION, message));
    }
    let pattern = AclPattern {
        resource_type: asked.resource_type,
        pattern_type: asked.resource_pattern_type,
        name: asked.resource_name.clone(),
    };
    if image.acls().rules(&pattern).len() >= MAX_RULES_OF_PATTERN {
        let message = format!("One pattern of resources has at most {MAX_RULES_OF_PATTERN} ACLs.");
        return Err(Refusal::new(ErrorCode::POLICY_VIOLATION, message));
    }
    let rule = AclRule {
        principal: asked.principal.clone(),
        host: asked.host.clone(),
        operation: asked.operation,
        permission: asked.permission_type,
    };
    Ok((Record::CreateAcl { acl: Acl { pattern, rule } }, ()))
}

fn fault(acl: &AclCreation) -> Option<&'static str> {
    let (kind, name) = (acl.resource_type, &acl.resource_name);
    let rules = [
        (kind.is_known() && kind != AclResourceType::ANY, "An ACL needs one type of resource."),
        (
            [PatternType::LITERAL, PatternType::PREFIXED].contains(&acl.resource_pattern_type),
            "The pattern of an ACL is literal or prefixed.",
        ),
        (
            acl.operation.is_known() && acl.operation != AclOperation::ANY,
            "An ACL needs one operation, or ALL.",
        ),
        (
            [AclPermission::ALLOW, AclPermission::DENY].contains(&acl.permission_type),
            "An ACL either allows or denies.",
        ),
        (!name.is_empty(), "An ACL needs the name of a resource."),
        (
            kind != AclResourceType::CLUSTER || name == CLUSTER_RESOURCE,
            "The cluster's name in an ACL is kafka-cluster.",
        ),
        (acl.principal.contains(':'), "A principal has a type and a name, as in User:alice."),
        (hosts::is_valid(&acl.host), "A host is *, an IP address, or a range such as 10.0.0.0/8."),
    ];
    rules.into_iter().find(|(holds, _)| !holds).map(|(_, fault)| fault)
}

/// Also returns what it deletes.
pub fn delete(acls: &Acls, filter: &AclFilter, left: &mut Allowance) -> Plan<Vec<Acl>> {
    let searched = match filter.resource_name_filter {
        Some(_) => candidates(acls, filter).map(|(.., rules)| rules.len()).sum(),
        None => acls.count(),
    };
    left.searched = left.searched.checked_sub(searched).ok_or_else(|| {
        let message = format!("The filters of one request may search at most {MAX_SEARCHED} ACLs.");
        Refusal::new(ErrorCode::POLICY_VIOLATION, message)
    })?;
    let found = matching(acls, filter)?.flat_map(|(pattern, rules)| {
        rules.into_iter().map(move |rule| Acl { pattern: pattern.clone(), rule: rule.clone() })
    });
    let acls: Vec<_> = found.take(left.deletions + 1).collect();
    left.deletions = left.deletions.checked_sub(acls.len()).ok_or_else(|| {
        Refusal::invalid_request(format!("One request may delete at most {MAX_CHANGES} ACLs."))
    })?;
    Ok((Record::DeleteAcls { acls: acls.clone() }, acls))
}

/// The patterns that have rules which `filter` names, with those rules.
pub fn matching<'a>(
    acls: &'a Acls,
    filter: &'a AclFilter,
) -> Result<impl Iterator<Item = (AclPattern, Vec<&'a AclRule>)>, Refusal> {
    let AclFilter { resource_type_filter: kind, pattern_type_filter: pattern, .. } = *filter;
    let (operation, permission) = (filter.operation, filter.permission_type);
    if !(kind.is_known() && pattern.is_known() && operation.is_known() && permission.is_known()) {
        return Err(Refusal::invalid_request("The filter has a code that is unknown."));
    }
    let patterns = candidates(acls, filter).filter(move |(its_kind, its_pattern, name, _)| {
        [AclResourceType::ANY, *its_kind].contains(&kind) && names(filter, *its_pattern, name)
    });
    let is_named = move |rule: &&AclRule| {
        filter.host_filter.as_ref().is_none_or(|host| *host == rule.host)
            && [AclOperation::ANY, rule.operation].contains(&operation)
            && [AclPermission::ANY, rule.permission].contains(&permission)
    };
    Ok(patterns.filter_map(move |(resource_type, pattern_type, name, rules)| {
        let rules: Vec<_> = rules.iter().filter(is_named).collect();
        (!rules.is_empty())
            .then(|| (AclPattern { resource_type, pattern_type, name: name.into() }, rules))
    }))
}

/// What is left once the index has been asked for the filter's name and principal.
fn candidates<'a>(
    acls: &'a Acls,
    filter: &'a AclFilter,
) -> impl Iterator<Item = (AclResourceType, PatternType, &'a str, &'a [AclRule])> {
    let patterns: Box<dyn Iterator<Item = _>> = match &filter.resource_name_filter {
        Some(name) => Box::new(acls.patterns_about(name)),
        None => Box::new(acls.patterns()),
    };
    patterns.map(|(kind, pattern_type, name, mut rules)| {
        if let Some(principal) = &filter.principal_filter {
            rules = &rules[rules.partition_point(|rule| rule.principal < *principal)..];
            rules = &rules[..rules.partition_point(|rule| rule.principal == *principal)];
        }
        (kind, pattern_type, name, rules)
    })
}

fn names(filter: &AclFilter, pattern_type: PatternType, name: &str) -> bool {
    let asked = filter.resource_name_filter.as_deref();
    match (filter.pattern_type_filter, pattern_type) {
        (PatternType::MATCH, PatternType::PREFIXED) => asked.is_none_or(|it| it.starts_with(name)),
        (PatternType::MATCH, _) => asked.is_none_or(|it| it == name || name == WILDCARD),
        (wanted, _) => {
            [PatternType::ANY, pattern_type].contains(&wanted) && asked.is_none_or(|it| it == name)
        }
    }
}
