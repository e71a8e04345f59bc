//! The traffic between nodes.

use std::io::{Read, Write};

use spliceway_protocol::ErrorCode;
use spliceway_protocol::client::Security;
use spliceway_protocol::messages::*;

use crate::await_log;
use crate::harness::security::{Authority, EC_KEY, jaas};
use crate::harness::{Broker, BrokerBuilder, Cluster, Connection, records, requests};

const NODES: &str = "User:CN=node1;User:CN=node2; User:CN=node3";

fn with_protocol(node: BrokerBuilder, protocol: &str) -> BrokerBuilder {
    node.set("listener.security.protocol.map", format!("CONTROLLER:{protocol}"))
}

fn with_certificate(node: BrokerBuilder, authority: &Authority, id: i32) -> BrokerBuilder {
    let node = with_protocol(node, "SSL").certified(authority, &format!("/CN=node{id}"));
    node.set("cluster.principals", NODES)
}

fn with_password(node: BrokerBuilder, protocol: &str, options: &str) -> BrokerBuilder {
    with_protocol(node, protocol)
        .set("listener.name.controller.plain.sasl.jaas.config", jaas(options))
}

/// Records reach every replica, through a failover and a return.
fn assert_replicates(cluster: &mut Cluster) {
    let topic = cluster.create_on("t", &[&[1, 2, 3]], &[("min.insync.replicas", "2")]);
    let values: Vec<_> = (0..6).map(|n| records::noise(n, 10_usize.pow(n as u32) * 9)).collect();
    let write = |cluster: &Cluster, values: &[Vec<u8>]| {
        values.iter().for_each(|value| _ = cluster.produce(&topic, 0, &records::batch([value])));
    };
    write(cluster, &values[3..]);
    cluster.broker(1).kill();
    write(cluster, &values[..3]);
    cluster.restart(&[1]);
    cluster.await_isr(&topic, 0, &[1, 2, 3]);
    let read = cluster.connect_leader(&topic, 0).fetch_all(&topic, 0).into_iter();
    let mut read: Vec<_> = read.map(|record| record.value.unwrap()).collect();
    read.dedup();
    assert!(read == [&values[3..], &values[..3]].concat());
    let log =
        |id| std::fs::read(cluster.broker(id).data_dir().join("t-0/00000000000000000000.log"));
    assert!([1, 2, 3].map(log).iter().all(|log| log.as_ref().unwrap().len() > 900_000));
}

/// Starts a fourth node, which must say `own` and stay out, while the first says `theirs`.
fn assert_stays_out(cluster: &mut Cluster, node: BrokerBuilder, own: &str, theirs: &str) {
    let outsider = cluster.as_node(4, node).spawn();
    await_log(&outsider, own);
    await_log(cluster.broker(1), theirs);
    assert_eq!(outsider.banner(), "");
    assert!(cluster.quorum().observers.is_empty());
}

#[test]
fn with_certificates_only_listed_principals_are_nodes() {
    let authority = Authority::new();
    let mut cluster = Cluster::start_with(3, |id, node| with_certificate(node, &authority, id));
    assert_replicates(&mut cluster);

    // The same authority signs the certificates of clients.
    let client = with_certificate(Broker::builder(), &authority, 4)
        .set("cluster.principals", format!("{NODES};User:CN=node4"));
    let unlisted = "User:CN=node4 is not in cluster.principals";
    assert_stays_out(&mut cluster, client, "waiting for all voters", unlisted);
    assert_stays_out(&mut cluster, Broker::builder(), "waiting for all voters", "TLS failed");

    let mut anonymous = Connection::secure(cluster.cluster_address(1), &authority.client(None));
    let stream = anonymous.as_mut().unwrap().stream();
    assert!(stream.write_all(b"SPLWNODE\0\0\0\0").and_then(|()| stream.read(&mut [0])).is_err());
    await_log(cluster.broker(1), "peer sent no certificates");
}

#[test]
fn a_node_checks_whom_it_has_dialled() {
    let authority = Authority::new();
    let mut cluster = Cluster::plan(2);
    let mut node = |id| cluster.as_node(id, with_certificate(Broker::builder(), &authority, id));
    let elsewhere = authority.issue_with("/CN=node1", &EC_KEY, "subjectAltName=DNS:elsewhere");
    let _first = node(1).set("ssl.keystore.location", elsewhere.display()).spawn();
    await_log(&node(2).spawn(), "certificate not valid for name");

    let any_host = node(2).set("ssl.endpoint.identification.algorithm", "");
    let unlisted = any_host.set("cluster.principals", "User:CN=node2").spawn();
    await_log(&unlisted, "node 1: User:CN=node1 is not in cluster.principals");
}

#[test]
fn with_passwords_only_who_knows_one_is_a_node() {
    let authority = Authority::new();
    let users = "user_old=first user_new=second user_app=third";
    let mut cluster = Cluster::start_with(3, |id, node| {
        // As in the middle of a change of password.
        let own =
            if id == 2 { "username=new password=second" } else { "username=old password=first" };
        with_password(node, "SASL_SSL", &format!("{own} {users}"))
            .certified(&authority, "/CN=any")
            .set("cluster.principals", "User:old;User:new")
    });
    assert_replicates(&mut cluster);
    let outsider =
        |own| with_password(Broker::builder(), "SASL_SSL", own).certified(&authority, "/CN=any");
    let refused = "it refuses this username or password";
    let (guess, client) =
        (outsider("username=old password=guess"), outsider("username=app password=third"));
    assert_stays_out(&mut cluster, guess, refused, "the password of \"old\" is wrong");
    assert_stays_out(&mut cluster, client, refused, "the user is unknown");
}

#[test]
fn no_client_poses_as_a_follower() {
    let mut cluster = Cluster::start_with(3, |_, node| {
        with_password(node, "SASL_PLAINTEXT", "username=node password=hush")
            .set("broker.session.timeout.ms", "5min")
            .set("replica.lag.time.max.ms", "5min")
    });
    let topic = cluster.create_on("t", &[&[1, 2]], &[]);
    cluster.broker(2).pause();
    let mut client = cluster.connect(1);
    let produce = requests::produce(&topic, 0, records::batch(["uncommitted"]).to_bytes());
    let produced = client.ask(&ProduceRequest { acks: 1, ..produce }).topics.remove(0);
    assert_eq!(produced.partitions[0].error_code, ErrorCode::NONE);

    for (version, replica_epoch, offset) in
        [(12, -1, 0), (12, -1, 1), (17, 1, 1), (17, 2, 1), (17, 3, 1)]
    {
        let replica_state = ReplicaState { replica_id: 2, replica_epoch };
        let claim = FetchRequest {
            replica_id: 2,
            replica_state,
            ..requests::fetch(&topic, &[(0, offset)])
        };
        for fetched in
            client.call(version, &claim).unwrap().topics.into_iter().flat_map(|it| it.partitions)
        {
            assert!(fetched.records.is_none_or(|records| records.into_bytes().is_empty()));
        }
    }
    assert_eq!(client.offsets(&topic, 0), (0, 0));
    assert!(!crate::is_served(cluster.cluster_address(1), &Security::default()));
    cluster.broker(2).resume();
    cluster.produce(&topic, 0, &records::batch(["committed"]));
    assert_eq!(cluster.connect_leader(&topic, 0).offsets(&topic, 0), (0, 2));
}
