//! Subscriptions by regular expression, in the syntax of RE2. One must match a whole topic name.

use std::sync::Arc;

use regex::bytes::{Regex, RegexBuilder};
use spliceway_protocol::ErrorCode;
use spliceway_protocol::group::{GroupRecord, StoredMatches};

use super::ConsumerGroup;
use super::member::name_bytes;
use crate::access::Identity;
use crate::controller::Refusal;
use crate::group::limits::{MAX_COMPILED_REGEX_BYTES, MAX_REGEX_BYTES, MAX_REGEXES};
use crate::group::step::Step;

impl ConsumerGroup {
    pub(super) fn check_regex(&self, regex: &str) -> Result<(), Refusal> {
        let fault = if self.matches.contains_key(regex) {
            return Ok(());
        } else if self.matches.len() >= MAX_REGEXES {
            format!("the group already uses {MAX_REGEXES} others")
        } else {
            match compile(regex) {
                Ok(_) => return Ok(()),
                Err(fault) => fault,
            }
        };
        let message =
            format!("SubscribedTopicRegex `{regex}` is not a valid regular expression: {fault}.");
        Err(Refusal::new(ErrorCode::INVALID_REGULAR_EXPRESSION, message))
    }

    /// Resolves the expressions that are new, and drops those that no member uses. All are resolved
    /// if the topics have changed, or who uses them. True if any now matches other topics.
    pub(super) fn refresh_matches(&mut self, step: &mut Step<'_>, topics_changed: bool) -> bool {
        let has_other_users = step.config.has_authorizer && self.has_other_regex_users();
        if has_other_users {
            self.matched_for = self.census.regex_users.keys().cloned().collect();
        }
        let (all, used) = (topics_changed || has_other_users, &self.census.regexes);
        let unused = self.matches.keys().filter(|regex| used.of(*regex) == 0);
        let mut changes: Vec<_> = unused.map(|regex| (regex.clone(), None)).collect();
        let mut growth = 0;
        for regex in used.keys().filter(|regex| all || !self.matches.contains_key(*regex)) {
            let compiled = compile(regex).ok();
            let is_match =
                |name: &&str| compiled.as_ref().is_some_and(|it| it.is_match(name.as_bytes()));
            let mut topics: Vec<String> = step
                .topics
                .names()
                .filter(is_match)
                .filter(self.is_visible(step, regex))
                .map(Into::into)
                .collect();
            let before = self.matches.get(regex).map_or(&[][..], Vec::as_slice);
            growth += name_bytes(&topics).saturating_sub(name_bytes(before));
            if !step.config.budget.has_reserve(growth) {
                topics.retain(|name| before.binary_search(name).is_ok());
                self.topics_seen = None;
            }
            if self.matches.get(regex) != Some(&topics) {
                let value = StoredMatches { topics, version: 0, timestamp: step.now.epoch_ms };
                changes.push((regex.into(), Some(value)));
            }
        }
        let changed = !changes.is_empty();
        for (regex, value) in changes {
            self.record(step, GroupRecord::Matches { regex, value });
        }
        changed
    }

    pub(super) fn note_identity(&mut self, id: &str, identity: Option<Arc<Identity>>) {
        if self.members[id].identity != identity {
            self.update(id.into(), false, |member| member.identity = identity);
            if self.has_other_regex_users() {
                self.topics_seen = None;
            }
        }
    }

    fn has_other_regex_users(&self) -> bool {
        !self.census.regex_users.keys().eq(&self.matched_for)
    }

    /// An expression matches only what all who use it may describe. A member that has not called
    /// since the group was loaded is known to see what it matched before, and no more.
    fn is_visible(&self, step: &Step<'_>, regex: &str) -> impl Fn(&&str) -> bool {
        let users = self.census.regex_users.keys_from((regex.into(), None));
        let users = users.take_while(|(used, _)| used == regex && step.config.has_authorizer);
        let identities = Vec::from_iter(users.map(|(_, identity)| identity.as_deref()));
        let before = self.matches.get(regex).map_or(&[][..], Vec::as_slice);
        move |name| {
            identities.iter().all(|identity| match identity {
                Some(identity) => step.topics.is_visible(name, identity),
                None => before.binary_search_by(|it| it.as_str().cmp(name)).is_ok(),
            })
        }
    }
}

pub fn compile(regex: &str) -> Result<Regex, String> {
    if regex.len() > MAX_REGEX_BYTES {
        return Err(format!("it is longer than {MAX_REGEX_BYTES} bytes"));
    }
    let regex = unquote(regex);
    if sets_flag(&regex, 'u') {
        return Err("RE2 has no flag u".into());
    }
    // Folding the case of Unicode classes takes seconds, before any limit on size applies.
    let may_use_unicode = !sets_flag(&regex, 'i');
    // Classes are ASCII in RE2, and far smaller so. Only those such as `\pL` need Unicode.
    let build = |regex: &str| {
        let mut builder = RegexBuilder::new(regex);
        builder.size_limit(MAX_COMPILED_REGEX_BYTES).dfa_size_limit(MAX_COMPILED_REGEX_BYTES);
        match builder.unicode(false).build() {
            Err(_) if may_use_unicode => builder.unicode(true).build(),
            built => built,
        }
    };
    // It must be whole by itself, or `a)(b` would pass inside the brackets.
    build(&regex).and_then(|_| build(&format!("^(?:{regex})$"))).map_err(|error| {
        let text = error.to_string();
        let last_line = text.lines().last().unwrap_or_default();
        last_line.trim_start_matches("error: ").trim_end_matches('.').to_owned()
    })
}

fn sets_flag(regex: &str, flag: char) -> bool {
    regex.split('?').skip(1).any(|rest| {
        let flags = rest.split_once([')', ':']).map_or("", |(flags, _)| flags);
        flags.contains(flag) && flags.chars().all(|c| "imsUuxR-".contains(c))
    })
}

/// Spells out `\Q...\E`, which Java's `Pattern.quote` writes and the `regex` crate lacks.
fn unquote(mut regex: &str) -> String {
    let mut plain = String::new();
    while let Some((before, escaped)) = regex.split_once('\\') {
        plain.push_str(before);
        if let Some(quoted) = escaped.strip_prefix('Q') {
            let (literal, rest) = quoted.split_once("\\E").unwrap_or((quoted, ""));
            plain.push_str(&regex::escape(literal));
            regex = rest;
        } else {
            let (first, rest) = escaped.split_at(escaped.ceil_char_boundary(1));
            plain.extend(["\\", first]);
            regex = rest;
        }
    }
    plain + regex
}

#[cfg(test)]
mod tests {
    use super::compile;

    #[test]
    fn an_expression_matches_whole_names_as_in_re2() {
        let cases = [
            ("orders.*", "orders.eu", true),
            ("orders", "orders.eu", false),
            ("a|ab", "ab", true),
            (r"\Qa.b\E-\d+", "a.b-12", true),
            (r"\Qa.b\E", "axb", false),
            (r"\w{1,249}", "a_b", true),
            (r"\pL+", "ab", true),
            ("(?i)AB", "ab", true),
        ];
        for (regex, name, matches) in cases {
            assert_eq!(compile(regex).unwrap().is_match(name.as_bytes()), matches, "{regex}");
        }
    }

    #[test]
    fn broken_and_huge_expressions_are_refused() {
        for regex in ["a)(b", "[", "a\\", r"(a)\1", "((a{1000}){1000}){1000}", &"a".repeat(9000)] {
            assert!(compile(regex).is_err(), "{regex}");
        }
    }

    #[test]
    fn unicode_classes_are_never_folded() {
        assert!([r"(?i)\p{Any}", r"(?iu:[^a])"].iter().all(|regex| compile(regex).is_err()));
    }
}
