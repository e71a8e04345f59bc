//! Requests to a cluster, through whichever of its brokers answers.

use std::collections::{HashMap, VecDeque};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use spliceway_protocol::client::Security;
use spliceway_protocol::messages::DescribedBroker;
use spliceway_protocol::{BrokerId, Request};

use super::link::{Link, address};
use super::refusal::{Final, is_passing};
use super::warn;

const RETRY_PAUSE: Duration = Duration::from_millis(100);
/// How long it tries before it says why nothing happens.
const SILENCE: Duration = Duration::from_secs(5);

pub struct Admin {
    cluster_id: String,
    /// Every address that is known. Requests for any broker go to the first.
    addresses: VecDeque<String>,
    brokers: Vec<DescribedBroker>,
    links: HashMap<String, Link>,
    security: Security,
    /// How long a request is repeated while brokers fail or the quorum has no leader.
    patience: Duration,
}

impl Admin {
    /// Tries each of `bootstrap` once, so that a wrong address is reported at once.
    pub(super) fn connect(
        bootstrap: Vec<String>,
        security: Security,
        patience: Duration,
    ) -> anyhow::Result<Self> {
        let mut failures = Vec::new();
        for address in bootstrap {
            match Link::open(&address, &security) {
                Ok((link, cluster)) => {
                    let mut admin = Self {
                        cluster_id: cluster.cluster_id,
                        addresses: [address.clone()].into(),
                        brokers: Vec::new(),
                        links: [(address, link)].into(),
                        security,
                        patience,
                    };
                    admin.learn(cluster.brokers);
                    return Ok(admin);
                }
                Err(error) if !is_passing(&error) => {
                    return Err(error.context(format!("at {address}")));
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

    pub fn live_brokers(&mut self) -> anyhow::Result<Vec<BrokerId>> {
        let live = self.brokers()?.iter().filter(|broker| !broker.is_fenced);
        Ok(live.map(|broker| BrokerId(broker.broker_id)).collect())
    }

    /// Repeats `exchange` with one broker after another, until it succeeds or is refused for good.
    pub fn retry<T>(
        &mut self,
        mut exchange: impl FnMut(&mut Link) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        self.persist(|admin| {
            let address = admin.addresses[0].clone();
            admin.exchange(&address, &mut exchange).map_err(|error| {
                if !is_passing(&error) {
                    return error;
                }
                admin.turn_to_another();
                error.context(format!("at {address}"))
            })
        })
    }

    /// Asks any broker. `accept` takes the answer apart, and may find that it is worth asking again.
    pub fn ask<R: Request, T>(
        &mut self,
        request: &R,
        accept: impl Fn(R::Response) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        self.retry(|link| accept(link.call(request)?))
    }

    /// Repeats `attempt` until it succeeds or is refused for good.
    pub fn persist<T>(
        &mut self,
        mut attempt: impl FnMut(&mut Self) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let (start, mut has_told) = (Instant::now(), false);
        loop {
            let error = match attempt(self) {
                Err(error) if is_passing(&error) => error,
                outcome => return outcome,
            };
            if start.elapsed() > self.patience {
                // As plain text, so that an outer loop does not begin again.
                let waited = humantime::format_duration(self.patience);
                return Err(Final(format!("gave up after {waited}: {error:#}")).into());
            }
            if start.elapsed() > SILENCE && !std::mem::replace(&mut has_told, true) {
                warn(format!("still trying: {error:#}"));
            }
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
        let broker = broker.with_context(|| format!("broker {id} is down"))?;
        let address = address(&broker.host, broker.port);
        let answer = self.exchange(&address, |link| link.call(request));
        answer.with_context(|| format!("cannot ask broker {id} at {address}"))
    }

    /// One attempt, at a leader or a coordinator.
    pub fn call_at<R: Request>(
        &mut self,
        address: &str,
        request: &R,
    ) -> anyhow::Result<R::Response> {
        let answer = self.exchange(address, |link| link.call(request));
        answer.with_context(|| format!("cannot ask the broker at {address}"))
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
                let (link, cluster) = Link::open(address, &self.security)?;
                ensure!(cluster.cluster_id == self.cluster_id, "it belongs to another cluster");
                link
            }
        };
        let answer = exchange(&mut link)?;
        self.links.insert(address.into(), link);
        Ok(answer)
    }

    fn learn(&mut self, brokers: Vec<DescribedBroker>) {
        let live = brokers.iter().filter(|broker| !broker.is_fenced);
        for address in live.map(|broker| address(&broker.host, broker.port)) {
            if !self.addresses.contains(&address) {
                self.addresses.push_back(address);
            }
        }
        self.brokers = brokers;
    }
}
