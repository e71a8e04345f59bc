//! Non-blocking connections, and the epoll instance that watches them.

use std::io::{self, ErrorKind, Write};
use std::net::TcpStream;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use rustix::buffer::spare_capacity;
use rustix::event::epoll::{self, CreateFlags, Event, EventData, EventFlags};
use rustix::io::Errno;
use spliceway_protocol::client::Channel;

use crate::cluster::Session;
use crate::inbox::Inbox;
use crate::tls::Cipher;

/// Which connection an event is for.
#[derive(Debug, Clone, Copy)]
pub enum Token {
    Producer(usize),
    Consumer(usize),
}

impl From<Token> for EventData {
    fn from(token: Token) -> Self {
        Self::new_u64(match token {
            Token::Producer(index) => index * 2,
            Token::Consumer(index) => index * 2 + 1,
        } as u64)
    }
}

impl From<EventData> for Token {
    fn from(data: EventData) -> Self {
        let data = data.u64() as usize;
        if data.is_multiple_of(2) { Self::Producer(data / 2) } else { Self::Consumer(data / 2) }
    }
}

pub struct Poller {
    epoll: Arc<OwnedFd>,
}

impl Poller {
    pub fn new() -> Result<Self> {
        Ok(Self { epoll: Arc::new(epoll::create(CreateFlags::CLOEXEC)?) })
    }

    pub fn adopt(&self, session: Session, token: Token) -> Result<Link> {
        let (stream, cipher) = match session.into_stream() {
            Channel::Plain(stream) => (stream, None),
            Channel::Tls(tls) => (tls.sock, Some(Cipher::new(tls.conn))),
        };
        stream.set_nonblocking(true)?;
        epoll::add(&self.epoll, &stream, token.into(), EventFlags::IN)?;
        let epoll = self.epoll.clone();
        Ok(Link { stream, cipher, inbox: Inbox::default(), epoll, token, awaits_room: false })
    }

    /// Replaces `events` with as many as it has capacity for.
    pub fn wait(&self, events: &mut Vec<Event>, timeout: Duration) -> Result<()> {
        events.clear();
        match epoll::wait(&self.epoll, spare_capacity(events), Some(&timeout.try_into()?)) {
            Ok(_) | Err(Errno::INTR) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }
}

pub struct Link {
    stream: TcpStream,
    cipher: Option<Box<Cipher>>,
    inbox: Inbox,
    epoll: Arc<OwnedFd>,
    token: Token,
    awaits_room: bool,
}

impl Link {
    /// Writes what the socket takes at once, which may be nothing.
    pub fn send(&mut self, bytes: &[u8]) -> Result<usize> {
        let sent = match &mut self.cipher {
            Some(cipher) => cipher.send(&self.stream, bytes),
            None => self.stream.write(bytes),
        };
        unless_blocked(sent).context("cannot send to the broker")
    }

    pub fn receive(&mut self) -> Result<()> {
        let received = match &mut self.cipher {
            Some(cipher) => cipher.receive(&self.stream, &mut self.inbox),
            None => self.inbox.fill(&self.stream),
        };
        unless_blocked(received).context("cannot receive from the broker")
    }

    pub fn next_frame(&mut self) -> Option<Bytes> {
        self.inbox.next_frame()
    }

    pub fn awaits_room(&self) -> bool {
        self.awaits_room
    }

    /// Whether room to write counts as an event.
    pub fn await_room(&mut self, wanted: bool) -> Result<()> {
        if std::mem::replace(&mut self.awaits_room, wanted) != wanted {
            let flags = if wanted { EventFlags::IN | EventFlags::OUT } else { EventFlags::IN };
            epoll::modify(&self.epoll, &self.stream, self.token.into(), flags)?;
        }
        Ok(())
    }
}

fn unless_blocked<T: Default>(outcome: io::Result<T>) -> io::Result<T> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(T::default()),
        other => other,
    }
}
