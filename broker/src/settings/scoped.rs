//! Settings for one listener: `listener.name.NAME.KEY`, or `listener.name.NAME.MECHANISM.KEY`.

use std::collections::BTreeSet;

use spliceway_protocol::sasl::Mechanism;

use super::value::Value;
use super::{Setting, Settings};

const PREFIX: &str = "listener.name.";

/// The keys that may differ between the SASL mechanisms of a listener.
const PER_MECHANISM: [&str; 2] = ["sasl.jaas.config", "connections.max.reauth.ms"];

/// A value, with the key as it was written.
#[derive(Debug, Clone)]
pub(super) struct Scoped {
    pub name: String,
    pub setting: &'static Setting,
    pub value: Value,
}

/// A variable's name cannot tell dots, dashes and underscores apart, so no name here does.
fn normalise(scope: &str) -> String {
    scope.to_lowercase().replace(['-', '_'], ".")
}

fn with_mechanism(listener: &str, mechanism: Mechanism) -> String {
    normalise(&format!("{listener}.{mechanism}"))
}

/// What `key` applies to, and the setting that it gives there.
pub(super) fn find(key: &str) -> Option<(String, &'static Setting)> {
    let rest = key.strip_prefix(PREFIX)?;
    Setting::all().filter(|setting| setting.is_per_listener).find_map(|setting| {
        Some((normalise(rest.strip_suffix(setting.key)?.strip_suffix('.')?), setting))
    })
}

impl Settings {
    /// The settings as they hold on one listener.
    pub fn for_listener(&self, name: &str) -> Self {
        self.within(&normalise(name))
    }

    /// The settings as they hold for one mechanism of a listener.
    pub fn for_mechanism(&self, listener: &str, mechanism: Mechanism) -> Self {
        self.for_listener(listener).within(&with_mechanism(listener, mechanism))
    }

    /// Whether `key` is given for this listener in particular.
    pub fn is_given_for(&self, listener: &str, key: &'static str) -> bool {
        self.given.1.contains_key(&(normalise(listener), key))
    }

    /// Whether any key that starts so is given, for all listeners or for one.
    pub fn gives_any(&self, prefix: &str) -> bool {
        let scoped = self.given.1.keys().map(|(_, key)| key);
        self.given.0.keys().chain(scoped).any(|key| key.starts_with(prefix))
    }

    fn within(&self, scope: &str) -> Self {
        let mut given = self.given.clone();
        let own = self.given.1.iter().filter(|((it, _), _)| it == scope);
        given.0.extend(own.map(|((_, key), scoped)| (*key, scoped.value.clone())));
        Self::from_given(given)
    }

    /// A misspelt name would leave a listener without the protection that was meant for it.
    pub(super) fn scope_problems(&self) -> Vec<String> {
        let names: BTreeSet<_> = self.listener_names().map(|name| normalise(&name)).collect();
        let problem = |((scope, key), Scoped { name, .. }): (&(String, &str), &Scoped)| {
            let is_meant = |listener: &&String| {
                let mechanisms = Mechanism::ALL.map(|it| with_mechanism(listener, it));
                *listener == scope || PER_MECHANISM.contains(key) && mechanisms.contains(scope)
            };
            match names.iter().filter(is_meant).count() {
                0 => {
                    Some(format!("{name} is for a listener or a SASL mechanism that is not there"))
                }
                1 => None,
                _ => Some(format!("{name} could be for either of two listeners: rename one")),
            }
        };
        self.given.1.iter().filter_map(problem).collect()
    }
}
