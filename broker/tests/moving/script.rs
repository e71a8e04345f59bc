//! `scripts/cluster`.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::process::Command;

use spliceway_protocol::messages::{CreatableAssignment, CreatableTopic};
use tempfile::TempDir;

use crate::harness::records::batch;
use crate::harness::{
    Connection, assert_shows, eventually, free_ports, repository, requests, try_run,
};

/// Stops its nodes when dropped.
struct Local {
    dir: TempDir,
    port: u16,
}

impl Local {
    fn new() -> Self {
        Self { dir: TempDir::with_prefix("spliceway-").unwrap(), port: free_ports::<8>()[0] }
    }

    fn script(&self, words: &str) -> Result<String, String> {
        let mut command = Command::new(repository("scripts/cluster"));
        try_run(command.args(words.split(' ')).arg("--dir").arg(self.dir.path()), b"")
    }

    fn start(&self, more: &str) -> Result<String, String> {
        let (program, port) = (env!("CARGO_BIN_EXE_spliceway"), self.port);
        self.script(&format!("start --program {program} --port {port} --set shards=1 {more}"))
    }

    fn address(&self, node: u16) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.port + 2 * (node - 1)).into()
    }

    #[track_caller]
    fn await_row(&self, node: u16, rest: &str) {
        let row = format!("{node}       {}  {rest}", self.address(node));
        eventually(&format!("the status has {row}"), || {
            self.script("status").unwrap().contains(&row)
        });
    }
}

impl Drop for Local {
    fn drop(&mut self) {
        let _nothing_more_to_try = self.script("stop");
    }
}

#[test]
fn a_cluster_starts_grows_loses_nodes_and_keeps_its_data() {
    let local = Local::new();
    assert_shows(&local.start("--racks a,b,c").unwrap(), &[&local.address(3).to_string()]);
    assert_shows(&local.script("start").unwrap_err(), &["running already"]);
    let mut connection = Connection::open(local.address(1));
    let assignments = vec![CreatableAssignment { index: 0, broker_ids: vec![1] }];
    let orders = CreatableTopic { name: "orders".into(), assignments, ..Default::default() };
    connection.ask(&requests::create_topics([orders]));
    let topic = connection.await_topic("orders");
    connection.produce(&topic, 0, &batch(["a", "b"]));
    let written = connection.fetch_all(&topic, 0);

    local.script("start --nodes 4").unwrap();
    local.await_row(4, "a     live   no ");
    local.script("kill 2").unwrap();
    local.await_row(2, "b     down   yes");
    assert_shows(&local.script("stop 2").unwrap_err(), &["node 2 is not running"]);
    local.script("restart 2").unwrap();
    local.await_row(2, "b     live   yes");
    local.script("stop 4").unwrap();
    assert_shows(&local.script("status").unwrap(), &["Node 3 runs", "Node 4 is stopped"]);

    local.script("stop").unwrap();
    assert_shows(&local.script("status").unwrap_err(), &["no node is running"]);
    assert_shows(
        &local.script("start --port 1").unwrap_err(),
        &[&format!("--port {}", local.port)],
    );
    assert_shows(&local.script("kill 5").unwrap_err(), &["no node 5"]);
    local.script("start").unwrap();
    let mut connection = Connection::open(local.address(1));
    connection.await_topic("orders");
    assert_eq!(connection.fetch_all(&topic, 0), written);
}

#[test]
fn a_failed_start_shows_why_and_leaves_nothing_running() {
    let local = Local::new();
    assert_shows(&local.script("status").unwrap_err(), &["there is no cluster in"]);
    assert_shows(&local.start("--nodes 0").unwrap_err(), &["--nodes takes a positive number"]);
    assert_shows(&local.start("--set shard=1").unwrap_err(), &["did you mean shards?"]);

    let _taken = TcpListener::bind(local.address(3)).unwrap();
    let output = local.start("--nodes 3").unwrap_err();
    assert_shows(&output, &[&local.address(3).to_string(), "node-3 did not start"]);
    for node in [1, 2] {
        TcpListener::bind(local.address(node)).expect("the node has let go of its port");
    }
}
