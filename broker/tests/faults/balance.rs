//! Partitions that move between shards while they are written and read.

use crate::consumer::Consumer;
use crate::harness::{Broker, Kept, Load, eventually};

const PARTITIONS: i32 = 8;

fn broker(balance_bytes: &str) -> Broker {
    let builder = Broker::builder().shards(2).set("metrics.listen", "127.0.0.1:0");
    builder.set("shard.balance.bytes", balance_bytes).start()
}

#[test]
fn busy_partitions_spread_over_the_shards_and_no_client_notices() {
    let mut broker = broker("64KiB");
    let topic = broker.connect().create_topic("skewed", PARTITIONS, &[]);
    let mut consumer = Consumer::new(broker.connect(), &topic, PARTITIONS);
    // Partitions are dealt out in turn, so each of these loads starts with one shard to itself.
    let mut loads = [0, 1].map(|first| {
        let partitions = (first..PARTITIONS).step_by(2).flat_map(|partition| [partition; 2]);
        Load::new(&mut broker.connect(), &topic, partitions).gentle()
    });
    for load in &mut loads {
        let moves = broker.scrape().sum("shard_moves_total");
        load.run_undisturbed(broker.address(), || {
            eventually("a partition moves", || {
                consumer.poll(1 << 20);
                broker.scrape().sum("shard_moves_total") > moves
            });
            let before = broker.written_by_shards();
            eventually("both shards write", || {
                consumer.poll(1 << 20);
                broker.written_by_shards().into_iter().zip(before).all(|(now, then)| now > then)
            });
        });
        load.check_retries(&mut broker.connect());
    }

    while consumer.poll(1 << 20) > 0 {}
    for (partition, read) in (0..).zip(&consumer.batches) {
        assert!(*read == broker.connect().fetch_batches(&topic, partition), "{partition}");
    }
    broker.await_metrics(&[("shard_replicas", PARTITIONS as usize)]);
    broker.terminate();
    broker.restart();
    for load in &mut loads {
        assert_eq!(load.check(&mut broker.connect(), Kept::Exactly), 0);
    }
}

#[test]
fn a_topic_whose_partitions_have_moved_can_be_deleted() {
    let broker = broker("64KiB");
    let topic = broker.connect().create_topic("doomed", PARTITIONS, &[]);
    let mut load = Load::new(&mut broker.connect(), &topic, (0..PARTITIONS).step_by(2)).gentle();
    load.run_undisturbed(broker.address(), || {
        eventually("a partition moves", || broker.scrape().sum("shard_moves_total") > Some(0.0));
    });
    broker.connect().delete_topic(&topic);
    broker.await_metrics(&[("shard_replicas", 0)]);
    eventually("its files go", || {
        (0..PARTITIONS).all(|it| !broker.partition_dir(&topic, it).exists())
    });
}

#[test]
fn partitions_stay_where_they_are_if_told_to() {
    let broker = broker("-1");
    let topic = broker.connect().create_topic("pinned", PARTITIONS, &[]);
    let mut load = Load::new(&mut broker.connect(), &topic, (0..PARTITIONS).step_by(2));
    assert_eq!(load.run(broker.address(), |progress| progress.advance(2000)), []);
    assert!(broker.written_by_shards().contains(&0.0));
}
