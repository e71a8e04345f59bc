//! Fetch requests without a session.

use std::time::{Duration, Instant};

use spliceway_protocol::batch::Codec;
use spliceway_protocol::client::Sent;
use spliceway_protocol::messages::FetchRequest;

use super::{batch, sized, unknown_topic, with};
use crate::harness::PATIENCE;
use crate::harness::requests::{self, fetch};
use crate::session::Session;

scenarios![every_version, positions, limits, long_polls, wake_ups, epochs, replicas];

/// A fetch that is not expected to use up its wait gets this long.
const LONG_WAIT: Duration = Duration::from_secs(20);
const SHORT_WAIT: Duration = Duration::from_millis(100);

fn waiting(request: FetchRequest, min_bytes: i32, wait: Duration) -> FetchRequest {
    FetchRequest { min_bytes, max_wait_ms: wait.as_millis() as i32, ..request }
}

/// Sends a fetch that should wait, and records whether it does.
pub fn park(s: &mut Session<'_>, step: &str, request: FetchRequest, min_bytes: i32) -> Parked {
    let since = Instant::now();
    let sent = s.send(&waiting(request, min_bytes, LONG_WAIT));
    note_silence(s, step);
    Parked { sent, since }
}

fn note_silence(s: &mut Session<'_>, step: &str) {
    let stream = s.connection.stream();
    stream.set_read_timeout(Some(SHORT_WAIT)).unwrap();
    let silent = stream.peek(&mut [0]).is_err();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    s.note(format!("{step}, waits"), silent);
}

pub struct Parked {
    sent: Sent<FetchRequest>,
    since: Instant,
}

impl Parked {
    pub fn finish(self, s: &mut Session<'_>, step: &str) {
        s.receive(step, self.sent);
        s.note(format!("{step}, timed out"), self.since.elapsed() >= LONG_WAIT);
    }
}

fn every_version(s: &mut Session<'_>) {
    let topic = s.topic("t", 3, &[]);
    s.fill(&topic, 0, [batch(2), batch(1)]);
    let mut request = fetch(&topic, &[(0, 0), (1, 0), (2, 5), (3, 0), (-1, 0)]);
    request.topics.extend(fetch(&unknown_topic(), &[(0, 0)]).topics);
    s.ask_at_every_version("uncommitted", &request);
    s.ask_at_every_version("committed", &with(request, |r| r.isolation_level = 1));
}

fn positions(s: &mut Session<'_>) {
    let topic = s.topic("t", 1, &[]);
    s.fill(&topic, 0, [batch(3), batch(3), batch(3)]);
    for state in ["whole", "trimmed"] {
        for offset in [i64::MIN, -2, -1, 0, 2, 3, 4, 8, 9, 10, i64::MAX] {
            s.ask(format!("{state}, at {offset}"), &fetch(&topic, &[(0, offset)]));
        }
        s.connection.ask(&requests::delete_records(&topic, 0, 4));
    }
    s.ask("a partition twice", &fetch(&topic, &[(0, 4), (0, 8)]));
    s.ask("no partitions", &fetch(&topic, &[]));
    s.ask("no topics", &FetchRequest::default());
    s.ask("from a rack", &with(fetch(&topic, &[(0, 8)]), |r| r.rack_id = "east".into()));
    s.ask("an unknown isolation level", &with(fetch(&topic, &[(0, 8)]), |r| r.isolation_level = 2));
}

fn limits(s: &mut Session<'_>) {
    let topic = s.topic("t", 4, &[]);
    let large = sized(100_000, Codec::None);
    let size = large.header.size() as i32;
    for partition in [1, 2] {
        s.fill(&topic, partition, vec![large.clone(); 3]);
    }
    s.fill(&topic, 3, [batch(1)]);
    let limited = |order: &[i32], max_bytes, partition_max_bytes| {
        let mut request = fetch(&topic, &order.iter().map(|&p| (p, 0)).collect::<Vec<_>>());
        request.topics[0]
            .partitions
            .iter_mut()
            .for_each(|p| p.partition_max_bytes = partition_max_bytes);
        FetchRequest { max_bytes, ..request }
    };
    for (step, total, each) in [
        ("both limits below a batch", 1024, 1024),
        ("limits of zero", 0, 0),
        ("negative limits", -1, -1),
        ("a total below a batch", 1024, i32::MAX),
        ("a share below a batch", i32::MAX, 1024),
        ("a share of one batch", i32::MAX, size),
        ("a share just short of two", i32::MAX, 2 * size - 1),
        ("a share of two", i32::MAX, 2 * size),
        ("a total of four", 4 * size, i32::MAX),
    ] {
        s.ask(step, &limited(&[0, 1, 2, 3], total, each));
        s.ask(format!("{step}, backwards"), &limited(&[3, 2, 1, 0], total, each));
    }
}

fn long_polls(s: &mut Session<'_>) {
    let topic = s.topic("t", 2, &[]);
    s.fill(&topic, 0, [batch(1)]);
    let size = batch(1).header.size() as i32;
    for (step, positions, min_bytes, wait) in [
        ("at the end", &[(0, 1)][..], 1, SHORT_WAIT),
        ("with too little", &[(0, 0), (1, 0)], size + 1, SHORT_WAIT),
        ("with just enough", &[(0, 0), (1, 0)], size, LONG_WAIT),
        ("for nothing", &[(0, 1)], 0, LONG_WAIT),
        ("for less than nothing", &[(0, 1)], -1, LONG_WAIT),
        ("beside an unknown partition", &[(9, 0)], 1, LONG_WAIT),
        ("beside an offset out of range", &[(0, 1), (1, 5)], 1, LONG_WAIT),
        ("on no partitions", &[], 1, LONG_WAIT),
    ] {
        let since = Instant::now();
        s.ask(step, &waiting(fetch(&topic, positions), min_bytes, wait));
        // Kafka's timer counts whole milliseconds.
        s.note(format!("{step}, timed out"), since.elapsed() + Duration::from_millis(2) >= wait);
    }
    s.ask(
        "a negative wait",
        &with(fetch(&topic, &[(0, 1)]), |r| (r.min_bytes, r.max_wait_ms) = (1, -1)),
    );
}

fn wake_ups(s: &mut Session<'_>) {
    let topic = s.topic("t", 3, &[]);
    let mut other = s.connect();
    let size = batch(1).header.size() as i32;
    s.fill(&topic, 0, [batch(1)]);

    let parked = park(s, "a write", fetch(&topic, &[(0, 1), (1, 0), (2, 0)]), 1);
    other.produce(&topic, 2, &batch(1));
    parked.finish(s, "a write");

    let parked = park(s, "two writes", fetch(&topic, &[(0, 1), (1, 0)]), 2 * size);
    other.produce(&topic, 0, &batch(1));
    note_silence(s, "one of two writes");
    other.produce(&topic, 1, &batch(1));
    parked.finish(s, "two writes");

    let parked = park(s, "deletion", fetch(&topic, &[(0, 2)]), 1);
    other.delete_topic(&topic);
    // Which error it gets depends on how far the deletion has come.
    let answer = s.connection.receive(parked.sent).unwrap();
    s.note("deletion, fails", answer.topics[0].partitions[0].error_code.is_error());
    s.note("deletion, timed out", parked.since.elapsed() >= LONG_WAIT);
}

fn epochs(s: &mut Session<'_>) {
    let topic = s.topic("t", 2, &[]);
    s.fill(&topic, 0, [batch(3)]);
    for epoch in [-2, 0, 1] {
        let request = with(fetch(&topic, &[(0, 0)]), |r| {
            r.topics[0].partitions[0].current_leader_epoch = epoch
        });
        for version in [9, 12, 18] {
            s.ask_at(version, format!("the leader's is {epoch} v{version}"), &request);
        }
    }
    for (partition, offset, epoch) in
        [(0, 2, 0), (0, 3, 0), (0, 4, 0), (0, 3, 1), (1, 0, 0), (1, 1, 0)]
    {
        let mut request = fetch(&topic, &[(partition, offset)]);
        request.topics[0].partitions[0].last_fetched_epoch = epoch;
        s.ask(format!("partition {partition} at {offset} after epoch {epoch}"), &request);
    }
}

fn replicas(s: &mut Session<'_>) {
    let topic = s.topic("t", 1, &[]);
    s.fill(&topic, 0, [batch(1)]);
    for replica_id in [-2, 1, 2] {
        let mut request = FetchRequest { replica_id, ..fetch(&topic, &[(0, 0)]) };
        request.replica_state.replica_id = replica_id;
        for version in [14, 18] {
            s.ask_at(version, format!("as replica {replica_id} v{version}"), &request);
        }
    }
}
