//! A connection's socket. Reads and writes are plain system calls that never block, made once the
//! ring reports readiness, so that an idle connection holds no buffer.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::io;
use std::net::{Shutdown, TcpStream};
use std::os::fd::{AsFd, BorrowedFd};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Poll, ready};
use std::time::{Duration, Instant};

use rustix::buffer::spare_capacity;
use rustix::event::PollFlags;
use rustix::io::Errno;
use rustix::net::{self, RecvFlags, SendFlags};

use super::{Ring, sleep};

/// The ring ends every wait at once for a peer that has stopped sending, so that one is polled.
const HALF_CLOSED_PAUSE: Duration = Duration::from_millis(10);

type Wait = Pin<Box<dyn Future<Output = io::Result<()>>>>;

pub struct Socket {
    stream: Rc<TcpStream>,
    ring: Rc<Ring>,
    /// Kept here, so that a wait that is given up is taken over by the next.
    reading: RefCell<Option<Wait>>,
    last_progress: Cell<Instant>,
}

impl Socket {
    pub fn new(stream: TcpStream, ring: Rc<Ring>) -> io::Result<Self> {
        stream.set_nonblocking(true)?;
        stream.set_nodelay(true)?;
        net::sockopt::set_socket_keepalive(&stream, true)?;
        Ok(Self {
            stream: Rc::new(stream),
            ring,
            reading: RefCell::default(),
            last_progress: Cell::new(Instant::now()),
        })
    }

    /// The descriptor, for an operation of the ring to own.
    pub(super) fn stream(&self) -> Rc<TcpStream> {
        self.stream.clone()
    }

    pub async fn readable(&self) -> io::Result<()> {
        poll_fn(|cx| {
            let mut reading = self.reading.borrow_mut();
            let wait = reading.get_or_insert_with(|| {
                let (ring, stream) = (self.ring.clone(), self.stream());
                Box::pin(async move { ring.ready(stream, PollFlags::IN).await.map(drop) })
            });
            let result = ready!(wait.as_mut().poll(cx));
            *reading = None;
            Poll::Ready(result)
        })
        .await
    }

    /// Waits for room. A socket that gains room has sent something.
    pub(super) async fn writable(&self) -> io::Result<()> {
        let conclusive = PollFlags::OUT | PollFlags::ERR | PollFlags::HUP;
        while !self.ring.ready(self.stream(), PollFlags::OUT).await?.intersects(conclusive) {
            sleep(HALF_CLOSED_PAUSE).await;
        }
        self.note_progress();
        Ok(())
    }

    /// Waits for more to read, which it leaves there. False if the peer closes its end instead.
    pub async fn has_more(&self) -> bool {
        while self.readable().await.is_ok() {
            match net::recv(self, &mut [0], RecvFlags::PEEK) {
                Ok((_, 1..)) => return true,
                Err(Errno::AGAIN | Errno::INTR) => {}
                Ok(_) | Err(_) => break,
            }
        }
        false
    }

    /// Fills what it can of `buffer`'s spare capacity. `None` if nothing has arrived, and zero at
    /// the end of the stream.
    pub fn receive(&self, buffer: &mut Vec<u8>) -> io::Result<Option<usize>> {
        match net::recv(self, spare_capacity(buffer), RecvFlags::empty()) {
            Ok((received, _)) => {
                self.note_progress();
                Ok(Some(received))
            }
            Err(Errno::AGAIN | Errno::INTR) => Ok(None),
            Err(errno) => Err(errno.into()),
        }
    }

    /// With `more`, the socket holds a last partial packet for what follows.
    pub async fn send_all(&self, mut bytes: &[u8], more: bool) -> io::Result<()> {
        let flags = if more { SendFlags::NOSIGNAL | SendFlags::MORE } else { SendFlags::NOSIGNAL };
        while !bytes.is_empty() {
            match net::send(self, bytes, flags) {
                Ok(sent) => bytes = &bytes[sent..],
                Err(Errno::AGAIN | Errno::INTR) => self.writable().await?,
                Err(errno) => return Err(errno.into()),
            }
        }
        Ok(())
    }

    pub fn note_progress(&self) {
        self.last_progress.set(Instant::now());
    }

    pub fn last_progress(&self) -> Instant {
        self.last_progress.get()
    }

    pub fn idle_for(&self, now: Instant) -> Duration {
        now.saturating_duration_since(self.last_progress.get())
    }

    /// Makes every wait on this socket end, and every later write fail.
    pub fn shut_down(&self) {
        let _already_closed = self.stream.shutdown(Shutdown::Both);
    }
}

impl Drop for Socket {
    /// A wait that is still in the ring keeps the descriptor open until it ends.
    fn drop(&mut self) {
        self.shut_down();
    }
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.stream.as_fd()
    }
}
