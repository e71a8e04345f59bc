//! The layout of the metadata log: one file, holding all that Raft keeps.
//!
//! ```text
//! file    = header frame+ zeros
//! header  = "SPLWMETA" version:u32 node_id:i32 directory_id:[u8; 16] crc:u32
//! frame   = length:u32 payload_crc:u32 frame_crc:u32 payload
//! payload = count:u32 item*
//! ```
//!
//! Integers are big-endian, checksums are CRC-32C, and [`format`](super::format) defines the
//! items. The header's checksum covers the bytes before it, and its layout is the same in every
//! version. `frame_crc` covers the directory id, the frame's position in the file as a `u64`,
//! `length` and `payload_crc`, so bytes pass for a frame only where they were written as one.
//!
//! The first frame is synced before the file gets its name, and every other is synced before the
//! next is written. So a crash can tear only the last frame, though in any of its sectors. A bad
//! frame with no good one after it is taken for that and dropped; any other is damage.

use std::io;

use crc32c::crc32c;

use super::codec::{Malformed, Stored, put_all};
use super::types::{Item, MemberId};

pub(super) const FORMAT_VERSION: u32 = 2;

const MAGIC: [u8; 8] = *b"SPLWMETA";
pub(super) const HEADER_BYTES: usize = 36;
const FRAME_HEADER_BYTES: usize = 12;

/// What a file holds.
#[derive(Debug, PartialEq)]
pub(super) struct Contents {
    pub version: u32,
    pub member: MemberId,
    pub items: Vec<Item>,
    /// Where the first frame ends.
    pub first_end: usize,
    /// Where the last good frame ends.
    pub end: usize,
    /// How many bytes from there on are left over from a torn frame.
    pub torn: usize,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Unreadable {
    Newer { version: u32 },
    Damaged { position: usize, reason: Malformed },
}

/// The header and first frame of a new file.
pub(super) fn encode_file(member: MemberId, items: &[Item]) -> io::Result<Vec<u8>> {
    let mut file = encode_header(member);
    file.extend(encode_frame(member, HEADER_BYTES as u64, items)?);
    Ok(file)
}

pub(super) fn encode_header(member: MemberId) -> Vec<u8> {
    let mut header = MAGIC.to_vec();
    FORMAT_VERSION.put(&mut header);
    member.put(&mut header);
    crc32c(&header).put(&mut header);
    header
}

pub(super) fn encode_frame(member: MemberId, position: u64, items: &[Item]) -> io::Result<Vec<u8>> {
    let mut frame = vec![0; FRAME_HEADER_BYTES];
    put_all(items.iter(), &mut frame);
    let (header, payload) = frame.split_at_mut(FRAME_HEADER_BYTES);
    seal(header, payload, member, position).map(|()| frame)
}

fn seal(header: &mut [u8], payload: &[u8], member: MemberId, position: u64) -> io::Result<()> {
    let length = u32::try_from(payload.len()).map_err(|_| io::ErrorKind::FileTooLarge)?;
    let payload_crc = crc32c(payload);
    let fields = [length, payload_crc, frame_crc(member, position, length, payload_crc)];
    header.copy_from_slice(fields.map(u32::to_be_bytes).as_flattened());
    Ok(())
}

pub(super) fn decode_file(file: &[u8]) -> Result<Contents, Unreadable> {
    let damaged = |position, reason| Unreadable::Damaged { position, reason };
    let (version, member) = decode_header(file).map_err(|reason| damaged(0, reason))?;
    if version > FORMAT_VERSION {
        return Err(Unreadable::Newer { version });
    }
    let (mut items, mut first_end, mut end) = (Vec::new(), None, HEADER_BYTES);
    while let Some(payload) = payload_at(file, member, end) {
        items.extend(decode_payload(payload).map_err(|reason| damaged(end, reason))?);
        end += FRAME_HEADER_BYTES + payload.len();
        first_end.get_or_insert(end);
    }
    let first_end = first_end.ok_or(damaged(end, "the first frame fails its checksum"))?;
    let torn = without_trailing_zeros(&file[end..]).len();
    if (end..end + torn).any(|position| payload_at(file, member, position).is_some()) {
        return Err(damaged(end, "a frame fails its checksum, and committed frames follow it"));
    }
    Ok(Contents { version, member, items, first_end, end, torn })
}

/// Skips whole pages first, because every start scans the entire reserve.
fn without_trailing_zeros(mut bytes: &[u8]) -> &[u8] {
    for zeros in [&[0; 4096][..], &[0]] {
        while let Some(rest) = bytes.strip_suffix(zeros) {
            bytes = rest;
        }
    }
    bytes
}

fn decode_header(file: &[u8]) -> Result<(u32, MemberId), Malformed> {
    let header = file.get(..HEADER_BYTES).ok_or("the header is incomplete")?;
    let fields = &mut header.strip_prefix(&MAGIC).ok_or("this is not a metadata log")?;
    let (version, member) = (u32::take(fields)?, MemberId::take(fields)?);
    if u32::take(fields)? != crc32c(&header[..HEADER_BYTES - size_of::<u32>()]) {
        return Err("the header fails its checksum");
    }
    Ok((version, member))
}

/// The payload of the frame at `position`, if an intact one starts there.
fn payload_at(file: &[u8], member: MemberId, position: usize) -> Option<&[u8]> {
    let mut rest = file.get(position..)?;
    let mut field = || u32::take(&mut rest).ok();
    let (length, payload_crc, stored_crc) = (field()?, field()?, field()?);
    let payload = rest.get(..length as usize).filter(|payload| !payload.is_empty())?;
    let intact = stored_crc == frame_crc(member, position as u64, length, payload_crc)
        && payload_crc == crc32c(payload);
    intact.then_some(payload)
}

fn decode_payload(mut payload: &[u8]) -> Result<Vec<Item>, Malformed> {
    let items = Vec::take(&mut payload)?;
    if payload.is_empty() { Ok(items) } else { Err("a frame is longer than its items") }
}

fn frame_crc(member: MemberId, position: u64, length: u32, payload_crc: u32) -> u32 {
    let fields: [&[u8]; 4] = [
        &member.directory.0,
        &position.to_be_bytes(),
        &length.to_be_bytes(),
        &payload_crc.to_be_bytes(),
    ];
    fields.into_iter().fold(0, crc32c::crc32c_append)
}

/// Makes the checksums true, of the header and of each frame that fits.
#[cfg(feature = "fuzzing")]
pub(super) fn reseal(file: &mut [u8]) -> Option<()> {
    let (header, crc) = file.get_mut(..HEADER_BYTES)?.split_last_chunk_mut()?;
    *crc = crc32c(header).to_be_bytes();
    let (member, mut position) = (decode_header(file).ok()?.1, HEADER_BYTES);
    loop {
        let (header, rest) = file[position..].split_at_mut_checked(FRAME_HEADER_BYTES)?;
        let payload = rest.get(..u32::take(&mut &*header).ok()? as usize)?;
        seal(header, payload, member, position as u64).ok()?;
        position += FRAME_HEADER_BYTES + payload.len();
    }
}
