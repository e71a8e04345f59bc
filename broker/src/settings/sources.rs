//! Reads settings from a properties file, the environment and the command line.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use encoding_rs::{Encoding, UTF_8, WINDOWS_1252};
use java_properties::{LineContent, PropertiesIter};

use super::foreign::{self, REPLACED, Verdict};
use super::scoped::{self, Scoped};
use super::table::{PEM_START, TOPIC_DEFAULTS};
use super::{Given, Kind, Setting, Settings, closest, kraft, listeners};

const PREFIX: &str = "SPLICEWAY_";
/// Variables that give the options of the client commands.
const CLIENT_PREFIX: &str = "SPLICEWAY_CLIENT_";

/// Names the properties file when `--config` does not.
pub const CONFIG_VARIABLE: &str = "SPLICEWAY_CONFIG";

const MAX_FILE_BYTES: u64 = 1 << 20;

/// Everything that is wrong with the settings, one problem to a line.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.join("\n"))]
pub struct InvalidSettings(Vec<String>);

/// The places that give settings. Each beats those before it.
#[derive(Debug, Default)]
pub struct Sources {
    pub file: Option<PathBuf>,
    /// The whole environment.
    pub variables: Vec<(OsString, OsString)>,
    /// Keys and values from the command line, in its order.
    pub arguments: Vec<(String, String)>,
}

impl Sources {
    #[cfg(test)]
    pub fn load(self) -> Result<Settings, InvalidSettings> {
        self.read().map(|(settings, _)| settings)
    }

    /// The settings, and warnings, such as of keys that were ignored.
    pub fn read(self) -> Result<(Settings, Vec<String>), InvalidSettings> {
        let (mut loader, mut notes) = (Loader::default(), Vec::new());
        if let Some(path) = &self.file {
            loader.read_file(path);
            if loader.source.0.is_empty() && loader.ignored.is_empty() {
                notes.push(format!("{} gives no settings", path.display()));
            }
        }
        loader.finish_source();
        for (name, value) in &self.variables {
            loader.read_variable(&name.to_string_lossy(), value.to_str());
        }
        loader.finish_source();
        for (key, value) in &self.arguments {
            loader.assign("on the command line", key.trim(), value, str::to_owned);
        }
        loader.finish_source();

        let settings = Settings::from_given(loader.given);
        loader.problems.extend(settings.topic_defaults.check().err());
        loader.problems.extend(settings.group_problems());
        loader.problems.extend(kraft::check(&settings, &loader.ignored).err());
        if loader.problems.is_empty() {
            let checked = settings.check_cluster();
            loader.problems = checked.map_or_else(|it| vec![it], |()| settings.scope_problems());
        }
        if loader.problems.is_empty() {
            notes.extend(name_ignored(&loader.ignored));
            Ok((settings, notes))
        } else {
            Err(InvalidSettings(loader.problems))
        }
    }
}

#[derive(Default)]
struct Loader {
    given: Given,
    /// What the source that is being read has given so far.
    source: Given,
    /// Kafka's keys that mean nothing here, with their values.
    ignored: BTreeMap<String, String>,
    problems: Vec<String>,
}

impl Loader {
    /// A source also beats the synonyms in earlier ones: `--log-retention-hours` wins over a
    /// file's `log.retention.ms`, although milliseconds come first within one source.
    fn finish_source(&mut self) {
        let topic_of = |key: &str| Setting::find(key).and_then(|setting| setting.topic);
        let replaced: Vec<_> = self.source.0.keys().filter_map(|key| topic_of(key)).collect();
        self.given.0.retain(|key, _| topic_of(key).is_none_or(|name| !replaced.contains(&name)));
        self.problems.extend(listeners::replace_short_forms(&mut self.given, &self.source));
        self.given.0.append(&mut self.source.0);
    }

    /// `spell` writes a key the way that this source does.
    fn assign(&mut self, place: &str, key: &str, text: &str, spell: fn(&str) -> String) {
        let name = spell(key);
        if let Some((scope, setting)) = scoped::find(key) {
            match setting.kind.read_with_units(text) {
                Some(value) => {
                    let scoped = Scoped { name: key.into(), setting, value };
                    self.given.1.insert((scope, setting.key), scoped);
                }
                None if text.trim().is_empty() => drop(self.given.1.remove(&(scope, setting.key))),
                None => self.refuse(setting, &name, text, place),
            }
            return;
        }
        let Some(setting) = Setting::find(key) else {
            return self.assign_foreign(place, key, text, spell);
        };
        if foreign::means_unset(key, text) {
            self.source.0.remove(setting.key);
        } else if let Some(value) = setting.kind.read_with_units(text) {
            self.source.0.insert(setting.key, value);
        } else if text.trim().is_empty() && setting.default.is_none() {
            // `broker.rack=` in a template means that there is none.
            self.source.0.remove(setting.key);
        } else {
            self.refuse(setting, &name, text, place);
        }
    }

    /// A secret comes here only under the wrong key, since its own takes any text.
    fn refuse(&mut self, setting: &Setting, name: &str, text: &str, place: &str) {
        let text = if text.contains(PEM_START) { "[PEM]" } else { text };
        let expected = setting.kind.expected_with_units() + &setting.kind.suffix_hint();
        self.problems
            .push(format!("invalid value {text:?} for {name} {place}: expected {expected}"));
    }

    fn assign_foreign(&mut self, place: &str, key: &str, text: &str, spell: fn(&str) -> String) {
        let name = spell(key);
        let guess = || suggestion(key).map(|known| format!("; did you mean {}?", spell(known)));
        let problem = match foreign::judge(key, text) {
            Verdict::Holds => return,
            Verdict::Ignored(_) => return drop(self.ignored.insert(key.into(), text.into())),
            Verdict::Refused(why) => format!("{name} {place} {why}"),
            Verdict::Guards => {
                // Anything further off is more likely one of Kafka's own than a slip.
                let is_slip = |known| strsim::damerau_levenshtein(key, known) <= 2;
                let guess = guess().filter(|_| suggestion(key).is_some_and(is_slip));
                let guess = guess.unwrap_or_default();
                format!("{name} {place} is a security setting that cannot be honoured{guess}")
            }
            Verdict::Unknown => {
                let advice = guess().unwrap_or("; `spliceway serve --help` lists them all".into());
                format!("unknown setting {name} {place}{advice}")
            }
        };
        self.problems.push(problem);
    }

    fn read_file(&mut self, path: &Path) {
        let file = path.display();
        let text = match read_text(path) {
            Ok(text) => text,
            Err(error) => return self.problems.push(format!("cannot read {file}: {error}")),
        };
        let mut has_dirs = false;
        for line in PropertiesIter::new_with_encoding(text.as_bytes(), UTF_8) {
            let line = match line {
                Ok(line) => line,
                Err(error) => return self.problems.push(format!("cannot read {file}: {error}")),
            };
            let place = format!("in {file}, line {}", line.line_number());
            let LineContent::KVPair(key, value) = line.content() else { continue };
            has_dirs |= key == "log.dirs";
            // In Kafka, `log.dir` counts only without `log.dirs`, whichever comes last.
            if !(has_dirs && key == "log.dir") {
                self.read_pair(&place, key.trim(), value);
            }
        }
    }

    fn read_pair(&mut self, place: &str, key: &str, value: &str) {
        if key.is_empty() && value.trim().is_empty() {
            return;
        }
        if !looks_like_a_key(key) {
            // It may be a piece of a private key, so it is not shown.
            let advice = "a value that goes on needs a backslash at the end of the line before";
            return self.problems.push(format!("expected KEY=VALUE {place}; {advice}"));
        }
        let setting = Setting::find(key).or(scoped::find(key).map(|(_, setting)| setting));
        if setting.is_some_and(|it| !matches!(it.kind, Kind::Secret))
            && (value.contains(" #") || value.contains("\t#"))
        {
            return self
                .problems
                .push(format!("the comment after {key} {place} needs its own line"));
        }
        self.assign(place, key, value, str::to_owned);
    }

    fn read_variable(&mut self, name: &str, value: Option<&str>) {
        let is_setting = name != CONFIG_VARIABLE && !name.starts_with(CLIENT_PREFIX);
        let Some(rest) = name.strip_prefix(PREFIX).filter(|_| is_setting) else {
            return;
        };
        match value {
            None => self.problems.push(format!("the value of {name} is not UTF-8")),
            // Templates leave a variable empty to mean that it is not set.
            Some(value) if value.is_empty() || describes_a_service(name, value) => {}
            Some(value) => {
                let key = rest.to_lowercase().replace('_', ".");
                self.assign("in the environment", &key, value, variable_name);
            }
        }
    }
}

/// One sentence for each reason.
fn name_ignored(ignored: &BTreeMap<String, String>) -> Vec<String> {
    let mut by_reason = BTreeMap::<_, Vec<_>>::new();
    for (key, value) in ignored {
        if let Verdict::Ignored(reason) = foreign::judge(key, value) {
            by_reason.entry(reason).or_default().push(key.as_str());
        }
    }
    let sentence = |(reason, keys): (_, Vec<_>)| format!("ignoring {}: {reason}", keys.join(", "));
    by_reason.into_iter().map(sentence).collect()
}

fn looks_like_a_key(key: &str) -> bool {
    let is_plain = key.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
    is_plain && (key.contains('.') || suggestion(key).is_some())
}

fn variable_name(key: &str) -> String {
    format!("{PREFIX}{}", key.to_uppercase().replace('.', "_"))
}

/// Kubernetes describes each service to every pod in variables that start with the service's name,
/// so one called `spliceway` or `spliceway-headless` sets some that look like ours.
fn describes_a_service(name: &str, value: &str) -> bool {
    let numbered_port = |(_, rest): (&str, &str)| rest.starts_with(|c: char| c.is_ascii_digit());
    name.ends_with("_SERVICE_HOST")
        || name.contains("_SERVICE_PORT")
        || name.ends_with("_PORT") && value.contains("://")
        || name.rsplit_once("_PORT_").is_some_and(numbered_port)
}

fn suggestion(key: &str) -> Option<&'static str> {
    let replacement = REPLACED.iter().find(|(kafka, _)| *kafka == key).map(|(_, ours)| *ours);
    let broker_form = TOPIC_DEFAULTS.iter().find(|setting| setting.topic == Some(key));
    replacement
        .or(broker_form.map(|setting| setting.key))
        .or_else(|| closest(key, Setting::all().flat_map(Setting::names).chain(foreign::keys())))
}

/// Decodes by the byte order mark, else as UTF-8, else as the Latin-1 that Java assumes.
fn read_text(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(io::Error::other("it is too large to be a properties file"));
    }
    let encoding: &Encoding = if str::from_utf8(&bytes).is_ok() { UTF_8 } else { WINDOWS_1252 };
    let (text, _, _) = encoding.decode(&bytes);
    // A space after a backslash is invisible, and would keep the line from continuing.
    Ok(text.lines().map(str::trim_end).collect::<Vec<_>>().join("\n"))
}
