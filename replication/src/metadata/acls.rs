//! The access control lists, kept so that those of one resource are found without a scan.

use std::collections::BTreeMap;
use std::fmt;
use std::iter::from_fn;
use std::sync::Arc;

use imbl::OrdMap;
use spliceway_protocol::messages::{AclOperation, AclPermission, AclResourceType, PatternType};

use super::image::entry_bytes;

/// As a literal name it stands for every resource of its type, and as a host for every host.
pub const WILDCARD: &str = "*";

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Acl {
    pub pattern: AclPattern,
    pub rule: AclRule,
}

/// The resources that an ACL is about.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct AclPattern {
    pub resource_type: AclResourceType,
    pub pattern_type: PatternType,
    pub name: String,
}

/// Who may do what, or may not.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct AclRule {
    pub principal: String,
    pub host: String,
    pub operation: AclOperation,
    pub permission: AclPermission,
}

/// The rules of each name, in order and never none.
type Patterns = OrdMap<String, Arc<Vec<AclRule>>>;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Acls {
    by_type: BTreeMap<(AclResourceType, PatternType), Patterns>,
    count: usize,
    bytes: usize,
}

impl Acls {
    pub fn count(&self) -> usize {
        self.count
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    /// The rules of one pattern.
    pub fn rules(&self, pattern: &AclPattern) -> &[AclRule] {
        let patterns = self.by_type.get(&(pattern.resource_type, pattern.pattern_type));
        patterns.and_then(|it| it.get(&pattern.name)).map_or(&[], |rules| rules)
    }

    /// Those of [`Self::patterns`] that have this name or cover it, for resources of any type.
    pub fn patterns_about<'a>(
        &'a self,
        name: &'a str,
    ) -> impl Iterator<Item = (AclResourceType, PatternType, &'a str, &'a [AclRule])> {
        self.by_type.iter().flat_map(move |(&(resource_type, pattern_type), patterns)| {
            let named = [name, WILDCARD].into_iter().filter_map(|it| patterns.get_key_value(it));
            let found = BTreeMap::from_iter(named.chain(prefixes_of(name, patterns)));
            found
                .into_iter()
                .map(move |(name, rules)| (resource_type, pattern_type, &**name, &***rules))
        })
    }

    /// Every pattern that has rules: its types, its name and those rules.
    pub fn patterns(
        &self,
    ) -> impl Iterator<Item = (AclResourceType, PatternType, &str, &[AclRule])> {
        self.by_type.iter().flat_map(|(&(resource_type, pattern_type), patterns)| {
            patterns
                .iter()
                .map(move |(name, rules)| (resource_type, pattern_type, &**name, &***rules))
        })
    }

    /// The rules of each pattern that covers a resource, in the order of their principals.
    pub fn covering<'a>(
        &'a self,
        resource_type: AclResourceType,
        name: &'a str,
    ) -> impl Iterator<Item = &'a [AclRule]> {
        let of_type = |pattern_type| self.by_type.get(&(resource_type, pattern_type)).into_iter();
        let literal =
            of_type(PatternType::LITERAL).flat_map(move |it| [it.get(name), it.get(WILDCARD)]);
        let prefixed = of_type(PatternType::PREFIXED).flat_map(move |it| prefixes_of(name, it));
        literal.flatten().chain(prefixed.map(|(_, rules)| rules)).map(|rules| rules.as_slice())
    }

    pub(crate) fn insert(&mut self, Acl { pattern, rule }: Acl) {
        let patterns =
            self.by_type.entry((pattern.resource_type, pattern.pattern_type)).or_default();
        let bytes = entry_bytes([&pattern.name, &rule.principal, &rule.host]);
        let rules = patterns.entry(pattern.name).or_default();
        if let Err(at) = rules.binary_search(&rule) {
            Arc::make_mut(rules).insert(at, rule);
            self.count += 1;
            self.bytes += bytes;
        }
    }

    pub(super) fn remove(&mut self, Acl { pattern, rule }: &Acl) {
        let types = (pattern.resource_type, pattern.pattern_type);
        let Some(patterns) = self.by_type.get_mut(&types) else { return };
        let Some(rules) = patterns.get_mut(&pattern.name) else { return };
        let Ok(at) = rules.binary_search(rule) else { return };
        Arc::make_mut(rules).remove(at);
        self.count -= 1;
        self.bytes -= entry_bytes([&pattern.name, &rule.principal, &rule.host]);
        if rules.is_empty() {
            patterns.remove(&pattern.name);
        }
        if patterns.is_empty() {
            self.by_type.remove(&types);
        }
    }
}

/// Longest first. A prefix sorts at or before its name, so each step takes the nearest pattern
/// there, and goes on with as much of the name as could still match another.
fn prefixes_of<'a>(
    name: &'a str,
    patterns: &'a Patterns,
) -> impl Iterator<Item = (&'a String, &'a Arc<Vec<AclRule>>)> {
    let mut rest = name;
    from_fn(move || {
        while !rest.is_empty() {
            let (nearest, rules) = patterns.get_prev(rest)?;
            let shared = rest.bytes().zip(nearest.bytes()).take_while(|(a, b)| a == b).count();
            if shared == nearest.len() {
                rest = &rest[..rest.floor_char_boundary(shared.saturating_sub(1))];
                return Some((nearest, rules));
            }
            rest = &rest[..rest.floor_char_boundary(shared)];
        }
        None
    })
}

/// Names are quoted, since they come from clients.
impl fmt::Display for Acl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let AclPattern { resource_type, pattern_type, name } = &self.pattern;
        let AclRule { principal, host, operation, permission } = &self.rule;
        write!(f, "{permission} {principal:?} from {host:?} to {operation} ")?;
        write!(f, "{resource_type} {pattern_type} {name:?}")
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn name(rng: &mut fastrand::Rng) -> String {
        (0..rng.usize(1..5)).map(|_| ['a', 'b', 'é', 'è', '*'][rng.usize(..5)]).collect()
    }

    fn acl(rng: &mut fastrand::Rng) -> Acl {
        let pattern = AclPattern {
            resource_type: AclResourceType(rng.i8(2..4)),
            pattern_type: PatternType(rng.i8(3..5)),
            name: name(rng),
        };
        let rule = AclRule {
            principal: format!("{pattern:?}"),
            host: WILDCARD.into(),
            operation: AclOperation(rng.i8(3..5)),
            permission: AclPermission::ALLOW,
        };
        Acl { pattern, rule }
    }

    #[test]
    fn the_index_finds_what_a_scan_finds() {
        let rng = &mut fastrand::Rng::with_seed(1);
        let (mut acls, mut plain) = (Acls::default(), BTreeSet::new());
        for _ in 0..2000 {
            let (added, removed, name) = (acl(rng), acl(rng), name(rng));
            acls.insert(added.clone());
            plain.insert(added);
            acls.remove(&removed);
            plain.remove(&removed);

            let covers = |AclPattern { resource_type, pattern_type, name: own }: &AclPattern| {
                *resource_type == AclResourceType::TOPIC
                    && match *pattern_type {
                        PatternType::PREFIXED => name.starts_with(own),
                        _ => *own == name || own == WILDCARD,
                    }
            };
            let expected = plain.iter().filter(|acl| covers(&acl.pattern)).map(|acl| &acl.rule);
            let found = acls.covering(AclResourceType::TOPIC, &name).flatten();
            assert_eq!(BTreeSet::from_iter(found), BTreeSet::from_iter(expected), "{name}");
            assert_eq!(acls.count(), plain.len());
            let is_about =
                |(.., own, _): &(_, _, &str, _)| name.starts_with(own) || *own == WILDCARD;
            assert!(acls.patterns_about(&name).eq(acls.patterns().filter(is_about)), "{name}");
        }
        plain.iter().for_each(|acl| acls.remove(acl));
        assert_eq!(acls, Acls::default());
    }
}
