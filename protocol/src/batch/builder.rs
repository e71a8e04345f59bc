//! Writing batches.

use super::record::{field_len, put_field, put_varint, varint_len};
use super::{Batch, BatchHeader, Compression, Headers, NO_TIMESTAMP, Record, TimestampType};

/// Builds one batch, record by record.
#[derive(Default)]
pub struct BatchBuilder {
    header: BatchHeader,
    body: Vec<u8>,
}

impl BatchBuilder {
    /// Starts an empty batch with the offsets, producer and flags of `header`. The last offset
    /// only grows from there, so a batch that compaction thins out keeps its range.
    pub fn new(mut header: BatchHeader) -> Self {
        header.record_count = 0;
        Self { header, body: Vec::new() }
    }

    /// Makes room for this many more bytes of records.
    pub fn reserve(&mut self, bytes: usize) {
        self.body.reserve(bytes);
    }

    /// Adds a record without headers at the next offset.
    pub fn add(&mut self, timestamp: i64, key: Option<&[u8]>, value: Option<&[u8]>) -> &mut Self {
        let offset = self.header.next_offset();
        self.push(&Record { offset, timestamp, key, value, headers: Headers::default() })
    }

    /// Adds a record at its own offset.
    pub fn push(&mut self, record: &Record<'_>) -> &mut Self {
        self.note_timestamp(record.timestamp);
        let header = &mut self.header;
        let timestamp_delta = record.timestamp.wrapping_sub(header.base_timestamp);
        let offset_delta = record.offset - header.base_offset;
        header.record_count += 1;
        header.last_offset_delta = header.last_offset_delta.max(offset_delta as i32);

        let header_count = record.headers.count as i64;
        let length = 1
            + varint_len(timestamp_delta)
            + varint_len(offset_delta)
            + field_len(record.key)
            + field_len(record.value)
            + varint_len(header_count)
            + record.headers.encoded.len();
        put_varint(&mut self.body, length as i64);
        self.body.push(0);
        put_varint(&mut self.body, timestamp_delta);
        put_varint(&mut self.body, offset_delta);
        put_field(&mut self.body, record.key);
        put_field(&mut self.body, record.value);
        put_varint(&mut self.body, header_count);
        self.body.extend_from_slice(record.headers.encoded);
        self
    }

    fn note_timestamp(&mut self, timestamp: i64) {
        let header = &mut self.header;
        let first = header.record_count == 0;
        if first && header.delete_horizon().is_none() {
            header.base_timestamp = timestamp;
        }
        if header.timestamp_type() == TimestampType::CreateTime {
            let so_far = if first { NO_TIMESTAMP } else { header.max_timestamp };
            header.max_timestamp = so_far.max(timestamp);
        }
    }

    pub fn record_count(&self) -> i32 {
        self.header.record_count
    }

    /// The size of the records so far, before compression.
    pub fn body_len(&self) -> usize {
        self.body.len()
    }

    pub fn finish(self, compression: impl Into<Compression>) -> Batch {
        let compression = compression.into();
        let mut batch = Batch { header: self.header, body: compression.compress(self.body).into() };
        batch.header.set_codec(compression.codec);
        batch.seal();
        batch
    }
}
