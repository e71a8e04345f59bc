//! The operations that a task awaits: appends, cold reads, syncs, splices, and room in a socket.

use std::io;
use std::os::fd::AsFd;
use std::rc::Rc;

use bytes::{Buf, Bytes};
use io_uring::opcode;
use io_uring::squeue::Flags;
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
            let [ticket] = unsafe { self.start([(entry, owned)]) };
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
        let [ticket] = unsafe { self.start([(entry, owned)]) };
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
        let [ticket] = unsafe { self.start([(entry, Box::new(file))]) };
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
        let [ticket] = unsafe { self.start([(entry, Box::new(file))]) };
        ticket.finish().await.0.map(|events| PollFlags::from_bits_truncate(events as u16))
    }

    /// Moves up to `len` bytes of a file into an empty pipe, and on to a socket that does not
    /// block. Returns how many reached the pipe, at least one, and how many of those left it.
    pub(in crate::engine) async fn splice<F, S>(
        &self,
        (file, position): (F, u64),
        pipe: Rc<Pipe>,
        socket: Rc<S>,
        len: usize,
        more: bool,
    ) -> io::Result<(usize, usize)>
    where
        F: AsFd + 'static,
        S: AsFd + 'static,
    {
        let fill = opcode::Splice::new(
            fd(&file),
            position as i64,
            fd(&pipe.writer),
            NO_POSITION,
            len as u32,
        );
        let drain = opcode::Splice::new(
            fd(&pipe.reader),
            NO_POSITION,
            fd(&socket),
            NO_POSITION,
            len as u32,
        );
        let fill = fill.build().flags(Flags::IO_LINK);
        let drain = drain
            .flags(libc::SPLICE_F_NONBLOCK | if more { libc::SPLICE_F_MORE } else { 0 })
            .build();
        let owned = Rc::new((file, pipe, socket));
        // SAFETY: both boxes hold all three, so a descriptor that the kernel looks up only when the
        // link is reached cannot have been closed and given to another connection.
        let [fill, drain] =
            unsafe { self.start([(fill, Box::new(owned.clone())), (drain, Box::new(owned))]) };
        let (filled, drained) = (fill.finish().await.0, drain.finish().await.0);
        let filled = nonzero(filled?, io::ErrorKind::UnexpectedEof)?;
        match drained {
            // A short fill cancels the link, and a full socket takes nothing.
            Err(error) if matches!(error.raw_os_error(), Some(libc::ECANCELED | libc::EAGAIN)) => {
                Ok((filled, 0))
            }
            drained => Ok((filled, drained?)),
        }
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
