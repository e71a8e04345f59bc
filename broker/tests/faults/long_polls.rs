//! Fetches that wait.

use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{self, Resource, Rlimit};
use spliceway_protocol::ErrorCode;
use spliceway_protocol::client::Sent;
use spliceway_protocol::messages::{FetchRequest, FetchedPartition};

use crate::consumer::batches_of;
use crate::harness::{Broker, Connection, SHARD_COUNTS, Topic, eventually, records, requests};
use crate::raw::{is_silent, newest};

/// Longer than any test waits, so only an event can end such a poll.
const FOREVER: Duration = Duration::from_secs(3600);

struct Poll {
    connection: Connection,
    sent: Sent<FetchRequest>,
}

impl Poll {
    fn start(broker: &Broker, topic: &Topic, partitions: &[i32], min: i32, wait: Duration) -> Self {
        let positions: Vec<_> = partitions.iter().map(|&partition| (partition, 0)).collect();
        let mut request = requests::fetch(topic, &positions);
        (request.min_bytes, request.max_wait_ms) = (min, wait.as_millis() as i32);
        let mut connection = broker.connect();
        // Once this is answered a shard has the connection, and takes up the poll at once.
        connection.ask(&requests::metadata(&[]));
        let sent = connection.send(newest(&request), &request).unwrap();
        Self { connection, sent }
    }

    fn is_waiting(&mut self) -> bool {
        is_silent(self.connection.stream())
    }

    #[track_caller]
    fn answer(mut self) -> Vec<FetchedPartition> {
        self.connection.receive(self.sent).unwrap().topics.remove(0).partitions
    }

    #[track_caller]
    fn batches(self) -> usize {
        self.answer().iter().flat_map(batches_of).count()
    }
}

#[test]
fn an_append_wakes_the_polls_of_every_shard() {
    for shards in SHARD_COUNTS {
        let broker = Broker::builder().shards(shards).start();
        let mut connection = broker.connect();
        let topic = connection.create_topic("woken", 8, &[]);
        for partition in 0..8 {
            let start = |_| Poll::start(&broker, &topic, &[partition], 1, FOREVER);
            let mut polls: Vec<_> = (0..shards).map(start).collect();
            assert!(polls.iter_mut().all(Poll::is_waiting));
            connection.produce(&topic, partition, &records::batch(["news"]));
            polls.into_iter().for_each(|poll| assert_eq!(poll.batches(), 1));
        }
    }
}

#[test]
fn a_poll_that_races_an_append_is_never_answered_empty() {
    let broker = Broker::start();
    let (mut producer, mut consumer) = (broker.connect(), broker.connect());
    let topic = producer.create_topic("raced", 2, &[]);
    for (offset, partition) in (0..1000).flat_map(|offset| [(offset, 0), (offset, 1)]) {
        let mut request = requests::fetch(&topic, &[(partition, offset)]);
        (request.min_bytes, request.max_wait_ms) = (1, FOREVER.as_millis() as i32);
        let sent = consumer.send(newest(&request), &request).unwrap();
        producer.produce(&topic, partition, &records::batch(["news"]));
        assert_eq!(batches_of(&consumer.receive(sent).unwrap().topics[0].partitions[0]).len(), 1);
    }
}

#[test]
fn min_bytes_are_counted_over_all_partitions() {
    let broker = Broker::builder().shards(3).start();
    let mut connection = broker.connect();
    let topic = connection.create_topic("enough", 3, &[]);
    let batch = records::batch([[7; 1000]]);
    connection.produce(&topic, 0, &batch);
    let mut poll =
        Poll::start(&broker, &topic, &[0, 1, 2], 6 * batch.header.size() as i32, FOREVER);
    for partition in [1, 2, 0, 1, 2] {
        assert!(poll.is_waiting());
        connection.produce(&topic, partition, &batch);
    }
    assert_eq!(poll.batches(), 6);
}

#[test]
fn max_wait_ends_a_poll_with_what_there_is() {
    let broker = Broker::start();
    let topic = broker.connect().create_topic("scarce", 1, &[]);
    broker.connect().produce(&topic, 0, &records::batch(["little"]));
    let (started, wait) = (Instant::now(), Duration::from_millis(300));
    assert_eq!(Poll::start(&broker, &topic, &[0], 1 << 20, wait).batches(), 1);
    assert!(started.elapsed() >= wait);
}

/// The executor keeps a few timers in a list, and many in a wheel of several levels.
#[test]
fn hundreds_of_polls_each_wait_their_own_time() {
    let maximum = process::getrlimit(Resource::Nofile).maximum;
    process::setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();
    let broker = Broker::builder().shards(1).start();
    let topic = broker.connect().create_topic("crowded", 2, &[]);
    let endless: Vec<_> =
        (0..300).map(|_| Poll::start(&broker, &topic, &[1], 1, FOREVER)).collect();

    let mut random = fastrand::Rng::with_seed(1);
    thread::scope(|scope| {
        for _ in 0..400 {
            let (started, wait) = (Instant::now(), Duration::from_millis(random.u64(1..5000)));
            let poll = Poll::start(&broker, &topic, &[0], 1, wait);
            scope.spawn(move || {
                assert_eq!(poll.batches(), 0);
                assert!(started.elapsed() >= wait, "{:?} of {wait:?}", started.elapsed());
            });
        }
    });
    broker.connect().produce(&topic, 1, &records::batch(["at last"]));
    endless.into_iter().for_each(|poll| assert_eq!(poll.batches(), 1));
}

#[test]
fn deleting_the_topic_ends_its_polls() {
    let broker = Broker::start();
    let topic = broker.connect().create_topic("doomed", 2, &[]);
    let polls = [0, 0, 1, 1].map(|index| Poll::start(&broker, &topic, &[index], 1, FOREVER));
    broker.connect().delete_topic(&topic);
    for poll in polls {
        let code = poll.answer()[0].error_code;
        let retriable = [ErrorCode::UNKNOWN_TOPIC_ID, ErrorCode::NOT_LEADER_OR_FOLLOWER];
        assert!(retriable.contains(&code), "{code}");
    }
}

#[test]
fn a_poll_ends_with_its_client_and_does_not_delay_a_stop() {
    let mut broker = Broker::start();
    let sockets = broker.descriptors("socket:");
    let topic = broker.connect().create_topic("left", 1, &[]);
    drop(Poll::start(&broker, &topic, &[0], 1, FOREVER));
    eventually("the socket is closed", || broker.descriptors("socket:") == sockets);

    let mut poll = Poll::start(&broker, &topic, &[0], 1, FOREVER);
    broker.terminate();
    assert!(!poll.is_waiting());
}
