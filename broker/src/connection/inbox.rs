//! Turning a socket's bytes into frames.
//!
//! Small frames are read many at a time into a buffer that the shard's connections share. A large
//! frame is read into a buffer of its own, together with the length of the next, so that a stream
//! of large frames is never copied.

use std::rc::Rc;
use std::time::Instant;

use bytes::{Buf, Bytes};
use spliceway_protocol::frame::LENGTH_BYTES;

use super::memory::{RequestMemory, Reservation};
use super::{Closed, Peer, Unfinished};

/// A frame gets room before its bytes arrive only up to twice the size of the one before it, and
/// up to this. Beyond that its buffer doubles as it fills, so a false length allocates nothing.
const MAX_TRUSTED_BYTES: usize = 2 << 20;

/// What one read did.
#[derive(PartialEq, Eq)]
pub(super) enum Received {
    /// It took all that had arrived.
    Everything,
    /// It filled its buffer.
    Part,
    End,
}

pub(super) struct Inbox {
    peer: Rc<Peer>,
    memory: Rc<RequestMemory>,
    max_frame_bytes: usize,
    /// Whole frames, with their lengths.
    whole: Bytes,
    /// True if `whole` is a copy that is not charged.
    detached: bool,
    /// The start of the frame after them.
    partial: Vec<u8>,
    reservation: Reservation,
    last_frame_bytes: usize,
}

/// The size, with its length, of the frame that starts `bytes`.
pub(super) fn frame_size(bytes: &[u8]) -> Option<usize> {
    bytes.first_chunk().map(|length| LENGTH_BYTES + u32::from_be_bytes(*length) as usize)
}

impl Inbox {
    pub(super) fn new(peer: Rc<Peer>, memory: Rc<RequestMemory>, max_frame_bytes: usize) -> Self {
        let reservation = Reservation::new(memory.clone());
        Self {
            peer,
            memory,
            max_frame_bytes,
            whole: Bytes::new(),
            detached: false,
            partial: Vec::new(),
            reservation,
            last_frame_bytes: 0,
        }
    }

    pub(super) fn has_frame(&self) -> bool {
        !self.whole.is_empty()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.whole.is_empty() && self.partial.is_empty()
    }

    /// The next whole frame, without its length.
    #[inline]
    pub(super) fn next_frame(&mut self) -> Option<Bytes> {
        self.last_frame_bytes = frame_size(&self.whole)?;
        let mut frame = match self.last_frame_bytes {
            // An emptied `Bytes` would keep its buffer charged.
            size if size == self.whole.len() => std::mem::take(&mut self.whole),
            size => self.whole.split_to(size),
        };
        frame.advance(LENGTH_BYTES);
        Some(frame)
    }

    /// Prepares for a wait that may be long, in which nothing is read. The frames that are left are
    /// copied out of their buffer: otherwise clients that stop reading could hold all of the shard's
    /// request memory. The partial frame's deadline stops, unless it holds memory too.
    pub(super) fn pause(&mut self) {
        if !self.reservation.is_held() {
            self.peer.unfinished.set(None);
        }
        if !self.whole.is_empty() && !self.detached {
            self.whole = Bytes::copy_from_slice(&self.whole);
            self.detached = true;
        }
    }

    /// Waits until there is memory for a read.
    pub(super) async fn make_room(&mut self) {
        let capacity = self
            .own_capacity()
            .filter(|&capacity| capacity > self.memory.chunk_bytes())
            .unwrap_or(0);
        if self.memory.has_room() && self.reservation.try_grow_to(capacity) {
            return;
        }
        // The frame's deadline does not run while it is the broker that makes it wait.
        self.peer.unfinished.set(None);
        self.reservation.grow_to(capacity).await;
        self.memory.room().await;
    }

    /// The capacity that the partial frame needs for the next read, if that goes into its own buffer.
    fn own_capacity(&self) -> Option<usize> {
        let (size, chunk) = (frame_size(&self.partial)?, self.memory.chunk_bytes());
        if size < chunk / 2 && self.partial.len() < chunk / 8 {
            return None;
        }
        if self.partial.len() < self.partial.capacity()
            && self.partial.capacity() >= chunk.min(size)
        {
            return Some(self.partial.capacity());
        }
        let trusted = (2 * self.last_frame_bytes).min(MAX_TRUSTED_BYTES);
        Some((size + LENGTH_BYTES).min(trusted.max(2 * self.partial.len()).max(chunk)))
    }

    /// Reads once. All whole frames must have been taken, and room made.
    pub(super) fn receive(&mut self) -> Result<Received, Closed> {
        let own_capacity = self.own_capacity();
        let mut buffer = match own_capacity {
            Some(capacity) => {
                self.partial.reserve_exact(capacity - self.partial.len());
                std::mem::take(&mut self.partial)
            }
            None => {
                let mut chunk = self.memory.take_chunk();
                chunk.extend_from_slice(&self.partial);
                chunk
            }
        };
        let received = match self.peer.socket.receive(&mut buffer)? {
            Some(0) => return Ok(Received::End),
            _ if buffer.len() == buffer.capacity() => Received::Part,
            _ => Received::Everything,
        };

        let whole = self.whole_frames(&buffer);
        if whole == 0 && own_capacity.is_some() {
            self.partial = buffer;
        } else {
            self.partial = buffer[whole..].to_vec();
            buffer.truncate(whole);
            self.accept(buffer, own_capacity.is_none());
        }
        self.note_unfinished(whole > 0);
        Ok(received)
    }

    /// The bytes of the whole frames that start `buffer`. A false length is an error only once the
    /// frames before it have been handled, and [`Self::check_length`] finds it.
    fn whole_frames(&self, buffer: &[u8]) -> usize {
        let mut rest = buffer;
        while let Some(size) =
            frame_size(rest).filter(|&size| size <= rest.len() && self.is_allowed(size))
        {
            rest = &rest[size..];
        }
        buffer.len() - rest.len()
    }

    fn is_allowed(&self, frame_size: usize) -> bool {
        frame_size - LENGTH_BYTES <= self.max_frame_bytes
    }

    /// Checks the length of the frame that follows the whole ones.
    pub(super) fn check_length(&self) -> Result<(), Closed> {
        match frame_size(&self.partial).filter(|&size| !self.is_allowed(size)) {
            Some(size) => Err(Closed::FrameTooLarge {
                claimed: size - LENGTH_BYTES,
                limit: self.max_frame_bytes,
            }),
            None => Ok(()),
        }
    }

    /// Makes `frames` the whole frames. If they leave over a quarter of the shared buffer empty,
    /// they are copied out of it, since whoever keeps a slice keeps the whole buffer.
    fn accept(&mut self, frames: Vec<u8>, shared: bool) {
        let frames = if shared && frames.len() < frames.capacity() / 4 * 3 {
            let copy = frames.clone();
            self.memory.return_chunk(frames);
            copy
        } else {
            frames
        };
        if !frames.is_empty() {
            self.whole = self.memory.charge(frames);
            self.detached = false;
            self.reservation.release();
        }
    }

    fn note_unfinished(&self, is_new_frame: bool) {
        let since =
            self.peer.unfinished.get().filter(|_| !is_new_frame).map(|unfinished| unfinished.since);
        let unfinished = (!self.partial.is_empty()).then(|| Unfinished {
            since: since.unwrap_or_else(Instant::now),
            holds_memory: self.reservation.is_held(),
        });
        self.peer.unfinished.set(unfinished);
    }

    /// Starts the partial frame's deadline afresh, when the connection turns to reading again.
    pub(super) fn resume(&self) {
        if self.peer.unfinished.get().is_none() {
            self.note_unfinished(true);
        }
    }
}
