//! One ACL, and its forms on the wire and on the screen.

use std::collections::BTreeSet;
use std::fmt::Display;

use serde_json::{Value, json};
use spliceway_protocol::messages::*;

use crate::cli::text::table_or;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rule {
    pub principal: String,
    pub resource: AclResourceType,
    pub name: String,
    pub pattern: PatternType,
    pub permission: AclPermission,
    pub operation: AclOperation,
    pub host: String,
}

/// A code as the options spell it, such as `describe-configs`.
pub fn word(code: impl Display) -> String {
    code.to_string().to_lowercase().replace('_', "-")
}

pub fn table(rules: &BTreeSet<Rule>) -> String {
    let header = ["PRINCIPAL", "PERMISSION", "OPERATION", "RESOURCE", "NAME", "PATTERN", "HOST"];
    let row = |rule: &Rule| {
        let Rule { principal, resource, name, pattern, permission, operation, host } = rule.clone();
        [principal, word(permission), word(operation), word(resource), name, word(pattern), host]
    };
    table_or("No rule fits.", header, rules.iter().map(row))
}

impl Rule {
    pub fn all_of(resource: &DescribedAclResource) -> impl Iterator<Item = Self> {
        resource.acls.iter().map(|acl| Self {
            principal: acl.principal.clone(),
            resource: resource.resource_type,
            name: resource.resource_name.clone(),
            pattern: resource.pattern_type,
            permission: acl.permission_type,
            operation: acl.operation,
            host: acl.host.clone(),
        })
    }

    pub fn json(&self) -> Value {
        json!({
            "principal": self.principal,
            "permission": word(self.permission),
            "operation": word(self.operation),
            "resource": word(self.resource),
            "name": self.name,
            "pattern": word(self.pattern),
            "host": self.host,
        })
    }
}

impl From<Rule> for AclCreation {
    fn from(rule: Rule) -> Self {
        Self {
            resource_type: rule.resource,
            resource_name: rule.name,
            resource_pattern_type: rule.pattern,
            principal: rule.principal,
            host: rule.host,
            operation: rule.operation,
            permission_type: rule.permission,
        }
    }
}

impl From<DeletedAcl> for Rule {
    fn from(deleted: DeletedAcl) -> Self {
        Self {
            principal: deleted.principal,
            resource: deleted.resource_type,
            name: deleted.resource_name,
            pattern: deleted.pattern_type,
            permission: deleted.permission_type,
            operation: deleted.operation,
            host: deleted.host,
        }
    }
}
