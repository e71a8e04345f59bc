//! Requests to a cluster, through whichever of its brokers answers.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::net::{TcpStream, ToSocketAddrs};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, bail, ensure};
use spliceway_protocol::client::{Client, ClientError};
use spliceway_protocol::messages::*;
use spliceway_protocol::{BrokerId, ErrorCode, Request};

/// How long a broker may work on a request.
pub const REQUEST_TIMEOUT_MS: i32 = 5000;
/// For connecting and for the first answers, which take a broker no work.
const GREETING_TIMEOUT: Duration = Duration::from_secs(5);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(15);
/// How long a request is repeated while brokers fail or the quorum has no leader.
const RETRY_PATIENCE: Duration = Duration::from_secs(60);
const RETRY_PAUSE: Duration = Duration::from_millis(100);

/// An error code in an answer.
#[derive(Debug, thiserror::Error)]
#[error("{code}{}", message.as_ref().map(|text| format!(": {text}")).unwrap_or_default())]
pub struct Refused {
    code: ErrorCode,
    message: Option<String>,
}

impl Refused {
    /// Whether the same request may succeed later.
    pub fn is_passing(&self) -> bool {
        matches!(self.code, ErrorCode::NOT_CONTROLLER | ErrorCode::REQUEST_TIMED_OUT)
    }
}

pub fn check(code: ErrorCode, message: &Option<String>) -> Result<(), Refused> {
    if !code.is_error() {
        return Ok(());
    }
    Err(Refused { code, message: message.clone().filter(|text| !text.is_empty()) })
}

pub fn address(DescribedBroker { host, port, .. }: &DescribedBroker) -> String {
    if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}

/// A connection to one broker.
pub struct Link {
    client: Client<TcpStream>,
    apis: Vec<ApiVersionRange>,
}

impl Link {
    /// Also returns what the broker says of its cluster.
    fn open(address: &str) -> anyhow::Result<(Self, DescribeClusterResponse)> {
        let mut stream = Err(io::ErrorKind::AddrNotAvailable.into());
        for candidate in address.to_socket_addrs()? {
            stream = stream.or_else(|_| TcpStream::connect_timeout(&candidate, GREETING_TIMEOUT));
        }
        let stream = stream?;
        stream.set_nodelay(true)?;
        stream.set_write_timeout(Some(ANSWER_TIMEOUT))?;
        stream.set_read_timeout(Some(GREETING_TIMEOUT))?;
        let mut client = Client::new(stream);
        let apis = client.call(0, &ApiVersionsRequest::default()).map_err(explain)?.api_keys;
        let mut link = Self { client, apis };
        let cluster = link.describe_cluster()?;
        link.client.stream().set_read_timeout(Some(ANSWER_TIMEOUT))?;
        Ok((link, cluster))
    }

    /// At the newest version that both sides know.
    pub fn call<R: Request>(&mut self, request: &R) -> anyhow::Result<R::Response> {
        let ours = R::KEY.versions();
        let theirs = self.apis.iter().find(|api| api.api_key == R::KEY as i16);
        let version = theirs.and_then(|api| ours.rev().find(|&v| v <= api.max_version));
        let version = version.ok_or_else(|| Refused {
            code: ErrorCode::UNSUPPORTED_VERSION,
            message: Some(format!("the broker does not offer {:?}", R::KEY)),
        })?;
        self.client.call(version, request).map_err(explain)
    }

    fn describe_cluster(&mut self) -> anyhow::Result<DescribeClusterResponse> {
        let request = DescribeClusterRequest { include_fenced_brokers: true, ..Default::default() };
        let cluster = self.call(&request)?;
        check(cluster.error_code, &cluster.error_message)?;
        Ok(cluster)
    }
}

/// The system's own words for a socket's timeout are "resource temporarily unavailable".
fn explain(error: ClientError) -> anyhow::Error {
    match error {
        ClientError::Io(error) if error.kind() == io::ErrorKind::WouldBlock => {
            anyhow!("the broker did not answer in time")
        }
        other => other.into(),
    }
}

pub struct Admin {
    cluster_id: String,
    /// Every address that is known. Requests for any broker go to the first.
    addresses: VecDeque<String>,
    brokers: Vec<DescribedBroker>,
    links: HashMap<String, Link>,
}

impl Admin {
    /// Tries each of `bootstrap` once, so that a wrong address is reported at once.
    pub fn connect(bootstrap: Vec<String>) -> anyhow::Result<Self> {
        let mut failures = Vec::new();
        for address in bootstrap {
            match Link::open(&address) {
                Ok((link, cluster)) => {
                    let mut admin = Self {
                        cluster_id: cluster.cluster_id,
                        addresses: [address.clone()].into(),
                        brokers: Vec::new(),
                        links: [(address, link)].into(),
                    };
                    admin.learn(cluster.brokers);
                    return Ok(admin);
                }
                Err(error) => failures.push(format!("cannot reach a broker at {address}: {error}")),
            }
        }
        bail!("{}\nname a running one with --bootstrap-server HOST:PORT", failures.join("\n"))
    }

    pub fn cluster_id(&self) -> &str {
        &self.cluster_id
    }

    /// The registered brokers, dead ones included.
    pub fn brokers(&mut self) -> anyhow::Result<&[DescribedBroker]> {
        let cluster = self.retry(Link::describe_cluster)?;
        self.learn(cluster.brokers);
        Ok(&self.brokers)
    }

    /// Repeats `exchange` with one broker after another, until it succeeds or is refused for good.
    pub fn retry<T>(
        &mut self,
        mut exchange: impl FnMut(&mut Link) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let deadline = Instant::now() + RETRY_PATIENCE;
        loop {
            let address = self.addresses[0].clone();
            let error = match self.exchange(&address, &mut exchange) {
                Ok(answer) => return Ok(answer),
                Err(error) => error,
            };
            if error.downcast_ref().is_some_and(|refused: &Refused| !refused.is_passing()) {
                return Err(error);
            }
            if Instant::now() > deadline {
                let seconds = RETRY_PATIENCE.as_secs();
                return Err(error.context(format!("gave up after {seconds} s, last at {address}")));
            }
            self.turn_to_another();
            thread::sleep(RETRY_PAUSE);
        }
    }

    /// One attempt, for what only that broker knows.
    pub fn call_broker<R: Request>(
        &mut self,
        id: BrokerId,
        request: &R,
    ) -> anyhow::Result<R::Response> {
        let broker = self.brokers.iter().find(|b| b.broker_id == id.0 && !b.is_fenced);
        let address = address(broker.with_context(|| format!("broker {id} is down"))?);
        let answer = self.exchange(&address, |link| link.call(request));
        answer.with_context(|| format!("cannot ask broker {id} at {address}"))
    }

    /// A broker that is cut off from the others still answers, but with old news.
    pub fn turn_to_another(&mut self) {
        self.addresses.rotate_left(1);
    }

    fn exchange<T>(
        &mut self,
        address: &str,
        exchange: impl FnOnce(&mut Link) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let mut link = match self.links.remove(address) {
            Some(link) => link,
            None => {
                let (link, cluster) = Link::open(address)?;
                ensure!(cluster.cluster_id == self.cluster_id, "it belongs to another cluster");
                link
            }
        };
        let answer = exchange(&mut link)?;
        self.links.insert(address.into(), link);
        Ok(answer)
    }

    fn learn(&mut self, brokers: Vec<DescribedBroker>) {
        for address in brokers.iter().filter(|broker| !broker.is_fenced).map(address) {
            if !self.addresses.contains(&address) {
                self.addresses.push_back(address);
            }
        }
        self.brokers = brokers;
    }
}
