//! The three brokers that an application runs on.

use spliceway_protocol::messages::MetadataRequest;

use crate::brokers::Brokers;
use crate::harness::Cluster;
use crate::work_until;

const NODES: i32 = 3;

pub struct Site {
    pub brokers: Brokers,
    cluster: Cluster,
}

impl Site {
    pub fn start() -> Self {
        let cluster = Cluster::start_with(NODES, |_, node| {
            node.set("default.replication.factor", NODES)
                .set("offsets.topic.num.partitions", 6)
                .set("transaction.state.log.num.partitions", 6)
                .set("transaction.abort.timed.out.transaction.cleanup.interval.ms", "1s")
                .set("group.consumer.session.timeout.ms", "6s")
                .set("group.consumer.heartbeat.interval.ms", "300ms")
        });
        Self { brokers: Brokers((1..=NODES).map(|id| cluster.address(id)).collect()), cluster }
    }

    /// Kills one broker after the other, so that every leader and every coordinator is lost.
    /// `meanwhile` runs while each is down.
    #[track_caller]
    pub fn crash_each_broker(&mut self, mut meanwhile: impl FnMut()) {
        for id in 1..=NODES {
            self.cluster.broker(id).kill();
            meanwhile();
            self.cluster.restart(&[id]);
            work_until(&format!("broker {id} is in sync again"), || self.is_in_sync(id));
        }
    }

    fn is_in_sync(&self, id: i32) -> bool {
        let everything = MetadataRequest { topics: None, ..Default::default() };
        let topics = self.cluster.connect(id).ask(&everything).topics;
        let mut partitions = topics.iter().flat_map(|topic| &topic.partitions);
        partitions.all(|partition| partition.isr_nodes.len() == partition.replica_nodes.len())
    }
}
