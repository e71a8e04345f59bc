//! Sends the requests, and waits for each as long as it has a right to take.

use std::any::Any;
use std::collections::{BTreeSet, VecDeque};
use std::io::{ErrorKind, Write};
use std::net::SocketAddr;
use std::time::Duration;

use fastrand::Rng;
use spliceway_protocol::client::ClientError;
use spliceway_protocol::frame::{self, RequestHeader};
use spliceway_protocol::messages::*;
use spliceway_protocol::sample::{Sample, Visitor};
use spliceway_protocol::{ApiKey, ErrorCode, Request};

use super::cast::{Cast, Role};
use super::values::Values;
use crate::harness::{Connection, PATIENCE};

/// How long a request that may wait for others gets, before its connection is dropped.
const GLANCE: Duration = Duration::from_millis(30);

/// Requests of one client in a row, which reach states that single ones rarely do.
const PLOTS: [&[ApiKey]; 5] = {
    use ApiKey::*;
    [
        &[JoinGroup, JoinGroup, SyncGroup, Heartbeat, OffsetCommit, DescribeGroups, JoinGroup],
        &[ConsumerGroupHeartbeat, ConsumerGroupHeartbeat, OffsetCommit, ConsumerGroupHeartbeat],
        &[InitProducerId, AddPartitionsToTxn, Produce, Produce, Fetch, EndTxn],
        &[InitProducerId, AddOffsetsToTxn, TxnOffsetCommit, OffsetFetch, EndTxn],
        &[IncrementalAlterConfigs, Produce, Produce, ListOffsets, Fetch],
    ]
};
const PLAYS_PER_ROUND: usize = 12;

/// After so many scenes, the cast is brought up to date.
const SCENES_PER_ACT: usize = 30;

/// If fewer APIs ever succeed, the requests are too wild to get past the first checks.
const MIN_SUCCEEDING_APIS: usize = 35;

/// A failure shows this many requests, since a broker may fail after it has answered.
const SHOWN_REQUESTS: usize = 8;

#[derive(Debug, Clone, Copy)]
pub enum Door {
    Client(SocketAddr),
    /// The cluster port of the node with this id.
    Node(i32, SocketAddr),
}

pub struct Storm {
    seed: u64,
    rng: Rng,
    cast: Cast,
    doors: Vec<(Door, Option<Connection>)>,
    succeeded: BTreeSet<ApiKey>,
    latest: VecDeque<String>,
}

impl Storm {
    /// The first door is a client's.
    pub fn new(seed: u64, doors: Vec<Door>) -> Self {
        let Door::Client(address) = doors[0] else { panic!("{doors:?}") };
        Self {
            seed,
            rng: Rng::with_seed(seed),
            cast: Cast::new(address),
            doors: doors.into_iter().map(|door| (door, None)).collect(),
            succeeded: BTreeSet::new(),
            latest: VecDeque::new(),
        }
    }

    /// Each round has every version of every API, and the plots, in an order of its own.
    pub fn rage(mut self, rounds: usize) {
        let mut sent = 0;
        for _ in 0..rounds {
            for act in self.scenes().chunks(SCENES_PER_ACT) {
                self.cast.refresh();
                for scene in act {
                    let door = self.rng.usize(..self.doors.len());
                    let mut role = self.cast.role(scene[0].0, &mut self.rng);
                    for &(api, version) in scene {
                        api.visit(Gust { storm: &mut self, door, role: &mut role, version });
                    }
                    sent += scene.len();
                }
            }
        }
        let never = Vec::from_iter(ApiKey::ALL.iter().filter(|it| !self.succeeded.contains(it)));
        println!("seed {}: {sent} requests; no success for {never:?}", self.seed);
        assert!(self.succeeded.len() >= MIN_SUCCEEDING_APIS);
    }

    fn scenes(&mut self) -> Vec<Vec<(ApiKey, i16)>> {
        let singles = |&api: &ApiKey| api.versions().map(move |version| vec![(api, version)]);
        let mut scenes: Vec<_> = ApiKey::ALL.iter().flat_map(singles).collect();
        for plot in PLOTS.repeat(PLAYS_PER_ROUND) {
            scenes.push(plot.iter().map(|&api| (api, self.rng.i16(api.versions()))).collect());
        }
        self.rng.shuffle(&mut scenes);
        scenes
    }

    fn open(&mut self, door: Door) -> Connection {
        match door {
            Door::Client(address) => Connection::open(address),
            Door::Node(node, address) => {
                let follower = self.rng.choice([1, 2, 3, 4, -1, i32::MIN, i32::MAX]).unwrap();
                open_as_node(address, node, follower, self.rng.choice([0, u32::MAX]).unwrap())
            }
        }
    }

    fn remember(&mut self, mut request: String) {
        request.truncate(request.floor_char_boundary(1500));
        self.latest.push_back(request);
        if self.latest.len() > SHOWN_REQUESTS {
            self.latest.pop_front();
        }
    }
}

impl Drop for Storm {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- the last requests of seed {} ---", self.seed);
            self.latest.iter().for_each(|request| eprintln!("{request}"));
        }
    }
}

/// One request.
struct Gust<'a> {
    storm: &'a mut Storm,
    door: usize,
    role: &'a mut Role,
    version: i16,
}

impl Visitor for Gust<'_> {
    type Output = ();

    fn visit<R: Request<Response: 'static> + Sample + 'static>(self) {
        let Self { storm, door: at, role, version } = self;
        let request = R::sample(&mut Values::new(storm.rng.fork(), &storm.cast, role));
        let door = storm.doors[at].0;
        storm.remember(format!("{door:?} v{version} {request:?}"));

        let mut connection = storm.doors[at].1.take().unwrap_or_else(|| storm.open(door));
        let Some(response) = exchange(&mut connection, version, &request) else { return };
        let header = RequestHeader::new::<R>(version, 0);
        if frame::encode_noting_error(&mut Vec::new(), header, &response).1 == ErrorCode::NONE {
            storm.succeeded.insert(R::KEY);
        }
        storm.cast.learn(role, &response);
        storm.doors[at].1 = (!is_throttled(&response)).then_some(connection);
    }
}

/// `None` if the connection is of no further use.
fn exchange<R: Request + 'static>(
    connection: &mut Connection,
    version: i16,
    request: &R,
) -> Option<R::Response> {
    let may_wait = may_wait(request);
    connection.stream().set_read_timeout(Some(if may_wait { GLANCE } else { PATIENCE })).unwrap();
    let answer = connection.send(version, request).and_then(|sent| {
        if (request as &dyn Any).downcast_ref().is_some_and(|it: &ProduceRequest| it.acks == 0) {
            return Ok(None);
        }
        connection.receive(sent).map(Some)
    });
    match answer {
        Ok(response) => response,
        Err(ClientError::Closed) => None,
        Err(ClientError::Io(error)) if may_wait && error.kind() == ErrorKind::WouldBlock => None,
        Err(error) => panic!("{:?} was neither answered nor refused: {error}", R::KEY),
    }
}

/// For records, or for the other members of a group.
fn may_wait(request: &dyn Any) -> bool {
    let is_long_poll = |fetch: &FetchRequest| fetch.max_wait_ms > 10 && fetch.min_bytes > 0;
    request.downcast_ref().is_some_and(is_long_poll)
        || request.is::<JoinGroupRequest>()
        || request.is::<SyncGroupRequest>()
}

/// The broker will not read from its connection for a while.
fn is_throttled(response: &dyn Any) -> bool {
    response.downcast_ref().is_some_and(|it: &ProduceResponse| it.throttle_time_ms > 0)
        || response.downcast_ref().is_some_and(|it: &FetchResponse| it.throttle_time_ms > 0)
}

/// Greets `node` as one shard of another does, after which they speak Kafka's protocol.
fn open_as_node(address: SocketAddr, node: i32, follower: i32, shard: u32) -> Connection {
    const OPENING: &[u8] = b"SPLWNODE\0\0\0\x02";
    const ANY_DIRECTORY: u8 = 0;
    const REPLICATION: u8 = 2;
    const WELCOME: [u8; 1] = [1];
    let purpose = [ANY_DIRECTORY, REPLICATION];
    let greeting =
        [&node.to_be_bytes()[..], &purpose, &follower.to_be_bytes(), &shard.to_be_bytes()].concat();
    let mut connection = Connection::open(address);
    let length = (greeting.len() as u32).to_be_bytes();
    connection.stream().write_all(&[OPENING, &length, &greeting].concat()).unwrap();
    assert_eq!(connection.receive_frame().unwrap()[..], WELCOME);
    connection
}
