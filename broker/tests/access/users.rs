//! The first user, and how users, ACLs and quotas last.

use std::fs;
use std::net::SocketAddr;
use std::process::Command;

use spliceway_protocol::ErrorCode;
use spliceway_protocol::messages::*;
use spliceway_protocol::sasl::ScramHash;
use tempfile::{NamedTempFile, TempDir};

use crate::harness::records::{batch, noise};
use crate::harness::{
    Broker, BrokerBuilder, Cluster, Connection, Topic, assert_shows, eventually, eventually_ok,
    repository, requests, run,
};
use crate::requests::*;
use crate::site::log_in;

const FIRST_PASSWORD: &str = "first = secret";

fn users_file(names: &[&str]) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, String::from_iter(names.iter().map(|it| format!("{it}={FIRST_PASSWORD}\n"))))
        .unwrap();
    file
}

/// Nobody gets in without a password.
fn locked(builder: BrokerBuilder, users: &NamedTempFile) -> BrokerBuilder {
    builder
        .listeners(&["SASL_PLAINTEXT"])
        .set("authorizer.class.name", "standard")
        .set("super.users", "User:admin")
        .set("initial.users.file", users.path().display())
}

fn first_login(address: SocketAddr, user: &str) -> Option<Connection> {
    log_in(address, "SCRAM-SHA-512", user, FIRST_PASSWORD)
}

#[test]
fn a_name_in_the_file_of_first_users_counts_once() {
    let file = users_file(&["admin", "leaver"]);
    let mut broker = locked(Broker::builder(), &file).start();
    assert!(log_in(broker.address(), "SCRAM-SHA-256", "admin", FIRST_PASSWORD).is_some());
    let mut admin = first_login(broker.address(), "admin").unwrap();
    admin.ask(&set_credentials([credential("admin", ScramHash::Sha512)]));
    (1..=2).for_each(|mechanism| _ = admin.ask(&delete_credential("leaver", mechanism)));
    let settings = DescribeConfigsResource {
        resource_type: ResourceType::BROKER,
        resource_name: "1".into(),
        configuration_keys: None,
    };
    let described =
        admin.ask(&DescribeConfigsRequest { resources: vec![settings], ..Default::default() });
    let stored = fs::read(broker.data_dir().join("__metadata/quorum.log")).unwrap();
    for text in [format!("{described:?}"), broker.log(), String::from_utf8_lossy(&stored).into()] {
        assert!(
            text.contains("admin") && !text.contains(FIRST_PASSWORD) && !text.contains(PASSWORD)
        );
    }

    fs::copy(users_file(&["admin", "leaver", "rescuer"]), &file).unwrap();
    broker.kill();
    broker.restart();
    let works = |user| first_login(broker.address(), user).is_some();
    assert_eq!(["admin", "leaver", "rescuer"].map(works), [false, false, true]);

    drop(file);
    broker.terminate();
    broker.restart();
    assert!(log_in(broker.address(), "SCRAM-SHA-512", "admin", PASSWORD).is_some());
}

#[test]
fn settings_that_would_lock_everyone_out_stop_the_start() {
    let refusal = |builder: BrokerBuilder| builder.try_start().err().expect("it is refused").stderr;
    let missing = refusal(Broker::builder().set("initial.users.file", "/no/such/file"));
    assert!(missing.contains("cannot use initial.users.file /no/such/file"), "{missing}");
    for list in ["admin", "User:a,User:b"] {
        let malformed = refusal(Broker::builder().set("super.users", list));
        assert!(malformed.contains("User:NAME for each, with semicolons"), "{malformed}");
    }
    assert!(
        refusal(Broker::builder().set("authorizer.class.name", "com.example.Own"))
            .contains("StandardAuthorizer")
    );
}

/// The plain listener, on which nobody has rights, is for the harness to see who has joined.
fn locked_cluster(users: &NamedTempFile) -> Cluster {
    let protocols = "PLAINTEXT:PLAINTEXT,USERS:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT";
    Cluster::start_with(3, |_, builder| {
        let builder = locked(builder, users).listeners(&["PLAINTEXT", "USERS"]);
        builder.set("listener.security.protocol.map", protocols)
    })
}

#[test]
fn every_node_of_a_cluster_knows_the_users_and_enforces_their_acls_and_quotas() {
    let file = users_file(&["admin"]);
    let mut cluster = locked_cluster(&file);
    let mut admins =
        [1, 2, 3].map(|id| first_login(cluster.broker(id).listener("USERS"), "admin").unwrap());
    let all_replicas = [("min.insync.replicas", "3")];
    let orders =
        CreatableTopic { replication_factor: 3, ..requests::creatable("orders", 1, &all_replicas) };
    let created = admins[0].ask(&requests::create_topics([orders])).topics.remove(0);
    let topic = Topic { name: created.name, id: created.topic_id };
    admins[0].ask(&set_credentials([credential("app", ScramHash::Sha256)]));
    add_acls(&mut admins[1], ["ALLOW User:app * WRITE TOPIC LITERAL orders"]);
    // Followers need no ACL, and this default does not bind them.
    set_quota(&mut admins[2], "user", CONSUME_RATE, Some(1.0));
    set_quota(&mut admins[2], "user=app", PRODUCE_RATE, Some(1000.0));

    cluster.broker(2).kill();
    cluster.restart(&[2]);
    let addresses = [1, 2, 3].map(|id| cluster.broker(id).listener("USERS"));
    let app = |at| {
        eventually_ok("it is known", || log_in(at, "SCRAM-SHA-256", "app", PASSWORD).ok_or(at))
    };
    let write = requests::produce(&topic, 0, batch([noise(1, 20_000)]).to_bytes());
    eventually("the leader throttles a write that every replica has", || {
        addresses.iter().map(|at| app(*at).ask(&write)).any(|answer| {
            !answer.topics[0].partitions[0].error_code.is_error() && answer.throttle_time_ms > 0
        })
    });
    for at in addresses {
        assert_eq!(app(at).fetch(&topic, 0, 0).err(), Some(ErrorCode::TOPIC_AUTHORIZATION_FAILED));
    }
}

/// The files are those of a release that knew no users, cut down to what matters.
#[test]
fn a_data_directory_of_format_1_opens_and_can_be_locked_down() {
    let (scratch, file) = (TempDir::new().unwrap(), users_file(&["admin"]));
    let data = scratch.path().join("data");
    run(Command::new("cp").arg("-r").arg(repository("broker/tests/access/format_1")).arg(&data));
    let mut broker = locked(Broker::builder().data_dir(data), &file).start();
    let mut admin = first_login(broker.address(), "admin").unwrap();
    add_acls(&mut admin, ["ALLOW User:app * READ TOPIC LITERAL orders"]);

    broker.kill();
    broker.restart();
    let mut admin = first_login(broker.address(), "admin").unwrap();
    let topic = admin.await_topic("orders");
    assert_eq!(admin.fetch_all(&topic, 0)[0].value.as_deref(), Some(&b"kept"[..]));
    assert_eq!(admin.ask(&AclFilter::default()).resources[0].resource_name, "orders");
}

#[test]
fn half_of_an_authorisers_settings_earns_a_warning() {
    let useless = Broker::builder().set("super.users", "User:admin").start();
    assert_shows(&useless.log(), &["every caller may do everything until authorizer.class.name"]);
    let closed = Broker::builder().set("authorizer.class.name", "standard").start();
    assert_shows(&closed.log(), &["nobody may create one until super.users is set"]);
}
