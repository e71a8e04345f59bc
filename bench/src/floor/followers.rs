//! The least that replication can cost: a turn's requests go to each follower in one write, straight
//! from memory, and one answer confirms them all.

use std::io::IoSlice;
use std::net::TcpStream;

use anyhow::Result;
use bytes::Bytes;
use spliceway_protocol::client::Client;
use spliceway_protocol::frame::LENGTH_BYTES;
use spliceway_protocol::messages::ApiVersionsRequest;

use super::log::write_parts;
use crate::cluster::PATIENCE;
use crate::interrupt::wait_for;

pub struct Followers {
    clients: Vec<Client<TcpStream>>,
    /// Each request's length, and the request.
    queued: Vec<([u8; LENGTH_BYTES], Bytes)>,
}

impl Followers {
    pub fn connect(addresses: &[String]) -> Result<Self> {
        let connect = |address: &String| {
            let stream = wait_for(address, PATIENCE, || Ok(TcpStream::connect(address).ok()))?;
            stream.set_nodelay(true)?;
            Ok(Client::new(stream))
        };
        let clients = addresses.iter().map(connect).collect::<Result<_>>()?;
        Ok(Self { clients, queued: Vec::new() })
    }

    pub fn queue(&mut self, frame: &Bytes) {
        if !self.clients.is_empty() {
            self.queued.push(((frame.len() as u32).to_be_bytes(), frame.clone()));
        }
    }

    /// Returns once every follower has written what was queued. A follower answers none of that, so
    /// its answer to the request that comes next is the confirmation.
    pub fn flush(&mut self) -> Result<()> {
        if self.queued.is_empty() {
            return Ok(());
        }
        let mut asked = Vec::new();
        for client in &mut self.clients {
            let parts = self.queued.iter().flat_map(|(length, frame)| [&length[..], frame]);
            write_parts(client.stream(), parts.map(IoSlice::new).collect())?;
            asked.push(client.send(0, &ApiVersionsRequest::default())?);
        }
        self.queued.clear();
        for (client, sent) in self.clients.iter_mut().zip(asked) {
            client.receive(sent)?;
        }
        Ok(())
    }
}
