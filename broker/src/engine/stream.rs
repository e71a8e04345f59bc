//! The bytes of one TCP connection, in and out.
//!
//! Small reads and sends go through the ring, where one system call serves a whole wave of
//! connections. Large ones are calls of their own that never block, into and out of their caller's
//! memory, so that an idle connection holds next to none.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::io;
use std::net::{Shutdown, TcpStream};
use std::os::fd::{AsFd, BorrowedFd};
use std::rc::Rc;
use std::task::Poll;
use std::time::{Duration, Instant};

use rustix::event::PollFlags;
use rustix::io::Errno;
use rustix::net::{self, SendFlags};

use super::ring::{self, Ring};
use super::signal::Waiter;
use super::{diversion, sleep, spawn};

/// The ring reads into twice the room that the last arrival took, within these bounds. After a
/// larger one it only waits.
const MIN_INTAKE_BYTES: usize = 256;
const MAX_INTAKE_BYTES: usize = 4 << 10;

/// The ring ends every wait at once for a peer that has stopped sending, so that one is polled, at
/// doubling intervals.
const MIN_HALF_CLOSED_PAUSE: Duration = Duration::from_millis(5);
const MAX_HALF_CLOSED_PAUSE: Duration = Duration::from_secs(1);

pub(super) struct Stream {
    tcp: TcpStream,
    ring: Rc<Ring>,
    pub(super) last_progress: Cell<Instant>,
    input: RefCell<Input>,
    /// What has been read since the last wait.
    arrival_bytes: Cell<usize>,
    /// The ring is given no read until this is lowered.
    is_read_put_off: Cell<bool>,
    reader: Waiter,
    pub(super) diverted_as: Cell<Option<usize>>,
    is_sending: Cell<bool>,
    sender: Waiter,
}

enum Input {
    /// The socket had no more at the last read.
    Drained,
    /// The ring has the next read, so nobody else may make one.
    Awaited,
    /// What the ring has read, and how much of it is taken.
    Arrived {
        bytes: Vec<u8>,
        taken: usize,
    },
    /// The socket may have more.
    Undrained,
    Ended(Option<Errno>),
}

impl Stream {
    pub(super) fn new(tcp: TcpStream, ring: Rc<Ring>) -> Rc<Self> {
        Rc::new(Self {
            tcp,
            ring,
            last_progress: Cell::new(Instant::now()),
            input: RefCell::new(Input::Drained),
            arrival_bytes: Cell::new(0),
            is_read_put_off: Cell::new(false),
            reader: Waiter::default(),
            diverted_as: Cell::new(None),
            is_sending: Cell::new(false),
            sender: Waiter::default(),
        })
    }

    /// True if a read need not wait.
    pub(super) fn may_have_input(&self) -> bool {
        !matches!(*self.input.borrow(), Input::Drained | Input::Awaited)
    }

    /// A wait that is given up is taken over by the next.
    pub(super) fn readable(self: &Rc<Self>) -> impl Future<Output = ()> {
        if !self.is_read_put_off.get() {
            self.resume_reads();
        }
        poll_fn(|cx| if self.may_have_input() { Poll::Ready(()) } else { self.reader.wait(cx) })
    }

    pub(super) fn put_off_reads(&self) {
        self.is_read_put_off.set(true);
    }

    pub(super) fn resume_reads(self: &Rc<Self>) {
        self.is_read_put_off.set(false);
        if matches!(*self.input.borrow(), Input::Drained) {
            self.await_input(self.arrival_bytes.get() <= MAX_INTAKE_BYTES);
        }
    }

    /// True once bytes have arrived, and false at the end of the stream.
    pub(super) async fn has_more(self: &Rc<Self>) -> bool {
        loop {
            if matches!(*self.input.borrow(), Input::Drained | Input::Undrained) {
                self.await_input(true);
            }
            self.readable().await;
            match *self.input.borrow() {
                Input::Undrained => {}
                ref input => return matches!(input, Input::Arrived { .. }),
            }
        }
    }

    fn await_input(self: &Rc<Self>, takes_it: bool) {
        self.input.replace(Input::Awaited);
        let room = self.arrival_bytes.take().saturating_mul(2);
        if takes_it {
            let intake = Vec::with_capacity(room.clamp(MIN_INTAKE_BYTES, MAX_INTAKE_BYTES));
            self.ring.receive(self.clone(), intake);
        } else {
            self.ring.watch(self.clone());
        }
    }

    /// The end of [`Ring::watch`].
    pub(super) fn on_readable(&self) {
        self.input.replace(Input::Undrained);
        self.reader.wake();
    }

    /// The end of [`Ring::receive`].
    pub(super) fn on_received(&self, outcome: Result<Vec<u8>, Errno>) {
        self.input.replace(match outcome {
            Ok(bytes) if bytes.is_empty() => Input::Ended(None),
            Ok(bytes) => Input::Arrived { bytes, taken: 0 },
            Err(Errno::AGAIN | Errno::INTR) => Input::Undrained,
            Err(errno) => Input::Ended(Some(errno)),
        });
        match self.diverted_as.get() {
            Some(key) => diversion::note(key),
            None => self.reader.wake(),
        }
    }

    pub(super) fn take_diverted<T>(&self, accept: impl FnOnce(&[u8]) -> Option<T>) -> Option<T> {
        let input = &mut *self.input.borrow_mut();
        let Input::Arrived { bytes, taken: 0 } = input else { return None };
        if self.diverted_as.get().is_none() || bytes.len() == bytes.capacity() {
            return None;
        }
        let accepted = accept(bytes)?;
        self.arrival_bytes.set(bytes.len());
        *input = Input::Drained;
        Some(accepted)
    }

    pub(super) fn pass_on_diverted(&self) {
        self.diverted_as.set(None);
        self.reader.wake();
    }

    /// Adds up to `limit` bytes, within `buffer`'s capacity. `None` if nothing has arrived, and
    /// zero at the end of the stream.
    pub(super) fn read(&self, buffer: &mut Vec<u8>, limit: usize) -> io::Result<Option<usize>> {
        let (input, start) = (&mut *self.input.borrow_mut(), buffer.len());
        let end = start + limit.min(buffer.capacity() - start);
        if let Input::Arrived { bytes, taken } = input {
            let count = (bytes.len() - *taken).min(end - start);
            buffer.extend_from_slice(&bytes[*taken..][..count]);
            *taken += count;
            if *taken == bytes.len() {
                let was_filled = bytes.len() == bytes.capacity();
                *input = if was_filled { Input::Undrained } else { Input::Drained };
            }
        }
        if matches!(input, Input::Undrained) && buffer.len() < end {
            *input = match ring::receive_now(&self.tcp, buffer, end - buffer.len()) {
                Ok(0) => Input::Ended(None),
                Ok(_) if buffer.len() == end => Input::Undrained,
                Ok(_) | Err(Errno::AGAIN | Errno::INTR) => Input::Drained,
                Err(errno) => Input::Ended(Some(errno)),
            };
        }
        let read = buffer.len() - start;
        self.arrival_bytes.update(|bytes| bytes.saturating_add(read));
        match (read, input) {
            (1.., _) | (0, Input::Ended(None)) => Ok(Some(read)),
            (0, Input::Ended(Some(errno))) => Err((*errno).into()),
            (0, _) => Ok(None),
        }
    }

    /// Waits for room. A socket that gains room has sent something.
    pub(super) async fn writable(self: &Rc<Self>) -> io::Result<()> {
        let conclusive = PollFlags::OUT | PollFlags::ERR | PollFlags::HUP;
        let mut pause = MIN_HALF_CLOSED_PAUSE;
        while !self.ring.ready(self.clone(), PollFlags::OUT).await?.intersects(conclusive) {
            sleep(pause).await;
            pause = MAX_HALF_CLOSED_PAUSE.min(2 * pause);
        }
        self.last_progress.set(Instant::now());
        Ok(())
    }

    pub(super) async fn send_all(
        self: &Rc<Self>,
        mut bytes: &[u8],
        flags: SendFlags,
    ) -> io::Result<()> {
        while !bytes.is_empty() {
            match net::send(self, bytes, flags) {
                Ok(sent) => bytes = &bytes[sent..],
                Err(Errno::AGAIN | Errno::INTR) => self.writable().await?,
                Err(errno) => return Err(errno.into()),
            }
        }
        Ok(())
    }

    /// Leaves `bytes` to the ring. The send before it must be [`Self::settled`].
    pub(super) fn send_soon(self: &Rc<Self>, bytes: Vec<u8>) {
        assert!(!self.is_sending.replace(true), "sends in the ring could pass each other");
        self.ring.send(self.clone(), bytes);
    }

    /// The end of [`Ring::send`]. A task sends what the socket had no room for.
    pub(super) fn on_sent(self: Rc<Self>, bytes: Vec<u8>, sent: usize) {
        if sent == bytes.len() {
            return self.end_sending();
        }
        spawn(async move {
            if self.send_all(&bytes[sent..], SendFlags::NOSIGNAL).await.is_err() {
                // Nothing may follow a gap.
                self.shut_down();
            }
            self.end_sending();
        });
    }

    pub(super) fn is_sending(&self) -> bool {
        self.is_sending.get()
    }

    fn end_sending(&self) {
        self.is_sending.set(false);
        self.sender.wake();
    }

    /// Waits until the kernel has all that was left to the ring.
    pub(super) fn settled(&self) -> impl Future<Output = ()> {
        poll_fn(|cx| if self.is_sending.get() { self.sender.wait(cx) } else { Poll::Ready(()) })
    }

    /// Ends all that the ring has of this stream, and makes every later write fail.
    pub(super) fn shut_down(&self) {
        let _already_closed = self.tcp.shutdown(Shutdown::Both);
    }
}

impl AsFd for Stream {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.tcp.as_fd()
    }
}
