//! `spliceway user`: the SCRAM credentials that the cluster stores.

use std::path::PathBuf;

use anyhow::{Context, ensure};
use clap::{ValueEnum, value_parser};
use serde_json::{Map, json};
use spliceway_protocol::Uuid;
use spliceway_protocol::messages::*;
use spliceway_protocol::sasl::{ITERATIONS, Mechanism, ScramHash};

use super::Failure;
use super::client::{Admin, ClientOptions, Report, ask_password, check, read_password, sole};
use super::text::{plain, table_or};

#[derive(clap::Args)]
pub struct Users {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    client: ClientOptions,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the users
    List,
    /// Create a user, or change a user's password
    #[command(alias = "create")]
    Set(Set),
    /// Delete a user's passwords, which leaves the user's ACLs
    Delete { name: String },
}

#[derive(clap::Args)]
struct Set {
    name: String,
    /// Holds the new password, which is otherwise asked for; /dev/stdin reads a pipe
    #[arg(long, value_name = "FILE")]
    password_file: Option<PathBuf>,
    /// Set it for only this mechanism, and leave the other as it is
    #[arg(long, value_name = "NAME", ignore_case = true)]
    mechanism: Option<Scram>,
    /// Rounds of hashing
    #[arg(long, value_name = "N", default_value_t = *ITERATIONS.start())]
    #[arg(value_parser = value_parser!(u32).range(iterations()))]
    iterations: u32,
}

fn iterations() -> std::ops::RangeInclusive<i64> {
    (*ITERATIONS.start()).into()..=(*ITERATIONS.end()).into()
}

/// With its code on the wire.
#[derive(Clone, Copy, ValueEnum)]
enum Scram {
    #[value(name = "SCRAM-SHA-256")]
    Sha256 = 1,
    #[value(name = "SCRAM-SHA-512")]
    Sha512 = 2,
}

impl Scram {
    fn hash(self) -> ScramHash {
        match self {
            Self::Sha256 => ScramHash::Sha256,
            Self::Sha512 => ScramHash::Sha512,
        }
    }

    fn name_of(code: i8) -> &'static str {
        let known = Self::value_variants().iter().find(|&&it| it as i8 == code);
        known.map_or("unknown", |it| Mechanism::Scram(it.hash()).name())
    }
}

impl Users {
    pub(super) fn run(self) -> Result<(), Failure> {
        let admin = &mut self.client.connect()?;
        let report = match self.action {
            Action::List => list(admin),
            Action::Set(set) => set.run(admin, &set.password().map_err(Failure::Usage)?),
            Action::Delete { name } => delete(admin, &name),
        };
        Ok(self.client.print(report?)?)
    }
}

fn users(admin: &mut Admin) -> anyhow::Result<Vec<DescribedUser>> {
    let users = admin.ask(&DescribeUserScramCredentialsRequest { users: None }, |response| {
        check(response.error_code, &response.error_message)?;
        Ok(response.results)
    });
    users.context("cannot list the users")
}

fn list(admin: &mut Admin) -> anyhow::Result<Report> {
    let mut users = users(admin)?;
    users.sort_by(|a, b| a.user.cmp(&b.user));
    let (mut rows, mut objects) = (Vec::new(), Vec::new());
    for DescribedUser { user, mut credential_infos, .. } in users {
        credential_infos.sort_by_key(|it| it.mechanism);
        let mut iterations = Map::new();
        for credential in credential_infos {
            let mechanism = Scram::name_of(credential.mechanism);
            rows.push([user.clone(), mechanism.into(), credential.iterations.to_string()]);
            iterations.insert(mechanism.into(), credential.iterations.into());
        }
        objects.push(json!({ "name": user, "iterations": iterations }));
    }
    let text =
        table_or("There are no users.", ["USER", "MECHANISM", "ITERATIONS"], rows.into_iter());
    Ok(Report { text, json: objects.into() })
}

impl Set {
    fn password(&self) -> anyhow::Result<String> {
        if let Some(path) = &self.password_file {
            return read_password(path);
        }
        let ask = |prompt: &str| ask_password(prompt, "--password-file");
        let password = ask(&format!("New password of {}: ", self.name))?;
        ensure!(ask("Once more: ")? == password, "the two passwords differ");
        Ok(password)
    }

    fn run(&self, admin: &mut Admin, password: &str) -> anyhow::Result<Report> {
        let name = plain(&self.name);
        let mechanisms =
            self.mechanism.as_ref().map_or(Scram::value_variants(), std::slice::from_ref);
        for &mechanism in mechanisms {
            let salt = [Uuid::random().0, Uuid::random().0].concat();
            let salted_password = mechanism.hash().salt_password(password, &salt, self.iterations);
            let upsertions = vec![ScramCredentialUpsertion {
                name: self.name.clone(),
                mechanism: mechanism as i8,
                iterations: self.iterations as i32,
                salt: salt.into(),
                salted_password: salted_password.into(),
            }];
            alter(admin, AlterUserScramCredentialsRequest { upsertions, deletions: Vec::new() })
                .with_context(|| format!("cannot set the password of {name}"))?;
        }
        let mechanisms: Vec<_> = mechanisms.iter().map(|&it| Scram::name_of(it as i8)).collect();
        let text = format!("Set the password of {name}, for {}.", mechanisms.join(" and "));
        Ok(Report { text, json: json!({ "name": self.name, "mechanisms": mechanisms }) })
    }
}

fn delete(admin: &mut Admin, name: &str) -> anyhow::Result<Report> {
    let (found, shown) = (users(admin)?.into_iter().find(|it| it.user == name), plain(name));
    let found = found.with_context(|| format!("there is no user {shown}"))?;
    for CredentialInfo { mechanism, .. } in found.credential_infos {
        let deletions = vec![ScramCredentialDeletion { name: name.into(), mechanism }];
        alter(admin, AlterUserScramCredentialsRequest { deletions, upsertions: Vec::new() })
            .with_context(|| format!("cannot delete {shown}"))?;
    }
    Ok(Report { text: format!("Deleted {shown}."), json: json!({ "name": name, "deleted": true }) })
}

/// A request may name a user only once, so each mechanism takes its own.
fn alter(admin: &mut Admin, request: AlterUserScramCredentialsRequest) -> anyhow::Result<()> {
    admin.ask(&request, |response| {
        let altered = sole(response.results)?;
        Ok(check(altered.error_code, &altered.error_message)?)
    })
}
