//! A connection's socket. Reads and writes are plain system calls that never block, made once the
//! ring reports readiness, so that an idle connection holds no buffer. With TLS they take
//! and give plaintext all the same.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::io;
use std::net::{Shutdown, TcpStream};
use std::os::fd::{AsFd, BorrowedFd};
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use rustix::buffer::spare_capacity;
use rustix::event::PollFlags;
use rustix::io::Errno;
use rustix::net::{self, RecvFlags, SendFlags};
use rustls::pki_types::CertificateDer;
use spliceway_protocol::tls::Secured;
use tokio::sync::Mutex;

use super::tls::{STRIDE_BYTES, Tls};
use super::{Ring, sleep, yield_now};

/// The ring ends every wait at once for a peer that has stopped sending, so that one is polled.
const HALF_CLOSED_PAUSE: Duration = Duration::from_millis(10);

pub struct Socket {
    stream: Rc<TcpStream>,
    ring: Rc<Ring>,
    /// Kept here, so that a wait that is given up is taken over by the next.
    watch: Cell<Option<usize>>,
    /// One watch serves all requests, which saves the kernel a poll for each.
    keeps_watch: Cell<bool>,
    /// The last read may have left something, of which the watch will not tell again.
    is_undrained: Cell<bool>,
    /// Nor will it tell again of the end of the stream.
    has_ended: Cell<bool>,
    last_progress: Cell<Instant>,
    tls: Option<Box<RefCell<Tls>>>,
}

impl Socket {
    pub fn new(
        Secured { stream, session }: Secured<TcpStream>,
        ring: Rc<Ring>,
    ) -> io::Result<Self> {
        stream.set_nonblocking(true)?;
        stream.set_nodelay(true)?;
        net::sockopt::set_socket_keepalive(&stream, true)?;
        Ok(Self {
            stream: Rc::new(stream),
            ring,
            watch: Cell::new(None),
            keeps_watch: Cell::new(session.is_none()),
            is_undrained: Cell::new(false),
            has_ended: Cell::new(false),
            last_progress: Cell::new(Instant::now()),
            tls: session.map(|session| Box::new(Tls::new(*session).into())),
        })
    }

    /// Then nothing can be spliced into it.
    pub fn is_encrypted(&self) -> bool {
        self.tls.is_some()
    }

    /// Finishes the TLS handshake, if there is one, and gives the peer's certificate if it has one.
    /// A step can take a signature, so those that share `turns` take one for each look at the ring.
    pub async fn handshake(
        &self,
        turns: &Mutex<()>,
    ) -> io::Result<Option<CertificateDer<'static>>> {
        let Some(tls) = &self.tls else { return Ok(None) };
        while tls.borrow().session().is_handshaking() {
            if tls.borrow().has_more().is_some() {
                return Err(io::ErrorKind::ConnectionReset.into());
            }
            self.readable().await?;
            let turn = turns.lock().await;
            sleep(Duration::ZERO).await;
            tls.borrow_mut().read(&self.stream, &mut Vec::new())?;
            drop(turn);
            self.flush(tls, SendFlags::NOSIGNAL).await?;
        }
        Ok(tls.borrow().session().peer_certificates().and_then(<[_]>::first).cloned())
    }

    /// The descriptor, for an operation of the ring to own.
    pub(super) fn stream(&self) -> Rc<TcpStream> {
        self.stream.clone()
    }

    /// May end when there is nothing to read after all.
    pub async fn readable(&self) -> io::Result<()> {
        let may_have_more = match &self.tls {
            Some(tls) => tls.borrow().has_more().is_some(),
            None => self.is_undrained.get() || self.has_ended.get(),
        };
        if may_have_more {
            // Or a client that never pauses would keep the shard to itself.
            yield_now().await;
            return Ok(());
        }
        poll_fn(|cx| self.poll_readable(cx)).await
    }

    fn poll_readable(&self, cx: &Context<'_>) -> Poll<io::Result<()>> {
        let start = || self.ring.watch(self.stream(), self.keeps_watch.get());
        let key = self.watch.get().unwrap_or_else(start);
        self.watch.set(Some(key));
        let events = ready!(self.ring.poll_watch(key, cx));
        match events {
            Ok(Some(events))
                if events.intersects(PollFlags::RDHUP | PollFlags::HUP | PollFlags::ERR) =>
            {
                self.has_ended.set(true)
            }
            Ok(Some(_)) => {}
            Ok(None) | Err(_) => self.watch.set(None),
        }
        self.is_undrained.set(true);
        Poll::Ready(events.map(drop))
    }

    fn end_watch(&self) {
        self.watch.take().inspect(|key| self.ring.unwatch(*key));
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
            if let Some(tls) = &self.tls {
                // What has arrived may be the notice that the peer is closing.
                match tls.borrow_mut().peek(&self.stream) {
                    Some(has_more) => return has_more,
                    None => continue,
                }
            }
            match net::recv(self, &mut [0], RecvFlags::PEEK) {
                Ok((_, 1..)) => return true,
                Err(Errno::AGAIN) => self.is_undrained.set(false),
                Err(Errno::INTR) => {}
                Ok(_) | Err(_) => break,
            }
        }
        false
    }

    /// Fills what it can of `buffer`'s spare capacity. `None` if nothing has arrived, and zero at
    /// the end of the stream.
    pub fn receive(&self, buffer: &mut Vec<u8>) -> io::Result<Option<usize>> {
        if let Some(tls) = &self.tls {
            let received = tls.borrow_mut().receive(&self.stream, buffer)?;
            return Ok(received.inspect(|_| self.note_progress()));
        }
        match net::recv(self, spare_capacity(buffer), RecvFlags::empty()) {
            Ok((received, _)) => {
                self.is_undrained.set(buffer.len() == buffer.capacity());
                self.note_progress();
                Ok(Some(received))
            }
            Err(errno @ (Errno::AGAIN | Errno::INTR)) => {
                self.is_undrained.set(errno == Errno::INTR);
                // A peer that sends without waiting makes a lasting watch report what is read already.
                if self.keeps_watch.replace(false) {
                    self.end_watch();
                }
                Ok(None)
            }
            Err(errno) => Err(errno.into()),
        }
    }

    /// With `more`, the socket holds a last partial packet for what follows.
    pub async fn send_all(&self, mut bytes: &[u8], more: bool) -> io::Result<()> {
        let flags = if more { SendFlags::NOSIGNAL | SendFlags::MORE } else { SendFlags::NOSIGNAL };
        if let Some(tls) = &self.tls {
            for stride in bytes.chunks(STRIDE_BYTES) {
                tls.borrow_mut().encrypt(stride)?;
                self.flush(tls, flags).await?;
            }
            return Ok(());
        }
        while !bytes.is_empty() {
            match net::send(self, bytes, flags) {
                Ok(sent) => bytes = &bytes[sent..],
                Err(Errno::AGAIN | Errno::INTR) => self.writable().await?,
                Err(errno) => return Err(errno.into()),
            }
        }
        Ok(())
    }

    async fn flush(&self, tls: &RefCell<Tls>, flags: SendFlags) -> io::Result<()> {
        while !tls.borrow_mut().flush(&self.stream, flags)? {
            self.writable().await?;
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
        if let Some(tls) = &mut self.tls {
            tls.get_mut().close(&self.stream);
        }
        self.end_watch();
        self.shut_down();
    }
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.stream.as_fd()
    }
}
