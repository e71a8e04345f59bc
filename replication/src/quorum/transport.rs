//! Connections between nodes.
//!
//! ```text
//! connection = "SPLWNODE" version:u32 greeting:frame request:frame*
//! frame      = length:u32 bytes
//! ```
//!
//! Each frame is answered by one.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use spliceway_protocol::BrokerId;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout};

use super::ProposeError;
use super::codec::Stored;
use super::messages::{Addressee, Greeting, Purpose, Request, WIRE_VERSION};

const MAGIC: [u8; 8] = *b"SPLWNODE";

/// Room for a snapshot of the largest cluster. A frame gets its memory as its bytes arrive.
const MAX_FRAME_BYTES: u32 = 256 << 20;
const MAX_GREETING_BYTES: u32 = 1 << 10;

/// For a connection and its greeting. TCP's own retries are too far apart to wait for.
const DIAL_TIMEOUT: Duration = Duration::from_secs(1);

/// The other side closes a connection that is idle for twice as long.
pub(super) const MAX_IDLE: Duration = Duration::from_secs(30);
const MAX_IDLE_CONNECTIONS: usize = 4;

#[derive(Debug, thiserror::Error)]
pub(super) enum CallError {
    /// The addressee does not run there, so nothing was sent.
    #[error("{0}")]
    Absent(String),
    /// Nothing was sent.
    #[error("{0}")]
    Unreachable(io::Error),
    /// The request may have been carried out.
    #[error("{0}")]
    Unanswered(io::Error),
    #[error(transparent)]
    Refused(#[from] ProposeError),
}

pub(super) async fn write_frame(stream: &mut TcpStream, bytes: &[u8]) -> io::Result<()> {
    stream.write_all(&[&(bytes.len() as u32).to_be_bytes(), bytes].concat()).await
}

pub(super) async fn read_frame<T: Stored>(stream: &mut TcpStream) -> io::Result<T> {
    read_up_to(stream, MAX_FRAME_BYTES).await
}

async fn read_up_to<T: Stored>(stream: &mut TcpStream, limit: u32) -> io::Result<T> {
    let length = stream.read_u32().await?;
    if length > limit {
        return Err(io::Error::other(format!("a frame claims {length} bytes")));
    }
    let mut bytes = Vec::new();
    stream.take(length.into()).read_to_end(&mut bytes).await?;
    T::take(&mut &bytes[..]).map_err(io::Error::other)
}

/// The greeting of a new connection, or why it is turned away.
pub(super) async fn read_greeting(stream: &mut TcpStream) -> io::Result<Result<Greeting, String>> {
    let mut magic = [0; MAGIC.len()];
    stream.read_exact(&mut magic).await?;
    if magic != MAGIC {
        return Err(io::Error::other("it is no Spliceway node: clients belong on --listen"));
    }
    Ok(match stream.read_u32().await? {
        WIRE_VERSION => Ok(read_up_to(stream, MAX_GREETING_BYTES).await?),
        other => Err(format!("this node speaks version {WIRE_VERSION}, not version {other}")),
    })
}

pub(super) async fn dial(address: &str, greeting: &Greeting) -> Result<TcpStream, CallError> {
    let greet = async {
        let mut stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        stream.write_all(&[&MAGIC[..], &WIRE_VERSION.to_be_bytes()].concat()).await?;
        write_frame(&mut stream, &greeting.to_bytes()).await?;
        let welcome: Result<(), String> = read_up_to(&mut stream, MAX_GREETING_BYTES).await?;
        Ok(welcome.map(|()| stream))
    };
    let greeted: io::Result<_> =
        timeout(DIAL_TIMEOUT, greet).await.unwrap_or_else(|e| Err(e.into()));
    match greeted {
        Ok(welcome) => welcome.map_err(CallError::Absent),
        Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => {
            Err(CallError::Absent(error.to_string()))
        }
        Err(error) => Err(CallError::Unreachable(error)),
    }
}

type Pool = BTreeMap<Addressee, Vec<(TcpStream, Instant)>>;

/// Calls other nodes. Each call has a connection to itself, so none waits for another's sync.
#[derive(Default)]
pub(super) struct Dialer {
    /// The addresses of `--voters`, which are tried second: those voters may all have moved.
    pub listed: BTreeMap<BrokerId, String>,
    idle: Mutex<Pool>,
}

impl Dialer {
    pub fn new(listed: BTreeMap<BrokerId, String>) -> Self {
        Self { listed, idle: Mutex::default() }
    }

    pub async fn call<T: Stored>(
        &self,
        to: Addressee,
        address: &str,
        request: &Request,
        patience: Duration,
    ) -> Result<T, CallError> {
        let mut stream = match self.take_idle(to) {
            Some(stream) => stream,
            None => self.connect(to, address).await?,
        };
        let exchange = async {
            write_frame(&mut stream, &request.to_bytes()).await?;
            read_frame::<Result<T, ProposeError>>(&mut stream).await
        };
        let answer = timeout(patience, exchange).await.unwrap_or_else(|late| Err(late.into()));
        let answer = answer.map_err(|error| {
            // Its other connections are likely to be as dead.
            self.pool().remove(&to);
            CallError::Unanswered(error)
        })?;
        let mut pool = self.pool();
        let idle = pool.entry(to).or_default();
        if idle.len() < MAX_IDLE_CONNECTIONS {
            idle.push((stream, Instant::now()));
        }
        Ok(answer?)
    }

    async fn connect(&self, to: Addressee, address: &str) -> Result<TcpStream, CallError> {
        let greeting = Greeting { to, purpose: Purpose::Quorum };
        let first = dial(address, &greeting).await;
        match self.listed.get(&to.node).filter(|listed| first.is_err() && *listed != address) {
            Some(listed) => dial(listed, &greeting).await.or(first),
            None => first,
        }
    }

    fn take_idle(&self, to: Addressee) -> Option<TcpStream> {
        let is_open = |stream: &TcpStream| {
            stream.try_read(&mut [0]).is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
        };
        let mut pool = self.pool();
        pool.retain(|_, idle| {
            idle.retain(|(stream, since)| since.elapsed() < MAX_IDLE && is_open(stream));
            !idle.is_empty()
        });
        Some(pool.get_mut(&to)?.pop()?.0)
    }

    fn pool(&self) -> MutexGuard<'_, Pool> {
        self.idle.lock().expect("nothing panics while it holds the pool")
    }
}
