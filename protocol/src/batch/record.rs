//! The records inside a batch, read in place.

use super::{BatchHeader, TimestampType};
use crate::Offset;

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum MalformedRecord {
    #[error("a record does not match its declared length")]
    Length,
    #[error("a record has a negative header count or a header without a key")]
    Header,
    #[error("the batch does not hold the number of records that it declares")]
    Count,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Record<'a> {
    pub offset: Offset,
    /// As the producer wrote it. See [`Self::timestamp_in`].
    pub timestamp: i64,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub headers: Headers<'a>,
}

impl Record<'_> {
    /// The timestamp that a consumer sees.
    pub fn timestamp_in(&self, batch: &BatchHeader) -> i64 {
        match batch.timestamp_type() {
            TimestampType::CreateTime => self.timestamp,
            TimestampType::LogAppendTime => batch.max_timestamp,
        }
    }
}

/// A record's headers, still encoded. Iterates over keys and values.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct Headers<'a> {
    pub(super) count: usize,
    pub(super) encoded: &'a [u8],
}

impl<'a> Headers<'a> {
    /// Encodes `pairs` into `buffer`.
    pub fn encode(pairs: &[(&[u8], Option<&[u8]>)], buffer: &'a mut Vec<u8>) -> Self {
        buffer.clear();
        for &(key, value) in pairs {
            put_field(buffer, Some(key));
            put_field(buffer, value);
        }
        Self { count: pairs.len(), encoded: buffer }
    }
}

impl<'a> IntoIterator for Headers<'a> {
    type Item = (&'a [u8], Option<&'a [u8]>);
    type IntoIter = std::vec::IntoIter<Self::Item>;

    fn into_iter(mut self) -> Self::IntoIter {
        let pairs = (0..self.count).map_while(|_| take_header(&mut self.encoded).ok());
        pairs.collect::<Vec<_>>().into_iter()
    }
}

/// Iterates over the uncompressed body of a batch. Ends after the first error.
#[derive(Clone)]
pub struct RecordIter<'a> {
    rest: &'a [u8],
    remaining: i32,
    base_offset: Offset,
    base_timestamp: i64,
}

impl<'a> RecordIter<'a> {
    pub fn new(header: &BatchHeader, uncompressed: &'a [u8]) -> Self {
        Self {
            rest: uncompressed,
            remaining: header.record_count,
            base_offset: header.base_offset,
            base_timestamp: header.base_timestamp,
        }
    }

    #[inline]
    fn take_record(&mut self) -> Result<Record<'a>, MalformedRecord> {
        let mut body = take_field(&mut self.rest)?.ok_or(MalformedRecord::Length)?;
        let _attributes = body.split_off_first().ok_or(MalformedRecord::Length)?;
        let timestamp = self.base_timestamp.wrapping_add(take_varlong(&mut body, 10)?);
        let offset = self.base_offset + take_varint(&mut body)?.into();
        let key = take_field(&mut body)?;
        let value = take_field(&mut body)?;
        let count =
            usize::try_from(take_varint(&mut body)?).map_err(|_| MalformedRecord::Header)?;
        let headers = Headers { count, encoded: body };
        for _ in 0..count {
            take_header(&mut body)?;
        }
        if !body.is_empty() {
            return Err(MalformedRecord::Length);
        }
        Ok(Record { offset, timestamp, key, value, headers })
    }
}

impl<'a> Iterator for RecordIter<'a> {
    type Item = Result<Record<'a>, MalformedRecord>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let record = match (self.remaining > 0, self.rest.is_empty()) {
            (false, true) => return None,
            (true, false) => self.take_record(),
            _ => Err(MalformedRecord::Count),
        };
        match record {
            Ok(_) => self.remaining -= 1,
            Err(_) => (self.remaining, self.rest) = (0, &[]),
        }
        Some(record)
    }
}

#[inline]
fn take_varlong(bytes: &mut &[u8], max_len: u32) -> Result<i64, MalformedRecord> {
    let mut zigzag = 0;
    for index in 0..max_len {
        let byte = *bytes.split_off_first().ok_or(MalformedRecord::Length)?;
        zigzag |= u64::from(byte & 0x7f) << (7 * index);
        if byte < 0x80 {
            return Ok((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64));
        }
    }
    Err(MalformedRecord::Length)
}

#[inline]
fn take_varint(bytes: &mut &[u8]) -> Result<i32, MalformedRecord> {
    i32::try_from(take_varlong(bytes, 5)?).map_err(|_| MalformedRecord::Length)
}

#[inline]
fn take_field<'a>(bytes: &mut &'a [u8]) -> Result<Option<&'a [u8]>, MalformedRecord> {
    let Ok(length) = usize::try_from(take_varint(bytes)?) else {
        return Ok(None);
    };
    bytes.split_off(..length).map(Some).ok_or(MalformedRecord::Length)
}

fn take_header<'a>(bytes: &mut &'a [u8]) -> Result<(&'a [u8], Option<&'a [u8]>), MalformedRecord> {
    let key = take_field(bytes)?.ok_or(MalformedRecord::Header)?;
    Ok((key, take_field(bytes)?))
}

fn zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)) as u64
}

pub(super) fn varint_len(value: i64) -> usize {
    (zigzag(value) | 1).ilog2() as usize / 7 + 1
}

pub(super) fn put_varint(buffer: &mut Vec<u8>, value: i64) {
    let mut rest = zigzag(value);
    while rest >= 0x80 {
        buffer.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    buffer.push(rest as u8);
}

pub(super) fn field_len(field: Option<&[u8]>) -> usize {
    field.map_or(1, |field| varint_len(field.len() as i64) + field.len())
}

pub(super) fn put_field(buffer: &mut Vec<u8>, field: Option<&[u8]>) {
    put_varint(buffer, field.map_or(-1, |field| field.len() as i64));
    buffer.extend_from_slice(field.unwrap_or_default());
}
