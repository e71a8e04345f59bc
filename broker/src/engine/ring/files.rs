//! The operations that a task awaits: appends, cold reads, syncs, splices, and room in a socket.

use std::io;
use std::os::fd::AsFd;
use std::rc::Rc;

use bytes::{Buf, Bytes};
use io_uring::opcode;
use io_uring::types::FsyncFlags;
use rustix::event::PollFlags;

use super::{Ring, fd};
use crate::engine::pipes::Pipe;

/// In place of a position, for a descriptor that has none.
const NO_POSITION: i64 = -1;

impl Ring {
    /// Writes all of `chunks`, of which there are 1,024 at most, at `position`.
    pub async fn write_all<F: AsFd + 'static>(
        &self,
        file: F,
        mut position: u64,
        chunks: Vec<Bytes>,
    ) -> io::Result<()> {
        let mut owned = Box::new((file, chunks, Vec::new()));
        while !owned.1.is_empty() {
            let (file, chunks, vectors) = &mut *owned;
            vectors.clear();
            vectors.extend(
                chunks.iter().map(|chunk| libc::iovec {
                    iov_base: chunk.as_ptr() as _,
                    iov_len: chunk.len(),
                }),
            );
            let entry = opcode::Writev::new(fd(file), vectors.as_ptr(), vectors.len() as u32)
                .offset(position)
                .build();
            // SAFETY: the box holds the file, the vectors and the chunks that they point into.
            let ticket = unsafe { self.start(entry, owned) };
            let written;
            (written, owned) = ticket.finish().await;
            let written = nonzero(written?, io::ErrorKind::WriteZero)?;
            position += written as u64;
            consume(&mut owned.1, written);
        }
        Ok(())
    }

    /// Adds between one and `len` bytes of `file` to `buffer`.
    pub async fn read<F: AsFd + 'static>(
        &self,
        file: F,
        position: u64,
        len: usize,
        buffer: &mut Vec<u8>,
    ) -> io::Result<usize> {
        let mut owned = Box::new((file, std::mem::take(buffer)));
        owned.1.reserve(len);
        let room = owned.1.spare_capacity_mut().as_mut_ptr();
        let entry =
            opcode::Read::new(fd(&owned.0), room.cast(), len as u32).offset(position).build();
        // SAFETY: the box holds the file and the buffer, which has room for `len` more bytes.
        let ticket = unsafe { self.start(entry, owned) };
        let (read, owned) = ticket.finish().await;
        *buffer = owned.1;
        let read = nonzero(read?, io::ErrorKind::UnexpectedEof)?;
        // SAFETY: the kernel has filled that many of the reserved bytes.
        unsafe { buffer.set_len(buffer.len() + read) };
        Ok(read)
    }

    pub async fn sync_data<F: AsFd + 'static>(&self, file: F) -> io::Result<()> {
        let entry = opcode::Fsync::new(fd(&file)).flags(FsyncFlags::DATASYNC).build();
        // SAFETY: the box holds the file.
        let ticket = unsafe { self.start(entry, Box::new(file)) };
        ticket.finish().await.0.map(drop)
    }

    /// Waits for one of `events`, an error or a hang-up of either direction, and says which.
    pub(in crate::engine) async fn ready<F: AsFd + 'static>(
        &self,
        file: F,
        events: PollFlags,
    ) -> io::Result<PollFlags> {
        let entry = opcode::PollAdd::new(fd(&file), events.bits().into()).build();
        // SAFETY: the box holds the file.
        let ticket = unsafe { self.start(entry, Box::new(file)) };
        ticket.finish().await.0.map(|events| PollFlags::from_bits_truncate(events as u16))
    }

    /// Moves between one and `len` bytes of `file` into a pipe that has room.
    pub(in crate::engine) async fn splice<F: AsFd + 'static>(
        &self,
        file: F,
        position: u64,
        len: usize,
        pipe: Rc<Pipe>,
    ) -> io::Result<usize> {
        let (from, to) = (fd(&file), fd(&pipe.writer));
        let entry = opcode::Splice::new(from, position as i64, to, NO_POSITION, len as u32).build();
        // SAFETY: the box holds the file and the pipe, so a descriptor that the kernel looks up late
        // cannot have been closed and given to another connection.
        let ticket = unsafe { self.start(entry, Box::new((file, pipe))) };
        nonzero(ticket.finish().await.0?, io::ErrorKind::UnexpectedEof)
    }
}

fn nonzero(count: usize, otherwise: io::ErrorKind) -> io::Result<usize> {
    if count == 0 { Err(otherwise.into()) } else { Ok(count) }
}

/// Takes `bytes` off the front of `chunks`.
fn consume(chunks: &mut Vec<Bytes>, mut bytes: usize) {
    chunks.retain_mut(|chunk| {
        let taken = bytes.min(chunk.len());
        chunk.advance(taken);
        bytes -= taken;
        !chunk.is_empty()
    });
}
