//! A client's way in: the TLS handshake, then SASL.
//!
//! Until it is through, it has a deadline, a few requests, and one small frame of memory that is not
//! the shard's request memory. So callers that never log in cannot hold up those who have.

use std::io;

use bytes::Bytes;
use spliceway_protocol::frame::LENGTH_BYTES;

use super::{Closed, Connection};
use crate::security::{Listener, Login, Principal};
use crate::settings::Protocol;
use crate::{api, engine};

/// ApiVersions twice, SaslHandshake and two rounds of SCRAM make five.
const MAX_REQUESTS_BEFORE_LOGIN: usize = 8;

/// The first room for a frame. It doubles as it fills.
const FIRST_READ_BYTES: usize = 512;

impl Connection {
    /// Settles who the caller is.
    pub(super) async fn enter(&mut self) -> Result<(), Closed> {
        let peer = self.cx.peer.clone();
        let Some(listener) = peer.listener().filter(|it| it.port.protocol != Protocol::PLAINTEXT)
        else {
            return Ok(());
        };
        let shard = self.cx.shard.clone();
        let patience = shard.node.settings.connection_authentication_timeout;
        let identify = async {
            let certificate = peer.socket.handshake(&shard.connections.handshaking).await?;
            let principal = match &peer.login {
                Some(login) => self.log_in(listener, login).await?,
                None => listener.principal(certificate.as_ref()).map_err(Closed::Nameless)?,
            };
            peer.principal.set(principal).expect("it enters once");
            Ok(())
        };
        tokio::select! {
            biased;
            entered = identify => entered,
            () = engine::sleep(patience) => Err(Closed::SlowLogin),
            () = peer.interrupt.raised() => Err(io::Error::from(io::ErrorKind::BrokenPipe).into()),
        }
    }

    async fn log_in(&mut self, listener: &Listener, login: &Login) -> Result<Principal, Closed> {
        for _ in 0..MAX_REQUESTS_BEFORE_LOGIN {
            let frame = self.read_small_frame(listener.max_login_bytes).await?;
            if login.expects_bare_token() {
                let token = api::answer_token(&self.cx, login, &frame).await?;
                let framed = [&(token.len() as u32).to_be_bytes(), &token[..]].concat();
                self.cx.peer.socket.send_all(&framed, false).await?;
            } else {
                self.start(frame).await?;
            }
            if let Some(principal) = login.principal() {
                return Ok(principal.clone());
            }
        }
        Err(Closed::TalkativeLogin(MAX_REQUESTS_BEFORE_LOGIN))
    }

    async fn read_small_frame(&self, limit: usize) -> Result<Bytes, Closed> {
        let length = self.read_exactly(LENGTH_BYTES).await?;
        let claimed = u32::from_be_bytes(*length.first_chunk().expect("it was read")) as usize;
        if claimed > limit {
            return Err(Closed::LargeLogin { claimed, limit });
        }
        Ok(self.read_exactly(claimed).await?.into())
    }

    /// Whatever follows stays in the socket, for the inbox.
    async fn read_exactly(&self, length: usize) -> io::Result<Vec<u8>> {
        let (socket, mut bytes) = (&self.cx.peer.socket, Vec::new());
        while bytes.len() < length {
            bytes.reserve_exact(length.min(FIRST_READ_BYTES.max(2 * bytes.len())) - bytes.len());
            socket.readable().await;
            if socket.receive(&mut bytes)? == Some(0) {
                return Err(io::ErrorKind::ConnectionReset.into());
            }
        }
        Ok(bytes)
    }
}
