//! A real `spliceway serve` process.

use std::ffi::OsString;
use std::fmt::Display;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};

use rustix::process::Signal;
use tempfile::TempDir;

use super::group_requests::SESSION_MS;
use super::process::Process;
use super::{Connection, eventually, eventually_ok};

/// How to start a [`Broker`].
#[derive(Clone)]
pub struct BrokerBuilder {
    program: PathBuf,
    shards: usize,
    listen: SocketAddr,
    data_dir: Option<PathBuf>,
    arguments: Vec<OsString>,
    environment: Vec<(String, String)>,
    wrapper: Vec<OsString>,
}

/// The end of a broker that never became ready.
#[derive(Debug)]
pub struct Refusal {
    pub status: ExitStatus,
    pub stderr: String,
}

impl BrokerBuilder {
    /// The default is the binary that Cargo has built.
    pub fn program(mut self, path: impl Into<PathBuf>) -> Self {
        self.program = path.into();
        self
    }

    pub fn shards(mut self, shards: usize) -> Self {
        self.shards = shards;
        self
    }

    /// The default is a free port on loopback.
    pub fn listen(mut self, address: SocketAddr) -> Self {
        self.listen = address;
        self
    }

    /// The default is a temporary directory that goes with the broker.
    pub fn data_dir(mut self, path: impl Into<PathBuf>) -> Self {
        self.data_dir = Some(path.into());
        self
    }

    pub fn set(self, key: &str, value: impl Display) -> Self {
        self.arg("--set").arg(format!("{key}={value}"))
    }

    /// For members of the consumer protocol that send no heartbeats.
    pub fn long_sessions(self) -> Self {
        self.set("group.consumer.session.timeout.ms", SESSION_MS)
    }

    pub fn arg(mut self, argument: impl Into<OsString>) -> Self {
        self.arguments.push(argument.into());
        self
    }

    pub fn env(mut self, key: &str, value: &str) -> Self {
        self.environment.push((key.into(), value.into()));
        self
    }

    /// Starts the broker through a program that ends in `exec`, such as `prlimit --nofile=64`.
    pub fn wrapper(mut self, words: impl IntoIterator<Item: Into<OsString>>) -> Self {
        self.wrapper = words.into_iter().map(Into::into).collect();
        self
    }

    #[track_caller]
    pub fn start(self) -> Broker {
        expect_started(self.try_start())
    }

    pub fn try_start(self) -> Result<Broker, Refusal> {
        let mut broker = self.spawn();
        broker.try_ready().map(|()| broker)
    }

    /// Starts the broker without waiting until it is ready.
    pub fn spawn(mut self) -> Broker {
        let scratch = TempDir::with_prefix("spliceway-").unwrap();
        self.data_dir.get_or_insert_with(|| scratch.path().join("data"));
        Broker { process: self.launch(), config: self, _scratch: scratch }
    }

    fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.args(["serve", "--listen", &self.listen.to_string()]);
        command.args(["--shards", &self.shards.to_string()]);
        command.arg("--data-dir").args(&self.data_dir).args(&self.arguments);
        // The settings of whoever runs the tests are not the tests' settings.
        for (key, _) in std::env::vars_os() {
            if key.as_encoded_bytes().starts_with(b"SPLICEWAY_") {
                command.env_remove(key);
            }
        }
        command.envs(self.environment.iter().cloned());
        command
    }

    fn launch(&self) -> Process {
        Process::spawn(&self.wrapper, &self.command(), Stdio::null())
    }
}

fn announced_port(banner: &str) -> Option<u16> {
    let (_, rest) = banner.split_once("listening on")?;
    let (line, _) = rest.split_once('\n')?;
    let address: SocketAddr = line.split_whitespace().next()?.parse().ok()?;
    Some(address.port())
}

#[track_caller]
fn expect_started<T>(outcome: Result<T, Refusal>) -> T {
    match outcome {
        Ok(started) => started,
        Err(Refusal { status, stderr }) => panic!("the broker did not start ({status}):\n{stderr}"),
    }
}

/// Killed when dropped. A failing test shows the end of its log.
pub struct Broker {
    process: Process,
    config: BrokerBuilder,
    _scratch: TempDir,
}

impl Broker {
    /// Two shards and the default settings.
    pub fn builder() -> BrokerBuilder {
        BrokerBuilder {
            program: env!("CARGO_BIN_EXE_spliceway").into(),
            shards: 2,
            listen: (Ipv4Addr::LOCALHOST, 0).into(),
            data_dir: None,
            arguments: Vec::new(),
            environment: Vec::new(),
            wrapper: Vec::new(),
        }
    }

    #[track_caller]
    pub fn start() -> Self {
        Self::builder().start()
    }

    pub fn address(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.config.listen.port()).into()
    }

    #[track_caller]
    pub fn connect(&self) -> Connection {
        Connection::open(self.address())
    }

    pub fn data_dir(&self) -> &Path {
        self.config.data_dir.as_ref().expect("set at the start")
    }

    pub fn pid(&self) -> u32 {
        self.process.pid()
    }

    /// What it printed on becoming ready.
    pub fn banner(&self) -> String {
        self.process.stdout()
    }

    /// What it has logged since its last start.
    pub fn log(&self) -> String {
        self.process.stderr()
    }

    pub fn is_running(&mut self) -> bool {
        self.process.exit_status().is_none()
    }

    /// Sends `signal`, and waits for the process to end.
    #[track_caller]
    pub fn stop_with(&mut self, signal: Signal) -> ExitStatus {
        self.process.signal(signal);
        self.process.wait("the broker")
    }

    /// `kill -9`.
    #[track_caller]
    pub fn kill(&mut self) {
        self.stop_with(Signal::KILL);
    }

    /// SIGTERM, which must end it cleanly.
    #[track_caller]
    pub fn terminate(&mut self) {
        let status = self.stop_with(Signal::TERM);
        assert!(status.success(), "the broker did not stop cleanly: {status}");
    }

    /// Starts a stopped broker again, on the same port and directory.
    #[track_caller]
    pub fn restart(&mut self) {
        self.restart_with(|config| config);
    }

    #[track_caller]
    pub fn restart_with(&mut self, change: impl FnOnce(BrokerBuilder) -> BrokerBuilder) {
        self.config = change(self.config.clone());
        expect_started(self.try_restart());
    }

    #[track_caller]
    pub fn restart_setting(&mut self, settings: &[(&str, &str)]) {
        self.restart_with(|config| {
            settings.iter().fold(config, |it, (key, value)| it.set(key, value))
        });
    }

    #[track_caller]
    pub fn try_restart(&mut self) -> Result<(), Refusal> {
        self.respawn();
        self.try_ready()
    }

    /// Starts a stopped broker again, without waiting until it is ready.
    #[track_caller]
    pub fn respawn(&mut self) {
        assert!(!self.is_running(), "kill or terminate the broker before restarting it");
        self.process = self.config.launch();
    }

    #[track_caller]
    pub fn await_ready(&mut self) {
        expect_started(self.try_ready());
    }

    /// Keeps its port for the next start.
    fn try_ready(&mut self) -> Result<(), Refusal> {
        let process = &mut self.process;
        let outcome = eventually_ok("the broker is ready", || {
            let ready = announced_port(&process.stdout()).map(Ok);
            ready.or(process.exit_status().map(Err)).ok_or_else(|| process.stderr_tail())
        });
        let port = outcome.map_err(|status| Refusal { status, stderr: process.stderr() })?;
        self.config.listen.set_port(port);
        Ok(())
    }

    /// Freezes the process, so that it is as silent as one behind a broken network.
    #[track_caller]
    pub fn pause(&mut self) {
        self.process.signal(Signal::STOP);
        eventually("the broker is paused", || !self.is_serving());
    }

    #[track_caller]
    pub fn resume(&mut self) {
        self.process.signal(Signal::CONT);
        eventually("the broker goes on", || self.is_serving());
    }

    /// Ready, and neither paused nor ended.
    pub fn is_serving(&self) -> bool {
        self.process.state().is_some_and(|state| !matches!(state, 'T' | 'Z' | 'X'))
            && !self.banner().is_empty()
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let state = self.process.exit_status().map_or("running".into(), |end| end.to_string());
            let (shards, log) = (self.config.shards, self.process.stderr_tail());
            let address = self.address();
            eprintln!(
                "--- the log of the broker at {address} with {shards} shards ({state}) ---\n{log}"
            );
        }
    }
}
