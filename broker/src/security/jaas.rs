//! `sasl.jaas.config`, as far as Kafka's own modules for PLAIN and SCRAM read it.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use regex::Regex;

const MODULES: [&str; 2] = [
    "org.apache.kafka.common.security.plain.PlainLoginModule",
    "org.apache.kafka.common.security.scram.ScramLoginModule",
];

const ENTRY: &str = r"(?is)^\s*([\w.$]+)\s+(?:required|requisite|sufficient|optional)\b(.*);\s*$";
const OPTION: &str =
    r#"^\s*("[^"]*"|[^\s="';]+)\s*=\s*("(?:\\.|[^\\"])*"|'(?:\\.|[^\\'])*'|[^\s="';]+)"#;

#[derive(Default)]
pub(super) struct Jaas {
    /// The `username` and `password` with which a node logs in to others.
    pub own: Option<(String, String)>,
    /// The password of each `user_NAME`.
    pub users: BTreeMap<String, String>,
}

impl Jaas {
    /// No error quotes `text`, any part of which may be a password.
    pub(super) fn parse(text: &str) -> Result<Self> {
        let Some(entry) = Regex::new(ENTRY)?.captures(text) else {
            bail!("sasl.jaas.config must read MODULE required KEY=\"VALUE\" ...;");
        };
        ensure!(
            MODULES.contains(&&entry[1]),
            "the login module in sasl.jaas.config cannot be honoured: use {}",
            MODULES.join(" or ")
        );
        let (syntax, mut rest, mut options) = (Regex::new(OPTION)?, &entry[2], BTreeMap::new());
        while let Some(option) = syntax.captures(rest) {
            options.insert(unquote(&option[1]), unquote(&option[2]));
            rest = &rest[option[0].len()..];
        }
        ensure!(rest.trim().is_empty(), "sasl.jaas.config has an option that is not KEY=\"VALUE\"");
        let own = options.remove("username").zip(options.remove("password"));
        let user =
            |(key, password): (String, _)| Some((key.strip_prefix("user_")?.into(), password));
        match options.into_iter().map(user).collect() {
            Some(users) => Ok(Self { own, users }),
            None => bail!("sasl.jaas.config may hold only username, password and user_NAME"),
        }
    }
}

fn unquote(token: &str) -> String {
    if !token.starts_with(['"', '\'']) {
        return token.into();
    }
    let mut chars = token[1..token.len() - 1].chars();
    std::iter::from_fn(|| match chars.next()? {
        '\\' => chars.next().map(|c| match c {
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            other => other,
        }),
        plain => Some(plain),
    })
    .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_may_be_quoted_or_bare() {
        let options = r#"username="node" password = 'a;b'  user_al="x \"y\"" "user_b@c"=bare ;"#;
        let jaas = Jaas::parse(&format!("{} required\n{options}", MODULES[0])).unwrap();
        assert_eq!(jaas.own, Some(("node".into(), "a;b".into())));
        let users = [("al", "x \"y\""), ("b@c", "bare")].map(|(a, b)| (a.into(), b.into()));
        assert_eq!(jaas.users, users.into());
        assert!(Jaas::parse(&format!("{} required;", MODULES[1])).unwrap().users.is_empty());
    }

    #[test]
    fn an_error_quotes_nothing() {
        let ours = |options| format!("{} required {options}", MODULES[0]);
        let mut bad = ["user_a=\"hush\"", "user_a=\"hush;", "hush;", "hush=1;"].map(ours).to_vec();
        bad.extend(["hush required;".into(), ours("; hush required;")]);
        for text in bad {
            let error = Jaas::parse(&text).err().expect(&text).to_string();
            assert!(error.contains("sasl.jaas.config") && !error.contains("hush"), "{error}");
        }
    }
}
