//! Frames from a socket, without a copy or an allocation for each.

use std::io::{self, Read};

use bytes::{Bytes, BytesMut};
use spliceway_protocol::frame::LENGTH_BYTES;

use crate::units::{KIB, MIB};

const SMALLEST_READ: usize = 4 * KIB;
/// A frame above this size is read up to its end and no further, so it is never moved.
const LARGEST_READ: usize = 256 * KIB;
const MAX_FRAME_BYTES: usize = 512 * MIB;

#[derive(Default)]
pub struct Inbox {
    buffer: Bytes,
    start: usize,
    end: usize,
    /// Doubles whenever a read fills it.
    window: usize,
}

impl Inbox {
    /// Reads once. The buffer is reused in place if the earlier frames have been dropped.
    pub fn fill(&mut self, mut source: impl Read) -> io::Result<()> {
        let frame = self.next_frame_bytes().unwrap_or(0);
        if frame > MAX_FRAME_BYTES {
            return Err(io::Error::other(format!("a frame claims {frame} bytes")));
        }
        let mut buffer = self.reclaim();
        self.window = self.window.clamp(SMALLEST_READ, LARGEST_READ);
        let limit = self.window.max(frame);
        if buffer.len() < limit {
            buffer.resize(limit, 0);
        }
        let outcome = source.read(&mut buffer[self.end..limit]);
        self.buffer = buffer.freeze();
        match outcome? {
            0 => return Err(io::Error::other("the peer closed the connection")),
            read => self.end += read,
        }
        if self.end == limit {
            self.window *= 2;
        }
        Ok(())
    }

    /// Takes bytes that have been read already.
    pub fn append(&mut self, bytes: &[u8]) {
        let mut buffer = self.reclaim();
        buffer.truncate(self.end);
        buffer.extend_from_slice(bytes);
        (self.end, self.buffer) = (buffer.len(), buffer.freeze());
    }

    /// The buffer, with what has not been taken at its start.
    fn reclaim(&mut self) -> BytesMut {
        let mut buffer = BytesMut::from(std::mem::take(&mut self.buffer));
        if self.start > 0 {
            buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        buffer
    }

    /// The next whole frame, without its length. Take them all before the next [`Self::fill`].
    pub fn next_frame(&mut self) -> Option<Bytes> {
        let end = self.start + self.next_frame_bytes()?;
        if end > self.end {
            return None;
        }
        let start = std::mem::replace(&mut self.start, end);
        Some(self.buffer.slice(start + LENGTH_BYTES..end))
    }

    fn next_frame_bytes(&self) -> Option<usize> {
        let length = self.buffer[self.start..self.end].first_chunk()?;
        Some(LENGTH_BYTES + u32::from_be_bytes(*length) as usize)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frames_survive_any_split() {
        let mut random = fastrand::Rng::with_seed(1);
        let sent = [0, 1, 5000, 3, 700_000, 90, 4092].map(|size| vec![size as u8; size]);
        let framed = |frame: &Vec<u8>| [&(frame.len() as u32).to_be_bytes()[..], frame].concat();
        let stream: Vec<u8> = sent.iter().flat_map(framed).collect();
        for largest_read in [7, 5000, 1_000_000] {
            let (mut source, mut inbox, mut received) = (&stream[..], Inbox::default(), vec![]);
            while !source.is_empty() {
                inbox.fill((&mut source).take(random.u64(1..largest_read))).unwrap();
                received.extend(std::iter::from_fn(|| inbox.next_frame().map(|it| it.to_vec())));
            }
            assert!(received == sent);
        }
    }
}
