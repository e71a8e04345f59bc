//! A real Apache Kafka, and its stock tools.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::ops::Range;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Once;

use rustix::process::Signal;
use tempfile::TempDir;

use super::process::Process;
use super::{Connection, eventually, repository};

/// Below the kernel's ephemeral range, so no connection takes the port while the JVM starts.
const PORTS: Range<u16> = 20_000..30_000;

/// `scripts/kafka` with these arguments, such as `["topics", "--list"]`.
pub fn kafka_script<'a>(arguments: impl IntoIterator<Item = &'a str>) -> Command {
    static INSTALL: Once = Once::new();
    let script = repository("scripts/kafka");
    // Apart from the command, because a download may take longer than a test waits.
    INSTALL.call_once(|| {
        let status = Command::new(&script).arg("install").status().unwrap();
        assert!(status.success(), "cannot install Kafka");
    });
    let mut command = Command::new(script);
    command.args(arguments);
    command
}

/// One node with `node.id=1`. Killed when dropped.
pub struct Kafka {
    process: Process,
    command: Command,
    address: SocketAddr,
    directory: TempDir,
}

impl Kafka {
    pub fn start(settings: &[(&str, &str)]) -> Self {
        let directory = TempDir::with_prefix("kafka-").unwrap();
        let [port, controller_port] = free_ports();
        let mut command = kafka_script(["run", "--heap", "512m"]);
        command.arg("--dir").arg(directory.path());
        command.args(["--port", &port.to_string()]);
        command.args(["--controller-port", &controller_port.to_string()]);
        add_settings(&mut command, settings);
        command.env("KAFKA_OPTS", "-XX:TieredStopAtLevel=1");
        let address = (Ipv4Addr::LOCALHOST, port).into();
        Self { process: launch(&command), command, address, directory }
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn connect(&self) -> Connection {
        Connection::open(self.address)
    }

    /// Holds the partitions' directories.
    pub fn data_dir(&self) -> PathBuf {
        self.directory.path().join("data")
    }

    pub fn log(&self) -> String {
        self.process.stderr()
    }

    /// Stops it cleanly. Its files stay until it is dropped.
    pub fn terminate(&mut self) {
        self.process.signal(Signal::TERM);
        self.process.wait("Kafka");
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        self.process.signal(Signal::KILL);
        self.process.wait("Kafka");
    }

    /// Starts it again after [`Self::terminate`], on the same port and directory.
    pub fn restart(&mut self) {
        self.process = launch(&self.command);
    }

    pub fn restart_setting(&mut self, settings: &[(&str, &str)]) {
        add_settings(&mut self.command, settings);
        self.restart();
    }
}

fn add_settings(command: &mut Command, settings: &[(&str, &str)]) {
    for (key, value) in settings {
        command.args(["--set", &format!("{key}={value}")]);
    }
}

fn launch(command: &Command) -> Process {
    let mut process = Process::spawn(&[], command, Stdio::null());
    eventually("Kafka is ready", || {
        assert!(process.exit_status().is_none(), "Kafka did not start:\n{}", process.stderr_tail());
        process.stderr().contains("Kafka Server started")
    });
    process
}

/// They are consecutive.
pub fn free_ports<const N: usize>() -> [u16; N] {
    let attempt = |_| {
        let first = fastrand::u16(PORTS);
        let ports = std::array::from_fn(|n| first + n as u16);
        let is_free = |&port: &u16| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok();
        ports.iter().all(is_free).then_some(ports)
    };
    PORTS.into_iter().find_map(attempt).expect("enough ports are free")
}
