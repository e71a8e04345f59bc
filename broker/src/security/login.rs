//! How far a connection to a SASL listener has come, and what it may therefore ask.

use std::cell::{Cell, OnceCell, RefCell};
use std::sync::Arc;
use std::time::{Duration, Instant};

use spliceway_protocol::sasl::{Mechanism, ScramChallenge, ScramHello};
use spliceway_protocol::{ApiKey, ErrorCode};
use spliceway_replication::Image;

use super::Principal;
use super::sasl::{Denial, Sasl, challenge};

/// Why a connection is closed.
#[derive(Debug, Clone, thiserror::Error)]
pub enum LoginError {
    #[error("it sent {0:?} before it had logged in (is the client using SASL?)")]
    Early(ApiKey),
    #[error("its session is older than connections.max.reauth.ms")]
    Expired,
    #[error("it asked for a SASL mechanism that is not in sasl.enabled.mechanisms")]
    Mechanism,
    #[error("its SASL requests are out of order")]
    OutOfOrder,
    #[error("it failed to log in by {0}: {1}")]
    Denied(Mechanism, Denial),
}

impl LoginError {
    pub fn code(&self) -> ErrorCode {
        match self {
            Self::Early(_) | Self::Expired | Self::OutOfOrder => ErrorCode::ILLEGAL_SASL_STATE,
            Self::Mechanism => ErrorCode::UNSUPPORTED_SASL_MECHANISM,
            Self::Denied(..) => ErrorCode::SASL_AUTHENTICATION_FAILED,
        }
    }

    /// What the caller is told.
    pub fn message(&self) -> String {
        match self {
            Self::Denied(_, Denial::UnknownUser | Denial::WrongPassword(_)) => {
                "Authentication failed: Invalid username or password".into()
            }
            Self::Denied(_, cause) => format!("Authentication failed: {cause}"),
            _ => "SaslAuthenticate must follow SaslHandshake".into(),
        }
    }
}

enum Step {
    Fresh,
    Chosen(Mechanism),
    Challenged(Mechanism, String, Box<ScramChallenge>),
    Done { until: Option<Instant> },
    Failed(LoginError),
}

pub struct Login {
    sasl: Arc<Sasl>,
    step: RefCell<Step>,
    /// After SaslHandshake version 0, tokens travel in frames of their own.
    is_bare: Cell<bool>,
    /// Logging in again may change neither (KIP-368).
    identity: OnceCell<(Mechanism, Principal)>,
}

impl Login {
    pub(super) fn new(sasl: Arc<Sasl>) -> Self {
        Self { sasl, step: Step::Fresh.into(), is_bare: false.into(), identity: OnceCell::new() }
    }

    pub fn principal(&self) -> Option<&Principal> {
        self.identity.get().map(|(_, principal)| principal)
    }

    pub fn expects_bare_token(&self) -> bool {
        self.is_bare.get()
    }

    pub fn mechanisms(&self) -> impl Iterator<Item = Mechanism> {
        self.sasl.mechanisms.iter().map(|(mechanism, _)| *mechanism)
    }

    /// Whether a request may start.
    pub fn admit(&self, api: ApiKey) -> Result<(), LoginError> {
        match (&*self.step.borrow(), api) {
            (Step::Done { until: None }, _) => Ok(()),
            (Step::Failed(error), _) => Err(error.clone()),
            (_, ApiKey::ApiVersions | ApiKey::SaslHandshake | ApiKey::SaslAuthenticate) => Ok(()),
            (Step::Done { until: Some(end) }, _) if Instant::now() < *end => Ok(()),
            (Step::Done { .. }, _) => Err(LoginError::Expired),
            _ => Err(LoginError::Early(api)),
        }
    }

    /// An error once the exchange has failed.
    pub fn check(&self) -> Result<(), LoginError> {
        self.admit(ApiKey::ApiVersions)
    }

    /// Starts an exchange.
    pub fn choose(&self, name: &str, is_bare: bool) -> Result<(), LoginError> {
        let mechanism = self.mechanisms().find(|mechanism| mechanism.name() == name);
        let before = self.identity.get().map(|(mechanism, _)| *mechanism);
        let chosen = match &*self.step.borrow() {
            Step::Fresh => mechanism.ok_or(LoginError::Mechanism),
            Step::Done { .. } if !is_bare => {
                mechanism.filter(|_| mechanism == before).ok_or(LoginError::OutOfOrder)
            }
            _ => Err(LoginError::OutOfOrder),
        };
        self.is_bare.set(is_bare);
        self.advance(chosen.map(|mechanism| (Step::Chosen(mechanism), ())))
    }

    /// Answers a token of the caller.
    pub async fn answer(&self, image: &Image, token: &[u8]) -> Result<Vec<u8>, LoginError> {
        let (mechanism, outcome) = match self.step.replace(Step::Fresh) {
            Step::Chosen(mechanism) => (mechanism, self.open(image, mechanism, token).await),
            Step::Challenged(mechanism, user, challenge) => {
                let last = challenge.verify(token).map_err(|error| Denial::of(&user, error));
                (mechanism, last.and_then(|last| Ok((self.finish(mechanism, &user)?, last))))
            }
            _ => return self.advance(Err(LoginError::OutOfOrder)),
        };
        self.advance(outcome.map_err(|denial| LoginError::Denied(mechanism, denial)))
    }

    /// The time within which the caller must log in again, if it has just done so.
    pub fn lifetime(&self) -> Option<Duration> {
        let is_done = matches!(*self.step.borrow(), Step::Done { .. });
        self.lifetime_of(self.identity.get().filter(|_| is_done)?.0)
    }

    fn lifetime_of(&self, mechanism: Mechanism) -> Option<Duration> {
        self.sasl.mechanisms.iter().find(|(it, _)| *it == mechanism)?.1
    }

    async fn open(
        &self,
        image: &Image,
        mechanism: Mechanism,
        token: &[u8],
    ) -> Result<(Step, Vec<u8>), Denial> {
        match mechanism {
            _ if token.len() > self.sasl.max_token_bytes => Err(Denial::LongToken),
            Mechanism::Plain => {
                let user = self.sasl.check_plain(image, token).await?;
                Ok((self.finish(mechanism, &user)?, Vec::new()))
            }
            Mechanism::Scram(hash) => {
                let hello = ScramHello::parse(token)?;
                let (challenge, message) = challenge(image, hash, &hello)?;
                Ok((Step::Challenged(mechanism, hello.user, challenge.into()), message))
            }
        }
    }

    fn finish(&self, mechanism: Mechanism, user: &str) -> Result<Step, Denial> {
        let principal = Principal::user(user);
        if self.identity.get_or_init(|| (mechanism, principal.clone())).1 != principal {
            return Err(Denial::OtherUser);
        }
        let until = self.lifetime_of(mechanism).and_then(|it| Instant::now().checked_add(it));
        Ok(Step::Done { until })
    }

    fn advance<T>(&self, outcome: Result<(Step, T), LoginError>) -> Result<T, LoginError> {
        let (step, result) = match outcome {
            Ok((step, value)) => (step, Ok(value)),
            Err(error) => (Step::Failed(error.clone()), Err(error)),
        };
        self.step.replace(step);
        result
    }
}
