//! Where the client programs are.

use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use super::roster::Library;

/// Beside the other programs on real clients, whose pinned versions they share.
const SOURCES: &str = "broker/tests/clients";

#[derive(Clone)]
pub struct Clients {
    built: Arc<TempDir>,
    python: PathBuf,
    script: PathBuf,
}

impl Clients {
    /// May download Go modules.
    pub fn prepare() -> Result<Self> {
        let starts = [std::env::current_exe()?, std::env::current_dir()?];
        let mut places = starts.iter().flat_map(|it| it.ancestors()).map(|it| it.join(SOURCES));
        let sources = places.find(|it| it.is_dir());
        let sources = sources.context("cannot find the clients: run this in the repository")?;

        let home = || Some(std::env::home_dir()?.join(".cache"));
        let cache = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).or_else(home);
        let python = cache.context("there is no home directory")?.join("spliceway/venv/bin/python");
        ensure!(python.exists(), "{} is missing: scripts/faults installs it", python.display());

        let built = TempDir::with_prefix("spliceway-clients-")?;
        let mut go = Command::new("go");
        go.current_dir(sources.join("go/history"));
        go.args(["build", "-buildvcs=false", "-ldflags=-s", "-o"]).arg(built.path());
        let status = go.status().context("cannot run `go`: scripts/faults installs it")?;
        ensure!(status.success(), "{go:?} failed");
        Ok(Self { built: Arc::new(built), python, script: sources.join("python/history.py") })
    }

    pub(super) fn command(&self, library: Library) -> Command {
        match library {
            Library::FranzGo => {
                let mut command = Command::new(self.built.path().join("history"));
                // Idle threads of the runtime would spin on the brokers' cores.
                command.env("GOMAXPROCS", "1");
                command
            }
            Library::Librdkafka => {
                let mut command = Command::new(&self.python);
                command.arg("-B").arg(&self.script);
                command
            }
        }
    }
}
