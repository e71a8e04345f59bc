//! The records that a producer sends. Every batch of a load holds the same ones.

use std::io::Write;

use fastrand::Rng;
use spliceway_protocol::batch::{Batch, BatchBuilder, Codec};

use crate::units::KIB;

/// Where it fits, an uncompressed batch ends with its intended send time in nanoseconds since the
/// Unix epoch, which takes the last bytes of its last value. Only the count of headers follows.
pub const SEND_TIME_BYTES: usize = 8;
const SEND_TIME_FROM_END: usize = SEND_TIME_BYTES + 1;

#[derive(Debug, Clone, Copy)]
pub struct Payload {
    /// The size of each value.
    pub record_bytes: usize,
    /// Zero for no key.
    pub key_bytes: usize,
    /// Keys and values in a batch, before compression. A batch has at least one record.
    pub batch_bytes: usize,
    pub codec: Codec,
}

impl Default for Payload {
    fn default() -> Self {
        Self { record_bytes: KIB, key_bytes: 0, batch_bytes: 16 * KIB, codec: Codec::None }
    }
}

impl Payload {
    pub fn bytes_per_record(&self) -> usize {
        self.key_bytes + self.record_bytes
    }

    pub fn records_per_batch(&self) -> usize {
        (self.batch_bytes / self.bytes_per_record().max(1)).max(1)
    }

    pub fn batch(&self) -> Batch {
        let mut random = Rng::with_seed(0);
        let mut builder = BatchBuilder::default();
        for _ in 0..self.records_per_batch() {
            let key: Vec<u8> = (0..self.key_bytes).map(|_| random.alphanumeric() as u8).collect();
            let value = json_like(&mut random, self.record_bytes);
            builder.add(0, (!key.is_empty()).then_some(&key), Some(&value));
        }
        builder.finish(self.codec)
    }

    /// Whether `batch` holds these records, whatever its send time.
    pub fn matches(&self, batch: &Batch) -> bool {
        let mut body = self.batch().body.to_vec();
        if let (Some(at), Some(time)) = (self.send_time_at(body.len()), send_time_of(batch)) {
            body[at..][..SEND_TIME_BYTES].copy_from_slice(&time.to_be_bytes());
        }
        batch.body == body && batch.header.record_count as usize == self.records_per_batch()
    }

    /// Where the send time goes in a batch's body of this length.
    pub fn send_time_at(&self, body_len: usize) -> Option<usize> {
        let fits = self.codec == Codec::None && self.record_bytes >= SEND_TIME_BYTES;
        fits.then(|| body_len - SEND_TIME_FROM_END)
    }
}

pub fn send_time_of(batch: &Batch) -> Option<u64> {
    let at = batch.body.len().checked_sub(SEND_TIME_FROM_END)?;
    let time = u64::from_be_bytes(*batch.body[at..].first_chunk()?);
    (batch.header.codec() == Some(Codec::None)).then_some(time)
}

/// Repeated field names around random values, which compress about as real events do.
fn json_like(random: &mut Rng, length: usize) -> Vec<u8> {
    const EVENTS: [&str; 5] = ["view", "search", "add_to_cart", "checkout", "refund"];
    const REGIONS: [&str; 4] = ["eu-west", "us-east", "ap-south", "sa-east"];
    let mut text = Vec::new();
    while text.len() < length {
        write!(
            text,
            r#"{{"id":"{:016x}","user":{},"event":"{}","region":"{}","amount":{:.2},"ok":{}}},"#,
            random.u64(..),
            random.u32(..1_000_000),
            EVENTS[random.usize(..EVENTS.len())],
            REGIONS[random.usize(..REGIONS.len())],
            random.f32() * 500.0,
            random.bool(),
        )
        .expect("a vector takes any write");
    }
    text.truncate(length);
    text
}
