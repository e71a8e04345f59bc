//! Opening a connection with TLS, SASL, both or neither.

use std::io::{self, Read, Write};
use std::sync::Arc;

use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ClientConnection, StreamOwned};

use super::{Client, ClientError};
use crate::ErrorCode;
use crate::messages::{SaslAuthenticateRequest, SaslHandshakeRequest};
use crate::sasl::Login;

/// What a listener needs of its clients. The default suits a plaintext one.
#[derive(Debug, Default, Clone)]
pub struct Security {
    /// From [`ClientTls::config`](crate::tls::ClientTls::config).
    pub tls: Option<Arc<ClientConfig>>,
    pub login: Option<Login>,
}

impl Security {
    /// Makes the handshakes on `stream`, which leads to `host`: a name or an address, without a port.
    pub fn open<S: Read + Write>(
        &self,
        stream: S,
        host: &str,
    ) -> Result<Client<Channel<S>>, ClientError> {
        let mut client = Client::new(match &self.tls {
            Some(config) => encrypt(stream, config.clone(), host).map_err(ClientError::Tls)?,
            None => Channel::Plain(stream),
        });
        if let Some(login) = &self.login {
            client.log_in(login)?;
        }
        Ok(client)
    }
}

fn encrypt<S: Read + Write>(
    mut stream: S,
    config: Arc<ClientConfig>,
    host: &str,
) -> io::Result<Channel<S>> {
    let host = ServerName::try_from(host.trim_matches(['[', ']'])).map_err(io::Error::other)?;
    let mut session = ClientConnection::new(config, host.to_owned()).map_err(io::Error::other)?;
    while session.is_handshaking() {
        session.complete_io(&mut stream).map_err(|error| match ClientError::from(error) {
            ClientError::Io(error) => error,
            closed => io::Error::other(format!("{closed} (does its listener use TLS?)")),
        })?;
    }
    Ok(Channel::Tls(Box::new(StreamOwned::new(session, stream))))
}

impl<S: Read + Write> Client<S> {
    /// Authenticates, or does so again. Gives the session's length in milliseconds, if it has one.
    pub fn log_in(&mut self, login: &Login) -> Result<Option<i64>, ClientError> {
        let refused = ClientError::Authentication;
        let mechanism = login.mechanism.name().into();
        let offer = self.call(1, &SaslHandshakeRequest { mechanism })?;
        match offer.error_code {
            ErrorCode::NONE => {}
            ErrorCode::UNSUPPORTED_SASL_MECHANISM => {
                let offered = offer.mechanisms.join(", ");
                return Err(refused(format!("the listener takes only {offered}")));
            }
            code => return Err(refused(format!("{code} (does the listener use SASL?)"))),
        }
        let (mut exchange, mut message) = login.start();
        loop {
            let answer = self.call(1, &SaslAuthenticateRequest { auth_bytes: message.into() })?;
            if answer.error_code.is_error() {
                return Err(refused(answer.error_message.unwrap_or(answer.error_code.to_string())));
            }
            match exchange.answer(&answer.auth_bytes).map_err(|error| refused(error.to_string()))? {
                Some(next) => message = next,
                None => return Ok(Some(answer.session_lifetime_ms).filter(|ms| *ms > 0)),
            }
        }
    }
}

/// A stream that may be encrypted.
pub enum Channel<S: Read + Write> {
    Plain(S),
    Tls(Box<StreamOwned<ClientConnection, S>>),
}

impl<S: Read + Write> Channel<S> {
    /// The stream underneath, for its options.
    pub fn get_ref(&self) -> &S {
        match self {
            Self::Plain(stream) => stream,
            Self::Tls(tls) => &tls.sock,
        }
    }
}

impl<S: Read + Write> Read for Channel<S> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::Plain(stream) => stream.read(buffer),
            Self::Tls(tls) => tls.read(buffer),
        }
    }
}

impl<S: Read + Write> Write for Channel<S> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Self::Plain(stream) => stream.write(bytes),
            Self::Tls(tls) => tls.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        match self {
            Self::Plain(stream) => stream.flush(),
            Self::Tls(tls) => tls.flush(),
        }
    }
}
