//! A shard's io_uring.
//!
//! This is the broker's only `unsafe`. It rests on one rule: whatever an operation names, buffers
//! and descriptors alike, is moved into the ring, and stays there until the kernel has completed
//! the operation, even if its future is dropped.

#![allow(unsafe_code)]

mod files;
mod sockets;

use std::any::Any;
use std::cell::RefCell;
use std::future::poll_fn;
use std::io;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::os::fd::{AsFd, AsRawFd};
use std::rc::Rc;
use std::task::{Poll, Waker};
use std::time::Duration;

use io_uring::squeue::Entry;
use io_uring::types::{Fd, SubmitArgs, Timespec};
use io_uring::{EnterFlags, IoUring};
use slab::Slab;

use super::stream::Stream;
use sockets::Transfer;
pub(super) use sockets::receive_now;

enum Operation {
    /// One that has a [`Ticket`], with all that it names.
    Awaited(State, Box<dyn Any>),
    Socket(Rc<Stream>, Transfer),
}

enum State {
    Running(Option<Waker>),
    Done(i32),
    /// Nobody waits for the result.
    Abandoned,
}

struct Inner {
    uring: IoUring,
    /// Closing a ring does not wait for its operations, so what they own must outlive it.
    operations: ManuallyDrop<Slab<Operation>>,
}

pub struct Ring {
    inner: RefCell<Inner>,
}

impl Ring {
    /// Makes the ring of this thread, whose kernel workers stay on `core`. The kernel's default
    /// number of them is so low that a few syncs would hold up every append.
    pub(super) fn new(
        depth: u32,
        core: usize,
        max_workers: u32,
        naps: bool,
    ) -> io::Result<Rc<Self>> {
        // By default the kernel interrupts the shard for each completion that another core brings
        // about, as it does for every request. From Linux 5.19 that can wait for a system call.
        let mut patient = IoUring::builder();
        patient.setup_coop_taskrun().setup_taskrun_flag();
        // From 6.1 it need not even end a sleep, unless that is in the ring.
        let deaf =
            naps.then(|| patient.clone().setup_single_issuer().setup_defer_taskrun().build(depth));
        let patient = deaf.and_then(Result::ok).map_or_else(|| patient.build(depth), Ok);
        let uring = patient.or_else(|_| IoUring::new(depth))?;
        uring.submitter().register_iowq_max_workers(&mut [max_workers; 2])?;
        // SAFETY: a CPU set is plain bits, and `CPU_SET` checks its index.
        let cores = unsafe {
            let mut cores = std::mem::zeroed();
            libc::CPU_SET(core, &mut cores);
            cores
        };
        uring.submitter().register_iowq_aff(&cores)?;
        let inner = RefCell::new(Inner { uring, operations: ManuallyDrop::default() });
        Ok(Rc::new(Self { inner }))
    }

    /// Submits all that is queued, and hands out completions. True if that took a system call.
    pub(super) fn submit(&self) -> bool {
        self.inner.borrow_mut().submit()
    }

    /// Sleeps until there is a completion. May return early.
    pub(super) fn wait(&self, timeout: Option<Duration>) {
        let timeout = timeout.map(Timespec::from);
        let args = timeout.iter().fold(SubmitArgs::new(), SubmitArgs::timespec);
        let uring = &self.inner.borrow().uring;
        // Or an idle core would count as waiting for a disk, since the bell is always being read.
        let mut flags = EnterFlags::empty();
        flags.set(EnterFlags::NO_IOWAIT, uring.params().is_feature_no_iowait());
        expect_entered(uring.submitter().submit_with_args_and_flags(1, &args, flags));
    }

    /// Queues an entry, and returns its key.
    ///
    /// # Safety
    ///
    /// `operation` must keep alive, at a fixed address, everything that `entry` names.
    unsafe fn push(&self, entry: Entry, operation: Operation) -> usize {
        let inner = &mut *self.inner.borrow_mut();
        if inner.uring.submission().is_full() {
            inner.submit();
        }
        let key = inner.operations.insert(operation);
        // SAFETY: the caller's promise, and the operation stays in the slab until it completes.
        let pushed = unsafe { inner.uring.submission().push(&entry.user_data(key as u64)) };
        pushed.expect("the queue has room after a submission");
        key
    }

    /// # Safety
    ///
    /// `owned` must keep alive, at a fixed address, everything that `entry` names.
    unsafe fn start<T: 'static>(&self, entry: Entry, owned: Box<T>) -> Ticket<'_, T> {
        // SAFETY: the caller's promise.
        let key = unsafe { self.push(entry, Operation::Awaited(State::Running(None), owned)) };
        Ticket { ring: self, key, owned: PhantomData }
    }
}

impl Inner {
    fn submit(&mut self) -> bool {
        // The flag can outlast the completions that it stands for, so it is heeded only once.
        let (has_completions, mut has_entered) = (self.uring.submission().taskrun(), false);
        loop {
            self.reap();
            let queue = self.uring.submission();
            if (has_entered || !has_completions) && queue.is_empty() && !queue.cq_overflow() {
                return has_entered;
            }
            drop(queue);
            expect_entered(self.uring.submit());
            has_entered = true;
        }
    }

    /// Nothing that this calls or drops may use the ring, which is borrowed.
    fn reap(&mut self) {
        for completion in self.uring.completion() {
            let (key, result) = (completion.user_data() as usize, completion.result());
            if let Operation::Awaited(state, _) = &mut self.operations[key]
                && let State::Running(waker) = state
            {
                waker.take().into_iter().for_each(Waker::wake);
                *state = State::Done(result);
            } else if let Operation::Socket(stream, transfer) = self.operations.remove(key) {
                // SAFETY: the key is the one that the transfer was submitted with.
                unsafe { transfer.complete(stream, result) };
            }
        }
    }

    fn state(&mut self, key: usize) -> &mut State {
        match &mut self.operations[key] {
            Operation::Awaited(state, _) => state,
            Operation::Socket(..) => unreachable!("a ticket's key is not reused while it lives"),
        }
    }
}

/// The claim to one operation's result, and to the `T` that it owns.
struct Ticket<'a, T> {
    ring: &'a Ring,
    key: usize,
    owned: PhantomData<T>,
}

impl<T: 'static> Ticket<'_, T> {
    async fn finish(self) -> (io::Result<usize>, Box<T>) {
        let result = poll_fn(|cx| match self.ring.inner.borrow_mut().state(self.key) {
            State::Done(result) => Poll::Ready(*result),
            state => {
                *state = State::Running(Some(cx.waker().clone()));
                Poll::Pending
            }
        })
        .await;
        let spent = ManuallyDrop::new(self);
        let operation = spent.ring.inner.borrow_mut().operations.remove(spent.key);
        let Operation::Awaited(_, owned) = operation else { unreachable!("it was a moment ago") };
        let count = usize::try_from(result).map_err(|_| io::Error::from_raw_os_error(-result));
        (count, owned.downcast().expect("an operation gives back what it was given"))
    }
}

impl<T> Drop for Ticket<'_, T> {
    fn drop(&mut self) {
        let inner = &mut *self.ring.inner.borrow_mut();
        if let State::Done(_) = std::mem::replace(inner.state(self.key), State::Abandoned) {
            inner.operations.remove(self.key);
        }
    }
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
