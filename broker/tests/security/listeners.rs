//! Each caller hears of the brokers by the listener that it has come by.

use std::net::SocketAddr;

use spliceway_protocol::ErrorCode;
use spliceway_protocol::messages::*;

use crate::harness::security::Authority;
use crate::harness::{Broker, Cluster, Connection, eventually_ok, records, requests};

const MAP: &str = "listener.security.protocol.map";

fn brokers(connection: &mut Connection) -> Vec<(i32, String, i32)> {
    let listed = connection.ask(&requests::metadata(&[])).brokers.into_iter();
    let listed: Vec<_> = listed.map(|it| (it.node_id, it.host, it.port)).collect();
    let described = connection.ask(&DescribeClusterRequest::default()).brokers.into_iter();
    assert_eq!(described.map(|it| (it.broker_id, it.host, it.port)).collect::<Vec<_>>(), listed);
    listed
}

fn at(id: i32, address: SocketAddr) -> (i32, String, i32) {
    (id, address.ip().to_string(), address.port().into())
}

#[test]
fn a_lone_node_advertises_what_it_is_told_or_else_where_it_listens() {
    let broker = Broker::builder()
        .env(
            "SPLICEWAY_LISTENERS",
            "A://127.0.0.1:1,b://localhost:0,C://127.0.0.1:0,CONTROLLER://:1",
        )
        .set(MAP, "A:PLAINTEXT,B:plaintext,C:PLAINTEXT,UNUSED:SSL")
        .set("advertised.listeners", "C://kafka.example:19092,CONTROLLER://localhost:1")
        .start();
    let told = |name| brokers(&mut Connection::open(broker.listener(name))).remove(0);
    assert_eq!(told("A"), at(1, broker.address()));
    assert_eq!(told("B"), (1, "localhost".into(), broker.listener("B").port().into()));
    assert_eq!(told("C"), (1, "kafka.example".into(), 19092));
    assert!(!broker.banner().contains("CONTROLLER") && !broker.log().contains("WARN"));
}

#[test]
fn a_cluster_answers_with_the_callers_listener_and_leaves_out_who_lacks_it() {
    let mut cluster = Cluster::start_with(3, |id, node| {
        node.listeners(if id == 3 { &["PLAINTEXT"] } else { &["PLAINTEXT", "OUT"] })
            .set(MAP, "OUT:PLAINTEXT")
            .set("broker.rack", id)
            .set("offsets.topic.num.partitions", 3)
    });
    let outer = [1, 2].map(|id| at(id, cluster.broker(id).listener("OUT")));
    let mut outside = Connection::open(cluster.broker(1).listener("OUT"));
    assert_eq!(brokers(&mut outside), outer);
    assert_eq!(brokers(&mut cluster.connect(1)), [1, 2, 3].map(|id| at(id, cluster.address(id))));

    let topic = cluster.create_on("t", &[&[2, 1], &[3, 1]], &[]);
    let leaders = [0, 1].map(|index| outside.partition(&topic, index).unwrap());
    let leaders = leaders.map(|it| (it.leader_id, it.error_code));
    assert_eq!(leaders, [(2, ErrorCode::NONE), (-1, ErrorCode::LISTENER_NOT_FOUND)]);

    let produce = requests::produce(&topic, 0, records::batch(["a"]).to_bytes());
    let mut hints = outside.ask(&produce).node_endpoints;
    hints.extend(outside.ask(&requests::fetch(&topic, &[(0, 0)])).node_endpoints.pop());
    assert!(!hints.is_empty());
    hints.into_iter().for_each(|it| assert_eq!((it.node_id, it.host, it.port), outer[1]));

    let everywhere = cluster.create_on("everywhere", &[&[1, 2, 3]], &[]);
    cluster.produce(&everywhere, 0, &records::batch(["a"]));
    let nearest = |client: &mut Connection, rack: &str| {
        let fetch =
            FetchRequest { rack_id: rack.into(), ..requests::fetch(&everywhere, &[(0, 0)]) };
        client.ask(&fetch).topics[0].partitions[0].preferred_read_replica
    };
    assert_eq!(nearest(&mut cluster.connect(1), "3"), 3);
    assert_eq!([nearest(&mut outside, "2"), nearest(&mut outside, "3")], [2, -1]);

    let coordinator_keys = ["a", "b", "c"].map(String::from).into();
    let find = FindCoordinatorRequest { coordinator_keys, ..Default::default() };
    eventually_ok("two of the three coordinators are within reach", || {
        let found = outside.ask(&find).coordinators.into_iter();
        let mut found: Vec<_> = found.map(|it| (it.node_id, it.host, it.port)).collect();
        found.sort();
        (found[0].0 == -1 && found[1..] == outer).then_some(()).ok_or(found)
    });
}

#[test]
fn listening_beyond_loopback_unchecked_is_warned_of() {
    let authority = Authority::new();
    let names = ["PLAINTEXT", "SSL", "MUTUAL", "SASL_SSL", "SASL_PLAINTEXT", "SCRAM"];
    let listeners = names.map(|name| format!("{name}://:0")).join(",");
    // In a network namespace of its own, nothing can reach it.
    let broker = Broker::builder()
        .wrapper(["unshare", "--map-root-user", "--net"])
        .listen(([0, 0, 0, 0], 0).into())
        .env("SPLICEWAY_LISTENERS", &listeners)
        .set(MAP, "MUTUAL:SSL,SCRAM:SASL_PLAINTEXT")
        .certified(&authority, "/CN=broker")
        .set("listener.name.mutual.ssl.client.auth", "required")
        .set("listener.name.sasl_plaintext.sasl.enabled.mechanisms", "PLAIN")
        .start();
    let log = broker.log();
    let warning = |name| log.lines().find(|it| it.contains(&format!(" {name} listens beyond")));
    let causes = names.map(|name| warning(name).map(|it| it.contains("without authentication")));
    assert_eq!(causes, [Some(true), Some(true), None, None, Some(false), None], "{log}");
}
