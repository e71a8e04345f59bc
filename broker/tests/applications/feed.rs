//! Input for an application, written exactly once whatever happens to the brokers.

use spliceway_protocol::batch::{BatchBuilder, Codec};
use spliceway_protocol::messages::InitProducerIdRequest;

use crate::brokers::{Brokers, PARTITIONS};
use crate::harness::records::idempotent;
use crate::harness::{Topic, accepted, now_ms, requests};

pub struct Feed {
    pub topic: Topic,
    /// Record N has offset N / [`PARTITIONS`], and its partition's number as its key.
    pub values: Vec<String>,
    brokers: Brokers,
    producer_id: i64,
    make: fn(usize) -> String,
}

impl Feed {
    /// `make` gives the value with a number.
    pub fn new(brokers: &Brokers, topic: Topic, make: fn(usize) -> String) -> Self {
        let producer_id = brokers.ask_until(&InitProducerIdRequest::default(), |granted| {
            accepted(granted.error_code, granted.producer_id)
        });
        Self { topic, values: Vec::new(), brokers: brokers.clone(), producer_id, make }
    }

    /// Adds a record to each partition.
    #[track_caller]
    pub fn write(&mut self) {
        let sequence = self.ends()[0] as i32;
        for partition in 0..PARTITIONS {
            let (key, value) = (partition.to_string(), (self.make)(self.values.len()));
            let mut builder = BatchBuilder::default();
            builder.add(now_ms(), Some(key.as_bytes()), Some(value.as_bytes()));
            let batch = idempotent(builder.finish(Codec::None), self.producer_id, 0, sequence);
            let request = requests::produce(&self.topic, partition, batch.to_bytes());
            self.brokers.ask_until(&request, |response| {
                accepted(response.topics[0].partitions[0].error_code, ())
            });
            self.values.push(value);
        }
    }

    pub fn ends(&self) -> Vec<i64> {
        vec![self.values.len() as i64 / i64::from(PARTITIONS); PARTITIONS as usize]
    }
}
