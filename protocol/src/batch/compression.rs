//! Kafka's four codecs, in the framings that its clients write and read.

use std::fmt;
use std::io::{self, Read, Write};

use bytes::{Buf, BufMut};
use lz4_flex::frame::{BlockMode, BlockSize, FrameEncoder, FrameInfo};
use zstd::zstd_safe::{self, DCtx};

use super::{BatchHeader, RecordIter, lz4};

/// The magic of snappy-java's framing, then its version and oldest compatible version.
const XERIAL_HEADER: &[u8; 16] = b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01";
const XERIAL_MAGIC_BYTES: usize = 8;
const XERIAL_BLOCK_BYTES: usize = 32 << 10;

/// A decompressor keeps this much buffer between batches.
const RETAINED_BYTES: usize = 2 << 20;

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub enum Codec {
    #[default]
    None = 0,
    Gzip = 1,
    Snappy = 2,
    Lz4 = 3,
    Zstd = 4,
}

impl Codec {
    pub const ALL: [Self; 5] = [Self::None, Self::Gzip, Self::Snappy, Self::Lz4, Self::Zstd];

    pub(super) fn from_id(id: i16) -> Option<Self> {
        Self::ALL.get(id as usize).copied()
    }

    pub fn name(self) -> &'static str {
        ["none", "gzip", "snappy", "lz4", "zstd"][self as usize]
    }
}

impl fmt::Display for Codec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A codec, and how hard it works.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Compression {
    pub codec: Codec,
    /// For gzip and zstd. `None` is the codec's default.
    pub level: Option<i32>,
}

impl From<Codec> for Compression {
    fn from(codec: Codec) -> Self {
        Self { codec, level: None }
    }
}

impl Compression {
    pub fn compress(self, data: Vec<u8>) -> Vec<u8> {
        let compressed = match self.codec {
            Codec::None => return data,
            Codec::Gzip => gzip(&data, self.level),
            Codec::Snappy => xerial(&data),
            Codec::Lz4 => lz4_frame(&data),
            // The one-shot form states the content size, which some clients need.
            Codec::Zstd => zstd::bulk::compress(&data, self.level.unwrap_or(0)),
        };
        compressed.expect("compressing from memory to memory cannot fail")
    }
}

fn gzip(data: &[u8], level: Option<i32>) -> io::Result<Vec<u8>> {
    let level = level.filter(|level| (1..=9).contains(level));
    let level = level.map(|level| flate2::Compression::new(level as u32)).unwrap_or_default();
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), level);
    encoder.write_all(data)?;
    encoder.finish()
}

fn xerial(data: &[u8]) -> io::Result<Vec<u8>> {
    let mut out = XERIAL_HEADER.to_vec();
    let mut encoder = snap::raw::Encoder::new();
    for block in data.chunks(XERIAL_BLOCK_BYTES) {
        let block = encoder.compress_vec(block)?;
        out.put_u32(block.len() as u32);
        out.extend_from_slice(&block);
    }
    Ok(out)
}

/// Java reads independent blocks only.
fn lz4_frame(data: &[u8]) -> io::Result<Vec<u8>> {
    let frame = FrameInfo::new().block_mode(BlockMode::Independent).block_size(BlockSize::Max64KB);
    let mut encoder = FrameEncoder::with_frame_info(frame, Vec::new());
    encoder.write_all(data)?;
    Ok(encoder.finish()?)
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum DecompressError {
    #[error("the batch names a compression codec that does not exist")]
    UnknownCodec,
    #[error("the batch decompresses to more than {0} bytes")]
    TooLarge(usize),
    #[error("the batch cannot be decompressed: {0}")]
    Corrupt(String),
}

pub(super) fn corrupt(cause: impl fmt::Display) -> DecompressError {
    DecompressError::Corrupt(cause.to_string())
}

/// Decompresses one batch at a time into a buffer that it reuses.
pub struct Decompressor {
    limit: usize,
    /// All bytes that it has produced, for failed batches too.
    produced: u64,
    buffer: Vec<u8>,
    zstd: Option<DCtx<'static>>,
}

impl Decompressor {
    /// Refuses batches whose records take more than `limit` bytes.
    pub fn new(limit: usize) -> Self {
        Self { limit, produced: 0, buffer: Vec::new(), zstd: None }
    }

    pub fn records<'a>(
        &'a mut self,
        header: &BatchHeader,
        body: &'a [u8],
    ) -> Result<RecordIter<'a>, DecompressError> {
        let codec = header.codec().ok_or(DecompressError::UnknownCodec)?;
        Ok(RecordIter::new(header, self.decompress(codec, body)?))
    }

    pub fn decompress<'a>(
        &'a mut self,
        codec: Codec,
        data: &'a [u8],
    ) -> Result<&'a [u8], DecompressError> {
        let result = match codec {
            Codec::None => return Ok(data),
            Codec::Gzip => self.refill(data, Self::gzip),
            Codec::Snappy => self.refill(data, Self::snappy),
            Codec::Lz4 => lz4::decompress(data, &mut self.buffer, self.limit),
            Codec::Zstd => self.refill(data, Self::zstd),
        };
        // A failed call may have filled the buffer without saying so.
        self.produced += *result.as_ref().unwrap_or(&self.buffer.capacity()) as u64;
        match result? {
            length if length > self.limit => Err(DecompressError::TooLarge(self.limit)),
            length => Ok(&self.buffer[..length]),
        }
    }

    pub(super) fn produced(&self) -> u64 {
        self.produced
    }

    /// Gives back the memory that an unusually large batch took.
    pub fn trim(&mut self) {
        if self.buffer.capacity() > RETAINED_BYTES {
            self.buffer = Vec::new();
        }
    }

    /// For the codecs that append to the buffer.
    fn refill(
        &mut self,
        data: &[u8],
        append: impl FnOnce(&mut Self, &[u8]) -> Result<(), DecompressError>,
    ) -> Result<usize, DecompressError> {
        self.buffer.clear();
        append(self, data).map(|()| self.buffer.len())
    }

    fn gzip(&mut self, data: &[u8]) -> Result<(), DecompressError> {
        let mut bounded = flate2::bufread::MultiGzDecoder::new(data).take(self.limit as u64 + 1);
        bounded.read_to_end(&mut self.buffer).map(drop).map_err(corrupt)
    }

    /// Java frames its blocks; librdkafka sends one raw block.
    fn snappy(&mut self, data: &[u8]) -> Result<(), DecompressError> {
        if !data.starts_with(&XERIAL_HEADER[..XERIAL_MAGIC_BYTES]) {
            return self.snappy_block(data);
        }
        let truncated = || corrupt("the snappy framing is truncated");
        let mut rest = data.get(XERIAL_HEADER.len()..).ok_or_else(truncated)?;
        while !rest.is_empty() {
            let length = rest.try_get_u32().map_err(|_| truncated())?;
            self.snappy_block(rest.split_off(..length as usize).ok_or_else(truncated)?)?;
        }
        Ok(())
    }

    fn snappy_block(&mut self, block: &[u8]) -> Result<(), DecompressError> {
        /// Three bytes of snappy stand for 64 at most.
        const MAX_RATIO: usize = 22;
        let start = self.buffer.len();
        let claimed = snap::raw::decompress_len(block).map_err(corrupt)?;
        if claimed > block.len() * MAX_RATIO {
            return Err(corrupt("a snappy block claims more than it can hold"));
        }
        if start + claimed > self.limit {
            return Err(DecompressError::TooLarge(self.limit));
        }
        self.buffer.resize(start + claimed, 0);
        let decoded = snap::raw::Decoder::new().decompress(block, &mut self.buffer[start..]);
        decoded.map(drop).map_err(corrupt)
    }

    /// Java's frames omit their size, so this grows the buffer until one call succeeds. Unlike
    /// streaming, that needs no window buffer of a size that the sender chooses.
    fn zstd(&mut self, data: &[u8]) -> Result<(), DecompressError> {
        const TOO_SMALL: usize = (zstd_safe::zstd_sys::ZSTD_ErrorCode::ZSTD_error_dstSize_tooSmall
            as usize)
            .wrapping_neg();
        let context = self.zstd.get_or_insert_with(DCtx::create);
        let mut room = data.len().max(1024);
        loop {
            room = room.saturating_mul(4).min(self.limit);
            self.buffer.reserve(room);
            room = self.buffer.capacity();
            match context.decompress(&mut self.buffer, data) {
                Ok(_) => return Ok(()),
                Err(TOO_SMALL) if room < self.limit => {}
                Err(TOO_SMALL) => return Err(DecompressError::TooLarge(self.limit)),
                Err(code) => return Err(corrupt(zstd_safe::get_error_name(code))),
            }
        }
    }
}
