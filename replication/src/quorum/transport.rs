//! Connections between nodes.
//!
//! ```text
//! connection = "SPLWNODE" version:u32 greeting:frame request:frame*
//! frame      = length:u32 bytes
//! ```
//!
//! Each frame is answered by one. If there is a [`Guard`], its exchange comes before all that.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use spliceway_protocol::BrokerId;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout};

use super::ProposeError;
use super::channel::{Channel, Guard};
use super::codec::Stored;
use super::messages::{Addressee, Greeting, Purpose, Request, WIRE_VERSION};

const MAGIC: [u8; 8] = *b"SPLWNODE";

const NO_NODE: &str =
    "it is no Spliceway node, or has another security protocol: clients belong on --listen";

/// Room for a snapshot of the largest cluster. A frame gets its memory as its bytes arrive.
const MAX_FRAME_BYTES: u32 = 256 << 20;
const MAX_GREETING_BYTES: u32 = 1 << 10;

/// For a connection, its guard and its greeting. TCP's own retries are too far apart to wait for.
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

pub(super) async fn read_frame<T: Stored>(channel: &mut Channel) -> io::Result<T> {
    read_up_to(channel, MAX_FRAME_BYTES).await
}

async fn read_up_to<T: Stored>(channel: &mut Channel, limit: u32) -> io::Result<T> {
    T::take(&mut &channel.read_frame(limit).await?[..]).map_err(io::Error::other)
}

/// The greeting of a new connection, or why it is turned away.
pub(super) async fn read_greeting(channel: &mut Channel) -> io::Result<Result<Greeting, String>> {
    let mut magic = [0; MAGIC.len()];
    channel.stream().read_exact(&mut magic).await?;
    if magic != MAGIC {
        return Err(io::Error::other(NO_NODE));
    }
    Ok(match channel.stream().read_u32().await? {
        WIRE_VERSION => Ok(read_up_to(channel, MAX_GREETING_BYTES).await?),
        other => Err(format!("this node speaks version {WIRE_VERSION}, not version {other}")),
    })
}

type Pool = BTreeMap<Addressee, Vec<(Channel, Instant)>>;

/// Calls other nodes. Each call has a connection to itself, so none waits for another's sync.
#[derive(Default)]
pub(super) struct Dialer {
    /// The addresses of `--voters`, which are tried second: those voters may all have moved.
    pub listed: BTreeMap<BrokerId, String>,
    pub guard: Option<Arc<dyn Guard>>,
    idle: Mutex<Pool>,
}

impl Dialer {
    pub fn new(listed: BTreeMap<BrokerId, String>, guard: Option<Arc<dyn Guard>>) -> Self {
        Self { listed, guard, idle: Mutex::default() }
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
            stream.write_frame(&request.to_bytes()).await?;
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

    pub async fn dial(&self, address: &str, greeting: &Greeting) -> Result<Channel, CallError> {
        let greet = async {
            let stream = TcpStream::connect(address).await?;
            stream.set_nodelay(true)?;
            let mut stream = match &self.guard {
                Some(guard) => guard.approach(stream, address).await?,
                None => Channel::Plain(stream),
            };
            stream.stream().write_all(&[&MAGIC[..], &WIRE_VERSION.to_be_bytes()].concat()).await?;
            stream.write_frame(&greeting.to_bytes()).await?;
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

    async fn connect(&self, to: Addressee, address: &str) -> Result<Channel, CallError> {
        let greeting = Greeting { to, purpose: Purpose::Quorum };
        let first = self.dial(address, &greeting).await;
        match self.listed.get(&to.node).filter(|listed| first.is_err() && *listed != address) {
            Some(listed) => self.dial(listed, &greeting).await.or(first),
            None => first,
        }
    }

    fn take_idle(&self, to: Addressee) -> Option<Channel> {
        let is_open = |stream: &Channel| {
            stream
                .tcp()
                .try_read(&mut [0])
                .is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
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
