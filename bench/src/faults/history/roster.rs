//! The topics, the clients, and the orders that each client is started with.

use std::collections::BTreeMap;
use std::fmt;
use std::net::SocketAddr;

use serde::Serialize;

use super::event::{AUDITOR, Cleanup, Process};

type Settings = &'static [(&'static str, &'static str)];

/// Short waits for clients that have gone, and nothing that a jump of the clock would expire.
pub const BROKER_SETTINGS: Settings = &[
    ("group.min.session.timeout.ms", "1000"),
    ("group.consumer.session.timeout.ms", "4000"),
    ("group.consumer.heartbeat.interval.ms", "500"),
    ("group.consumer.assignment.interval.ms", "0"),
    ("transaction.abort.timed.out.transaction.cleanup.interval.ms", "500"),
    ("offsets.topic.num.partitions", "3"),
    ("offsets.topic.segment.bytes", "1048576"),
    ("transaction.state.log.num.partitions", "3"),
    ("transaction.state.log.segment.bytes", "1048576"),
    ("log.retention.check.interval.ms", "1000"),
    ("log.cleaner.backoff.ms", "2000"),
];

pub struct Topic {
    pub name: &'static str,
    pub partitions: i32,
    pub settings: Settings,
    pub(super) cleanup: Cleanup,
}

const FOR_GOOD: Settings = &[("retention.ms", "-1"), ("segment.bytes", "262144")];

const KEPT: Topic =
    Topic { name: "kept", partitions: 4, settings: FOR_GOOD, cleanup: Cleanup::Keep };

const COPIES: Topic =
    Topic { name: "copies", partitions: 2, settings: FOR_GOOD, cleanup: Cleanup::Keep };

const EXPIRING: Topic = Topic {
    name: "expiring",
    partitions: 2,
    settings: &[("retention.ms", "-1"), ("retention.bytes", "65536"), ("segment.bytes", "8192")],
    // No batch takes 200 bytes a record, so more than 320 offsets stay. Those that are not yet
    // acknowledged are among them, and the checker cannot count these.
    cleanup: Cleanup::Expire(200),
};

const COMPACTED: Topic = Topic {
    name: "compacted",
    partitions: 2,
    settings: &[
        ("cleanup.policy", "compact"),
        ("segment.bytes", "8192"),
        ("min.cleanable.dirty.ratio", "0.05"),
    ],
    cleanup: Cleanup::Compact,
};

pub const TOPICS: &[Topic] = &[KEPT, EXPIRING, COMPACTED, COPIES];

/// A partition, with the offset at which a reader of it starts.
#[derive(Clone, Copy, Serialize)]
pub struct Partition {
    topic: &'static str,
    partition: i32,
    pub offset: i64,
}

impl fmt::Display for Partition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.topic, self.partition)
    }
}

impl Topic {
    pub(super) fn each_partition(&self) -> impl Iterator<Item = Partition> {
        (0..self.partitions).map(|partition| Partition { topic: self.name, partition, offset: 0 })
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Library {
    FranzGo,
    Librdkafka,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// An idempotent producer.
    Writer,
    /// Writes a few records in each transaction, and aborts one in four.
    Transactor,
    /// Writes a record for each that it reads in a group, with its offsets in the transaction.
    Copier,
    /// Reads in a group, and commits and fetches its offsets.
    Member,
    /// Reads all partitions, with `read_committed` as every role does.
    Reader,
    /// Reads all records and offsets, once no transaction is open, and ends.
    Auditor,
}

#[derive(Clone, Serialize)]
pub struct Client {
    #[serde(skip)]
    pub library: Library,
    pub role: Role,
    /// Also its transactional id.
    pub name: String,
    /// Also its audience. A client that joins no group has one to itself.
    pub group: String,
    protocol: &'static str,
    pub reads: Vec<Partition>,
    pub writes: Vec<Partition>,
    /// The offsets to fetch, by group.
    offsets: BTreeMap<String, Vec<Partition>>,
}

impl Client {
    fn new(library: Library, role: Role, name: String) -> Self {
        let (reads, writes): (&[Topic], &[Topic]) = match role {
            Role::Writer | Role::Transactor => (&[], &[KEPT, EXPIRING, COMPACTED]),
            Role::Copier => (&[KEPT], &[COPIES]),
            Role::Member => (&[KEPT], &[]),
            Role::Reader | Role::Auditor => (TOPICS, &[]),
        };
        let [reads, writes] =
            [reads, writes].map(|topics| topics.iter().flat_map(Topic::each_partition).collect());
        let (group, offsets) = (name.clone(), BTreeMap::new());
        Self { library, role, name, group, protocol: "classic", reads, writes, offsets }
    }

    fn within(self, group: &str, protocol: &'static str) -> Self {
        Self { group: group.into(), protocol, ..self }
    }

    pub fn auditor(of: &[Self]) -> Self {
        let members = of.iter().filter(|it| matches!(it.role, Role::Copier | Role::Member));
        let offsets = members.map(|it| (it.group.clone(), it.reads.clone())).collect();
        Self { offsets, ..Self::new(Library::FranzGo, Role::Auditor, AUDITOR.into()) }
    }

    /// What its audience has to receive. The copies are the evidence of what a copier received.
    pub fn follows(&self) -> &[Partition] {
        if matches!(self.role, Role::Member | Role::Reader) { &self.reads } else { &[] }
    }
}

/// Each role on each library. The two libraries meet in every group.
pub fn clients(seed: u64) -> Vec<Client> {
    let copying = if seed.is_multiple_of(2) { "classic" } else { "consumer" };
    let on = |(library, prefix)| {
        let client = |role, name| Client::new(library, role, format!("{prefix}-{name}"));
        [
            client(Role::Writer, "writer"),
            client(Role::Transactor, "transactor"),
            client(Role::Copier, "copier").within("copiers", copying),
            client(Role::Member, "classic-member").within("classic-group", "classic"),
            client(Role::Member, "consumer-member").within("consumer-group", "consumer"),
            client(Role::Reader, "reader"),
        ]
    };
    [(Library::FranzGo, "franz"), (Library::Librdkafka, "rdkafka")]
        .into_iter()
        .flat_map(on)
        .collect()
}

/// A client program's one argument, as JSON. Each line of its input asks for a surge of writes,
/// and the end of its input asks it to stop.
#[derive(Serialize)]
pub struct Orders<'a> {
    pub process: Process,
    pub seed: u32,
    pub bootstrap: &'a [SocketAddr],
    #[serde(flatten)]
    pub client: &'a Client,
}
