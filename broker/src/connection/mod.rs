//! One client connection: read frames, start their requests, and answer in order.
//!
//! Consecutive Produce requests overlap. Any other request waits for those before it, and is
//! answered before the next one starts. Nothing is read while an answer cannot be sent, which is
//! the back-pressure on a client that stops reading.

mod entry;
mod express;
mod holding;
mod inbox;
mod memory;
mod output;
mod promise;
mod registry;

use std::cell::Cell;
use std::collections::VecDeque;
use std::future::poll_fn;
use std::io;
use std::net::TcpStream;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;
use std::time::Instant;

use bytes::Bytes;
use spliceway_protocol::frame::RequestHeader;
use spliceway_protocol::tls::Secured;
use spliceway_protocol::wire::DecodeError;
use spliceway_protocol::{ApiKey, ErrorCode};

pub use express::serve_diverted;
pub use holding::Hold;
use inbox::{Inbox, Received};
pub use memory::RequestMemory;
pub use output::{LastCopy, Output};
pub use promise::Promises;
use registry::Unfinished;
pub use registry::{Connections, Follower, Peer};

use crate::api::{self, Context, Guard, PendingProduce};
use crate::engine::{self, Signal, Socket};
use crate::security::{Listener, Login, LoginError};
use crate::shard::Shard;

/// Produce requests of one connection that may be in flight.
const MAX_PIPELINE: usize = 1024;

/// Reads that a connection may make before the shard looks at its other sockets.
const MAX_READS_PER_TURN: usize = 4;

/// What a connection may have decompressed before the shard looks at its other sockets.
const MAX_DECOMPRESSED_PER_TURN: u64 = 4 << 20;

/// How much larger than its frame a request is taken to be, once decoded and being served.
const DECODED_GROWTH: usize = 8;

/// Why the broker closes a connection.
#[derive(Debug, thiserror::Error)]
pub enum Closed {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(
        "its request claims {claimed} bytes, and socket.request.max.bytes is {limit} (is the client using TLS?)"
    )]
    FrameTooLarge { claimed: usize, limit: usize },
    #[error("its request is malformed: {0}")]
    Malformed(#[from] DecodeError),
    #[error("{api:?} version {version} is not supported")]
    Unsupported { api: ApiKey, version: i16 },
    #[error("its write with acks=0 failed with {0}, and there is no other way to tell it")]
    UnacknowledgedFailure(ErrorCode),
    #[error(transparent)]
    Login(#[from] LoginError),
    #[error("{0}")]
    Nameless(String),
    #[error("it did not authenticate within connection.authentication.timeout.ms")]
    SlowLogin,
    #[error("it has sent {0} requests without logging in")]
    TalkativeLogin(usize),
    #[error(
        "it has not logged in, its request claims {claimed} bytes, and sasl.server.max.receive.size is {limit} (is the client using TLS?)"
    )]
    LargeLogin { claimed: usize, limit: usize },
}

/// How a connection has come.
pub enum Arrival {
    Client(TcpStream, Arc<Listener>),
    Follower(Secured<TcpStream>, Follower),
}

struct Connection {
    /// Among the shard's [`Connections`].
    key: usize,
    cx: Context,
    inbox: Inbox,
    output: Output,
    produces: VecDeque<PendingProduce>,
    /// Reads that may still be made without asking whether the socket is readable.
    reads_left: usize,
}

/// Serves a client or a follower until either side closes the connection.
pub async fn serve(shard: Rc<Shard>, arrival: Arrival) -> io::Result<()> {
    let (secured, listener, follower) = match arrival {
        Arrival::Client(stream, listener) => {
            (Secured { stream, session: listener.session()? }, Some(listener), None)
        }
        Arrival::Follower(secured, follower) => (secured, None, Some(follower)),
    };
    let memory = if follower.is_some() { &shard.follower_memory } else { &shard.memory };
    let peer = Rc::new(Peer {
        remote: secured.stream.peer_addr()?,
        local: secured.stream.local_addr()?,
        socket: Socket::new(secured, shard.ring.clone())?,
        guard: Guard::new(&shard.node.settings, follower.as_ref()),
        follower,
        login: listener.as_ref().and_then(|listener| listener.login()),
        listener,
        principal: Default::default(),
        unfinished: Cell::new(None),
        held_bytes: Cell::new(0),
        held_files: Cell::new(0),
        interrupt: Signal::default(),
        given_up: Signal::default(),
        is_owed: Cell::new(false),
        paid: Signal::default(),
    });
    let key = shard.connections.add(&shard, peer.clone());
    let mut connection = Connection {
        key,
        cx: Context::new(shard.clone(), peer.clone()),
        inbox: Inbox::new(
            peer.clone(),
            memory.clone(),
            shard.node.settings.socket_request_max_bytes,
        ),
        output: Output::default(),
        produces: VecDeque::new(),
        reads_left: 0,
    };
    let result = connection.run().await;
    if !matches!(result, Err(Closed::Io(_))) {
        // What came before the end, or before the bad request, still gets its answer.
        let _closing = connection.finish_produces().await;
        connection.inbox.pause();
        let _closing = connection.send().await;
        peer.promise_kept().await;
        peer.socket.settle().await;
    } else if peer.is_owed.get() {
        // The task that sends it would keep the socket open, out of reach of every limit.
        peer.disconnect();
    }
    match result {
        Ok(()) => {}
        Err(Closed::Io(error)) if is_hang_up(&error) => {}
        Err(cause) => tracing::info!("closing {} of {}: {cause}", peer.remote, peer.principal()),
    }
    connection.produces.into_iter().for_each(|produce| shard.produces.abandon(produce.id));
    shard.connections.remove(key);
    Ok(())
}

fn is_hang_up(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset)
}

impl Connection {
    async fn run(&mut self) -> Result<(), Closed> {
        Box::pin(self.enter()).await?;
        while !self.cx.shard.is_stopping() {
            let work_limit = self.decompressed_bytes() + MAX_DECOMPRESSED_PER_TURN;
            while self.produces.len() < MAX_PIPELINE
                && self.decompressed_bytes() < work_limit
                && !self.cx.shard.is_stopping()
                && !self.cx.peer.is_owed.get()
                && let Some(frame) = self.inbox.next_frame()
            {
                self.start(frame).await?;
                if let Some(until) = self.cx.throttle.take_pause() {
                    self.inbox.pause();
                    self.finish_produces().await?;
                    self.cx.pause(until, self.inbox.has_frame()).await;
                }
            }
            let has_had_its_turn = self.decompressed_bytes() >= work_limit;
            self.answer_produces().await?;
            if has_had_its_turn {
                self.inbox.pause();
                engine::yield_now().await;
                self.cx.shard.memory.room().await;
                continue;
            }
            let must_wait = self.cx.peer.is_owed.get() && !self.inbox.is_empty();
            if must_wait || self.inbox.has_frame() || self.produces.len() >= MAX_PIPELINE {
                self.inbox.pause();
                self.cx.peer.promise_kept().await;
                self.first_produce_done().await?;
                continue;
            }
            self.inbox.check_length()?;
            if self.wait_to_read().await {
                match self.inbox.receive()? {
                    Received::End => break,
                    Received::Everything => self.reads_left = 0,
                    Received::Part => self.reads_left -= 1,
                }
            }
        }
        Ok(())
    }

    fn decompressed_bytes(&self) -> u64 {
        self.cx.shard.validator.borrow().decompressed_bytes()
    }

    async fn start(&mut self, frame: Bytes) -> Result<(), Closed> {
        let header = RequestHeader::peek(&frame)?;
        if let Some(login) = &self.cx.peer.login {
            login.admit(header.api)?;
        }
        if matches!(header.api, ApiKey::Produce | ApiKey::Fetch) {
            self.cx.find_quotas(&frame);
        }
        if header.api == ApiKey::Produce {
            self.produces.push_back(api::start_produce(&self.cx, header, &frame)?);
            return Ok(());
        }
        let began = engine::wave_start();
        let handler = api::decode(header, &frame)?;
        // While these wait, what they brought is the group's, and counts against its limits.
        let is_for_group = matches!(header.api, ApiKey::JoinGroup | ApiKey::SyncGroup);
        let bytes = if is_for_group { 0 } else { frame.len() * DECODED_GROWTH };
        let hold = Hold::new(&self.cx.shard, &self.cx.peer, bytes);
        drop(frame);
        self.inbox.pause();
        self.finish_produces().await?;
        self.cx.has_next_request = self.inbox.has_frame();
        handler(&mut self.cx, &mut self.output).await;
        drop(hold);
        // Otherwise it has made a promise.
        if !self.output.is_empty() {
            self.cx.peer.socket.note_progress();
            self.count(header.api, began, self.cx.peer.socket.last_progress());
            self.send().await?;
        }
        if self.inbox.has_frame() {
            engine::yield_if_late().await;
        }
        Ok(self.cx.peer.login.as_ref().map_or(Ok(()), Login::check)?)
    }

    /// Counts the request that was answered last.
    fn count(&mut self, api: ApiKey, began: Instant, ended: Instant) {
        let (source, error) = (self.cx.peer.source(), std::mem::take(&mut self.output.error));
        self.cx.shard.meters.note_request(api, source, ended - began, error);
    }

    /// True if the socket can be read, and false if something else needs attention.
    async fn wait_to_read(&mut self) -> bool {
        let (peer, first) = (&self.cx.peer, self.produces.front());
        self.inbox.resume();
        // Behind a promise it waits only with an empty inbox, and owes no other answer.
        let _diversion = peer.is_owed.get().then(|| peer.socket.divert(self.key));
        let readable = async {
            if self.reads_left == 0 {
                peer.socket.readable().await;
                self.reads_left = MAX_READS_PER_TURN;
            }
            self.inbox.make_room().await;
        };
        let produces = &self.cx.shard.produces;
        tokio::select! {
            biased;
            () = poll_fn(|cx| first.map_or(Poll::Pending, |first| produces.poll_complete(first.id, cx))) => false,
            () = readable => true,
            () = peer.interrupt.raised(), if first.is_none() => false,
        }
    }

    async fn first_produce_done(&self) -> io::Result<()> {
        let Some(first) = self.produces.front() else { return Ok(()) };
        tokio::select! {
            biased;
            () = poll_fn(|cx| self.cx.shard.produces.poll_complete(first.id, cx)) => Ok(()),
            () = self.cx.peer.given_up.raised() => Err(io::ErrorKind::BrokenPipe.into()),
        }
    }

    /// Answers, in one send, the Produce requests at the front that are complete.
    async fn answer_produces(&mut self) -> Result<(), Closed> {
        let mut now = None;
        while let Some(response) =
            self.produces.front().and_then(|first| self.cx.shard.produces.try_finish(first.id))
        {
            let produce = self.produces.pop_front().expect("there is a first");
            let began = produce.began;
            let answered = produce.answer(&self.cx, response, &mut self.output);
            if let Err(Closed::UnacknowledgedFailure(error)) = answered {
                self.output.error = error;
            }
            self.count(ApiKey::Produce, began, *now.get_or_insert_with(Instant::now));
            answered?;
        }
        self.send().await
    }

    async fn finish_produces(&mut self) -> Result<(), Closed> {
        while !self.produces.is_empty() {
            self.first_produce_done().await?;
            self.answer_produces().await?;
        }
        self.send().await
    }

    async fn send(&mut self) -> Result<(), Closed> {
        if self.output.is_empty() {
            return Ok(());
        }
        let _hold = Hold::new(&self.cx.shard, &self.cx.peer, self.output.bytes());
        let mut sending = std::pin::pin!(self.output.send(&self.cx.shard, &self.cx.peer));
        let inbox = &mut self.inbox;
        let sent = poll_fn(|cx| {
            let poll = sending.as_mut().poll(cx);
            if poll.is_pending() {
                inbox.pause();
            }
            poll
        });
        Ok(sent.await?)
    }
}
