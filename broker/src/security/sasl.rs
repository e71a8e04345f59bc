//! The SASL mechanisms of a listener, and the users that it knows.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use spliceway_protocol::sasl::{self, Mechanism, SaslError, ScramChallenge, ScramHash};
use spliceway_protocol::sasl::{ScramHello, ScramKeys};
use spliceway_replication::{Image, ScramCredential, ScramMechanism};

use super::jaas::Jaas;
use crate::access::scram;
use crate::settings::Settings;
use crate::volume::Lane;

/// Why a caller is not let in. For the log: the caller is told less.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Denial {
    /// The name is left out, because people type passwords into that field.
    #[error("the user is unknown")]
    UnknownUser,
    #[error("the password of {0:?} is wrong")]
    WrongPassword(String),
    #[error("it was another user before")]
    OtherUser,
    #[error("its token is longer than sasl.server.max.receive.size")]
    LongToken,
    #[error(transparent)]
    Exchange(#[from] SaslError),
}

impl Denial {
    pub(super) fn of(user: &str, error: SaslError) -> Self {
        match error {
            SaslError::WrongPassword => Self::WrongPassword(user.into()),
            other => other.into(),
        }
    }
}

pub(super) struct Sasl {
    /// Each, with the time after which its sessions end.
    pub mechanisms: Vec<(Mechanism, Option<Duration>)>,
    /// Logging in again has the limits of other requests, but its tokens are kept.
    pub max_token_bytes: usize,
    /// If there are any, PLAIN knows no others.
    plain_users: BTreeMap<String, String>,
    /// Hashing a password takes milliseconds, which no shard can spare.
    hashing: Arc<Lane>,
}

impl Sasl {
    pub(super) fn new(settings: &Settings, listener: &str, hashing: Arc<Lane>) -> Result<Self> {
        let own = settings.for_listener(listener);
        let (enabled, max_token_bytes) =
            (own.sasl_enabled_mechanisms, own.sasl_server_max_receive_size);
        ensure!(!enabled.is_empty(), "sasl.enabled.mechanisms is empty");
        let mut sasl =
            Self { mechanisms: Vec::new(), max_token_bytes, plain_users: BTreeMap::new(), hashing };
        for mechanism in enabled.iter().filter_map(|name| name.parse().ok()) {
            let settings = settings.for_mechanism(listener, mechanism);
            let jaas = settings.sasl_jaas_config.map(|text| Jaas::parse(text.reveal()));
            let users = jaas.transpose()?.unwrap_or_default().users;
            if mechanism == Mechanism::Plain {
                sasl.plain_users = users;
            }
            let lifetime = Some(settings.connections_max_reauth).filter(|it| !it.is_zero());
            sasl.mechanisms.push((mechanism, lifetime));
        }
        Ok(sasl)
    }

    /// The user whose password the message of PLAIN holds.
    pub(super) async fn check_plain(
        &self,
        image: &Image,
        message: &[u8],
    ) -> Result<String, Denial> {
        let sent = sasl::Login::from_plain(message)?;
        let is_right = if self.plain_users.is_empty() {
            let stored = |hash| Some((hash, credential(image, &sent.user, hash)?.clone()));
            let stored = [ScramHash::Sha256, ScramHash::Sha512].into_iter().filter_map(stored);
            let (stored, password) = (stored.collect::<Vec<_>>(), sent.password.clone());
            if stored.is_empty() {
                return Err(Denial::UnknownUser);
            }
            let matches = move |(hash, it): (ScramHash, ScramCredential)| {
                hash.matches(
                    &hash.salt_password(&password, &it.salt, it.iterations),
                    &it.stored_key,
                )
            };
            self.hashing.run(move || stored.into_iter().any(matches)).await
        } else {
            sent.has_password(self.plain_users.get(&sent.user).ok_or(Denial::UnknownUser)?)
        };
        if is_right { Ok(sent.user) } else { Err(Denial::WrongPassword(sent.user)) }
    }
}

fn credential<'a>(image: &'a Image, user: &str, hash: ScramHash) -> Option<&'a ScramCredential> {
    let mechanism = ScramMechanism::ALL.into_iter().find(|it| scram::hash(*it) == hash)?;
    image.users().credential(user, mechanism)
}

/// Answers the first message of SCRAM.
pub(super) fn challenge(
    image: &Image,
    hash: ScramHash,
    hello: &ScramHello,
) -> Result<(ScramChallenge, Vec<u8>), Denial> {
    let ScramCredential { salt, stored_key, server_key, iterations } =
        credential(image, &hello.user, hash).ok_or(Denial::UnknownUser)?.clone();
    Ok(hello.challenge(hash, (&salt, iterations), ScramKeys { stored_key, server_key }))
}
