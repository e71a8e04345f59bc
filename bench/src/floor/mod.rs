//! The floor: what the machine can do with the same bytes if nothing else is asked of it.
//!
//! One thread receives, checksums, decompresses and writes, or splices, or reads and encrypts.
//! It serves only this program's generator, blocks wherever that is cheapest, and keeps nothing
//! across a restart.

mod control;
mod data;
mod followers;
mod log;
mod tail;

use std::collections::BTreeMap;
use std::io::Write;
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail};
use bytes::Bytes;
use rustix::buffer::spare_capacity;
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::io::retry_on_intr;
use rustls::{ServerConfig, ServerConnection};
use spliceway_protocol::ApiKey;
use spliceway_protocol::batch::Decompressor;
use spliceway_protocol::frame::{RequestHeader, decode_request, encode_response};
use spliceway_protocol::messages::ProduceRequest;
use spliceway_protocol::wire::Wire;

use crate::inbox::Inbox;
use crate::tls::{self, Cipher};
use crate::units::MIB;
use control::Topics;
use data::Splicer;
use followers::Followers;
use tail::{Tail, Waiter};

const MAX_EVENTS: usize = 1024;
const MAX_DECOMPRESSED_BYTES: usize = 128 * MIB;

#[derive(clap::Args)]
pub struct Floor {
    /// The port on 127.0.0.1, or 0 for any
    #[arg(long)]
    port: u16,
    /// Where to keep the records
    #[arg(long)]
    dir: PathBuf,
    /// Floors that must have each write before it is acknowledged
    #[arg(long, value_name = "HOST:PORT")]
    follower: Vec<String>,
    /// Be such a floor
    #[arg(long)]
    follow: bool,
    /// Speak TLS, with the key and the certificate in this PEM file
    #[arg(long, value_name = "FILE")]
    keystore: Option<PathBuf>,
}

impl Floor {
    pub fn run(self) -> Result<()> {
        let followers = Followers::connect(&self.follower)?;
        let tls = self.keystore.as_deref().map(tls::server_config).transpose()?;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, self.port))?;
        println!("listening on {}", listener.local_addr()?);
        let mut server = Server {
            topics: Topics::new(self.dir, listener.local_addr()?),
            decompressor: Decompressor::new(MAX_DECOMPRESSED_BYTES),
            splicer: Splicer::new()?,
            followers,
            follows: self.follow,
            waiting: 0,
            has_appended: false,
        };
        let epoll = epoll::create(CreateFlags::CLOEXEC)?;
        watch(&epoll, &listener)?;
        let mut peers = BTreeMap::new();
        let mut events = Vec::with_capacity(MAX_EVENTS);
        loop {
            events.clear();
            retry_on_intr(|| epoll::wait(&epoll, spare_capacity(&mut events), None))?;
            let ready = || events.iter().map(|event| { event.data }.u64());
            for key in ready() {
                match peers.get_mut(&key) {
                    Some(peer) => server.receive(peer),
                    None => {
                        let (socket, _) = listener.accept()?;
                        peers.insert(watch(&epoll, &socket)?, Peer::new(socket, tls.clone())?);
                    }
                }
            }
            server.topics.flush()?;
            server.followers.flush()?;
            if std::mem::take(&mut server.has_appended) {
                server.wake(&mut peers);
            }
            for key in ready() {
                if peers.get_mut(&key).is_some_and(|peer| !peer.respond()) {
                    peers.remove(&key);
                }
            }
        }
    }
}

fn watch(epoll: &OwnedFd, socket: impl AsFd) -> Result<u64> {
    let key = socket.as_fd().as_raw_fd() as u64;
    epoll::add(epoll, socket, EventData::new_u64(key), EventFlags::IN)?;
    Ok(key)
}

struct Peer {
    socket: TcpStream,
    cipher: Option<Box<Cipher>>,
    inbox: Inbox,
    unsent: Vec<u8>,
    open: bool,
    waiter: Option<Waiter>,
}

impl Peer {
    fn new(socket: TcpStream, tls: Option<Arc<ServerConfig>>) -> Result<Self> {
        socket.set_nodelay(true)?;
        let cipher = tls.map(ServerConnection::new).transpose()?.map(Cipher::new);
        Ok(Self {
            socket,
            cipher,
            inbox: Inbox::default(),
            unsent: Vec::new(),
            open: true,
            waiter: None,
        })
    }

    fn queue(&mut self, to: RequestHeader, response: impl Wire) {
        encode_response(&mut self.unsent, to, &response);
    }

    /// False if the connection is over.
    fn respond(&mut self) -> bool {
        let open = self.open
            && match &mut self.cipher {
                Some(cipher) => cipher.send(&self.socket, &self.unsent).is_ok(),
                None => self.socket.write_all(&self.unsent).is_ok(),
            };
        self.unsent.clear();
        open
    }
}

struct Server {
    topics: Topics,
    decompressor: Decompressor,
    splicer: Splicer,
    followers: Followers,
    follows: bool,
    /// At least as many as there are waiters, so that a load without them pays nothing.
    waiting: usize,
    has_appended: bool,
}

impl Server {
    /// Answers the waiters that now have records.
    fn wake(&mut self, peers: &mut BTreeMap<u64, Peer>) {
        if std::mem::take(&mut self.waiting) == 0 {
            return;
        }
        let mut tail = Tail::default();
        for peer in peers.values_mut() {
            let Some(waiter) = peer.waiter.take() else { continue };
            match tail.answer(&mut self.topics, &waiter, &mut peer.unsent) {
                Ok(true) => peer.open = peer.respond(),
                Ok(false) => (peer.waiter, self.waiting) = (Some(waiter), self.waiting + 1),
                // Its topic has been deleted.
                Err(_) => {}
            }
        }
    }

    fn receive(&mut self, peer: &mut Peer) {
        peer.open = match &mut peer.cipher {
            Some(cipher) => cipher.receive(&peer.socket, &mut peer.inbox).is_ok(),
            None => peer.inbox.fill(&peer.socket).is_ok(),
        };
        while let Some(frame) = peer.inbox.next_frame() {
            if let Err(error) = self.serve(&frame, peer) {
                eprintln!("closing a connection: {error:#}");
                peer.open = false;
                return;
            }
        }
    }

    fn serve(&mut self, frame: &Bytes, peer: &mut Peer) -> Result<()> {
        let to = RequestHeader::peek(frame)?;
        let topics = &mut self.topics;
        let changes =
            matches!(to.api, ApiKey::Produce | ApiKey::CreateTopics | ApiKey::DeleteTopics);
        if changes {
            self.followers.queue(frame);
        }
        let answered = peer.unsent.len();
        match to.api {
            ApiKey::Produce => {
                let request: ProduceRequest = decode_request(frame)?;
                let wants_answer = request.acks != 0 && !self.follows;
                let response = data::produce(topics, &mut self.decompressor, request)?;
                self.has_appended = true;
                if wants_answer {
                    peer.queue(to, response);
                }
            }
            ApiKey::Fetch => {
                let request = decode_request(frame)?;
                peer.waiter = Waiter::for_fetch(topics, to, &request);
                if peer.waiter.is_some() {
                    self.waiting += 1;
                } else {
                    let socket = Some(&peer.socket).filter(|_| peer.cipher.is_none());
                    self.splicer.fetch(topics, to, request, socket, &mut peer.unsent)?;
                }
            }
            ApiKey::ApiVersions => peer.queue(to, control::api_versions()),
            ApiKey::InitProducerId => peer.queue(to, control::init_producer_id()),
            ApiKey::Metadata => peer.queue(to, topics.metadata(decode_request(frame)?)?),
            ApiKey::ListOffsets => peer.queue(to, topics.list_offsets(decode_request(frame)?)?),
            ApiKey::CreateTopics => peer.queue(to, topics.create(decode_request(frame)?)?),
            ApiKey::DeleteTopics => peer.queue(to, topics.delete(decode_request(frame)?)?),
            other => bail!("the floor does not serve {other:?}"),
        }
        if changes && self.follows {
            peer.unsent.truncate(answered);
        }
        Ok(())
    }
}
