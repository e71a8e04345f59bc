//! Topics, groups, producers, transactions and connections come and go on three nodes, and must
//! leave nothing behind.

use std::fs;
use std::io::Write;
use std::thread;
use std::time::{Duration, Instant};

use spliceway_protocol::messages::*;

use super::{abrupt, acl, measured, with_acls};
use crate::harness::group_requests;
use crate::harness::transactor::{self, GENERATIONS, Transactor};
use crate::harness::{
    Broker, BrokerBuilder, Cluster, Connection, Group, Topic, accepted, entries, eventually,
    eventually_ok, records, requests, web,
};
use crate::raw::{await_answer, encode, narrow_client};

const NODES: [i32; 3] = [1, 2, 3];
const ROUND: Duration = Duration::from_millis(400);
const ROUNDS_IN_A_TEST: usize = 8;
const SAMPLE_INTERVAL: Duration = Duration::from_secs(2);

/// Whatever is abandoned expires within about a minute, and logs stay short.
const SETTINGS: [(&str, &str); 19] = [
    ("metrics.listen", "127.0.0.1:0"),
    ("broker.session.timeout.ms", "30s"),
    ("group.min.session.timeout.ms", "1s"),
    ("group.consumer.session.timeout.ms", "10s"),
    ("offsets.retention.minutes", "1"),
    ("offsets.retention.check.interval.ms", "5s"),
    ("offsets.topic.num.partitions", "3"),
    ("offsets.topic.segment.bytes", "1MiB"),
    ("transaction.state.log.num.partitions", "3"),
    ("transaction.state.log.segment.bytes", "1MiB"),
    ("transactional.id.expiration.ms", "60s"),
    ("transaction.remove.expired.transaction.cleanup.interval.ms", "5s"),
    ("producer.id.expiration.ms", "60s"),
    ("log.cleaner.delete.retention.ms", "60s"),
    ("log.retention.check.interval.ms", "5s"),
    ("log.retention.bytes", "4MiB"),
    ("log.segment.bytes", "1MiB"),
    ("socket.send.buffer.bytes", "64KiB"),
    ("log.level", "warn"),
];

/// What is sampled, and by how much it may rise if that is more than a tenth.
struct Gauge {
    name: &'static str,
    slack: usize,
    read: fn(&Broker) -> usize,
}

const GAUGES: [Gauge; 4] = [
    Gauge { name: "Memory, KiB", slack: 2048, read: |it| it.memory_bytes("RssAnon") >> 10 },
    Gauge { name: "Descriptors", slack: 8, read: |it| it.descriptors("") },
    Gauge { name: "Maps", slack: 16, read: maps },
    Gauge { name: "Threads", slack: 4, read: |it| entries(&it.proc_dir().join("task")).len() },
];

fn maps(broker: &Broker) -> usize {
    fs::read_to_string(broker.proc_dir().join("maps")).unwrap().lines().count()
}

/// The median of each fifth of a run. The first is its warm-up.
fn fifths(samples: &[usize]) -> [usize; 5] {
    std::array::from_fn(|at| {
        let mut part = samples[at * samples.len() / 5..(at + 1) * samples.len() / 5].to_vec();
        part.sort_unstable();
        part[part.len() / 2]
    })
}

fn is_flat([_, early, later @ ..]: [usize; 5], slack: usize) -> bool {
    later.iter().all(|&level| level <= early + slack.max(early / 10))
}

#[test]
fn a_slow_leak_is_told_from_a_warm_up_and_from_spikes() {
    let judge =
        |level: fn(usize) -> usize| is_flat(fifths(&Vec::from_iter((0..500).map(level))), 8);
    assert!(judge(|at| at.min(90) + if at % 7 == 0 { 1000 } else { 0 }));
    assert!(!judge(|at| 100 + at / 20));
}

struct Churn {
    cluster: Cluster,
    /// Outlives the others, so that what its partition remembers must expire.
    lasting: Topic,
}

impl Churn {
    fn start() -> Self {
        let configure = |node: BrokerBuilder, (key, value): &(&str, &str)| node.set(key, value);
        let node = |_, node| SETTINGS.iter().fold(with_acls(measured(node)), configure);
        let cluster = Cluster::start_with(NODES.len() as i32, node);
        Self { lasting: cluster.create_topic("lasting", 1, 3, &[]), cluster }
    }

    /// In every second round the clients vanish, where they would otherwise clean up.
    fn round(&mut self, number: usize) {
        let (name, is_tidy) = (format!("round-{number}"), number.is_multiple_of(2));
        let node = eventually_ok("the id has a coordinator", || {
            let found = self.cluster.connect_any().ask(&transactor::find_coordinator(&name));
            accepted(found.coordinators[0].error_code, found.coordinators[0].node_id)
        });
        let replicas = [0, 1, 2].map(|step| (node + step - 1) % 3 + 1);
        let topic = self.cluster.create_on(&name, &[&replicas, &replicas], &[]);
        let mut client = self.cluster.connect(node);
        self.write_and_read(&mut client, &topic);
        self.join_groups(&name, is_tidy);
        let mut producer = Transactor::new(&name, GENERATIONS[number / 2 % 2]);
        producer.timeout_ms = 20_000;
        producer = producer.start(&mut client);
        producer.write(&mut client, &topic, 1, records::batch(["in a transaction"]));
        producer.include_group(&mut client, &name);
        let group = Group::new(&name, [self.cluster.address(node)]);
        let offsets = producer.offsets(&group.outsider(), &self.lasting, &[(0, 1)]);
        group.ask_until(&offsets, |it| accepted(it.topics[0].partitions[0].error_code, ()));
        if is_tidy {
            producer.finish(&mut client, number.is_multiple_of(3));
        }
        client.ask(&CreateAclsRequest { creations: vec![acl(&name, &name)] });
        client.ask(&DeleteAclsRequest { filters: vec![AclFilter::default()] });
        visit_rudely(self.cluster.broker(node), &topic);
        client.delete_topic(&topic);
    }

    fn write_and_read(&self, client: &mut Connection, topic: &Topic) {
        let id = client.producer_id();
        let batch = |bytes| records::idempotent(records::batch([vec![1; bytes]]), id, 0, 0);
        eventually_ok("the write succeeds", || client.try_produce(topic, 0, &batch(400_000)));
        self.cluster.produce(&self.lasting, 0, &batch(50_000));
        let session =
            FetchRequest { session_epoch: 0, ..requests::fetch(topic, &[(0, 0), (1, 0)]) };
        assert_ne!(client.ask(&session).session_id, 0, "the sessions of earlier rounds have ended");
    }

    fn join_groups(&self, name: &str, is_tidy: bool) {
        let group = |kind| Group::new(&format!("{name}-{kind}"), [self.cluster.address(1)]);
        let (classic, consumer) = (group("classic"), group("consumer"));
        let newcomer = classic.outsider().as_instance("instance");
        let join =
            JoinGroupRequest { session_timeout_ms: 10_000, ..newcomer.join(&[&self.lasting]) };
        let joined = classic.ask_until(&join, |it| accepted(it.error_code, it));
        let old = newcomer.called(&joined.member_id).in_generation(joined.generation_id);
        classic.ask_until(&old.sync(&[]), |it| accepted(it.error_code, ()));
        classic.commit(&old, &self.lasting, &[1]);

        let new = consumer.outsider().called("member");
        let subscribed_topic_regex = Some("round-.*".into());
        let join = ConsumerGroupHeartbeatRequest {
            subscribed_topic_regex,
            ..new.first_beat(&[&self.lasting])
        };
        let epoch = consumer.ask_until(&join, |it| accepted(it.error_code, it.member_epoch));
        consumer.commit(&new.in_generation(epoch), &self.lasting, &[1]);
        if is_tidy {
            classic.try_ask(&old.leave()).unwrap();
            consumer.try_ask(&new.beat()).unwrap();
            for group in [classic, consumer] {
                let deletion = group_requests::delete(&[&group.id]);
                group.ask_until(&deletion, |it| accepted(it.results[0].error_code, ()));
            }
        }
    }

    /// For each node and gauge. A scrape comes first, since it has state of its own.
    fn sample(&mut self) -> Vec<usize> {
        let read = |node| {
            let broker = &*self.cluster.broker(node);
            assert_eq!(web::get(broker.metrics_address(), "/metrics").unwrap().0, 200);
            GAUGES.each_ref().map(|gauge| (gauge.read)(broker))
        };
        NODES.into_iter().flat_map(read).collect()
    }
}

/// Vanishes in a response, in a long poll, and in a request.
fn visit_rudely(broker: &Broker, topic: &Topic) {
    let fetch = encode(12, &requests::fetch(topic, &[(0, 0)]));
    let poll =
        FetchRequest { min_bytes: 1, max_wait_ms: i32::MAX, ..requests::fetch(topic, &[(0, 1)]) };
    let clients = [&encode(12, &poll), &fetch[..20], &fetch].map(|bytes| {
        let mut client = narrow_client(broker).into_stream();
        abrupt(&client);
        client.write_all(bytes).unwrap();
        client
    });
    await_answer(&clients[2]);
}

/// Prints a row for each node and gauge, and fails if one has risen.
fn judge(samples: &[Vec<usize>]) {
    println!("| Node | Median of each fifth | 1 | 2 | 3 | 4 | 5 |\n|---|---|---|---|---|---|---|");
    let series = NODES.iter().flat_map(|node| GAUGES.iter().map(move |gauge| (node, gauge)));
    let mut risen = Vec::new();
    for (at, (node, gauge)) in series.enumerate() {
        let levels = fifths(&Vec::from_iter(samples.iter().map(|sample| sample[at])));
        println!("| {node} | {} | {} |", gauge.name, levels.map(|it| it.to_string()).join(" | "));
        risen.extend((!is_flat(levels, gauge.slack)).then_some((node, gauge.name)));
    }
    assert!(risen.is_empty(), "these have risen: {risen:?}");
}

/// `scripts/soak` sets `SOAK_MINUTES`. Without it there are a few rounds, too few to judge levels.
#[test]
fn what_comes_and_goes_leaves_nothing_behind() {
    let minutes = std::env::var("SOAK_MINUTES").ok().map(|it| it.parse::<u32>().unwrap());
    let end = minutes.map(|minutes| Instant::now() + Duration::from_secs(60) * minutes);
    let goes_on = |&round: &usize| end.map_or(round < ROUNDS_IN_A_TEST, |end| Instant::now() < end);
    let (mut churn, mut samples) = (Churn::start(), Vec::new());
    let mut sampled = Instant::now() - SAMPLE_INTERVAL;
    for number in (0..).take_while(goes_on) {
        let began = Instant::now();
        churn.round(number);
        if minutes.is_some() {
            thread::sleep(ROUND.saturating_sub(began.elapsed()));
        }
        if sampled.elapsed() >= SAMPLE_INTERVAL {
            sampled = Instant::now();
            samples.push(churn.sample());
        }
    }
    if minutes.is_some() {
        println!("{} samples", samples.len());
        judge(&samples);
    }
    for node in NODES {
        let broker = &*churn.cluster.broker(node);
        eventually("no file of a deleted topic is open", || broker.descriptors("round-") == 0);
        let mapped = || fs::read_to_string(broker.proc_dir().join("maps")).unwrap();
        eventually("none is mapped", || !mapped().contains("round-"));
        assert!(!broker.log().contains("ERROR"));
    }
}
