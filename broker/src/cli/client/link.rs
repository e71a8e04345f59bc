//! A connection to one broker.

use std::io;
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use anyhow::{anyhow, bail};
use spliceway_protocol::client::{Channel, Client, ClientError, Security};
use spliceway_protocol::messages::*;
use spliceway_protocol::{ApiKey, Request};

use super::refusal::{Final, check};

/// How long a broker may work on a request.
pub const REQUEST_TIMEOUT_MS: i32 = 5000;
/// For connecting and for the first answers, which take a broker no work.
const GREETING_TIMEOUT: Duration = Duration::from_secs(5);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(15);

pub fn address(host: &str, port: i32) -> String {
    if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}

pub struct Link {
    client: Client<Channel<TcpStream>>,
    apis: Vec<ApiVersionRange>,
}

impl Link {
    /// Also returns what the broker says of its cluster.
    pub(super) fn open(
        address: &str,
        security: &Security,
    ) -> anyhow::Result<(Self, DescribeClusterResponse)> {
        let mut stream = Err(io::ErrorKind::AddrNotAvailable.into());
        for candidate in address.to_socket_addrs()? {
            stream = stream.or_else(|_| TcpStream::connect_timeout(&candidate, GREETING_TIMEOUT));
        }
        let stream = stream?;
        stream.set_nodelay(true)?;
        stream.set_write_timeout(Some(ANSWER_TIMEOUT))?;
        stream.set_read_timeout(Some(GREETING_TIMEOUT))?;
        let host = address.rsplit_once(':').map_or(address, |(host, _)| host);
        let mut client = security.open(stream, host).map_err(explain)?;
        let apis = match client.call(0, &ApiVersionsRequest::default()) {
            Err(error @ ClientError::Closed) if security.tls.is_none() => {
                bail!("{error}: if its listener uses TLS, give --tls or --tls-ca")
            }
            answer => answer.map_err(explain)?.api_keys,
        };
        let mut link = Self { client, apis };
        let cluster = link.describe_cluster().map_err(|error| match error.downcast_ref() {
            Some(ClientError::Closed) if security.login.is_none() => {
                Final(format!("{error}: if its listener uses SASL, give --sasl-user")).into()
            }
            _ => error,
        })?;
        link.client.stream().get_ref().set_read_timeout(Some(ANSWER_TIMEOUT))?;
        Ok((link, cluster))
    }

    /// At the newest version that both sides know.
    pub fn call<R: Request>(&mut self, request: &R) -> anyhow::Result<R::Response> {
        let ours = match R::KEY {
            // Later versions know topics only by their ids.
            ApiKey::OffsetFetch | ApiKey::OffsetCommit => *R::KEY.versions().start()..=9,
            api => api.versions(),
        };
        let theirs = self.apis.iter().find(|api| api.api_key == R::KEY as i16);
        let version = theirs.and_then(|api| ours.rev().find(|&v| v <= api.max_version));
        let version =
            version.ok_or_else(|| Final(format!("the broker does not offer {:?}", R::KEY)))?;
        self.client.call(version, request).map_err(explain)
    }

    pub(super) fn describe_cluster(&mut self) -> anyhow::Result<DescribeClusterResponse> {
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
