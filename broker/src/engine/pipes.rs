//! Zero-copy sends: file to pipe to socket.

use std::cell::{Cell, RefCell};
use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, OwnedFd};
use std::rc::Rc;

use rustix::io::Errno;
use rustix::pipe::{self, PipeFlags, SpliceFlags};

use super::{Ring, Socket};

pub(super) struct Pipe {
    pub(super) reader: OwnedFd,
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
    pub async fn send<F>(
        &mut self,
        file: &F,
        mut range: Range<u64>,
        socket: &Socket,
        more: bool,
    ) -> io::Result<()>
    where
        F: AsFd + Clone + 'static,
    {
        socket.settle().await;
        while !range.is_empty() {
            // A pipe holds pages, not bytes, and a fill that falls short cancels its link.
            let room = self.pipe.capacity - range.start as usize % rustix::param::page_size();
            let len = room.min((range.end - range.start) as usize);
            let more = more || range.start + (len as u64) < range.end;
            self.empty = false;
            let source = (file.clone(), range.start);
            let (filled, drained) = self
                .pool
                .ring
                .splice(source, self.pipe.clone(), socket.stream(), len, more)
                .await?;
            self.drain(filled - drained, socket, more).await?;
            self.empty = true;
            range.start += filled as u64;
            socket.note_progress();
        }
        Ok(())
    }

    /// What is in a pipe is in memory, so this splice cannot block.
    async fn drain(&self, mut left: usize, socket: &Socket, more: bool) -> io::Result<()> {
        let flags =
            if more { SpliceFlags::NONBLOCK | SpliceFlags::MORE } else { SpliceFlags::NONBLOCK };
        while left > 0 {
            socket.stream().writable().await?;
            match pipe::splice(&self.pipe.reader, None, socket, None, left, flags) {
                Ok(sent) => left -= sent,
                Err(Errno::AGAIN | Errno::INTR) => {}
                Err(errno) => return Err(errno.into()),
            }
        }
        Ok(())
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
