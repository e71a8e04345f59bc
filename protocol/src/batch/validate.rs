//! The checks that a batch from a client must pass, in Kafka's order and with its errors.

use bytes::{Buf, Bytes};

use super::header::{CHECKED_FROM, LENGTH_END, MAGIC, MAGIC_AT};
use super::{
    Batch, BatchBuilder, BatchHeader, Codec, Compression, DecompressError, Decompressor,
    HEADER_BYTES, MalformedRecord, NO_TIMESTAMP, Record, TimestampType,
};
use crate::messages::RecordError;
use crate::{ErrorCode, Offset};

/// The most records of one batch whose faults are reported one by one.
const MAX_RECORD_ERRORS: usize = 100;

/// The smallest length that a batch of any format can declare.
const MIN_LENGTH: i32 = 14;

/// What a topic asks of the batches written to it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Rules {
    pub max_batch_bytes: usize,
    /// True for compacted topics.
    pub keys_required: bool,
    pub timestamp_type: TimestampType,
    pub timestamp_before_max_ms: i64,
    pub timestamp_after_max_ms: i64,
    /// `None` keeps the producer's codec.
    pub compression: Option<Compression>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Rejection {
    pub code: ErrorCode,
    pub message: String,
    pub records: Vec<RecordError>,
}

fn reject<T>(code: ErrorCode, message: impl Into<String>) -> Result<T, Rejection> {
    Err(Rejection { code, message: message.into(), records: Vec::new() })
}

impl From<MalformedRecord> for Rejection {
    fn from(error: MalformedRecord) -> Self {
        Self { code: ErrorCode::INVALID_RECORD, message: error.to_string(), records: Vec::new() }
    }
}

impl From<DecompressError> for Rejection {
    fn from(error: DecompressError) -> Self {
        let code = match error {
            DecompressError::TooLarge(_) => ErrorCode::MESSAGE_TOO_LARGE,
            DecompressError::UnknownCodec | DecompressError::Corrupt(_) => {
                ErrorCode::INVALID_RECORD
            }
        };
        Self { code, message: error.to_string(), records: Vec::new() }
    }
}

pub struct Validator {
    decompressor: Decompressor,
}

impl Validator {
    pub fn new(max_decompressed_bytes: usize) -> Self {
        Self { decompressor: Decompressor::new(max_decompressed_bytes) }
    }

    /// How many bytes it has ever decompressed, which is a measure of its work.
    pub fn decompressed_bytes(&self) -> u64 {
        self.decompressor.produced()
    }

    /// Checks the records of one partition in a Produce request of `version`. The batch comes back
    /// as it was sent, unless the topic asks for another codec or the producer misnumbered it.
    pub fn validate(
        &mut self,
        records: Bytes,
        version: i16,
        rules: &Rules,
        now_ms: i64,
    ) -> Result<Batch, Rejection> {
        let batch = sole_batch(records, version, rules)?;
        check_header(&batch.header)?;
        let checked = self.check_records(batch, rules, now_ms);
        self.decompressor.trim();
        checked
    }

    fn check_records(
        &mut self,
        mut batch: Batch,
        rules: &Rules,
        now_ms: i64,
    ) -> Result<Batch, Rejection> {
        let header = batch.header;
        let mut faults = Faults::default();
        let mut max_timestamp = NO_TIMESTAMP;
        let mut numbered = true;
        for (index, record) in (0..).zip(self.decompressor.records(&header, &batch.body)?) {
            let record = record?;
            faults.check(index, &record, &header, rules, now_ms);
            max_timestamp = max_timestamp.max(record.timestamp);
            numbered &= record.offset == Offset(index.into());
        }
        faults.into_result()?;

        let sent_codec = header.codec().ok_or(DecompressError::UnknownCodec)?;
        let compression = rules.compression.unwrap_or(sent_codec.into());
        if !numbered || compression.codec != sent_codec {
            batch = self.rebuild(&batch, compression)?;
            check_size(batch.header.size(), rules)?;
        } else if header.max_timestamp != max_timestamp
            || header.timestamp_type() != TimestampType::CreateTime
        {
            batch.header.max_timestamp = max_timestamp;
            batch.header.set_timestamp_type(TimestampType::CreateTime);
            batch.seal();
        }
        Ok(batch)
    }

    fn rebuild(&mut self, batch: &Batch, compression: Compression) -> Result<Batch, Rejection> {
        let mut header = batch.header;
        header.set_timestamp_type(TimestampType::CreateTime);
        header.set_delete_horizon(None);
        let mut builder = BatchBuilder::new(header);
        for (index, record) in (0..).zip(self.decompressor.records(&batch.header, &batch.body)?) {
            builder.push(&Record { offset: Offset(index), ..record? });
        }
        Ok(builder.finish(compression))
    }
}

/// The size of the batch that starts `bytes`, if all of it is there.
fn whole_batch_size(bytes: &[u8]) -> Result<Option<usize>, Rejection> {
    let Some(mut length) = bytes.get(LENGTH_END - 4..LENGTH_END) else {
        return Ok(None);
    };
    let length = length.get_i32();
    if length < MIN_LENGTH {
        return reject(
            ErrorCode::CORRUPT_MESSAGE,
            format!("a batch claims a length of {length} bytes"),
        );
    }
    if let Some(magic) = bytes.get(MAGIC_AT).filter(|&&magic| magic > MAGIC as u8) {
        return reject(
            ErrorCode::CORRUPT_MESSAGE,
            format!("a batch has the unknown format (magic) {magic}"),
        );
    }
    Ok(Some(LENGTH_END + length as usize).filter(|&size| size <= bytes.len()))
}

/// Takes the one batch that a request may hold for a partition. Like Kafka, drops a partial batch
/// that follows it.
fn sole_batch(mut bytes: Bytes, version: i16, rules: &Rules) -> Result<Batch, Rejection> {
    const FIRST_VERSION_WITH_ZSTD: i16 = 7;
    let Some(size) = whole_batch_size(&bytes)? else {
        return reject(
            ErrorCode::INVALID_RECORD,
            "the request holds no whole batch for this partition",
        );
    };
    if bytes[MAGIC_AT] != MAGIC as u8 {
        return reject(ErrorCode::INVALID_RECORD, "only batches of format (magic) 2 are accepted");
    }
    let Some(Ok(header)) = bytes.first_chunk().map(BatchHeader::parse) else {
        return reject(ErrorCode::CORRUPT_MESSAGE, "the batch is shorter than its header");
    };
    if version < FIRST_VERSION_WITH_ZSTD && header.codec() == Some(Codec::Zstd) {
        return reject(
            ErrorCode::UNSUPPORTED_COMPRESSION_TYPE,
            "zstd needs Produce version 7 or later",
        );
    }
    if whole_batch_size(&bytes[size..])?.is_some() {
        return reject(
            ErrorCode::INVALID_RECORD,
            "the request holds more than one batch for this partition",
        );
    }
    if header.base_offset != Offset(0) {
        let offset = header.base_offset;
        return reject(
            ErrorCode::INVALID_RECORD,
            format!("the batch's base offset is {offset}, and must be 0"),
        );
    }
    check_size(size, rules)?;
    if crc32c::crc32c(&bytes[CHECKED_FROM..size]) != header.crc {
        return reject(ErrorCode::CORRUPT_MESSAGE, "the batch does not match its CRC");
    }
    bytes.truncate(size);
    bytes.advance(HEADER_BYTES);
    Ok(Batch { header, body: bytes })
}

fn check_size(size: usize, rules: &Rules) -> Result<(), Rejection> {
    let limit = rules.max_batch_bytes;
    if size > limit {
        return reject(
            ErrorCode::MESSAGE_TOO_LARGE,
            format!("the batch has {size} bytes, and max.message.bytes is {limit}"),
        );
    }
    Ok(())
}

fn check_header(header: &BatchHeader) -> Result<(), Rejection> {
    let (count, span) = (header.record_count, i64::from(header.last_offset_delta) + 1);
    if count <= 0 || i64::from(count) != span {
        return reject(
            ErrorCode::INVALID_RECORD,
            format!("the batch declares {count} records over {span} offsets"),
        );
    }
    if header.is_control() {
        return reject(ErrorCode::INVALID_RECORD, "clients may not write control batches");
    }
    if header.producer().is_some() && header.base_sequence < 0 {
        return reject(
            ErrorCode::INVALID_RECORD,
            "the batch has a producer id and no sequence number",
        );
    }
    Ok(())
}

/// The records of a batch that break its topic's rules (KIP-467).
#[derive(Default)]
struct Faults {
    records: Vec<RecordError>,
    any_timestamp: bool,
}

impl Faults {
    #[inline]
    fn check(
        &mut self,
        index: i32,
        record: &Record<'_>,
        header: &BatchHeader,
        rules: &Rules,
        now_ms: i64,
    ) {
        let timestamp = record.timestamp_in(header);
        if rules.keys_required && record.key.is_none() {
            self.add(index, || "a compacted topic accepts no record without a key".into());
        } else if rules.timestamp_type == TimestampType::CreateTime && timestamp != NO_TIMESTAMP {
            let age = now_ms.saturating_sub(timestamp);
            if age > rules.timestamp_before_max_ms
                || age.saturating_neg() > rules.timestamp_after_max_ms
            {
                self.any_timestamp = true;
                self.add(index, || {
                    let earliest = now_ms.saturating_sub(rules.timestamp_before_max_ms);
                    let latest = now_ms.saturating_add(rules.timestamp_after_max_ms);
                    format!("timestamp {timestamp} is outside [{earliest}, {latest}]")
                });
            }
        } else if header.timestamp_type() == TimestampType::LogAppendTime {
            self.any_timestamp = true;
            self.add(index, || "a producer may not set the timestamp type LogAppendTime".into());
        }
    }

    #[cold]
    fn add(&mut self, batch_index: i32, message: impl FnOnce() -> String) {
        if self.records.len() < MAX_RECORD_ERRORS {
            self.records.push(RecordError { batch_index, message: Some(message()) });
        }
    }

    fn into_result(self) -> Result<(), Rejection> {
        let Some(first) = self.records.first() else {
            return Ok(());
        };
        let message = format!(
            "record {}: {}",
            first.batch_index,
            first.message.as_deref().unwrap_or_default()
        );
        let code = if self.any_timestamp {
            ErrorCode::INVALID_TIMESTAMP
        } else {
            ErrorCode::INVALID_RECORD
        };
        Err(Rejection { code, message, records: self.records })
    }
}
