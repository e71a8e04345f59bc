//! Zero-copy sends: file to pipe to socket.

use std::cell::{Cell, RefCell};
use std::io;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::rc::Rc;
use std::sync::Arc;

use rustix::io::Errno;
use rustix::pipe::{self, PipeFlags, SpliceFlags};
use spliceway_storage::disk::File;

use super::{Ring, Socket, yield_if_late};

pub(super) struct Pipe {
    reader: OwnedFd,
    pub(super) writer: OwnedFd,
    capacity: usize,
}

/// A shard's pipes, made on demand. The kernel rations them per user, so there are few, and a
/// sender that finds none free copies instead of waiting for a stalled reader to return one.
pub struct Pipes {
    ring: Rc<Ring>,
    bytes: usize,
    idle: RefCell<Vec<Rc<Pipe>>>,
    /// How many more may be made.
    allowance: Cell<usize>,
}

impl Pipes {
    pub fn new(ring: Rc<Ring>, count: usize, bytes: usize) -> Self {
        Self { ring, bytes, idle: RefCell::default(), allowance: Cell::new(count) }
    }

    pub fn lease(&self) -> Option<Lease<'_>> {
        let idle = self.idle.borrow_mut().pop();
        Some(Lease { pool: self, pipe: idle.or_else(|| self.make())?, empty: true })
    }

    fn make(&self) -> Option<Rc<Pipe>> {
        let allowance = self.allowance.get().checked_sub(1)?;
        let (reader, writer) = pipe::pipe_with(PipeFlags::CLOEXEC).ok()?;
        // Past `fs.pipe-max-size` or the user's ration, take the largest size that is granted.
        let mut sizes = (0..8).map(|halvings| self.bytes >> halvings);
        let granted = sizes.find_map(|size| pipe::fcntl_setpipe_size(&writer, size).ok());
        let capacity = granted.or_else(|| pipe::fcntl_getpipe_size(&writer).ok())?;
        self.allowance.set(allowance);
        Some(Rc::new(Pipe { reader, writer, capacity }))
    }
}

pub struct Lease<'a> {
    pool: &'a Pipes,
    pipe: Rc<Pipe>,
    empty: bool,
}

impl Lease<'_> {
    /// Sends a range of `file`. With `more`, the socket holds a last partial packet for what follows.
    pub async fn send(
        &mut self,
        file: &Arc<File>,
        mut range: Range<u64>,
        socket: &Socket,
        more: bool,
    ) -> io::Result<()> {
        socket.settle().await;
        while !range.is_empty() {
            let len = self.pipe.capacity.min((range.end - range.start) as usize);
            self.empty = false;
            let filled = self.fill(file, range.start, len).await?;
            range.start += filled as u64;
            self.drain(filled, socket, more || !range.is_empty()).await?;
            self.empty = true;
            socket.note_progress();
            yield_if_late().await;
        }
        Ok(())
    }

    /// The ring gives every splice to a kernel worker, which only a wait for the disk is worth.
    async fn fill(&self, file: &Arc<File>, mut position: u64, len: usize) -> io::Result<usize> {
        if file.is_cached(position, len as u64) {
            let (from, to) = (Some(&mut position), &self.pipe.writer);
            if let Ok(filled @ 1..) = pipe::splice(file, from, to, None, len, SpliceFlags::NONBLOCK)
            {
                return Ok(filled);
            }
        }
        self.pool.ring.splice(file.clone(), position, len, self.pipe.clone()).await
    }

    /// What is in a pipe is in memory, so this splice cannot block.
    async fn drain(&self, mut left: usize, socket: &Socket, more: bool) -> io::Result<()> {
        let flags =
            if more { SpliceFlags::NONBLOCK | SpliceFlags::MORE } else { SpliceFlags::NONBLOCK };
        loop {
            match pipe::splice(&self.pipe.reader, None, socket, None, left, flags) {
                Ok(sent) if sent == left => return Ok(()),
                Ok(sent) => left -= sent,
                Err(Errno::AGAIN | Errno::INTR) => {}
                Err(errno) => return Err(errno.into()),
            }
            socket.stream().writable().await?;
        }
    }
}

impl Drop for Lease<'_> {
    /// A pipe that may hold data is closed: its next user would send that to another client.
    fn drop(&mut self) {
        if self.empty {
            self.pool.idle.borrow_mut().push(self.pipe.clone());
        } else {
            self.pool.allowance.set(self.pool.allowance.get() + 1);
        }
    }
}
