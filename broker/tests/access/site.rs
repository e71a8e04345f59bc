//! Either broker with ACLs on. It trusts whoever comes by its plain listener, and users log in on
//! the other.

use std::cell::Cell;
use std::net::{Ipv4Addr, SocketAddr};

use spliceway_protocol::ErrorCode;
use spliceway_protocol::messages::{FindCoordinatorRequest, ScramCredentialUpsertion};
use spliceway_protocol::sasl::ScramHash;

use crate::harness::group_requests::find_coordinator;
use crate::harness::records::batch;
use crate::harness::security::login;
use crate::harness::{
    Broker, Connection, Group, Kafka, Topic, accepted, eventually_ok, free_ports, requests,
};
use crate::requests::{PASSWORD, credential, set_credentials, start_transactions};

const SETTINGS: [(&str, &str); 7] = [
    ("authorizer.class.name", "org.apache.kafka.metadata.authorizer.StandardAuthorizer"),
    ("super.users", "User:ANONYMOUS; User:root"),
    ("sasl.enabled.mechanisms", "SCRAM-SHA-256,SCRAM-SHA-512"),
    ("offsets.topic.num.partitions", "1"),
    ("transaction.state.log.num.partitions", "1"),
    ("group.initial.rebalance.delay.ms", "0"),
    ("connection.failed.authentication.delay.ms", "0"),
];

const PROTOCOLS: &str = "PLAINTEXT:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT";

pub struct Site {
    pub trusted: SocketAddr,
    pub guarded: SocketAddr,
    barriers: Cell<usize>,
}

impl Site {
    pub fn spliceway() -> (Broker, Self) {
        let builder = Broker::builder().listeners(&["PLAINTEXT", "SASL_PLAINTEXT"]);
        let broker = SETTINGS.iter().fold(builder, |it, (key, value)| it.set(key, value)).start();
        let site = Self {
            trusted: broker.address(),
            guarded: broker.listener("SASL_PLAINTEXT"),
            barriers: Cell::new(0),
        };
        (broker, site)
    }

    pub fn kafka() -> (Kafka, Self) {
        let [trusted, guarded, controller] =
            free_ports().map(|port| SocketAddr::from((Ipv4Addr::LOCALHOST, port)));
        let listeners =
            format!("PLAINTEXT://{trusted},SASL_PLAINTEXT://{guarded},CONTROLLER://{controller}");
        let jaas = "org.apache.kafka.common.security.scram.ScramLoginModule required;";
        let own = [
            ("listeners", &*listeners),
            ("listener.security.protocol.map", PROTOCOLS),
            ("controller.quorum.bootstrap.servers", &controller.to_string()),
            ("listener.name.sasl_plaintext.scram-sha-256.sasl.jaas.config", jaas),
            ("listener.name.sasl_plaintext.scram-sha-512.sasl.jaas.config", jaas),
        ];
        let kafka = Kafka::start(&[&SETTINGS[..], &own].concat());
        (kafka, Self { trusted, guarded, barriers: Cell::new(0) })
    }

    pub fn admin(&self) -> Connection {
        Connection::open(self.trusted)
    }

    pub fn add_users(&self, names: impl IntoIterator<Item: Into<String>>) {
        let same = credential("", ScramHash::Sha256);
        let each = names
            .into_iter()
            .map(|name| ScramCredentialUpsertion { name: name.into(), ..same.clone() });
        let altered = self.admin().ask(&set_credentials(each));
        assert!(altered.results.iter().all(|it| it.error_code == ErrorCode::NONE), "{altered:?}");
    }

    #[track_caller]
    pub fn log_in(&self, user: &str) -> Connection {
        log_in(self.guarded, "SCRAM-SHA-256", user, PASSWORD).expect("the user may log in")
    }

    /// For each name, a topic with a record, a group that has read it, and a transactional id.
    pub fn furnish(&self, names: &[impl AsRef<str>]) -> Vec<Topic> {
        let (mut admin, names) = (self.admin(), names.iter().map(AsRef::as_ref));
        admin
            .ask(&requests::create_topics(names.clone().map(|it| requests::creatable(it, 1, &[]))));
        let furnish = |name| {
            let (topic, group) = (admin.await_topic(name), Group::new(name, [self.trusted]));
            admin.produce(&topic, 0, &batch(["a"]));
            group.commit(&group.outsider(), &topic, &[1]);
            self.start_transactions(name);
            topic
        };
        names.map(furnish).collect()
    }

    /// Returns the id of the producer.
    pub fn start_transactions(&self, id: &str) -> i64 {
        let mut admin = self.admin();
        eventually_ok("the coordinator of transactions answers", || {
            admin.ask(&FindCoordinatorRequest { key_type: 1, ..find_coordinator(id) });
            let started = admin.ask(&start_transactions(id));
            accepted(started.error_code, started.producer_id)
        })
    }

    /// Waits until earlier changes are in force. Kafka answers before they are, but it applies them
    /// in order, and a second topic cannot share an update with what came before the first.
    pub fn settle(&self) {
        for _ in 0..2 {
            let name = format!("barrier-{}", self.barriers.replace(self.barriers.get() + 1));
            self.admin().create_topic(&name, 1, &[]);
        }
    }
}

pub fn log_in(
    address: SocketAddr,
    mechanism: &str,
    user: &str,
    password: &str,
) -> Option<Connection> {
    let mut connection = Connection::open(address);
    connection.log_in(&login(mechanism, user, password).login?).ok().map(|_| connection)
}
