//! A connection between nodes, which may be encrypted, and the checks that may open it.

use std::io;
use std::pin::Pin;

use spliceway_protocol::tls::Secured;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsStream;

pub type Securing<'a> = Pin<Box<dyn Future<Output = io::Result<Channel>> + Send + 'a>>;

/// Makes sure that the other end of each connection is a node. Errors of the kind `Other` are logged.
pub trait Guard: Send + Sync {
    /// For a connection that has arrived.
    fn admit(&self, stream: TcpStream) -> Securing<'_>;

    /// For a connection that was made to `address`.
    fn approach<'a>(&'a self, stream: TcpStream, address: &'a str) -> Securing<'a>;
}

pub enum Channel {
    Plain(TcpStream),
    Tls(Box<TlsStream<TcpStream>>),
}

pub(super) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

impl Channel {
    pub(super) fn stream(&mut self) -> &mut dyn Stream {
        match self {
            Self::Plain(stream) => stream,
            Self::Tls(stream) => stream,
        }
    }

    pub(super) fn tcp(&self) -> &TcpStream {
        match self {
            Self::Plain(stream) => stream,
            Self::Tls(stream) => stream.get_ref().0,
        }
    }

    /// Sends `bytes` after their length.
    pub async fn write_frame(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.stream().write_all(&[&(bytes.len() as u32).to_be_bytes(), bytes].concat()).await?;
        self.stream().flush().await
    }

    /// A frame gets its memory as its bytes arrive.
    pub async fn read_frame(&mut self, limit: u32) -> io::Result<Vec<u8>> {
        let length = self.stream().read_u32().await?;
        if length > limit {
            return Err(io::Error::other(format!("a frame claims {length} bytes")));
        }
        let mut bytes = Vec::new();
        self.stream().take(length.into()).read_to_end(&mut bytes).await?;
        Ok(bytes)
    }

    /// For a shard to carry on with.
    pub(super) fn into_std(self) -> io::Result<Secured<std::net::TcpStream>> {
        let (stream, session) = match self {
            Self::Plain(stream) => (stream, None),
            Self::Tls(stream) => match *stream {
                TlsStream::Client(client) => {
                    let (stream, session) = client.into_inner();
                    (stream, Some(Box::new(session.into())))
                }
                TlsStream::Server(server) => {
                    let (stream, session) = server.into_inner();
                    (stream, Some(Box::new(session.into())))
                }
            },
        };
        Ok(Secured { stream: stream.into_std()?, session })
    }
}
