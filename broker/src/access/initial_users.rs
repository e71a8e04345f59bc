//! The users in `initial.users.file`: how the first one comes to be, before anyone can log in.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fs, io};

use anyhow::{Context, Result, bail, ensure};
use spliceway_protocol::sasl::ITERATIONS;
use spliceway_protocol::{ErrorCode, Uuid};
use spliceway_replication::{Credentials, Record, ScramMechanism};

use super::scram;
use crate::node::Node;

/// Creates those whose names are new to the cluster, and returns once every shard knows them.
pub async fn introduce(node: &Node) -> Result<()> {
    let Some(path) = &node.settings.initial_users_file else { return Ok(()) };
    let users = || node.cluster.quorum.image().users().clone();
    let context = || format!("cannot use initial.users.file {}", path.display());
    let passwords = read(path, users().names().len() > 0).with_context(context)?;
    for (user, password) in passwords {
        // Another node may be quicker, and the quorum may be electing.
        while !users().was_introduced(&user) {
            let record = Record::IntroduceUser { user: user.clone(), credentials: salt(&password) };
            let change = node.controller.change(&[()], false, |_, ()| Ok((record.clone(), ())));
            if let Err(refusal) = change.await.remove(0)
                && ![ErrorCode::NOT_CONTROLLER, ErrorCode::REQUEST_TIMED_OUT]
                    .contains(&refusal.code)
            {
                bail!("cannot create the user {user:?}: {}", refusal.message);
            }
        }
    }
    node.controller.applied(node.cluster.quorum.image().version()).await;
    Ok(())
}

/// The file should be deleted once it has served.
fn read(path: &Path, has_served: bool) -> Result<BTreeMap<String, String>> {
    match fs::read_to_string(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound && has_served => Ok(BTreeMap::new()),
        text => parse(&text?),
    }
}

/// Errors quote nothing of a line, which may be all password.
fn parse(text: &str) -> Result<BTreeMap<String, String>> {
    let mut passwords = BTreeMap::new();
    let lines = (1..).zip(text.trim_start_matches('\u{feff}').lines().map(str::trim));
    for (number, line) in lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#')) {
        let (user, password) = line.split_once('=').unwrap_or_default();
        let (user, password) = (user.trim(), password.trim());
        ensure!(!user.is_empty() && !password.is_empty(), "line {number} is not NAME=PASSWORD");
        ensure!(!user.starts_with("User:"), "line {number} needs the name without \"User:\"");
        let is_new = passwords.insert(user.into(), password.into()).is_none();
        ensure!(is_new, "line {number} repeats a name");
    }
    ensure!(!passwords.is_empty(), "it has no line NAME=PASSWORD");
    Ok(passwords)
}

fn salt(password: &str) -> Credentials {
    let credential = |mechanism| {
        let (salt, iterations) = (Uuid::random().0, *ITERATIONS.start());
        let salted = scram::hash(mechanism).salt_password(password, &salt, iterations);
        (mechanism, scram::credential(mechanism, &salted, &salt, iterations))
    };
    ScramMechanism::ALL.map(credential).into()
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn the_file_is_read_as_people_save_it() {
        let users = parse("\u{feff}# ours\r\n\r\n admin = a=b\\c #d \r\napp=x").unwrap();
        assert_eq!(Vec::from_iter(users.values()), ["a=b\\c #d", "x"]);
        assert_eq!(Vec::from_iter(users.keys()), ["admin", "app"]);
    }

    #[test]
    fn a_bad_line_is_named_by_its_number_alone() {
        for line in ["hunter2", "=hunter2", "hunter2=", "a=hunter2", "User:b=hunter2"] {
            let error = parse(&format!("a=b\n{line}")).unwrap_err().to_string();
            assert!(error.starts_with("line 2 ") && !error.contains("hunter2"), "{error}");
        }
        assert!(parse("# nobody\n").is_err());
    }
}
