//! Record batches in format v2, which are the same on the wire and on disk.

mod builder;
mod compression;
mod header;
mod lz4;
mod marker;
mod record;
mod validate;

use bytes::Bytes;

pub use builder::BatchBuilder;
pub use compression::{Codec, Compression, DecompressError, Decompressor};
pub use header::{BatchHeader, HEADER_BYTES, HeaderError, NO_TIMESTAMP, TimestampType};
pub use marker::Marker;
pub use record::{Headers, MalformedRecord, Record, RecordIter};
pub use validate::{Rejection, Rules, Validator};

/// A batch in memory. The header is apart from the records, so that a log can assign offsets
/// without touching the buffer that the batch arrived in.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Batch {
    pub header: BatchHeader,
    /// The records, compressed as the header says.
    pub body: Bytes,
}

impl Batch {
    /// Takes the first batch off `bytes`, without checking its CRC. `None` if no whole batch is
    /// left, as at the end of a Fetch response.
    pub fn split_from(bytes: &mut Bytes) -> Result<Option<Self>, HeaderError> {
        let Some(head) = bytes.first_chunk() else {
            return Ok(None);
        };
        let header = BatchHeader::parse(head)?;
        if header.size() > bytes.len() {
            return Ok(None);
        }
        let mut body = bytes.split_to(header.size());
        bytes::Buf::advance(&mut body, HEADER_BYTES);
        Ok(Some(Self { header, body }))
    }

    /// Makes the header's length and CRC true, after a change to anything that they cover.
    pub fn seal(&mut self) {
        self.header.body_len = self.body.len() as u32;
        self.header.crc = self.header.checksum(&self.body);
    }

    /// Gives every record the broker's time, as `message.timestamp.type=LogAppendTime` asks.
    pub fn stamp(&mut self, now_ms: i64) {
        self.header.set_timestamp_type(TimestampType::LogAppendTime);
        self.header.max_timestamp = now_ms;
        self.seal();
    }

    pub fn to_bytes(&self) -> Bytes {
        [&self.header.to_bytes()[..], &self.body].concat().into()
    }
}
