//! `spliceway acl`.

mod rule;
mod selection;

use std::collections::BTreeSet;

use anyhow::{Context, anyhow};
use spliceway_protocol::ErrorCode;
use spliceway_protocol::messages::*;

use super::Failure;
use super::client::{Admin, ClientOptions, Final, Report, check};
use super::count::Count;
use rule::Rule;
use selection::{Filter, Grant};

#[derive(clap::Args)]
pub struct Acls {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    client: ClientOptions,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the rules, or those that fit the options
    List(Filter),
    /// Let a principal do something
    Allow(Grant),
    /// Forbid a principal something, whatever other rules allow
    Deny(Grant),
    /// Remove the rules that `list` shows with the same options
    Remove {
        #[command(flatten)]
        filter: Filter,
        /// Remove every rule, if no other option narrows them down
        #[arg(long)]
        all: bool,
        /// Only show what would be removed
        #[arg(long)]
        dry_run: bool,
    },
}

impl Acls {
    pub(super) fn run(self) -> Result<(), Failure> {
        let connect = || self.client.connect();
        let grant = |grant: Grant, permission| {
            let rules = grant.rules(permission).map_err(Failure::Usage)?;
            Ok::<_, Failure>(report(Some("Added"), &add(&mut connect()?, rules)?))
        };
        let report = match self.action {
            Action::List(filter) => report(None, &find(&mut connect()?, &filter)?),
            Action::Allow(allowed) => grant(allowed, AclPermission::ALLOW)?,
            Action::Deny(denied) => grant(denied, AclPermission::DENY)?,
            Action::Remove { filter, all: false, .. } if filter.takes_all() => {
                return Err(Failure::Usage(anyhow!("say which rules to remove, or give --all")));
            }
            Action::Remove { filter, dry_run: true, .. } => {
                report(Some("Would remove"), &find(&mut connect()?, &filter)?)
            }
            Action::Remove { filter, .. } => {
                report(Some("Removed"), &remove(&mut connect()?, &filter)?)
            }
        };
        Ok(self.client.print(report)?)
    }
}

fn report(verb: Option<&str>, rules: &BTreeSet<Rule>) -> Report {
    let table = rule::table(rules);
    let text = match verb.filter(|_| !rules.is_empty()) {
        Some(verb) => format!("{verb} {}:\n{table}", Count(rules.len() as u64, "rule", "rules")),
        None => table,
    };
    Report { text, json: rules.iter().map(Rule::json).collect() }
}

fn checked(code: ErrorCode, message: &Option<String>) -> anyhow::Result<()> {
    if code == ErrorCode::SECURITY_DISABLED {
        let reason = "the cluster checks no ACLs, since authorizer.class.name is not set";
        return Err(Final(reason.into()).into());
    }
    Ok(check(code, message)?)
}

fn find(admin: &mut Admin, filter: &Filter) -> anyhow::Result<BTreeSet<Rule>> {
    let mut rules = BTreeSet::new();
    for request in filter.requests() {
        let resources = admin.ask(&request, |response| {
            checked(response.error_code, &response.error_message).map(|()| response.resources)
        });
        rules.extend(resources.context("cannot list the rules")?.iter().flat_map(Rule::all_of));
    }
    Ok(rules)
}

fn add(admin: &mut Admin, rules: BTreeSet<Rule>) -> anyhow::Result<BTreeSet<Rule>> {
    let request = CreateAclsRequest { creations: rules.iter().cloned().map(Into::into).collect() };
    let outcome = admin.ask(&request, |response| {
        response.results.iter().try_for_each(|it| checked(it.error_code, &it.error_message))
    });
    outcome.context("cannot add the rules").map(|()| rules)
}

fn remove(admin: &mut Admin, filter: &Filter) -> anyhow::Result<BTreeSet<Rule>> {
    let removed = admin.ask(&DeleteAclsRequest { filters: filter.requests() }, |response| {
        let mut removed = BTreeSet::new();
        for result in response.filter_results {
            checked(result.error_code, &result.error_message)?;
            for deleted in result.matching_acls {
                checked(deleted.error_code, &deleted.error_message)?;
                removed.insert(deleted.into());
            }
        }
        Ok(removed)
    });
    removed.context("cannot remove the rules")
}
