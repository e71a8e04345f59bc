//! `spliceway serve`.

use std::env;
use std::path::PathBuf;

use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};

use super::Failure;
use crate::logging;
use crate::settings::{CONFIG_VARIABLE, GROUPS, Kind, Setting, Sources};

const AFTER_HELP: &str = "\
Each flag is also a key and a variable: --log-segment-bytes 256MiB is log.segment.bytes=256MiB \
in a file or after --set, and SPLICEWAY_LOG_SEGMENT_BYTES=256MiB in the environment. Flags beat \
variables, which beat the file.

A SIZE may end in KiB, MiB, GiB or TiB, and a TIME in us, ms, s, min, h or d. The word max is the \
largest value that a number may have.";

pub(super) fn command() -> Command {
    Command::new("serve").about("Run a broker").args(arguments()).after_help(AFTER_HELP)
}

/// Every way to give a setting on the command line.
pub(super) fn arguments() -> impl Iterator<Item = Arg> {
    let config = Arg::new("config")
        .long("config")
        .value_name("FILE")
        .value_parser(value_parser!(PathBuf))
        .help(format!("Properties file to read settings from [variable: {CONFIG_VARIABLE}]"));
    let set = Arg::new("set")
        .long("set")
        .value_name("KEY=VALUE")
        .action(ArgAction::Append)
        .value_parser(assignment)
        .help("Give a setting by its key. May be repeated");
    let flags = GROUPS.iter().flat_map(|group| {
        group.settings.iter().map(|setting| flag(setting).help_heading(group.title))
    });
    [config, set].into_iter().chain(flags)
}

pub(super) fn sources(arguments: &ArgMatches) -> Sources {
    let file_variable = env::var_os(CONFIG_VARIABLE).filter(|path| !path.is_empty());
    Sources {
        file: arguments.get_one("config").cloned().or(file_variable.map(PathBuf::from)),
        variables: env::vars_os().collect(),
        arguments: assignments(arguments),
    }
}

pub(super) fn run(arguments: &ArgMatches) -> Result<(), Failure> {
    let read = sources(arguments).read();
    let (settings, warnings) = read.map_err(|error| Failure::Usage(error.into()))?;
    logging::start(&settings);
    warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    let is_json = settings.logs_json();
    crate::server::run(settings).map_err(|error| {
        if is_json {
            tracing::error!("{error:#}");
            std::process::exit(1);
        }
        Failure::Run(error)
    })
}

fn flag(setting: &Setting) -> Arg {
    let mut names = setting.flags();
    let (help, default) = (setting.description(), setting.default_text());
    let values = setting.kind.expected_with_units();
    let flag = Arg::new(setting.key)
        .long(names.next().expect("every setting has a flag"))
        .aliases(names)
        .value_name(setting.kind.placeholder())
        .action(ArgAction::Append)
        .allow_negative_numbers(true)
        .help(format!("{help}\n[default: {default}] [{values}]"));
    match setting.kind {
        Kind::Bool => flag.num_args(0..=1).default_missing_value("true"),
        _ => flag,
    }
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE")?;
    Ok((key.into(), value.into()))
}

/// The flags and `--set`s as keys and values, in the order in which they were written.
fn assignments(arguments: &ArgMatches) -> Vec<(String, String)> {
    let positions = |id| arguments.indices_of(id).into_iter().flatten();
    let sets = arguments.get_many::<(String, String)>("set").into_iter().flatten().cloned();
    let mut all: Vec<_> = positions("set").zip(sets).collect();
    for setting in GROUPS.iter().flat_map(|group| group.settings) {
        let Some(position) = positions(setting.key).last() else { continue };
        let mut values: Vec<String> =
            arguments.get_many(setting.key).into_iter().flatten().cloned().collect();
        let value = match setting.kind {
            // Letting the last one win would quietly leave out a directory full of data.
            Kind::Paths => values.join(","),
            _ => values.pop().unwrap_or_default(),
        };
        all.push((position, (setting.key.into(), value)));
    }
    all.sort();
    all.into_iter().map(|(_, assignment)| assignment).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::Settings;

    fn settings(line: &str) -> Settings {
        let arguments = command().try_get_matches_from(line.split(' ')).unwrap();
        Sources { arguments: assignments(&arguments), ..Sources::default() }.load().unwrap()
    }

    #[test]
    fn the_later_of_a_flag_and_a_set_wins() {
        assert_eq!(settings("serve --shards 2 --set shards=3").shards, Some(3));
        assert_eq!(settings("serve --shards 1 --set shards=3 --shards 2").shards, Some(2));
    }

    #[test]
    fn repeated_data_directories_add_up() {
        let dirs = settings("serve --data-dir a,b --log-dirs c").log_dirs;
        assert_eq!(dirs, ["a", "b", "c"].map(PathBuf::from));
    }

    #[test]
    fn flags_take_negative_numbers_and_bare_booleans() {
        let line = "serve --set delete.topic.enable=false --delete-topic-enable \
                    --socket-send-buffer-bytes -1";
        assert!(settings(line).delete_topic_enable);
        assert_eq!(settings(line).socket_send_buffer_bytes, None);
    }

    #[test]
    fn a_misspelt_flag_gets_a_suggestion() {
        let error = command().try_get_matches_from(["serve", "--shard", "2"]).unwrap_err();
        assert!(error.to_string().contains("--shards"), "{error}");
    }
}
