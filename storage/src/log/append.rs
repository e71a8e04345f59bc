//! Gathering batches into one write.
//!
//! An [`Append`] holds everything provisional: offsets, sequences and bytes. Committing it replays
//! its headers into the log, exactly as recovery would. Dropping it is the rollback.

use bytes::{Bytes, BytesMut};
use foldhash::HashMap;
use spliceway_protocol::batch::{Batch, BatchHeader, Marker, NO_TIMESTAMP};
use spliceway_protocol::{Offset, ProducerId};

use super::Log;
use crate::producers::{Progress, Written};
use crate::segment::MAX_SPAN;

/// Linux's limit on the buffers of one vectored write.
const MAX_CHUNKS: usize = 1024;
/// Bounds how long one append keeps its first batch waiting.
const MAX_APPEND_BYTES: u64 = 8 << 20;
const MAX_BATCHES: usize = 8192;
/// A body up to this size is cheaper to copy than to give a buffer of its own.
const MAX_COPIED_BYTES: usize = 512;

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum AppendError {
    #[error("the batch has producer epoch {sent}, and the producer is at epoch {current}")]
    StaleEpoch { sent: i16, current: i16 },
    #[error("the batch starts at sequence {sent}, and {expected} is next")]
    OutOfOrder { sent: i32, expected: i32 },
    #[error("the producer has an open transaction here, and the batch is not part of it")]
    OutsideTransaction,
    #[error("the marker is of an earlier transaction than the one of producer epoch {epoch}")]
    LateMarker { epoch: i16 },
    #[error("the marker has coordinator epoch {sent}, and epoch {current} has written here")]
    StaleCoordinator { sent: i32, current: i32 },
    #[error("the batch has {size} bytes, and segment.bytes is {limit}")]
    LargerThanSegment { size: usize, limit: u32 },
}

/// Where a batch is, or will be once its append is committed. A retry gets its original's place.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Appended {
    pub base_offset: Offset,
    pub next_offset: Offset,
    /// The largest timestamp in the stored batch.
    pub timestamp: i64,
    pub duplicate: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Admission {
    Fits,
    /// Write this append, and ask again with the next.
    NextAppend,
    /// Roll the log, and begin a new append.
    NeedsRoll,
}

pub struct Append {
    position: u64,
    len: u64,
    next_offset: Offset,
    headers: Vec<BatchHeader>,
    /// One for each control batch among them.
    markers: Vec<Option<Marker>>,
    producers: HashMap<ProducerId, Progress>,
    chunks: Vec<Bytes>,
    /// Headers and small bodies that follow the last chunk.
    copied: BytesMut,
    unindexed: u64,
    index_room: usize,
}

impl Append {
    pub fn is_empty(&self) -> bool {
        self.headers.is_empty()
    }

    pub fn batches(&self) -> usize {
        self.headers.len()
    }

    pub fn size(&self) -> u64 {
        self.len
    }

    /// Where in [`Log::active_file`] the bytes go. After a failed write,
    /// [`cut`](crate::disk::File::cut) the file back to here.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// The bytes to write. Nothing more may be staged.
    pub fn take_chunks(&mut self) -> Vec<Bytes> {
        self.end_chunk();
        std::mem::take(&mut self.chunks)
    }

    fn end_chunk(&mut self) {
        if !self.copied.is_empty() {
            self.chunks.push(self.copied.split().freeze());
        }
    }

    fn is_full(&self) -> bool {
        self.chunks.len() + 3 > MAX_CHUNKS
            || self.len >= MAX_APPEND_BYTES
            || self.headers.len() >= MAX_BATCHES
            || self.index_room == 0
    }

    #[inline]
    pub(super) fn progress(&self, id: ProducerId) -> Option<Progress> {
        self.producers.get(&id).copied()
    }

    /// `before` is how far its producer has come.
    fn push(
        &mut self,
        Batch { header, body }: Batch,
        before: Option<Progress>,
        index_interval: u32,
    ) {
        let marker = self.count(header, &body, index_interval);
        self.copied.extend_from_slice(&header.to_bytes());
        if body.len() <= MAX_COPIED_BYTES {
            self.copied.extend_from_slice(&body);
        } else {
            self.add_chunk(body);
        }
        if let Some(id) = header.producer() {
            self.producers.insert(id, Progress::after(before, &header, marker));
        }
    }

    /// Adds the bytes of batches that have been counted.
    pub(super) fn add_chunk(&mut self, chunk: Bytes) {
        self.end_chunk();
        self.chunks.push(chunk);
    }

    pub(super) fn next_offset(&self) -> Offset {
        self.next_offset
    }

    /// Takes note of a batch, but not of its bytes. Says which marker it is, if any.
    #[inline]
    pub(super) fn count(
        &mut self,
        header: BatchHeader,
        body: &[u8],
        index_interval: u32,
    ) -> Option<Marker> {
        if self.unindexed > index_interval.into() {
            (self.unindexed, self.index_room) = (0, self.index_room.saturating_sub(1));
        }
        self.unindexed += header.size() as u64;
        self.len += header.size() as u64;
        self.next_offset = header.next_offset();
        self.headers.push(header);
        let marker = Marker::parse(&header, body);
        if header.is_control() {
            self.markers.push(marker);
        }
        marker
    }

    fn original_of(&self, batch: &BatchHeader) -> Option<Written> {
        let same_producer = |other: &&BatchHeader| {
            (other.producer_id, other.producer_epoch) == (batch.producer_id, batch.producer_epoch)
        };
        self.headers
            .iter()
            .filter(same_producer)
            .map(Written::of)
            .find(|written| written.is_repeated_by(batch))
    }
}

impl Log {
    /// An empty append at the end of the log, with room for about `batches`.
    pub fn begin_append(&self, batches: usize) -> Append {
        let active = self.active();
        let batches = batches.min(MAX_BATCHES);
        Append {
            position: active.size,
            len: 0,
            next_offset: active.next_offset,
            headers: Vec::with_capacity(batches),
            markers: Vec::new(),
            producers: HashMap::default(),
            chunks: Vec::new(),
            copied: BytesMut::with_capacity(batches * 192),
            unindexed: active.unindexed,
            index_room: active.index_room(self.config.segment_index_bytes),
        }
    }

    /// Whether `batch` may be staged in `append`.
    pub fn admit(&self, append: &Append, batch: &BatchHeader, now_ms: i64) -> Admission {
        if batch.size() > self.config.segment_bytes as usize {
            // Staging refuses it.
            return Admission::Fits;
        }
        self.room_for(append, batch, append.next_offset + batch.last_offset_delta.into(), now_ms)
    }

    #[inline]
    pub(super) fn room_for(
        &self,
        append: &Append,
        batch: &BatchHeader,
        last_offset: Offset,
        now_ms: i64,
    ) -> Admission {
        let (active, config) = (self.active(), &*self.config);
        let size = append.position + append.len;
        let is_too_far = last_offset - active.base() > MAX_SPAN;
        if size == 0 && !is_too_far {
            return Admission::Fits;
        }
        let first_timestamp = match append.headers.first() {
            Some(first) if append.position == 0 => first.max_timestamp,
            _ => active.first_timestamp,
        };
        let age_ms = match first_timestamp {
            ..=NO_TIMESTAMP => now_ms.saturating_sub(active.created_ms),
            first => batch.max_timestamp.saturating_sub(first),
        };
        let outgrown = size + batch.size() as u64 > config.segment_bytes.into()
            || age_ms > self.max_segment_age_ms()
            || is_too_far;
        match outgrown || append.is_full() {
            false => Admission::Fits,
            true if append.is_empty() => Admission::NeedsRoll,
            true => Admission::NextAppend,
        }
    }

    /// Gives a validated batch its offsets and epoch, unless it is a retry.
    pub fn stage(&self, append: &mut Append, batch: Batch) -> Result<Appended, AppendError> {
        self.check_size(&batch.header)?;
        let progress = batch.header.producer().and_then(|id| self.progress(Some(append), id));
        if let Some(original) = self.check_sequence(append, progress, &batch.header)? {
            let (base_offset, next_offset) = (original.base_offset(), original.last_offset + 1);
            return Ok(Appended {
                base_offset,
                next_offset,
                timestamp: original.timestamp,
                duplicate: true,
            });
        }
        Ok(self.place(append, batch, progress))
    }

    /// The same for a batch of the broker's own, whose sequence means nothing. A marker must have
    /// passed [`Progress::check_marker`].
    pub fn stage_own(&self, append: &mut Append, batch: Batch) -> Result<Appended, AppendError> {
        self.check_size(&batch.header)?;
        let progress = batch.header.producer().and_then(|id| self.progress(Some(append), id));
        Ok(self.place(append, batch, progress))
    }

    #[inline]
    fn check_size(&self, batch: &BatchHeader) -> Result<(), AppendError> {
        let (size, limit) = (batch.size(), self.config.segment_bytes);
        if size > limit as usize {
            Err(AppendError::LargerThanSegment { size, limit })
        } else {
            Ok(())
        }
    }

    #[inline]
    fn place(&self, append: &mut Append, mut batch: Batch, progress: Option<Progress>) -> Appended {
        batch.header.base_offset = append.next_offset;
        batch.header.leader_epoch = self.epochs.latest();
        let (base_offset, timestamp) = (append.next_offset, batch.header.max_timestamp);
        append.push(batch, progress, self.config.index_interval_bytes);
        Appended { base_offset, next_offset: append.next_offset, timestamp, duplicate: false }
    }

    /// The original of a retry, or `None` for the next batch. An unknown producer may start at any
    /// sequence, since its state may have expired (KIP-360).
    fn check_sequence(
        &self,
        append: &Append,
        progress: Option<Progress>,
        batch: &BatchHeader,
    ) -> Result<Option<Written>, AppendError> {
        match progress.map(|progress| progress.check(batch)) {
            None | Some(Ok(())) => Ok(None),
            Some(Err(error @ AppendError::OutOfOrder { .. })) => self
                .producers
                .original_of(batch)
                .or_else(|| append.original_of(batch))
                .map(Some)
                .ok_or(error),
            Some(Err(error)) => Err(error),
        }
    }

    /// Makes an append part of the log, once all of it is written.
    pub fn commit(&mut self, append: Append, now_ms: i64) {
        let Some(first) = append.headers.first() else {
            return;
        };
        assert!(
            first.base_offset >= self.end() && append.position == self.active().size,
            "appends must not overlap"
        );
        self.remember_append(first, append.position);
        self.durability.appended(append.len, now_ms);
        let interval = self.config.index_interval_bytes;
        let mut markers = append.markers.into_iter();
        for header in &append.headers {
            self.active_mut().observe(header, interval);
            let marker = if header.is_control() { markers.next().flatten() } else { None };
            if let Some(aborted) = self.producers.observe(header, marker, now_ms) {
                self.active_mut().aborts.push(aborted);
            }
            if let Some(epoch) = header.leader_epoch {
                self.epochs.assign(epoch, header.base_offset);
            }
        }
        self.active_mut().modified_ms = now_ms;
    }
}
