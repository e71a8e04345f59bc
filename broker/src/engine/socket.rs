//! A connection's socket. With TLS it takes and gives plaintext all the same.

use std::cell::RefCell;
use std::io;
use std::net::TcpStream;
use std::os::fd::{AsFd, BorrowedFd};
use std::rc::Rc;
use std::time::{Duration, Instant};

use rustix::net::{self, SendFlags};
use rustls::pki_types::CertificateDer;
use spliceway_protocol::tls::Secured;
use tokio::sync::Mutex;

use super::diversion::Diversion;
use super::stream::Stream;
use super::tls::{STRIDE_BYTES, Tls};
use super::{Ring, sleep, wave_start, yield_now};

/// A larger send is made at once, while its bytes are in the core's cache.
const MAX_RING_SEND_BYTES: usize = 8 << 10;

pub struct Socket {
    stream: Rc<Stream>,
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
            stream: Stream::new(stream, ring),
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
            self.readable().await;
            let turn = turns.lock().await;
            sleep(Duration::ZERO).await;
            tls.borrow_mut().read(&self.stream, &mut Vec::new())?;
            drop(turn);
            self.flush(tls, SendFlags::NOSIGNAL).await?;
        }
        Ok(tls.borrow().session().peer_certificates().and_then(<[_]>::first).cloned())
    }

    /// The descriptor, for an operation of the ring to own.
    pub(super) fn stream(&self) -> Rc<Stream> {
        self.stream.clone()
    }

    /// May end when there is nothing to read after all.
    pub async fn readable(&self) {
        let has_plaintext = self.tls.as_ref().is_some_and(|tls| tls.borrow().has_more().is_some());
        if has_plaintext || self.stream.may_have_input() {
            // Or a client that never pauses would keep the shard to itself.
            yield_now().await;
        } else {
            self.stream.readable().await;
        }
    }

    /// Until [`Self::resume_reads`], a wait for input does not look at the socket.
    pub fn put_off_reads(&self) {
        self.stream.put_off_reads();
    }

    pub fn resume_reads(&self) {
        self.stream.resume_reads();
    }

    /// `None` with TLS, whose input only the reader can make sense of.
    pub fn divert(&self, key: usize) -> Option<Diversion<'_>> {
        self.tls.is_none().then(|| Diversion::new(&self.stream, key))
    }

    /// Shows `accept` the diverted input, if that is all that has arrived. It is taken unless the
    /// answer is `None`, and then the reader must be given it by [`Self::pass_on_diverted`].
    pub fn take_diverted<T>(&self, accept: impl FnOnce(&[u8]) -> Option<T>) -> Option<T> {
        self.stream.take_diverted(accept).inspect(|_| self.stream.last_progress.set(wave_start()))
    }

    pub fn pass_on_diverted(&self) {
        self.stream.pass_on_diverted();
    }

    /// Waits for more to read, which it leaves there. False if the peer closes its end instead.
    pub async fn has_more(&self) -> bool {
        let Some(tls) = &self.tls else { return self.stream.has_more().await };
        loop {
            self.readable().await;
            // What has arrived may be the notice that the peer is closing.
            if let Some(has_more) = tls.borrow_mut().peek(&self.stream) {
                return has_more;
            }
        }
    }

    /// Fills what it can of `buffer`'s spare capacity. `None` if nothing has arrived, and zero at
    /// the end of the stream.
    pub fn receive(&self, buffer: &mut Vec<u8>) -> io::Result<Option<usize>> {
        let received = match &self.tls {
            Some(tls) => tls.borrow_mut().receive(&self.stream, buffer)?,
            None => self.stream.read(buffer, usize::MAX)?,
        };
        Ok(received.inspect(|_| self.stream.last_progress.set(wave_start())))
    }

    /// May leave `bytes` to be sent at the end of this wave, so [`Self::settle`] must come before
    /// the socket is dropped. If that send fails, the connection ends.
    pub async fn send(&self, bytes: Vec<u8>) -> io::Result<()> {
        if !self.suits_the_ring(&bytes) {
            return self.send_all(&bytes, false).await;
        }
        self.settle().await;
        self.stream.send_soon(bytes);
        Ok(())
    }

    /// The same if it needs no wait. Otherwise it gives the bytes back.
    pub fn send_without_waiting(&self, bytes: Vec<u8>) -> Result<(), Vec<u8>> {
        if !self.suits_the_ring(&bytes) || self.stream.is_sending() {
            return Err(bytes);
        }
        self.stream.send_soon(bytes);
        Ok(())
    }

    pub fn is_sending(&self) -> bool {
        self.stream.is_sending()
    }

    fn suits_the_ring(&self, bytes: &[u8]) -> bool {
        bytes.len() <= MAX_RING_SEND_BYTES && !self.is_encrypted()
    }

    /// Waits until the kernel has all that was sent.
    pub fn settle(&self) -> impl Future<Output = ()> {
        self.stream.settled()
    }

    /// With `more`, the socket holds a last partial packet for what follows.
    pub async fn send_all(&self, bytes: &[u8], more: bool) -> io::Result<()> {
        self.settle().await;
        let flags = if more { SendFlags::NOSIGNAL | SendFlags::MORE } else { SendFlags::NOSIGNAL };
        if let Some(tls) = &self.tls {
            for stride in bytes.chunks(STRIDE_BYTES) {
                tls.borrow_mut().encrypt(stride)?;
                self.flush(tls, flags).await?;
            }
            return Ok(());
        }
        self.stream.send_all(bytes, flags).await
    }

    async fn flush(&self, tls: &RefCell<Tls>, flags: SendFlags) -> io::Result<()> {
        while !tls.borrow_mut().flush(&self.stream, flags)? {
            self.stream.writable().await?;
        }
        Ok(())
    }

    pub fn note_progress(&self) {
        self.stream.last_progress.set(Instant::now());
    }

    pub fn last_progress(&self) -> Instant {
        self.stream.last_progress.get()
    }

    pub fn idle_for(&self, now: Instant) -> Duration {
        now.saturating_duration_since(self.stream.last_progress.get())
    }

    /// Makes every wait on this socket end, and every later write fail.
    pub fn shut_down(&self) {
        self.stream.shut_down();
    }
}

impl Drop for Socket {
    /// A wait that is still in the ring keeps the descriptor open until it ends.
    fn drop(&mut self) {
        if let Some(tls) = &mut self.tls {
            tls.get_mut().close(&self.stream);
        }
        self.shut_down();
    }
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.stream.as_fd()
    }
}
