//! The keys that SCRAM derives from a password.

use std::num::NonZero;
use std::ops::RangeInclusive;

use ring::{digest, hmac, pbkdf2};
use subtle::ConstantTimeEq;

/// The rounds of hashing that Kafka allows for a password.
pub const ITERATIONS: RangeInclusive<u32> = 4096..=16_384;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ScramHash {
    Sha256,
    Sha512,
}

/// What a server keeps. It checks a password, and does not reveal it.
#[derive(Clone, PartialEq, Eq)]
pub struct ScramKeys {
    pub stored_key: Vec<u8>,
    pub server_key: Vec<u8>,
}

impl ScramHash {
    /// Takes milliseconds, by design.
    pub fn salt_password(self, password: &str, salt: &[u8], iterations: u32) -> Vec<u8> {
        let algorithm = match self {
            Self::Sha256 => pbkdf2::PBKDF2_HMAC_SHA256,
            Self::Sha512 => pbkdf2::PBKDF2_HMAC_SHA512,
        };
        let iterations = NonZero::new(iterations).unwrap_or(NonZero::<u32>::MIN);
        let mut salted = vec![0; self.algorithm().digest_algorithm().output_len()];
        pbkdf2::derive(algorithm, iterations, salt, password.as_bytes(), &mut salted);
        salted
    }

    pub fn keys(self, salted_password: &[u8]) -> ScramKeys {
        ScramKeys {
            stored_key: self.digest(&self.client_key(salted_password)),
            server_key: self.sign(salted_password, "Server Key"),
        }
    }

    /// Whether `stored_key` was made from this salted password.
    pub fn matches(self, salted_password: &[u8], stored_key: &[u8]) -> bool {
        is_same(&self.keys(salted_password).stored_key, stored_key)
    }

    pub(super) fn client_key(self, salted_password: &[u8]) -> Vec<u8> {
        self.sign(salted_password, "Client Key")
    }

    pub(super) fn sign(self, key: &[u8], text: &str) -> Vec<u8> {
        hmac::sign(&hmac::Key::new(self.algorithm(), key), text.as_bytes()).as_ref().to_vec()
    }

    pub(super) fn digest(self, bytes: &[u8]) -> Vec<u8> {
        digest::digest(self.algorithm().digest_algorithm(), bytes).as_ref().to_vec()
    }

    fn algorithm(self) -> hmac::Algorithm {
        match self {
            Self::Sha256 => hmac::HMAC_SHA256,
            Self::Sha512 => hmac::HMAC_SHA512,
        }
    }
}

/// Compares in constant time.
pub(super) fn is_same(a: &[u8], b: &[u8]) -> bool {
    a.ct_eq(b).into()
}
