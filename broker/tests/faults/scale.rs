//! Many more partitions than descriptors.

use std::thread;

use crate::consumer::Consumer;
use crate::harness::{Broker, Topic, eventually, records};

const MAX_MEMORY_BYTES: usize = 200_000_000;

fn limited_broker() -> Broker {
    Broker::builder().wrapper(["prlimit", "--nofile=4096:4096"]).start()
}

/// Writes a further record to each partition, while one consumer reads them all from the start.
fn write_and_read_all(broker: &Broker, topic: &Topic, partitions: i32, round: usize) {
    let value = |partition, round| format!("{partition} in round {round}");
    let mut consumer = Consumer::new(broker.connect(), topic, partitions);
    thread::scope(|scope| {
        scope.spawn(|| {
            let batch = |partition| records::batch([value(partition, round)]);
            broker.connect().produce_to_each(topic, 0..partitions, batch);
        });
        while consumer.fewest() <= round {
            eventually("more is read", || consumer.poll(1 << 20) > 0);
        }
    });
    for (partition, batches) in (0..).zip(&consumer.batches) {
        let read = batches.iter().flat_map(records::records_of).map(|record| record.value.unwrap());
        assert!(read.eq((0..=round).map(|round| value(partition, round))), "{partition}");
    }
}

#[test]
fn ten_thousand_partitions_fit_into_4096_descriptors() {
    const PARTITIONS: i32 = 10_000;
    let mut broker = limited_broker();
    let topic = broker.connect().create_topic("wide", PARTITIONS, &[]);
    write_and_read_all(&broker, &topic, PARTITIONS, 0);
    broker.kill();
    broker.restart();
    write_and_read_all(&broker, &topic, PARTITIONS, 1);
    eventually("the idle broker is small", || broker.memory_bytes("VmRSS") < MAX_MEMORY_BYTES);
    assert!(!broker.log().contains("WARN") && !broker.log().contains("ERROR"));
}

#[test]
fn restarts_do_not_add_descriptors() {
    const PARTITIONS: i32 = 1000;
    /// For the threads and pipes that come and go.
    const SLACK: usize = 32;
    let mut broker = limited_broker();
    let topic = broker.connect().create_topic("restarted", PARTITIONS, &[]);
    write_and_read_all(&broker, &topic, PARTITIONS, 0);
    let limit = broker.descriptors("") + SLACK;
    for (round, stop) in (1..).zip([Broker::kill, Broker::terminate, Broker::kill]) {
        stop(&mut broker);
        broker.restart();
        write_and_read_all(&broker, &topic, PARTITIONS, round);
        eventually("no more descriptors are open", || broker.descriptors("") <= limit);
    }
}
