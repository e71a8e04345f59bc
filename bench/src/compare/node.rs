//! One process of a program under test, with its directory and its addresses.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tempfile::TempDir;

use super::host::{self, Cores};
use super::process::{Process, tethered};
use super::programs::Programs;
use super::sample::Side;
use super::setup::Setup;
use crate::cluster::{PATIENCE, Session, Topic};
use crate::interrupt::wait_for;
use crate::tls::Keys;

/// A node's place in its cluster.
#[derive(Debug, Clone, Copy)]
pub struct Seat {
    pub id: i32,
    pub client: SocketAddr,
    /// Where the other nodes reach its part of the quorum.
    pub quorum: SocketAddr,
}

impl Seat {
    /// Seats on free ports.
    pub fn on_loopback(count: usize) -> Result<Vec<Self>> {
        // All are held at once, so that none is chosen twice.
        let bind = || TcpListener::bind((Ipv4Addr::LOCALHOST, 0));
        let held = (0..count).map(|_| Ok((bind()?, bind()?))).collect::<Result<Vec<_>>>()?;
        let seat = |(id, (client, quorum)): (i32, &(TcpListener, TcpListener))| {
            Ok(Self { id, client: client.local_addr()?, quorum: quorum.local_addr()? })
        };
        (1..).zip(&held).map(seat).collect()
    }
}

pub struct Node {
    /// Before the directory, so that it ends before that is removed.
    process: Option<Process>,
    dir: TempDir,
    setup: Setup,
    pub seat: Seat,
    /// All seats of its cluster, its own too.
    seats: Vec<Seat>,
    /// Where its output goes.
    pub log: PathBuf,
    /// With these, its clients use TLS.
    keys: Option<Keys>,
}

impl Node {
    /// A node for each seat, with an empty directory inside `parent`. Nothing runs yet.
    pub fn for_seats(parent: &Path, setup: &Setup, seats: &[Seat]) -> Result<Vec<Self>> {
        let node = |&seat| {
            let dir = TempDir::new_in(parent)?;
            let log = dir.path().join("output");
            let node = Self {
                process: None,
                dir,
                setup: setup.clone(),
                seat,
                seats: seats.into(),
                log,
                keys: None,
            };
            fs::create_dir(node.data_dir())?;
            Ok(node)
        };
        seats.iter().map(node).collect()
    }

    pub fn address(&self) -> String {
        self.seat.client.to_string()
    }

    pub fn data_dir(&self) -> PathBuf {
        self.dir.path().join("data")
    }

    pub fn process(&self) -> Result<&Process> {
        self.process.as_ref().with_context(|| format!("{} is not running", self.setup.side()))
    }

    pub fn session(&self) -> Result<Session> {
        let security = self.keys.as_ref().map(|keys| keys.client.clone());
        Session::open_with(&self.address(), &security.unwrap_or_default())
    }

    /// Before it is launched, and only for a node that runs alone.
    pub fn use_tls(&mut self) -> Result<()> {
        let keys = Keys::generate(self.dir.path())?;
        let Seat { client, quorum, .. } = self.seat;
        let listeners = format!("listeners=SSL://{client},CONTROLLER://{quorum}");
        self.setup = self
            .setup
            .clone()
            .with(&[&listeners])
            .with(&keys.settings().each_ref().map(|it| &**it));
        self.keys = Some(keys);
        Ok(())
    }

    pub fn launch(&mut self, programs: &Programs, cores: &Cores) -> Result<()> {
        self.process = Some(Process::spawn(&mut self.command(programs, cores)?, &self.log)?);
        Ok(())
    }

    pub fn kill(&mut self) {
        self.process = None;
    }

    /// Fails with its last output, after `complaint`, if it has ended.
    pub fn check_running(&self, complaint: &str) -> Result<()> {
        let process = self.process()?;
        if process.ended()?.is_some() {
            bail!("{} {complaint}:\n{}", self.setup.side(), process.last_output());
        }
        Ok(())
    }

    fn command(&self, programs: &Programs, cores: &Cores) -> Result<Command> {
        let Seat { id, client, quorum } = self.seat;
        let (port, clustered) = (client.port().to_string(), self.seats.len() > 1);
        let voters: Vec<_> =
            self.seats.iter().map(|it| format!("{}@{}", it.id, it.quorum)).collect();
        let membership = ["--node-id", &id.to_string(), "--voters", &voters.join(",")];
        let mut command;
        match &self.setup {
            Setup::Spliceway { settings } => {
                command = tethered(programs.spliceway()?, cores)?;
                command.args(["serve", "--cores", &cores.list()]);
                if self.keys.is_none() {
                    command.args(["--listen", &self.address()]);
                }
                command.arg("--data-dir").arg(self.data_dir());
                command.args(
                    settings.iter().chain(&programs.set).flat_map(|setting| ["--set", setting]),
                );
                if clustered {
                    command.args(membership).args(["--cluster-listen", &quorum.to_string()]);
                }
            }
            Setup::Kafka { heap_mib, settings } => {
                command = tethered(programs.kafka_script()?, cores)?;
                command.args(["run", "--port", &port, "--heap", &format!("{heap_mib}m")]);
                command.args(["--controller-port", &quorum.port().to_string()]);
                command.arg("--dir").arg(self.dir.path());
                command.args(settings.iter().flat_map(|setting| ["--set", setting]));
                if clustered {
                    let listeners = format!("listeners=PLAINTEXT://{client},CONTROLLER://{quorum}");
                    command.args(membership).args(["--set", &listeners]);
                }
                let own = std::env::var("KAFKA_OPTS").unwrap_or_default();
                command.env("KAFKA_OPTS", format!("-XX:+ExitOnOutOfMemoryError {own}"));
            }
            Setup::Floor => {
                command = tethered(std::env::current_exe()?, cores)?;
                command.args(["floor", "--port", &port, "--dir"]).arg(self.data_dir());
                command.args(self.floor_role());
                if let Some(keys) = &self.keys {
                    command.arg("--keystore").arg(&keys.keystore);
                }
            }
        }
        Ok(command)
    }

    /// The first floor leads every partition.
    fn floor_role(&self) -> Vec<String> {
        if self.seat.id != self.seats[0].id {
            return vec!["--follow".into()];
        }
        self.seats[1..].iter().map(|seat| format!("--follower={}", seat.client)).collect()
    }
}

/// Waits until every node accepts connections and, in a cluster, knows of all the others.
pub fn await_start(nodes: &[Node]) -> Result<()> {
    let is_up = |node: &Node| {
        if nodes.len() == 1 || node.setup.side() == Side::Floor {
            return TcpStream::connect(node.address()).is_ok();
        }
        node.session().and_then(|mut it| it.live_brokers()).is_ok_and(|live| live == nodes.len())
    };
    wait_for("the brokers to start", PATIENCE, || {
        nodes.iter().try_for_each(|node| node.check_running("did not start"))?;
        Ok(nodes.iter().all(is_up).then_some(()))
    })
}

/// Checks that the files of every node hold the same records.
pub fn compare_replicas(nodes: &[Node], topic: &Topic) -> Result<()> {
    let checksums = |node: &Node| host::log_checksums(&node.data_dir(), &topic.name);
    let (first, partitions) = (checksums(&nodes[0])?, topic.leaders.values().flatten().count());
    ensure!(first.len() == partitions, "a node holds {} of {partitions} partitions", first.len());
    for node in &nodes[1..] {
        let own = checksums(node)?;
        if let Some((name, _)) = first.iter().find(|&(name, sum)| own.get(name) != Some(sum)) {
            bail!(
                "{} differs between nodes {} and {}",
                name.display(),
                nodes[0].seat.id,
                node.seat.id
            );
        }
    }
    Ok(())
}

/// Returns once its files are gone.
pub fn delete_topic(nodes: &[Node], topic: &Topic) -> Result<()> {
    nodes[0].session()?.delete_topic(topic)?;
    nodes.iter().try_for_each(|node| {
        wait_for("a deleted topic's files to go", PATIENCE, || {
            std::thread::sleep(Duration::from_millis(10));
            Ok(host::partition_dirs(&node.data_dir(), &topic.name)?.is_empty().then_some(()))
        })
    })
}
