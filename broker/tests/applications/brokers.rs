//! A cluster as a client sees it, whether it is Spliceway or Kafka.

use std::net::{SocketAddr, TcpStream};
use std::process::Command;

use spliceway_protocol::messages::ListOffsetsPartition;
use spliceway_protocol::{ErrorCode, Request};

use crate::app::App;
use crate::harness::{Connection, Group, Topic, accepted, eventually_ok, requests, run};

/// Of every topic that the tests create.
pub const PARTITIONS: i32 = 3;

#[derive(Debug, Clone, Copy)]
pub enum Isolation {
    Uncommitted = 0,
    Committed = 1,
}

/// Some of them may be down.
#[derive(Clone)]
pub struct Brokers(pub Vec<SocketAddr>);

impl Brokers {
    pub fn bootstrap(&self) -> String {
        self.0.iter().map(SocketAddr::to_string).collect::<Vec<_>>().join(",")
    }

    pub fn group(&self, id: &str) -> Group {
        Group::new(id, self.0.clone())
    }

    /// Asks each broker in turn, until `accept` takes an answer.
    #[track_caller]
    pub fn ask_until<R: Request, T>(
        &self,
        request: &R,
        accept: impl Fn(R::Response) -> Result<T, ErrorCode>,
    ) -> T {
        let running = |address: &&SocketAddr| TcpStream::connect(address).is_ok();
        let mut brokers = self.0.iter().filter(running).cycle();
        eventually_ok(&format!("{:?} succeeds", R::KEY), || {
            accept(Connection::open(*brokers.next().expect("a broker runs")).ask(request))
        })
    }

    /// With a replica on each broker.
    #[track_caller]
    pub fn create_topic(&self, name: &str, configs: &[(&str, &str)]) -> Topic {
        let mut topic = requests::creatable(name, PARTITIONS, configs);
        topic.replication_factor = self.0.len() as i16;
        self.ask_until(&requests::create_topics([topic]), |response| {
            accepted(response.topics[0].error_code, ())
        });
        self.topic(name)
    }

    #[track_caller]
    pub fn topic(&self, name: &str) -> Topic {
        self.ask_until(&requests::metadata(&[name]), |response| {
            let found = &response.topics[0];
            accepted(found.error_code, Topic { name: name.into(), id: found.topic_id })
        })
    }

    /// Each partition's offset for a constant of [`ListOffsetsPartition`].
    #[track_caller]
    pub fn offsets(&self, topic: &Topic, which: i64, isolation: Isolation) -> Vec<i64> {
        let offset = |partition| {
            let mut request = requests::list_offsets(topic, &[(partition, which)]);
            request.isolation_level = isolation as i8;
            self.ask_until(&request, |response| {
                let listed = &response.topics[0].partitions[0];
                accepted(listed.error_code, listed.offset)
            })
        };
        (0..PARTITIONS).map(offset).collect()
    }

    #[track_caller]
    pub fn ends(&self, topic: &Topic) -> Vec<i64> {
        self.offsets(topic, ListOffsetsPartition::LATEST, Isolation::Uncommitted)
    }

    #[track_caller]
    pub fn has_open_transaction(&self, topic: &Topic) -> bool {
        self.offsets(topic, ListOffsetsPartition::LATEST, Isolation::Committed) != self.ends(topic)
    }

    /// Prints the key and value of each record.
    pub fn kcat(&self, isolation: Isolation) -> Command {
        let level = format!("isolation.level=read_{isolation:?}").to_lowercase();
        let mut kcat = Command::new("kcat");
        kcat.args(["-b", &self.bootstrap(), "-u", "-E", "-q", "-f", "%k %s\\n", "-X", &level]);
        kcat.args(["-X", "fetch.wait.max.ms=100", "-X", "reconnect.backoff.max.ms=500"]);
        kcat
    }

    /// A reader that prints a topic's committed records as they come.
    pub fn follow(&self, topic: &Topic) -> App {
        let mut kcat = self.kcat(Isolation::Committed);
        App::spawn(&format!("{}-reader", topic.name), kcat.args(["-C", "-t", &topic.name]))
    }

    /// The key and value of each record, once every transaction has ended.
    #[track_caller]
    pub fn read(&self, topic: &Topic, isolation: Isolation) -> Vec<String> {
        crate::work_until("no transaction is open", || !self.has_open_transaction(topic));
        let output = run(self.kcat(isolation).args(["-C", "-e", "-t", &topic.name]));
        output.lines().map(String::from).collect()
    }
}
