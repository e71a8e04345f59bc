//! Reads the lz4 frames that every Kafka client can read, straight into the caller's buffer.
//!
//! ```text
//! frame = magic flags:u8 block_size:u8 [content_size:u64] header_checksum:u8 block* 0:u32 [checksum:u32]
//! block = length:u32 bytes [checksum:u32]
//! ```
//!
//! Java's decoder takes no legacy frames, linked blocks or frames without an end mark, so one such
//! batch in a log would stop its consumers for good. Like it, this ignores what follows the frame.

use lz4_flex::block::{self, decompress_into};
use twox_hash::XxHash32;

use super::DecompressError;
use super::compression::corrupt;

const MAGIC: &[u8] = b"\x04\x22\x4d\x18";

const VERSION_1: u8 = 0x40;
const INDEPENDENT_BLOCKS: u8 = 0x20;
const BLOCK_CHECKSUMS: u8 = 0x10;
const CONTENT_SIZE: u8 = 0x08;
const CONTENT_CHECKSUM: u8 = 0x04;
const OPTIONS: u8 = INDEPENDENT_BLOCKS | BLOCK_CHECKSUMS | CONTENT_SIZE | CONTENT_CHECKSUM;

/// Set in the length of a block that is stored as it is.
const UNCOMPRESSED: u32 = 1 << 31;

/// Writes the content of `frame` to the start of `buffer`, and returns its length. The buffer only
/// grows, so that its bytes are zeroed once and not for every frame.
pub(super) fn decompress(
    frame: &[u8],
    buffer: &mut Vec<u8>,
    limit: usize,
) -> Result<usize, DecompressError> {
    let mut frame = Frame::open(frame)?;
    let mut output = Output { buffer, filled: 0, limit };
    let mut follows_empty_block = false;
    while let Some(block) = frame.next_block()? {
        // Java ends the content there and other decoders go on, so they would read other records.
        if follows_empty_block {
            return Err(corrupt("an lz4 block other than the last is empty"));
        }
        let length = match block {
            Block::Plain(bytes) => output.copy(bytes)?,
            Block::Compressed(bytes) => output.expand(bytes, frame.max_block_bytes)?,
        };
        output.filled += length;
        follows_empty_block = length == 0;
    }
    frame.close(&output.buffer[..output.filled])?;
    Ok(output.filled)
}

struct Frame<'a> {
    rest: &'a [u8],
    flags: u8,
    max_block_bytes: usize,
    content_size: Option<u64>,
}

enum Block<'a> {
    Plain(&'a [u8]),
    Compressed(&'a [u8]),
}

impl<'a> Frame<'a> {
    fn open(frame: &'a [u8]) -> Result<Self, DecompressError> {
        let header =
            frame.strip_prefix(MAGIC).ok_or_else(|| corrupt("the records are not an lz4 frame"))?;
        let mut rest = header;
        let [flags, block_size] = take(&mut rest)?;
        if flags & INDEPENDENT_BLOCKS == 0 {
            return Err(corrupt("the lz4 blocks are linked, and must be independent"));
        }
        if flags & !OPTIONS != VERSION_1 {
            return Err(corrupt(
                "the lz4 frame has a dictionary, a reserved flag or a new version",
            ));
        }
        let max_block_bytes = match block_size {
            0x40 => 64 << 10,
            0x50 => 256 << 10,
            0x60 => 1 << 20,
            0x70 => 4 << 20,
            _ => return Err(corrupt("the lz4 frame has an unknown block size")),
        };
        let content_size = (flags & CONTENT_SIZE != 0).then(|| take(&mut rest)).transpose()?;
        let [_, expected, ..] = checksum(&header[..header.len() - rest.len()]);
        if take(&mut rest)? != [expected] {
            return Err(corrupt("the lz4 header does not match its checksum"));
        }
        let content_size = content_size.map(u64::from_le_bytes);
        Ok(Self { rest, flags, max_block_bytes, content_size })
    }

    /// `None` at the end mark.
    fn next_block(&mut self) -> Result<Option<Block<'a>>, DecompressError> {
        let word = u32::from_le_bytes(take(&mut self.rest)?);
        if word == 0 {
            return Ok(None);
        }
        let length = (word & !UNCOMPRESSED) as usize;
        if length > self.max_block_bytes {
            return Err(oversized());
        }
        let bytes = self.rest.split_off(..length).ok_or_else(truncated)?;
        if self.flags & BLOCK_CHECKSUMS != 0 && take(&mut self.rest)? != checksum(bytes) {
            return Err(corrupt("an lz4 block does not match its checksum"));
        }
        Ok(Some(if word & UNCOMPRESSED == 0 {
            Block::Compressed(bytes)
        } else {
            Block::Plain(bytes)
        }))
    }

    fn close(mut self, content: &[u8]) -> Result<(), DecompressError> {
        if self.content_size.is_some_and(|size| size != content.len() as u64) {
            return Err(corrupt("the lz4 frame does not have the size that it states"));
        }
        if self.flags & CONTENT_CHECKSUM != 0 && take(&mut self.rest)? != checksum(content) {
            return Err(corrupt("the lz4 frame does not match its checksum"));
        }
        Ok(())
    }
}

/// Its methods write a block after the `filled` bytes, and return its length.
struct Output<'a> {
    buffer: &'a mut Vec<u8>,
    filled: usize,
    limit: usize,
}

impl Output<'_> {
    fn copy(&mut self, block: &[u8]) -> Result<usize, DecompressError> {
        if block.len() > self.limit - self.filled {
            return Err(DecompressError::TooLarge(self.limit));
        }
        self.room(block.len()).copy_from_slice(block);
        Ok(block.len())
    }

    /// A block does not state its size, and some clients allow 4 MiB for blocks of any size. So it
    /// is tried in the room that there is, which grows until it fits.
    fn expand(&mut self, block: &[u8], max_block_bytes: usize) -> Result<usize, DecompressError> {
        let most = max_block_bytes.min(self.limit - self.filled);
        let mut room = (self.buffer.len() - self.filled).max(2 * block.len()).min(most);
        loop {
            match decompress_into(block, self.room(room)) {
                Err(block::DecompressError::OutputTooSmall { .. }) => {}
                result => return result.map_err(corrupt),
            }
            if room == max_block_bytes {
                return Err(oversized());
            }
            if room == most {
                return Err(DecompressError::TooLarge(self.limit));
            }
            room = most.min(2 * room);
        }
    }

    fn room(&mut self, bytes: usize) -> &mut [u8] {
        let end = self.filled + bytes;
        if self.buffer.len() < end {
            self.buffer.resize(end, 0);
        }
        &mut self.buffer[self.filled..end]
    }
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Result<[u8; N], DecompressError> {
    let (head, rest) = bytes.split_first_chunk().ok_or_else(truncated)?;
    *bytes = rest;
    Ok(*head)
}

fn checksum(bytes: &[u8]) -> [u8; 4] {
    XxHash32::oneshot(0, bytes).to_le_bytes()
}

fn truncated() -> DecompressError {
    corrupt("the lz4 frame is truncated")
}

fn oversized() -> DecompressError {
    corrupt("an lz4 block is larger than its frame allows")
}
