//! How nodes prove to each other that they are nodes, before anything else is said.
//!
//! With SSL both ends show a certificate whose principal is in `cluster.principals`: that the
//! authority has signed it is not enough, since it may sign those of clients too. With SASL they run
//! SCRAM-SHA-512, in which each end proves that it knows the password and neither sends it. The
//! passwords come from the settings, because stored users need the quorum that this guards.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use rustls::pki_types::ServerName;
use spliceway_protocol::Uuid;
use spliceway_protocol::sasl::{self, ITERATIONS, Mechanism, ScramHash, ScramHello, ScramKeys};
use spliceway_replication::{Channel, Guard, Securing};
use tokio::net::TcpStream;
use tokio_rustls::{TlsAcceptor, TlsConnector, TlsStream};

use super::Principal;
use super::jaas::Jaas;
use super::sasl::Denial;
use super::tls::{Demand, Tls};
use crate::settings::{Address, Port, Settings};

const HASH: ScramHash = ScramHash::Sha512;
const MAX_TOKEN_BYTES: u32 = 4 << 10;

pub(super) struct NodeGuard {
    tls: Option<Arc<Tls>>,
    proof: Proof,
}

enum Proof {
    Certificate(Vec<Principal>),
    Password(Passwords),
}

struct Passwords {
    own: sasl::Login,
    salt: Uuid,
    accepted: BTreeMap<String, ScramKeys>,
}

impl NodeGuard {
    pub(super) fn new(settings: &Settings, port: &Port) -> Result<Self> {
        let (own, has_sasl) = (settings.for_listener(&port.name), port.protocol.has_sasl);
        let demand = if has_sasl { Demand::of(&own) } else { Demand::Certificate };
        let tls =
            port.protocol.has_tls.then(|| Tls::new(&own, demand).map(Arc::new)).transpose()?;
        ensure!(
            tls.as_ref().is_none_or(|tls| tls.keys().client.is_some()),
            "checking other nodes' certificates needs ssl.truststore.location"
        );
        let listed = settings.cluster_principals.iter().flat_map(|list| list.split(';'));
        let names = listed.filter_map(|item| item.trim().strip_prefix("User:"));
        let nodes: Vec<_> = names.map(Principal::user).collect();
        let (me, proof) = match tls.as_ref().filter(|_| !has_sasl) {
            Some(tls) => {
                let me = tls.principal(tls.keys().identity.certificate());
                (me.map_err(anyhow::Error::msg)?, Proof::Certificate(nodes.clone()))
            }
            None => {
                let passwords = Passwords::new(settings, &port.name, &nodes)?;
                (Principal::user(&passwords.own.user), Proof::Password(passwords))
            }
        };
        ensure!(
            nodes.contains(&me) || has_sasl && nodes.is_empty(),
            "cluster.principals must list every node, with semicolons, and this one is {}",
            me.as_str()
        );
        Ok(Self { tls, proof })
    }

    pub(super) fn tls(&self) -> Option<&Arc<Tls>> {
        self.tls.as_ref()
    }

    fn check(&self, tls: &Tls, stream: TlsStream<TcpStream>) -> Result<Channel> {
        if let Proof::Certificate(nodes) = &self.proof {
            let shown = stream.get_ref().1.peer_certificates().and_then(|chain| chain.first());
            let principal = tls.principal(shown.context("it has no certificate")?);
            let principal = principal.map_err(anyhow::Error::msg)?;
            ensure!(nodes.contains(&principal), "{principal} is not in cluster.principals");
        }
        Ok(Channel::Tls(stream.into()))
    }

    async fn accept(&self, stream: TcpStream) -> Result<Channel> {
        let mut channel = match &self.tls {
            None => Channel::Plain(stream),
            Some(tls) => {
                let stream = TlsAcceptor::from(tls.keys().server).accept(stream).await;
                self.check(tls, stream.context("TLS failed")?.into())?
            }
        };
        if let Proof::Password(passwords) = &self.proof {
            passwords.challenge(&mut channel).await.context("it failed to log in")?;
        }
        Ok(channel)
    }

    async fn connect(&self, stream: TcpStream, address: &str) -> Result<Channel> {
        let mut channel = match &self.tls {
            None => Channel::Plain(stream),
            Some(tls) => {
                let host = Address::parse(address).context("its address is malformed")?.host;
                let config = tls.keys().client.context("there is no truststore")?;
                let connecting =
                    TlsConnector::from(config).connect(ServerName::try_from(host)?, stream);
                self.check(tls, connecting.await.context("TLS failed")?.into())?
            }
        };
        if let Proof::Password(passwords) = &self.proof {
            passwords.log_in(&mut channel).await.context("cannot log in to it")?;
        }
        Ok(channel)
    }
}

impl Guard for NodeGuard {
    fn admit(&self, stream: TcpStream) -> Securing<'_> {
        Box::pin(async { self.accept(stream).await.map_err(refusal) })
    }

    fn approach<'a>(&'a self, stream: TcpStream, address: &'a str) -> Securing<'a> {
        Box::pin(async { self.connect(stream, address).await.map_err(refusal) })
    }
}

/// A caller that merely leaves, as a probe of the port does, is not worth a line of the log.
fn refusal(error: anyhow::Error) -> io::Error {
    let kind = error.downcast_ref().map(io::Error::kind);
    let kind = kind.filter(|kind| *kind == io::ErrorKind::UnexpectedEof);
    io::Error::new(kind.unwrap_or(io::ErrorKind::Other), format!("{error:#}"))
}

impl Passwords {
    /// Accepts this node's own login, and those of the `user_NAME`s that are listed as `nodes`.
    fn new(settings: &Settings, listener: &str, nodes: &[Principal]) -> Result<Self> {
        let mechanism = settings.sasl_mechanism_controller_protocol.parse();
        let jaas = settings.for_mechanism(listener, mechanism.map_err(anyhow::Error::msg)?);
        let jaas = jaas.sasl_jaas_config.map(|text| Jaas::parse(text.reveal())).transpose()?;
        let Jaas { own, mut users } = jaas.unwrap_or_default();
        let Some((user, password)) = own.filter(|(a, b)| !a.is_empty() && !b.is_empty()) else {
            bail!("nodes need a username and a password in its sasl.jaas.config");
        };
        users.retain(|name, _| nodes.contains(&Principal::user(name)));
        users.insert(user.clone(), password.clone());
        let salt = Uuid::random();
        let keys =
            |password: &str| HASH.keys(&HASH.salt_password(password, &salt.0, *ITERATIONS.start()));
        let accepted = users.into_iter().map(|(name, password)| (name, keys(&password))).collect();
        let own = sasl::Login { mechanism: Mechanism::Scram(HASH), user, password };
        Ok(Self { own, salt, accepted })
    }

    async fn challenge(&self, channel: &mut Channel) -> Result<()> {
        let first = channel.read_frame(MAX_TOKEN_BYTES).await?;
        let hello = ScramHello::parse(&first)?;
        let keys = self.accepted.get(&hello.user).ok_or(Denial::UnknownUser)?.clone();
        let (challenge, message) = hello.challenge(HASH, (&self.salt.0, *ITERATIONS.start()), keys);
        channel.write_frame(&message).await?;
        let last = challenge.verify(&channel.read_frame(MAX_TOKEN_BYTES).await?);
        Ok(channel.write_frame(&last.map_err(|error| Denial::of(&hello.user, error))?).await?)
    }

    async fn log_in(&self, channel: &mut Channel) -> Result<()> {
        let (mut exchange, first) = self.own.start();
        let mut next = Some(first);
        while let Some(message) = next {
            channel.write_frame(&message).await?;
            let answer = channel.read_frame(MAX_TOKEN_BYTES).await;
            next = exchange.answer(&answer.context("it refuses this username or password")?)?;
        }
        Ok(())
    }
}
