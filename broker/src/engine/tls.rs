//! A TLS session on a socket that never blocks.
//!
//! rustls would read one record with each system call. Here one call takes many, into a buffer that
//! the shard's connections share, and what their caller has no room for waits as plaintext.

use std::cell::RefCell;
use std::io::{self, BufRead, IoSlice, Write};

use rustix::net::{self, SendAncillaryBuffer, SendFlags};
use rustls::Connection;

use super::stream::Stream;

/// The most that is read or encrypted at once. It stays in the core's cache.
pub(super) const STRIDE_BYTES: usize = 256 << 10;

/// Enough to finish any record that has begun.
const RECORD_BYTES: usize = 17 << 10;

thread_local! {
    static CIPHERTEXT: RefCell<Vec<u8>> = RefCell::new(Vec::with_capacity(STRIDE_BYTES));
}

pub(super) struct Tls {
    session: Connection,
    /// Plaintext that nobody has taken yet: about two records at most.
    spill: Vec<u8>,
    has_ended: bool,
}

impl Tls {
    pub(super) fn new(mut session: Connection) -> Self {
        // No more than a stride is ever queued.
        session.set_buffer_limit(None);
        let mut tls = Self { session, spill: Vec::new(), has_ended: false };
        tls.take_plaintext(&mut Vec::new());
        tls
    }

    pub(super) fn session(&self) -> &Connection {
        &self.session
    }

    /// `Some(true)` if there is plaintext to take, and `Some(false)` if none will ever come.
    pub(super) fn has_more(&self) -> Option<bool> {
        (!self.spill.is_empty() || self.has_ended).then_some(!self.spill.is_empty())
    }

    /// As [`Self::has_more`], after a read if that is needed to tell.
    pub(super) fn peek(&mut self, stream: &Stream) -> Option<bool> {
        self.has_more().or_else(|| {
            let _ended_if_failed = self.read(stream, &mut Vec::new());
            self.has_more()
        })
    }

    /// As [`Socket::receive`](super::Socket::receive).
    pub(super) fn receive(
        &mut self,
        stream: &Stream,
        buffer: &mut Vec<u8>,
    ) -> io::Result<Option<usize>> {
        let before = buffer.len();
        let taken = self.spill.len().min(buffer.capacity() - before);
        buffer.extend_from_slice(&self.spill[..taken]);
        self.spill = self.spill[taken..].to_vec();
        if buffer.len() < buffer.capacity() {
            self.read(stream, buffer)?;
        }
        Ok(Some(buffer.len() - before).filter(|received| *received > 0 || self.has_ended))
    }

    /// Reads once, and decrypts into `buffer`'s spare capacity and then into the spill.
    pub(super) fn read(&mut self, stream: &Stream, buffer: &mut Vec<u8>) -> io::Result<()> {
        if self.has_ended {
            return Ok(());
        }
        let wanted = buffer.capacity() - buffer.len() + RECORD_BYTES;
        let outcome = CIPHERTEXT.with_borrow_mut(|ciphertext| {
            ciphertext.clear();
            match stream.read(ciphertext, wanted)? {
                Some(0) => self.has_ended = true,
                Some(_) => self.decrypt(ciphertext, buffer)?,
                None => {}
            }
            Ok(())
        });
        self.has_ended |= outcome.is_err();
        outcome
    }

    fn decrypt(&mut self, mut ciphertext: &[u8], buffer: &mut Vec<u8>) -> io::Result<()> {
        while !ciphertext.is_empty() && !self.has_ended {
            self.session.read_tls(&mut ciphertext)?;
            let state = self.session.process_new_packets().map_err(explain)?;
            self.has_ended = state.peer_has_closed();
            self.take_plaintext(buffer);
        }
        Ok(())
    }

    fn take_plaintext(&mut self, buffer: &mut Vec<u8>) {
        let mut reader = self.session.reader();
        while let Ok(record @ [_, ..]) = reader.fill_buf() {
            let (fits, rest) = record.split_at(record.len().min(buffer.capacity() - buffer.len()));
            buffer.extend_from_slice(fits);
            self.spill.extend_from_slice(rest);
            let taken = record.len();
            reader.consume(taken);
        }
    }

    pub(super) fn encrypt(&mut self, plaintext: &[u8]) -> io::Result<()> {
        self.session.writer().write_all(plaintext)
    }

    /// Sends the records that are queued. False if the socket has no room for the rest.
    pub(super) fn flush(&mut self, stream: &Stream, flags: SendFlags) -> io::Result<bool> {
        while self.session.wants_write() {
            match self.session.write_tls(&mut Sender { stream, flags }) {
                Ok(_) => {}
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(false),
                Err(error) => return Err(error),
            }
        }
        Ok(true)
    }

    /// Tells the peer why the connection ends, if the socket has room for that.
    pub(super) fn close(&mut self, stream: &Stream) {
        self.session.send_close_notify();
        let _gone_already = self.flush(stream, SendFlags::NOSIGNAL);
    }
}

fn explain(error: rustls::Error) -> io::Error {
    let hint = match error {
        rustls::Error::InvalidMessage(_) => " (is the other end using TLS?)",
        _ => "",
    };
    io::Error::new(io::ErrorKind::InvalidData, format!("TLS failed: {error}{hint}"))
}

struct Sender<'a> {
    stream: &'a Stream,
    flags: SendFlags,
}

impl Write for Sender<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_vectored(&[IoSlice::new(bytes)])
    }

    fn write_vectored(&mut self, records: &[IoSlice<'_>]) -> io::Result<usize> {
        Ok(net::sendmsg(self.stream, records, &mut SendAncillaryBuffer::default(), self.flags)?)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
