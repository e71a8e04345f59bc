//! `ssl.principal.mapping.rules`: from the subject of a certificate to the name of a user (KIP-371).

use anyhow::{Context, Result, ensure};
use regex::{Captures, Regex};

/// A rule, and the comma after it. A backslash lets a slash into a pattern or a replacement.
const RULE: &str = r"^\s*(?:DEFAULT|RULE:((?:\\.|[^\\/])*)/((?:\\.|[^\\/])*)/([LU]?)/?)\s*(?:,|$)";

pub(super) struct Mapping(Vec<Rule>);

enum Rule {
    Default,
    Replace { whole: Regex, pattern: Regex, replacement: String, case: fn(&str) -> String },
}

impl Mapping {
    pub(super) fn parse(mut text: &str) -> Result<Self> {
        let (syntax, mut rules) = (Regex::new(RULE)?, Vec::new());
        while !text.trim().is_empty() {
            let rule = syntax.captures(text).with_context(|| {
                format!("expected DEFAULT or RULE:PATTERN/REPLACEMENT/[LU] at {text:?}")
            })?;
            text = &text[rule[0].len()..];
            rules.push(Rule::new(&rule)?);
        }
        ensure!(!rules.is_empty(), "there is no rule");
        Ok(Self(rules))
    }

    /// The name that the first rule to match gives.
    pub(super) fn apply(&self, subject: &str) -> Option<String> {
        self.0.iter().find_map(|rule| match rule {
            Rule::Default => Some(subject.into()),
            Rule::Replace { whole, pattern, replacement, case } => {
                whole.is_match(subject).then(|| case(&pattern.replace_all(subject, replacement)))
            }
        })
    }
}

impl Rule {
    fn new(rule: &Captures) -> Result<Self> {
        let Some(pattern) = rule.get(1).map(|it| it.as_str()) else { return Ok(Self::Default) };
        let (whole, pattern) = (Regex::new(&format!("^(?:{pattern})$"))?, Regex::new(pattern)?);
        // In Java, `$1a` is the first group and an a, and a backslash escapes.
        let replacement = Regex::new(r"\\(.)|\$(\d+)")?.replace_all(&rule[2], |it: &Captures| {
            match it.get(2).map(|group| group.as_str()) {
                Some(group) if group.parse().is_ok_and(|n: usize| n < pattern.captures_len()) => {
                    format!("${{{group}}}")
                }
                Some(no_group) => format!("$${no_group}"),
                None => it[1].replace('$', "$$"),
            }
        });
        let case = match &rule[3] {
            "L" => str::to_lowercase,
            "U" => str::to_uppercase,
            _ => str::to_owned,
        };
        Ok(Self::Replace { replacement: replacement.into(), whole, pattern, case })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_rule_that_matches_the_whole_subject_names_the_user() {
        let rules = r"RULE:^CN=(.*?),OU=Apps.*$/$1/, RULE:CN=(\w{1,9}),O=(\w+)/$1_at\/$2$3/L,
                      RULE:^UID=(.*)$/$1/U";
        let (strict, lenient) = (rules.to_owned(), format!("{rules},DEFAULT"));
        let name = |rules: &str, subject| Mapping::parse(rules).unwrap().apply(subject);
        assert_eq!(name(&strict, "CN=Shop,OU=Apps,O=X").unwrap(), "Shop");
        assert_eq!(name(&strict, "CN=Al,O=Acme").unwrap(), "al_at/acme$3");
        assert_eq!(name(&strict, "UID=bo").unwrap(), "BO");
        assert_eq!(name(&strict, "CN=Al,O=Acme,C=NL"), None);
        assert_eq!(name(&lenient, "CN=Al,O=Acme,C=NL").unwrap(), "CN=Al,O=Acme,C=NL");
    }

    #[test]
    fn a_rule_that_cannot_be_followed_is_refused() {
        for bad in ["", "default", "RULE:a/b", "RULE:a/b/X", "RULE:(/b/", "RULE:(?=a)/b/,DEFAULT"] {
            assert!(Mapping::parse(bad).is_err(), "{bad}");
        }
    }
}
