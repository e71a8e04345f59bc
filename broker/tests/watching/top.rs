//! `spliceway top`, in a pipe and in a real terminal.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

use crate::harness::records::batch;
use crate::harness::{
    Broker, Group, Load, Port, Process, Topic, assert_shows, eventually_ok, run, try_run,
};
use crate::{NASTY, spliceway, start};

/// With a topic `quiet`, on which a group has a lag of 7.
fn broker_with_lag() -> (Broker, Topic) {
    let broker = start();
    let (mut client, group) = (broker.connect(), Group::new(NASTY, [broker.address()]));
    let quiet = client.create_topic("quiet", 1, &[]);
    client.produce(&quiet, 0, &batch(["x"; 10]));
    group.commit(&group.outsider(), &quiet, &[3]);
    (broker, quiet)
}

#[test]
fn scripts_get_one_interval() {
    let (broker, _) = broker_with_lag();
    let (mut client, closed) = (broker.connect(), Port::reserve());
    let busy = client.create_topic("busy", 2, &[]);
    let nodes = format!("{},{}", broker.metrics_address(), closed.address());
    Load::new(&mut client, &busy, [0, 1]).gentle().run(broker.address(), |_| {
        let figures = eventually_ok("an interval has traffic", || {
            let text = run(&mut spliceway(&["top", "--json", "--interval", "0.2", &nodes]));
            let figures: Value = serde_json::from_str(&text).unwrap();
            let mut cores = figures["cores"].as_array().unwrap().iter();
            let has_latency = cores.any(|core| core["produce_p99_seconds"].as_f64() > Some(0.0));
            (has_latency && figures["topics"][0]["topic"] == "busy").then_some(figures).ok_or(text)
        });
        assert!(figures["topics"][0]["produced_record_rate"].as_f64() > Some(0.0));
        assert_eq!(figures["groups"][0]["lag"], 7);
        assert_shows(figures["problems"][0].as_str().unwrap(), &[&closed.address().to_string()]);
    });
    let text = run(&mut spliceway(&["top", "--interval", "0.1", &nodes]));
    assert_shows(&text, &["nodes 1/2", "NODE/CORE", "quiet", "\\nspliceway_forged"]);
    assert!(!text.contains('\x1b'), "{text}");
}

#[test]
fn the_port_for_clients_is_not_mistaken_for_that_of_metrics() {
    let broker = start();
    let refusal = try_run(&mut spliceway(&["top", &broker.address().to_string()]), b"");
    assert_shows(&refusal.unwrap_err(), &["not the --metrics-listen address", "status: 1"]);
}

/// A tmux server of the test's own.
struct Tmux {
    _server: Process,
    socket: PathBuf,
    _dir: TempDir,
}

impl Tmux {
    fn running(script: &str) -> Self {
        let dir = TempDir::new().unwrap();
        let (socket, mut server) = (dir.path().join("socket"), Command::new("tmux"));
        server.args(["-D", "-f", "/dev/null", "-S"]).arg(&socket).env("SHELL", "/bin/sh");
        let tmux = Self { _server: Process::spawn(&[], &server, Stdio::null()), socket, _dir: dir };
        tmux.ask(&["new-session", "-d", "-x", "80", "-y", "24", "sh", "-c", script]);
        tmux
    }

    fn ask(&self, arguments: &[&str]) -> String {
        let mut client = Command::new("tmux");
        // With -N it starts no server, which would outlive the test.
        client.args(["-N", "-S"]).arg(&self.socket).args(arguments);
        eventually_ok("tmux answers", || try_run(&mut client, b""))
    }

    #[track_caller]
    fn await_screen(&self, condition: impl Fn(&str) -> bool) {
        eventually_ok("the screen is as expected", || {
            let screen = self.ask(&["capture-pane", "-p"]);
            condition(&screen).then_some(()).ok_or(screen)
        });
    }
}

#[test]
fn a_terminal_follows_the_broker_and_is_left_as_it_was() {
    let (mut broker, quiet) = broker_with_lag();
    let (program, address) = (env!("CARGO_BIN_EXE_spliceway"), broker.metrics_address());
    let tmux = Tmux::running(&format!(
        "modes=$(stty -g); '{program}' top --interval 0.1 {address} && \
         [ $modes = $(stty -g) ] && echo restored; read line"
    ));
    let shows_lag = |lag: &'static str| {
        move |screen: &str| screen.lines().any(|it| it.starts_with("quiet") && it.ends_with(lag))
    };
    tmux.await_screen(shows_lag(" 7"));
    broker.connect().produce(&quiet, 0, &batch(["x"; 35]));
    tmux.await_screen(shows_lag(" 42"));

    tmux.ask(&["send-keys", "g"]);
    tmux.await_screen(|screen| screen.contains("GROUP") && !screen.contains("NODE/CORE"));
    broker.kill();
    tmux.await_screen(|screen| screen.contains("nodes 0/1") && screen.contains("cannot read"));
    tmux.ask(&["send-keys", "q"]);
    tmux.await_screen(|screen| screen.trim() == "restored");
}
