//! The 61 bytes that start a batch.

use bytes::{Buf, BufMut};

use super::Codec;
use crate::{LeaderEpoch, Offset, Producer, ProducerId};

pub const HEADER_BYTES: usize = 61;

/// The timestamp of a record that has none.
pub const NO_TIMESTAMP: i64 = -1;

/// The base offset and the length field, which the length does not count.
pub(super) const LENGTH_END: usize = 12;
pub(super) const MAGIC_AT: usize = 16;
pub(super) const MAGIC: i8 = 2;
/// The CRC covers everything from the attributes on.
pub(super) const CHECKED_FROM: usize = 21;

const CODEC_BITS: i16 = 0x07;
const LOG_APPEND_TIME: i16 = 0x08;
const TRANSACTIONAL: i16 = 0x10;
const CONTROL: i16 = 0x20;
const DELETE_HORIZON: i16 = 0x40;

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub enum TimestampType {
    #[default]
    CreateTime,
    LogAppendTime,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum HeaderError {
    #[error("a batch claims a length of {0} bytes, less than its header")]
    TooShort(i32),
    #[error("a batch has format (magic) {0}, and only format 2 is supported")]
    Magic(i8),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct BatchHeader {
    pub base_offset: Offset,
    pub body_len: u32,
    pub leader_epoch: Option<LeaderEpoch>,
    pub crc: u32,
    pub attributes: i16,
    pub last_offset_delta: i32,
    pub base_timestamp: i64,
    pub max_timestamp: i64,
    /// As sent, since the CRC covers it. See [`Self::producer`].
    pub producer_id: i64,
    pub producer_epoch: i16,
    pub base_sequence: i32,
    pub record_count: i32,
}

impl Default for BatchHeader {
    fn default() -> Self {
        Self {
            base_offset: Offset(0),
            body_len: 0,
            leader_epoch: None,
            crc: 0,
            attributes: 0,
            last_offset_delta: -1,
            base_timestamp: NO_TIMESTAMP,
            max_timestamp: NO_TIMESTAMP,
            producer_id: -1,
            producer_epoch: -1,
            base_sequence: -1,
            record_count: 0,
        }
    }
}

impl BatchHeader {
    /// The header of an empty batch in a transaction of `producer`.
    pub fn transactional(producer: Producer, base_sequence: i32) -> Self {
        let (producer_id, producer_epoch) = (producer.id.0, producer.epoch);
        Self {
            attributes: TRANSACTIONAL,
            producer_id,
            producer_epoch,
            base_sequence,
            ..<_>::default()
        }
    }

    pub(super) fn control(producer: Producer) -> Self {
        Self { attributes: TRANSACTIONAL | CONTROL, ..Self::transactional(producer, -1) }
    }

    #[inline]
    pub fn parse(bytes: &[u8; HEADER_BYTES]) -> Result<Self, HeaderError> {
        let mut bytes = &bytes[..];
        let base_offset = Offset(bytes.get_i64());
        let length = bytes.get_i32();
        let leader_epoch = LeaderEpoch::from_wire(bytes.get_i32());
        let magic = bytes.get_i8();
        let body_len = u32::try_from(length.saturating_sub((HEADER_BYTES - LENGTH_END) as i32))
            .map_err(|_| HeaderError::TooShort(length))?;
        if magic != MAGIC {
            return Err(HeaderError::Magic(magic));
        }
        Ok(Self {
            base_offset,
            body_len,
            leader_epoch,
            crc: bytes.get_u32(),
            attributes: bytes.get_i16(),
            last_offset_delta: bytes.get_i32(),
            base_timestamp: bytes.get_i64(),
            max_timestamp: bytes.get_i64(),
            producer_id: bytes.get_i64(),
            producer_epoch: bytes.get_i16(),
            base_sequence: bytes.get_i32(),
            record_count: bytes.get_i32(),
        })
    }

    #[inline]
    pub fn to_bytes(&self) -> [u8; HEADER_BYTES] {
        let mut bytes = [0; HEADER_BYTES];
        let mut out = &mut bytes[..];
        out.put_i64(self.base_offset.0);
        out.put_u32((self.size() - LENGTH_END) as u32);
        out.put_i32(LeaderEpoch::to_wire(self.leader_epoch));
        out.put_i8(MAGIC);
        out.put_u32(self.crc);
        out.put_i16(self.attributes);
        out.put_i32(self.last_offset_delta);
        out.put_i64(self.base_timestamp);
        out.put_i64(self.max_timestamp);
        out.put_i64(self.producer_id);
        out.put_i16(self.producer_epoch);
        out.put_i32(self.base_sequence);
        out.put_i32(self.record_count);
        bytes
    }

    /// The CRC that this header should carry in front of `body`.
    pub fn checksum(&self, body: &[u8]) -> u32 {
        crc32c::crc32c_append(crc32c::crc32c(&self.to_bytes()[CHECKED_FROM..]), body)
    }

    /// The size of the whole batch.
    pub fn size(&self) -> usize {
        HEADER_BYTES + self.body_len as usize
    }

    pub fn last_offset(&self) -> Offset {
        self.base_offset + i64::from(self.last_offset_delta)
    }

    pub fn next_offset(&self) -> Offset {
        self.last_offset() + 1
    }

    pub fn producer(&self) -> Option<ProducerId> {
        ProducerId::from_wire(self.producer_id)
    }

    /// The producer, if the batch belongs to one of its transactions or ends one.
    pub fn transactor(&self) -> Option<Producer> {
        let id = self.producer().filter(|_| self.is_transactional())?;
        Some(Producer { id, epoch: self.producer_epoch })
    }

    /// Sequences wrap to 0 after `i32::MAX`.
    pub fn last_sequence(&self) -> i32 {
        if self.base_sequence < 0 {
            return -1;
        }
        self.base_sequence.wrapping_add(self.last_offset_delta) & i32::MAX
    }

    /// `None` for a codec id that Kafka does not define.
    pub fn codec(&self) -> Option<Codec> {
        Codec::from_id(self.attributes & CODEC_BITS)
    }

    pub fn set_codec(&mut self, codec: Codec) {
        self.attributes = self.attributes & !CODEC_BITS | codec as i16;
    }

    pub fn timestamp_type(&self) -> TimestampType {
        match self.attributes & LOG_APPEND_TIME {
            0 => TimestampType::CreateTime,
            _ => TimestampType::LogAppendTime,
        }
    }

    pub fn set_timestamp_type(&mut self, kind: TimestampType) {
        match kind {
            TimestampType::CreateTime => self.attributes &= !LOG_APPEND_TIME,
            TimestampType::LogAppendTime => self.attributes |= LOG_APPEND_TIME,
        }
    }

    pub fn is_transactional(&self) -> bool {
        self.attributes & TRANSACTIONAL != 0
    }

    pub fn is_control(&self) -> bool {
        self.attributes & CONTROL != 0
    }

    /// When compaction may drop this batch's tombstones (KIP-534).
    pub fn delete_horizon(&self) -> Option<i64> {
        (self.attributes & DELETE_HORIZON != 0).then_some(self.base_timestamp)
    }

    /// The horizon takes the place of the base timestamp, so records must be encoded after it.
    pub fn set_delete_horizon(&mut self, horizon_ms: Option<i64>) {
        match horizon_ms {
            Some(horizon_ms) => {
                self.attributes |= DELETE_HORIZON;
                self.base_timestamp = horizon_ms;
            }
            None => self.attributes &= !DELETE_HORIZON,
        }
    }
}
