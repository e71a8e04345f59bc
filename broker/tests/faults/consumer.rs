//! A consumer of all partitions of a topic, through one fetch session.

use spliceway_protocol::ErrorCode;
use spliceway_protocol::batch::Batch;
use spliceway_protocol::messages::FetchedPartition;
use spliceway_protocol::wire::Records;

use crate::harness::{Connection, Topic, records, requests};

const MAX_WAIT_MS: i32 = 100;

#[track_caller]
pub fn batches_of(partition: &FetchedPartition) -> Vec<Batch> {
    assert_eq!(partition.error_code, ErrorCode::NONE, "partition {}", partition.index);
    records::split(partition.records.clone().map(Records::into_bytes).unwrap_or_default())
}

pub struct Consumer {
    connection: Connection,
    topic: Topic,
    session_id: i32,
    epoch: i32,
    /// The positions that the session has not been told.
    moved: Vec<(i32, i64)>,
    /// What has arrived, by partition.
    pub batches: Vec<Vec<Batch>>,
}

impl Consumer {
    pub fn new(connection: Connection, topic: &Topic, partitions: i32) -> Self {
        Self {
            connection,
            topic: topic.clone(),
            session_id: 0,
            epoch: 0,
            moved: (0..partitions).map(|partition| (partition, 0)).collect(),
            batches: vec![Vec::new(); partitions as usize],
        }
    }

    /// Fetches once, and returns how many partitions had records.
    #[track_caller]
    pub fn poll(&mut self, partition_max_bytes: i32) -> usize {
        let mut request = requests::fetch(&self.topic, &std::mem::take(&mut self.moved));
        (request.session_id, request.session_epoch) = (self.session_id, self.epoch);
        (request.min_bytes, request.max_wait_ms) = (1, MAX_WAIT_MS);
        for partition in &mut request.topics[0].partitions {
            partition.partition_max_bytes = partition_max_bytes;
        }
        let response = self.connection.ask(&request);
        assert_eq!(response.error_code, ErrorCode::NONE);
        assert_ne!(response.session_id, 0, "the broker keeps a session");
        (self.session_id, self.epoch) = (response.session_id, self.epoch + 1);
        for partition in response.topics.iter().flat_map(|topic| &topic.partitions) {
            let batches = batches_of(partition);
            let reached = batches.last().map(|last| last.header.next_offset().0);
            self.moved.extend(reached.map(|offset| (partition.index, offset)));
            self.batches[partition.index as usize].extend(batches);
        }
        self.moved.len()
    }

    /// The number of batches from the partition that has given the fewest.
    pub fn fewest(&self) -> usize {
        self.batches.iter().map(Vec::len).min().unwrap_or(0)
    }
}
