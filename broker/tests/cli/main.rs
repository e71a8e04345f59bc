//! The client commands of the `spliceway` binary, run as a user runs them.

mod access;
mod connecting;
mod groups;
#[path = "../harness/mod.rs"]
mod harness;
mod records;
mod topics;

use std::process::Command;

use harness::{Broker, assert_shows, run, run_with_input, try_run};
use serde_json::Value;

/// The binary with these arguments, split at spaces.
fn spliceway(words: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_spliceway"));
    command.args(words.split(' '));
    command
}

/// A shell whose environment names a cluster.
#[derive(Clone)]
struct Shell(Vec<(String, String)>);

impl Shell {
    fn at(bootstrap: impl ToString) -> Self {
        Self(Vec::new()).with("BOOTSTRAP_SERVER", bootstrap)
    }

    fn with(&self, option: &str, value: impl ToString) -> Self {
        let variable = (format!("SPLICEWAY_CLIENT_{option}"), value.to_string());
        Self([&self.0[..], &[variable]].concat())
    }

    fn command(&self, words: &str) -> Command {
        let mut command = spliceway(words);
        command.envs(self.0.iter().cloned());
        command
    }

    #[track_caller]
    fn run(&self, words: &str) -> String {
        run(&mut self.command(words))
    }

    #[track_caller]
    fn feed(&self, words: &str, input: impl AsRef<[u8]>) -> String {
        run_with_input(&mut self.command(words), input.as_ref())
    }

    /// The output, with single spaces between the cells of tables.
    #[track_caller]
    fn rows(&self, words: &str) -> String {
        let row = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ") + "\n";
        self.run(words).lines().map(row).collect()
    }

    #[track_caller]
    fn json(&self, words: &str) -> Value {
        serde_json::from_str(&self.run(&format!("{words} --json"))).unwrap()
    }

    /// All that a failing command prints, and its exit status.
    #[track_caller]
    fn fail(&self, words: &str, input: &str) -> String {
        try_run(&mut self.command(words), input.as_bytes()).expect_err(words)
    }
}

fn start() -> (Broker, Shell) {
    let broker = Broker::builder().long_sessions().start();
    let shell = Shell::at(broker.address());
    (broker, shell)
}

#[test]
fn bash_completes_commands_and_options() {
    let script = run(&mut spliceway("completions bash"));
    let complete = |line: &str| {
        let (count, word) = (line.split(' ').count() - 1, line.rsplit(' ').next().unwrap());
        let ask = format!("COMP_WORDS=({line}) COMP_CWORD={count}; _spliceway spliceway {word} x");
        let program = format!("{script}\n{ask}; echo \"${{COMPREPLY[*]}}\"");
        run_with_input(&mut Command::new("bash"), program.as_bytes())
    };
    assert_eq!(complete("spliceway group res"), "reset\n");
    assert_eq!(complete("spliceway topic list --boot"), "--bootstrap-server\n");
    for shell in ["zsh", "fish"] {
        assert_shows(&run(&mut spliceway(&format!("completions {shell}"))), &["sasl-user"]);
    }
}

#[test]
fn the_broker_leaves_the_clients_variables_alone() {
    let broker = Broker::builder().env("SPLICEWAY_CLIENT_SASL_USER", "alice").start();
    assert_eq!(Shell::at(broker.address()).run("topic list"), "There are no topics.\n");
}
