//! The options that say which rules are meant.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::net::IpAddr;

use anyhow::ensure;
use clap::ArgGroup;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use spliceway_protocol::messages::{
    AclFilter, AclOperation as Operation, AclPermission, AclResourceType as Resource,
    CLUSTER_RESOURCE, PatternType,
};

use super::rule::{Rule, word};

const OPERATIONS: [Operation; 11] = [
    Operation::ALL,
    Operation::READ,
    Operation::WRITE,
    Operation::CREATE,
    Operation::DELETE,
    Operation::ALTER,
    Operation::DESCRIBE,
    Operation::CLUSTER_ACTION,
    Operation::DESCRIBE_CONFIGS,
    Operation::ALTER_CONFIGS,
    Operation::IDEMPOTENT_WRITE,
];

/// Whether any request asks for this operation on this type of resource.
fn applies(operation: Operation, resource: Resource) -> bool {
    let among = |resources: &[Resource]| resources.contains(&resource);
    match operation {
        Operation::READ | Operation::DELETE => among(&[Resource::TOPIC, Resource::GROUP]),
        Operation::WRITE => among(&[Resource::TOPIC, Resource::TRANSACTIONAL_ID]),
        Operation::CREATE | Operation::ALTER => among(&[Resource::TOPIC, Resource::CLUSTER]),
        Operation::DESCRIBE_CONFIGS | Operation::ALTER_CONFIGS => {
            resource != Resource::TRANSACTIONAL_ID
        }
        Operation::CLUSTER_ACTION | Operation::IDEMPOTENT_WRITE => resource == Resource::CLUSTER,
        _ => true,
    }
}

/// Takes the word for one of `codes`.
fn one_of<C, const N: usize>(codes: [C; N]) -> impl TypedValueParser<Value = C>
where
    C: std::fmt::Display + Copy + Send + Sync + 'static,
{
    PossibleValuesParser::new(codes.map(word)).map(move |given| {
        let found = codes.into_iter().find(|code| word(code).eq_ignore_ascii_case(&given));
        found.expect("clap has checked the word")
    })
}

fn principal(name: &str) -> Result<String, Infallible> {
    Ok(if name.starts_with("User:") { name.into() } else { format!("User:{name}") })
}

/// Brokers compare addresses as text, so a host's name would never match.
fn host(text: &str) -> Result<String, &'static str> {
    let is_valid = text == "*" || text.parse::<IpAddr>().is_ok();
    is_valid.then(|| text.into()).ok_or("expected an IP address, or *")
}

#[derive(clap::Args)]
struct Resources {
    /// A topic, or * for all; may be repeated, like the next two
    #[arg(short, long, value_name = "NAME")]
    topic: Vec<String>,
    /// A consumer group
    #[arg(short, long, value_name = "NAME")]
    group: Vec<String>,
    /// A transactional id
    #[arg(long, value_name = "NAME")]
    transactional_id: Vec<String>,
    /// The cluster itself
    #[arg(long)]
    cluster: bool,
    /// The names are prefixes
    #[arg(long)]
    prefixed: bool,
}

impl Resources {
    fn named(&self) -> Vec<(Resource, String, PatternType)> {
        let pattern = if self.prefixed { PatternType::PREFIXED } else { PatternType::LITERAL };
        let kinds = [
            (Resource::TOPIC, &self.topic),
            (Resource::GROUP, &self.group),
            (Resource::TRANSACTIONAL_ID, &self.transactional_id),
        ];
        let named = kinds
            .into_iter()
            .flat_map(|(kind, names)| names.iter().map(move |name| (kind, name.clone(), pattern)));
        let cluster = (Resource::CLUSTER, CLUSTER_RESOURCE.into(), PatternType::LITERAL);
        named.chain(self.cluster.then_some(cluster)).collect()
    }
}

#[derive(clap::Args)]
#[command(group = ArgGroup::new("operations").required(true).multiple(true))]
pub struct Grant {
    /// A user's name, a certificate's subject, or * for everyone
    #[arg(value_parser = principal)]
    principal: String,
    /// Operations, with commas
    #[arg(short, long, group = "operations", value_delimiter = ',', ignore_case = true)]
    #[arg(value_parser = one_of(OPERATIONS))]
    operation: Vec<Operation>,
    /// Write to the topics, with the transactional ids
    #[arg(long, group = "operations")]
    producer: bool,
    /// Read the topics, in the groups
    #[arg(long, group = "operations")]
    consumer: bool,
    #[command(flatten)]
    resources: Resources,
    /// Only from this address
    #[arg(long, value_name = "IP", default_value = "*", value_parser = host)]
    host: String,
}

impl Grant {
    /// Each operation goes to the resources that it applies to, and none of either may be left over.
    pub fn rules(&self, permission: AclPermission) -> anyhow::Result<BTreeSet<Rule>> {
        let resources = self.resources.named();
        ensure!(!resources.is_empty(), "give --topic, --group, --transactional-id or --cluster");
        let roles = [(self.producer, Operation::WRITE), (self.consumer, Operation::READ)];
        let roles = roles.into_iter().filter_map(|(is_given, it)| is_given.then_some(it));
        let operations: Vec<_> = self.operation.iter().copied().chain(roles).collect();
        let mut rules = BTreeSet::new();
        for (resource, name, pattern) in resources {
            let fitting: Vec<_> = operations.iter().filter(|&&it| applies(it, resource)).collect();
            ensure!(!fitting.is_empty(), "none of the operations applies to a {}", word(resource));
            ensure!(!name.is_empty(), "the name of a {} is empty", word(resource));
            rules.extend(fitting.into_iter().map(|&operation| {
                let (principal, name, host) =
                    (self.principal.clone(), name.clone(), self.host.clone());
                Rule { principal, resource, name, pattern, permission, operation, host }
            }));
        }
        for operation in operations {
            let is_used = rules.iter().any(|rule| rule.operation == operation);
            ensure!(is_used, "{} applies to none of the resources", word(operation));
        }
        Ok(rules)
    }
}

#[derive(clap::Args)]
pub struct Filter {
    /// Only the rules of this user
    #[arg(value_parser = principal)]
    principal: Option<String>,
    /// Only these operations, with commas
    #[arg(short, long, value_delimiter = ',', ignore_case = true)]
    #[arg(value_parser = one_of(OPERATIONS))]
    operation: Vec<Operation>,
    /// Only rules that allow, or that deny
    #[arg(long, ignore_case = true)]
    #[arg(value_parser = one_of([AclPermission::ALLOW, AclPermission::DENY]))]
    permission: Option<AclPermission>,
    #[command(flatten)]
    resources: Resources,
    /// Also the rules that cover the names by a prefix or by *
    #[arg(long, conflicts_with = "prefixed")]
    covering: bool,
    /// Only the rules for this address
    #[arg(long, value_name = "IP")]
    host: Option<String>,
}

impl Filter {
    pub fn requests(&self) -> Vec<AclFilter> {
        let named = self.resources.named().into_iter().map(|(kind, name, pattern)| {
            (kind, Some(name), if self.covering { PatternType::MATCH } else { pattern })
        });
        let pattern =
            if self.resources.prefixed { PatternType::PREFIXED } else { PatternType::ANY };
        let resources = or_else(named.collect(), (Resource::ANY, None, pattern));
        let operations = or_else(self.operation.clone(), Operation::ANY);
        let for_resource = |(kind, name, pattern): (_, Option<String>, _)| {
            operations.iter().map(move |&operation| AclFilter {
                resource_type_filter: kind,
                resource_name_filter: name.clone(),
                pattern_type_filter: pattern,
                principal_filter: self.principal.clone(),
                host_filter: self.host.clone(),
                operation,
                permission_type: self.permission.unwrap_or(AclPermission::ANY),
            })
        };
        resources.into_iter().flat_map(for_resource).collect()
    }

    pub fn takes_all(&self) -> bool {
        self.requests() == [AclFilter::default()]
    }
}

fn or_else<T>(given: Vec<T>, anything: T) -> Vec<T> {
    if given.is_empty() { vec![anything] } else { given }
}
