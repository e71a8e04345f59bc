//! The HTTP endpoint, with bad callers and with a broker that is not well.

use std::io::{Read, Write};
use std::net::TcpStream;

use crate::harness::records::batch;
use crate::harness::web::{Page, await_answer, exchange, get};
use crate::harness::{
    Broker, Cluster, PATIENCE, Port, assert_shows, entries, eventually, status_field,
};
use crate::{start, watched};

#[test]
fn whatever_is_not_a_scrape_is_turned_away() {
    let broker = start();
    let status = |request: &[u8]| exchange(broker.metrics_address(), request).unwrap().0;
    assert_eq!(status(b"GET /healthz?verbose HTTP/1.1\r\nHost: a\r\n\r\n"), 200);
    assert_eq!(status(b"GET /other HTTP/1.1\r\n\r\n"), 404);
    assert_eq!(status(b"POST /metrics HTTP/1.1\r\nContent-Length: 1\r\n\r\nx"), 405);
    assert_eq!(status(b"\0\0\0\x0a\0\x12\0\0\0\0\0\x01\xff\xff"), 400);
    assert_eq!(status(format!("GET /{} HTTP/1.1\r\n\r\n", "a".repeat(9000)).as_bytes()), 400);
    let head = exchange(broker.metrics_address(), b"HEAD /metrics HTTP/1.1\r\n\r\n");
    assert_eq!(head.unwrap(), (200, String::new()));
}

#[test]
fn idle_connections_give_way_to_a_probe() {
    let broker = start();
    let dawdle = |_| {
        let mut stream = TcpStream::connect(broker.metrics_address()).unwrap();
        stream.write_all(b"GET /met").unwrap();
        stream
    };
    let mut idle: Vec<_> = (0..100).map(dawdle).collect();
    assert_eq!(get(broker.metrics_address(), "/readyz").unwrap(), (200, "ok\n".into()));
    assert!(broker.descriptors("socket") < 50);
    idle[0].set_read_timeout(Some(PATIENCE)).unwrap();
    assert_eq!(idle[0].read(&mut [0]).unwrap_or(0), 0);
}

#[test]
fn a_port_that_is_taken_stops_the_start() {
    let first = start();
    let second = Broker::builder().set("metrics.listen", first.metrics_address()).try_start();
    assert_shows(&second.err().unwrap().stderr, &["cannot listen on", "--metrics-listen"]);
}

#[test]
fn a_node_that_waits_for_its_cluster_is_alive_but_not_ready() {
    let (mut cluster, port) = (Cluster::plan(2), Port::reserve());
    let node = cluster.as_node(1, Broker::builder());
    let _first = node.set("metrics.listen", port.address()).spawn();
    await_answer(port.address(), "/readyz", 503, "starting");
    await_answer(port.address(), "/healthz", 200, "ok");
    assert_eq!(Page(get(port.address(), "/metrics").unwrap().1).sum("ready"), Some(0.0));

    let _second = cluster.as_node(2, Broker::builder()).spawn();
    await_answer(port.address(), "/readyz", 200, "ok");
}

/// One thread of a broker that this test started, stopped as a debugger would stop it.
struct Frozen(libc::pid_t);

impl Frozen {
    /// The oldest with that name, since a thread passes its name on to those that it starts.
    fn thread(broker: &Broker, name: &str) -> Self {
        let tasks = entries(&broker.proc_dir().join("task"));
        let named = tasks.iter().filter(|task| {
            std::fs::read_to_string(task.join("comm")).is_ok_and(|comm| comm.trim() == name)
        });
        let thread =
            Self(named.map(|task| status_field(task, "Pid").parse().unwrap()).min().unwrap());
        thread.trace(libc::PTRACE_SEIZE);
        thread.trace(libc::PTRACE_INTERRUPT);
        let task = broker.proc_dir().join(format!("task/{}", thread.0));
        eventually("the thread has stopped", || status_field(&task, "State").starts_with('t'));
        thread
    }

    #[allow(unsafe_code)]
    fn trace(&self, request: libc::c_uint) {
        // SAFETY: none of the requests made here reads or writes through the last two arguments.
        let result = unsafe { libc::ptrace(request, self.0, 0_usize, 0_usize) };
        assert_eq!(result, 0, "{}", std::io::Error::last_os_error());
    }
}

impl Drop for Frozen {
    fn drop(&mut self) {
        self.trace(libc::PTRACE_DETACH);
    }
}

#[test]
fn a_stuck_shard_is_reported_and_hangs_nothing() {
    let broker = start();
    let (mut client, address) = (broker.connect(), broker.metrics_address());
    let topic = client.create_topic("orders", 4, &[]);
    client.produce_to_each(&topic, 0..4, |_| batch(["x"]));
    let records = ("topic_produced_records_total", 4);
    broker.await_metrics(&[records, ("shard_responsive", 2)]);

    let frozen = Frozen::thread(&broker, "shard-0");
    broker.await_metrics(&[
        records,
        ("shard_responsive", 1),
        (r#"shard_responsive{shard="0"}"#, 0),
        ("ready", 0),
    ]);
    await_answer(address, "/healthz", 503, "shard 0 does not answer");
    drop(frozen);
    await_answer(address, "/healthz", 200, "ok");
    broker.await_metrics(&[records, ("shard_responsive", 2), ("ready", 1)]);
}

#[test]
fn the_endpoint_and_the_heartbeats_do_not_wait_for_each_other() {
    let mut cluster = Cluster::start_with(3, |_, node| watched(node));
    let node = cluster.quorum_leader() % 3 + 1;
    let address = cluster.broker(node).metrics_address();
    let frozen = Frozen::thread(cluster.broker(node), "metrics");
    // It takes the control thread to create a topic.
    cluster.create_on("orders", &[&[node]], &[]);
    drop(frozen);

    let frozen = Frozen::thread(cluster.broker(node), "spliceway");
    await_answer(address, "/healthz", 503, "the control thread does not answer");
    cluster.broker(node).await_metrics(&[("shard_responsive", 2), ("ready", 0)]);
    drop(frozen);
    await_answer(address, "/readyz", 200, "ok");
}
