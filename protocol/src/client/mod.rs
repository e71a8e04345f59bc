//! A small blocking client for one connection, for tools and tests.

mod aborts;
mod security;

use std::io::{self, Read, Write};
use std::marker::PhantomData;

use bytes::Bytes;

pub use aborts::Aborts;
pub use security::{Channel, Security};

use crate::Request;
use crate::frame::{self, LENGTH_BYTES, RequestHeader};
use crate::wire::DecodeError;

const CLIENT_ID: &str = "spliceway";

/// Above the largest Fetch response that a broker sends by default.
const MAX_RESPONSE_BYTES: usize = 256 << 20;

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error("the broker closed the connection")]
    Closed,
    #[error(transparent)]
    Io(io::Error),
    #[error("the TLS handshake failed: {0}")]
    Tls(io::Error),
    #[error("cannot log in: {0}")]
    Authentication(String),
    #[error("the response is malformed: {0}")]
    Malformed(#[from] DecodeError),
    #[error("the response claims {0} bytes: is this a Kafka listener, and does it use TLS?")]
    TooLarge(usize),
    #[error("expected the response to request {expected}, and got that to {actual}")]
    OutOfOrder { expected: i32, actual: i32 },
}

impl From<io::Error> for ClientError {
    fn from(error: io::Error) -> Self {
        use io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
        match error.kind() {
            UnexpectedEof | ConnectionReset | BrokenPipe => Self::Closed,
            _ => Self::Io(error),
        }
    }
}

/// A request whose response has not been read.
pub struct Sent<R> {
    header: RequestHeader,
    request: PhantomData<R>,
}

pub struct Client<S> {
    stream: S,
    last_correlation_id: i32,
}

impl<S: Read + Write> Client<S> {
    pub fn new(stream: S) -> Self {
        Self { stream, last_correlation_id: 0 }
    }

    pub fn stream(&mut self) -> &mut S {
        &mut self.stream
    }

    pub fn into_stream(self) -> S {
        self.stream
    }

    pub fn call<R: Request>(
        &mut self,
        version: i16,
        request: &R,
    ) -> Result<R::Response, ClientError> {
        let sent = self.send(version, request)?;
        self.receive(sent)
    }

    /// Sends without waiting. Responses must be received in the order of their requests.
    pub fn send<R: Request>(&mut self, version: i16, request: &R) -> Result<Sent<R>, ClientError> {
        self.last_correlation_id = self.last_correlation_id.wrapping_add(1);
        let header = RequestHeader::new::<R>(version, self.last_correlation_id);
        let mut buffer = Vec::new();
        frame::encode_request(&mut buffer, header, CLIENT_ID, request);
        self.stream.write_all(&buffer)?;
        self.stream.flush()?;
        Ok(Sent { header, request: PhantomData })
    }

    pub fn receive<R: Request>(&mut self, sent: Sent<R>) -> Result<R::Response, ClientError> {
        let (actual, response) =
            frame::decode_response::<R>(&self.receive_frame()?, sent.header.version)?;
        let expected = sent.header.correlation_id;
        if actual != expected {
            return Err(ClientError::OutOfOrder { expected, actual });
        }
        Ok(response)
    }

    /// The next frame, without its length.
    pub fn receive_frame(&mut self) -> Result<Bytes, ClientError> {
        let mut length = [0; LENGTH_BYTES];
        self.stream.read_exact(&mut length)?;
        let length = u32::from_be_bytes(length) as usize;
        if length > MAX_RESPONSE_BYTES {
            return Err(ClientError::TooLarge(length));
        }
        let mut frame = vec![0; length];
        self.stream.read_exact(&mut frame)?;
        Ok(frame.into())
    }
}
