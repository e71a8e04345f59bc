//! SASL's PLAIN (RFC 4616) and SCRAM (RFC 5802), from both ends. As in Kafka, names and passwords
//! are taken as their UTF-8 bytes, without SASLprep.

mod hash;
mod scram;
#[cfg(test)]
mod tests;

use std::fmt;
use std::str::FromStr;

pub use hash::{ITERATIONS, ScramHash, ScramKeys};
use scram::ScramClient;
pub use scram::{ScramChallenge, ScramHello};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mechanism {
    Plain,
    Scram(ScramHash),
}

impl Mechanism {
    pub const ALL: [Self; 3] =
        [Self::Plain, Self::Scram(ScramHash::Sha256), Self::Scram(ScramHash::Sha512)];

    pub const fn name(self) -> &'static str {
        match self {
            Self::Plain => "PLAIN",
            Self::Scram(ScramHash::Sha256) => "SCRAM-SHA-256",
            Self::Scram(ScramHash::Sha512) => "SCRAM-SHA-512",
        }
    }
}

impl FromStr for Mechanism {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let found = Self::ALL.into_iter().find(|it| it.name().eq_ignore_ascii_case(name));
        found.ok_or("expected PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512")
    }
}

impl fmt::Display for Mechanism {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// Why an exchange has failed. It never quotes a message, which may hold a password.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum SaslError {
    #[error("a SASL message is malformed")]
    Malformed,
    #[error("the authorization id differs from the user name")]
    OtherIdentity,
    #[error("delegation tokens are not supported")]
    DelegationToken,
    #[error("the password is wrong")]
    WrongPassword,
    #[error("the server does not know the password")]
    FalseServer,
    #[error("the server asks for {0} iterations, which is outside what Kafka allows")]
    Iterations(u32),
}

/// Who a client says that it is.
#[derive(Clone, PartialEq, Eq)]
pub struct Login {
    pub mechanism: Mechanism,
    pub user: String,
    pub password: String,
}

impl fmt::Debug for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} by {}", self.user, self.mechanism)
    }
}

impl Login {
    /// The client's end of an exchange, and its first message.
    pub fn start(&self) -> (Exchange<'_>, Vec<u8>) {
        match self.mechanism {
            Mechanism::Plain => {
                (Exchange(None), format!("\0{}\0{}", self.user, self.password).into())
            }
            Mechanism::Scram(hash) => {
                let (client, first) = ScramClient::start(hash, self, scram::nonce());
                (Exchange(Some(client)), first)
            }
        }
    }

    /// Reads the one message of PLAIN.
    pub fn from_plain(message: &[u8]) -> Result<Self, SaslError> {
        let fields: Vec<_> = text(message)?.splitn(4, '\0').collect();
        match fields[..] {
            [_, "", _] | [_, _, ""] => Err(SaslError::Malformed),
            [identity, user, password] if identity.is_empty() || identity == user => Ok(Self {
                mechanism: Mechanism::Plain,
                user: user.into(),
                password: password.into(),
            }),
            [_, _, _] => Err(SaslError::OtherIdentity),
            _ => Err(SaslError::Malformed),
        }
    }

    /// Takes the same time however much of `password` is right, and however long it is.
    pub fn has_password(&self, password: &str) -> bool {
        let [ours, theirs] =
            [&self.password, password].map(|text| ScramHash::Sha256.digest(text.as_bytes()));
        hash::is_same(&ours, &theirs)
    }
}

/// The client's end of an exchange.
pub struct Exchange<'a>(Option<ScramClient<'a>>);

impl Exchange<'_> {
    /// The reply to a message of the server, or `None` if that was its last.
    pub fn answer(&mut self, message: &[u8]) -> Result<Option<Vec<u8>>, SaslError> {
        self.0.as_mut().map_or(Ok(None), |scram| scram.answer(text(message)?))
    }
}

fn text(message: &[u8]) -> Result<&str, SaslError> {
    str::from_utf8(message).map_err(|_| SaslError::Malformed)
}
