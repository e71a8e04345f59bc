//! The shop of `docs/tutorial.md`: three services and five groups, through the loss of a consumer
//! and of a broker.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::net::SocketAddr;
use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use crate::harness::{Cluster, Group, Membership, Process, RaiseOnDrop, eventually, eventually_ok};
use crate::member::{Delivery, Member};
use crate::programs::Program::{self, *};

const TOPIC: &str = "order_events";
const PARTITIONS: usize = 6;
const THIRTY_DAYS_MS: &str = "2592000000";

const SERVICES: [&str; 3] = ["web", "app", "phone"];
const EVENTS_A_SECOND: usize = 150;
const EVENT_BYTES: usize = 2048;
const STEPS: [&str; 4] = ["placed", "paid", "packed", "shipped"];

/// A service works on so many orders at once, so that a failure falls in the middle of some.
const OPEN_ORDERS: usize = 10;

/// The order and the step of a service's `number`th event.
fn event(service: &str, number: usize) -> (String, usize) {
    let (round, place) = (number / OPEN_ORDERS, number % OPEN_ORDERS);
    (format!("{service}-{}", round / STEPS.len() * OPEN_ORDERS + place), round % STEPS.len())
}

fn step_of(delivery: &Delivery) -> usize {
    assert_eq!(delivery.value.len(), EVENT_BYTES);
    STEPS.iter().position(|&step| step == delivery.value.trim_end()).expect("a known step")
}

/// Writes its share of the events until it is told to close. Returns them, all acknowledged.
fn serve(
    service: &str,
    address: SocketAddr,
    sent: &AtomicUsize,
    close: &AtomicBool,
) -> Vec<(String, usize)> {
    let mut kcat = Command::new("kcat");
    kcat.args(["-P", "-b", &address.to_string(), "-t", TOPIC, "-K", ":"]);
    let (reader, mut input) = io::pipe().unwrap();
    let mut producer =
        Process::spawn(&[], kcat.args(["-X", "enable.idempotence=true"]), reader.into());
    let interval = Duration::from_secs(1) / (EVENTS_A_SECOND / SERVICES.len()) as u32;
    let (start, mut events) = (Instant::now(), Vec::new());
    while !close.load(Ordering::Relaxed) {
        let (order, step) = event(service, events.len());
        input.write_all(format!("{order}:{:EVENT_BYTES$}\n", STEPS[step]).as_bytes()).unwrap();
        events.push((order, step));
        sent.fetch_add(1, Ordering::Relaxed);
        thread::sleep((interval * events.len() as u32).saturating_sub(start.elapsed()));
    }
    drop(input);
    assert!(producer.wait(service).success(), "{service} failed:\n{}", producer.stderr_tail());
    events
}

/// A group, with every member that it has had.
struct Department {
    group: Group,
    members: Vec<Member>,
}

impl Department {
    fn hire(&mut self, program: Program, address: SocketAddr, settings: &[&str]) {
        self.members.push(program.join(address, &self.group.id, TOPIC, settings));
    }

    /// In the order of the log. A member that takes over may read an event a second time.
    fn events(&self) -> BTreeSet<Delivery> {
        self.members.iter().flat_map(Member::deliveries).collect()
    }

    #[track_caller]
    fn await_events(&self, count: usize) {
        eventually_ok(&format!("{} has read {count} events", self.group.id), || {
            let read = self.events().len();
            if read < count { Err(read) } else { Ok(()) }
        });
    }

    /// It must see every event, and each order's in the order in which they happened.
    #[track_caller]
    fn check(&self, written: &BTreeMap<String, Vec<usize>>) {
        self.await_events(written.values().map(Vec::len).sum());
        let name = &self.group.id;
        let read = by_order(self.events().iter().map(|it| (it.key.clone(), step_of(it))));
        assert!(read == *written, "{name} did not read what was written");
        for member in &self.members {
            let mut seen = BTreeSet::new();
            let fresh =
                member.deliveries().into_iter().filter(|it| seen.insert((it.partition, it.offset)));
            for (order, steps) in by_order(fresh.map(|it| (it.key.clone(), step_of(&it)))) {
                assert!(steps.is_sorted(), "a member of {name} read {steps:?} of {order}");
            }
        }
    }
}

fn by_order(events: impl IntoIterator<Item = (String, usize)>) -> BTreeMap<String, Vec<usize>> {
    let mut orders = BTreeMap::<_, Vec<_>>::new();
    events.into_iter().for_each(|(order, step)| orders.entry(order).or_default().push(step));
    orders
}

fn idle(membership: &Membership) -> usize {
    membership.members.iter().filter(|share| share.partitions.is_empty()).count()
}

struct Shop {
    cluster: Cluster,
    /// The broker that will be killed, which coordinates `shipping`.
    doomed: i32,
    /// That of another.
    address: SocketAddr,
    billing: Department,
    shipping: Department,
    search: Department,
    email: Department,
    analytics: Department,
}

impl Shop {
    fn new() -> Self {
        let cluster = Cluster::start(3);
        cluster.create_topic(TOPIC, PARTITIONS as i32, 3, &[("retention.ms", THIRTY_DAYS_MS)]);
        let addresses = [1, 2, 3].map(|id| cluster.address(id));
        let [billing, shipping, search, email, analytics] =
            ["billing", "shipping", "search", "email", "analytics"]
                .map(|id| Department { group: Group::new(id, addresses), members: Vec::new() });
        let doomed = shipping.group.coordinator();
        let address = cluster.address(doomed % 3 + 1);
        Self { cluster, doomed, address, billing, shipping, search, email, analytics }
    }

    fn hire(&mut self) {
        let address = self.address;
        self.billing.hire(Java, address, &[]);
        self.search.hire(FranzGo, address, &["group.protocol=consumer"]);
        self.email.hire(Sarama, address, &[]);
        self.analytics.hire(KafkaJs, address, &[]);
        // The first name gets a partition from the range assignor, and its death is noticed soon.
        self.shipping.hire(Kcat, address, &["client.id=a", "session.timeout.ms=6000"]);
        for _ in 1..8 {
            self.shipping.hire(Kcat, address, &["heartbeat.interval.ms=500"]);
        }
        assert_eq!(idle(&self.shipping.group.await_stable(8, PARTITIONS)), 2);
    }

    fn lose_a_consumer(&mut self) {
        let doomed = &mut self.shipping.members[0];
        eventually("the consumer that will die is at work", || !doomed.deliveries().is_empty());
        doomed.kill();
        assert_eq!(idle(&self.shipping.group.await_stable(7, PARTITIONS)), 1);
    }

    fn lose_a_broker(&mut self, sent: &AtomicUsize) {
        let groups = [(&self.billing, 1), (&self.shipping, 7), (&self.search, 1)];
        let memberships = || groups.map(|(it, size)| it.group.await_stable(size, PARTITIONS));
        let before = memberships();
        self.cluster.broker(self.doomed).kill();
        self.shipping.await_events(sent.load(Ordering::Relaxed) + 2 * EVENTS_A_SECOND);
        assert_eq!(memberships(), before, "the failover caused a rebalance");
    }
}

#[test]
fn every_group_sees_every_event_and_each_order_in_order() {
    let mut shop = Shop::new();
    shop.hire();
    let (address, sent, close) = (shop.address, &AtomicUsize::new(0), &AtomicBool::new(false));
    let written = thread::scope(|scope| {
        let services = SERVICES.map(|name| scope.spawn(move || serve(name, address, sent, close)));
        let closing = RaiseOnDrop(close);
        shop.analytics.await_events(EVENTS_A_SECOND);
        shop.analytics.members[0].stop();
        shop.lose_a_consumer();
        shop.lose_a_broker(sent);
        drop(closing);
        by_order(services.into_iter().flat_map(|service| service.join().unwrap()))
    });

    shop.analytics.hire(KafkaJs, address, &[]);
    for department in [&shop.billing, &shop.shipping, &shop.search, &shop.email, &shop.analytics] {
        department.check(&written);
    }
    let read: usize = shop.analytics.members.iter().map(|member| member.deliveries().len()).sum();
    assert_eq!(read, sent.load(Ordering::Relaxed), "analytics went on from where it had stopped");
}
