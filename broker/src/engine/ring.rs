//! A shard's own io_uring, for appends, syncs, splices and the readiness of sockets.
//!
//! This is the broker's only `unsafe`. It rests on one rule: whatever an operation names, buffers
//! and descriptors alike, is moved into the ring, and stays there until the kernel has completed
//! the operation, even if its future is dropped.

#![allow(unsafe_code)]

use std::any::Any;
use std::cell::RefCell;
use std::future::poll_fn;
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use bytes::{Buf, Bytes};
use io_uring::squeue::{Entry, Flags};
use io_uring::types::{Fd, FsyncFlags, SubmitArgs, Timespec};
use io_uring::{IoUring, cqueue, opcode};
use rustix::event::PollFlags;
use slab::Slab;

use super::pipes::Pipe;
use super::reactor;

/// In place of a position, for a descriptor that has none.
const NO_POSITION: i64 = -1;

/// In place of a key, for an entry whose result is of no interest.
const NO_KEY: u64 = u64::MAX;

enum State {
    Running(Option<Waker>),
    /// A poll, with the events that nobody has taken yet.
    Watching(PollFlags, Option<Waker>),
    Done(i32),
    /// Nobody waits for the result.
    Abandoned,
}

struct Operation {
    state: State,
    owned: Box<dyn Any>,
}

struct Inner {
    uring: IoUring,
    operations: Slab<Operation>,
}

pub struct Ring {
    inner: RefCell<Inner>,
}

impl Ring {
    /// Makes the ring of this thread, whose kernel workers stay on `core`. The kernel's default
    /// number of them is so low that a few syncs would hold up every append.
    pub fn new(depth: u32, core: usize, max_workers: u32, spin: Duration) -> io::Result<Rc<Self>> {
        let uring = set_up(depth)?;
        uring.submitter().register_iowq_max_workers(&mut [max_workers; 2])?;
        // SAFETY: a CPU set is plain bits, and `CPU_SET` checks its index.
        let cores = unsafe {
            let mut cores = std::mem::zeroed();
            libc::CPU_SET(core, &mut cores);
            cores
        };
        uring.submitter().register_iowq_aff(&cores)?;

        let ring = Rc::new(Self { inner: RefCell::new(Inner { uring, operations: Slab::new() }) });
        // The reactor never ends, so the ring and what it owns are never dropped.
        reactor::drive(ring.clone(), spin);
        Ok(ring)
    }

    /// Hands out completions, without a system call.
    pub(super) fn reap(&self) {
        self.inner.borrow_mut().reap();
    }

    /// Submits all that tasks have queued in one call.
    pub(super) fn submit(&self) {
        self.inner.borrow_mut().submit();
    }

    /// Submits, and sleeps until there is a completion. May return early.
    pub(super) fn submit_and_wait(&self, timeout: Option<Duration>) {
        let timeout = timeout.map(Timespec::from);
        let args = timeout.iter().fold(SubmitArgs::new(), SubmitArgs::timespec);
        expect_entered(self.inner.borrow().uring.submitter().submit_with_args(1, &args));
    }

    /// Queues entries that are adjacent, as a link needs.
    ///
    /// # Safety
    ///
    /// Each entry's box must keep alive, at a fixed address, everything that the entry names.
    unsafe fn start<T: 'static, const N: usize>(
        &self,
        entries: [(Entry, Box<T>); N],
    ) -> [Ticket<'_, T>; N] {
        let inner = &mut *self.inner.borrow_mut();
        inner.make_room(N);
        entries.map(|(entry, owned)| {
            let key = inner.operations.insert(Operation { state: State::Running(None), owned });
            // SAFETY: the caller's promise, and the box stays in the slab until the completion.
            let pushed = unsafe { inner.uring.submission().push(&entry.user_data(key as u64)) };
            pushed.expect("the queue has room after a submission");
            Ticket { ring: self, key: Some(key), owned: std::marker::PhantomData }
        })
    }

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
    pub(super) async fn ready<F: AsFd + 'static>(
        &self,
        file: F,
        events: PollFlags,
    ) -> io::Result<PollFlags> {
        let entry = opcode::PollAdd::new(fd(&file), events.bits().into()).build();
        // SAFETY: the box holds the file.
        let [ticket] = unsafe { self.start([(entry, Box::new(file))]) };
        ticket.finish().await.0.map(|events| PollFlags::from_bits_truncate(events as u16))
    }

    /// Starts to watch `file` for input, and returns the key of that. It ends with its first event,
    /// unless it `repeats`: then it reports each arrival, but not what was left unread.
    pub(super) fn watch<F: AsFd + 'static>(&self, file: F, repeats: bool) -> usize {
        let entry = opcode::PollAdd::new(fd(&file), PollFlags::IN.bits().into()).multi(repeats);
        // SAFETY: the box holds the file.
        let [mut ticket] = unsafe { self.start([(entry.build(), Box::new(file))]) };
        let key = ticket.key.take().expect("it is new");
        self.inner.borrow_mut().operations[key].state = State::Watching(PollFlags::empty(), None);
        key
    }

    /// Takes a watch's events. `None` if it has ended, which frees its key.
    pub(super) fn poll_watch(
        &self,
        key: usize,
        cx: &Context<'_>,
    ) -> Poll<io::Result<Option<PollFlags>>> {
        let operations = &mut self.inner.borrow_mut().operations;
        match &mut operations[key].state {
            State::Watching(events, waker) if events.is_empty() => {
                *waker = Some(cx.waker().clone());
                Poll::Pending
            }
            State::Watching(events, _) => {
                Poll::Ready(Ok(Some(std::mem::replace(events, PollFlags::empty()))))
            }
            &mut State::Done(result) => {
                operations.remove(key);
                Poll::Ready(outcome(result).map(|_| None))
            }
            State::Running(_) | State::Abandoned => unreachable!("the key is a watch's"),
        }
    }

    pub(super) fn unwatch(&self, key: usize) {
        let inner = &mut *self.inner.borrow_mut();
        inner.make_room(1);
        if inner.abandon(key) {
            // Whatever takes the key over is queued behind this.
            let cancel = opcode::AsyncCancel::new(key as u64).build().user_data(NO_KEY);
            // SAFETY: the entry names no buffer and no descriptor.
            unsafe { inner.uring.submission().push(&cancel) }.expect("the queue has room");
        }
    }

    /// Moves up to `len` bytes of a file into an empty pipe, and on to a socket that does not
    /// block. Returns how many reached the pipe, at least one, and how many of those left it.
    pub(super) async fn splice<F, S>(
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

/// By default the kernel interrupts the shard for each completion that another core brings about,
/// as it does for every request. From Linux 5.19 that can wait for the shard's next system call.
fn set_up(depth: u32) -> io::Result<IoUring> {
    let patient = IoUring::builder().setup_coop_taskrun().setup_taskrun_flag().build(depth);
    patient.or_else(|_| IoUring::new(depth))
}

impl Inner {
    fn make_room(&mut self, entries: usize) {
        if self.uring.params().sq_entries() as usize - self.uring.submission().len() < entries {
            self.submit();
        }
    }

    /// True if the kernel still has the operation.
    fn abandon(&mut self, key: usize) -> bool {
        let state = std::mem::replace(&mut self.operations[key].state, State::Abandoned);
        let is_done = matches!(state, State::Done(_));
        if is_done {
            self.operations.remove(key);
        }
        !is_done
    }

    fn submit(&mut self) {
        // The flag can outlast the completions that it stands for, so it is heeded only once.
        let mut has_completions = self.uring.submission().taskrun();
        loop {
            self.reap();
            let queue = self.uring.submission();
            if !std::mem::take(&mut has_completions) && queue.is_empty() && !queue.cq_overflow() {
                return;
            }
            drop(queue);
            expect_entered(self.uring.submit());
        }
    }

    fn reap(&mut self) {
        for completion in self.uring.completion().filter(|it| it.user_data() != NO_KEY) {
            let (key, result) = (completion.user_data() as usize, completion.result());
            let state = &mut self.operations[key].state;
            if cqueue::more(completion.flags()) {
                if let State::Watching(events, waker) = state {
                    *events |= PollFlags::from_bits_retain(result as u16) | PollFlags::IN;
                    waker.take().into_iter().for_each(Waker::wake);
                }
                continue;
            }
            match std::mem::replace(state, State::Done(result)) {
                State::Running(waker) | State::Watching(_, waker) => {
                    waker.into_iter().for_each(Waker::wake)
                }
                State::Abandoned => drop(self.operations.remove(key)),
                State::Done(_) => unreachable!("an operation completes once"),
            }
        }
    }
}

/// The claim to one operation's result, and to the `T` that it owns.
struct Ticket<'a, T> {
    ring: &'a Ring,
    key: Option<usize>,
    owned: std::marker::PhantomData<T>,
}

impl<T: 'static> Ticket<'_, T> {
    async fn finish(mut self) -> (io::Result<usize>, Box<T>) {
        let key = self.key.expect("a ticket is finished once");
        let result = poll_fn(|cx| match &mut self.ring.inner.borrow_mut().operations[key].state {
            State::Done(result) => Poll::Ready(*result),
            state => {
                *state = State::Running(Some(cx.waker().clone()));
                Poll::Pending
            }
        })
        .await;
        self.key = None;
        let owned = self.ring.inner.borrow_mut().operations.remove(key).owned;
        (outcome(result), owned.downcast().expect("an operation gives back what it was given"))
    }
}

impl<T> Drop for Ticket<'_, T> {
    fn drop(&mut self) {
        self.key.inspect(|key| _ = self.ring.inner.borrow_mut().abandon(*key));
    }
}

fn outcome(result: i32) -> io::Result<usize> {
    usize::try_from(result).map_err(|_| io::Error::from_raw_os_error(-result))
}

fn expect_entered(result: io::Result<usize>) {
    const PASSING: [i32; 4] = [libc::EINTR, libc::EAGAIN, libc::EBUSY, libc::ETIME];
    if let Err(error) = result {
        let is_passing = error.raw_os_error().is_some_and(|code| PASSING.contains(&code));
        assert!(is_passing, "the ring refuses submissions: {error}");
    }
}

fn fd(file: &impl AsFd) -> Fd {
    Fd(file.as_fd().as_raw_fd())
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
