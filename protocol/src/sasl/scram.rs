//! SCRAM's four messages, without channel binding, which Kafka lacks too.
//!
//! ```text
//! client: n,[a=USER],n=USER,r=NONCE[,EXTENSION]...
//! server: r=NONCE+MORE,s=SALT,i=ITERATIONS
//! client: c=HEADER,r=NONCE+MORE,p=PROOF
//! server: v=SIGNATURE
//! ```

use base64::prelude::{BASE64_STANDARD as BASE64, Engine};

use super::SaslError::{self, Malformed};
use super::hash::is_same;
use super::{ITERATIONS, Login, ScramHash, ScramKeys, text};

/// What a client sends that neither binds the channel nor acts for another user.
const PLAIN_HEADER: &str = "n,,";

pub(super) fn nonce() -> String {
    let mut bytes = [0; 24];
    getrandom::fill(&mut bytes).expect("the system has random numbers");
    BASE64.encode(bytes)
}

/// The values of the attributes with these prefixes, with which `message` must start.
fn attributes<'a, const N: usize>(
    message: &'a str,
    mut prefixes: [&'a str; N],
) -> Result<[&'a str; N], SaslError> {
    let mut fields = message.split(',');
    for slot in &mut prefixes {
        let value = fields.next().and_then(|field| field.strip_prefix(*slot));
        *slot = value.filter(|value| !value.is_empty()).ok_or(Malformed)?;
    }
    Ok(prefixes)
}

fn decode(base64: &str) -> Result<Vec<u8>, SaslError> {
    BASE64.decode(base64).map_err(|_| Malformed)
}

fn xor(a: &[u8], b: &[u8]) -> Vec<u8> {
    a.iter().zip(b).map(|(a, b)| a ^ b).collect()
}

fn escape(name: &str) -> String {
    name.replace('=', "=3D").replace(',', "=2C")
}

/// A client's first message.
pub struct ScramHello<'a> {
    pub user: String,
    header: &'a str,
    bare: &'a str,
    nonce: &'a str,
}

impl<'a> ScramHello<'a> {
    pub fn parse(message: &'a [u8]) -> Result<Self, SaslError> {
        let message = text(message)?;
        let rest = message.strip_prefix("n,").or(message.strip_prefix("y,")).ok_or(Malformed)?;
        let (identity, bare) = rest.split_once(',').ok_or(Malformed)?;
        let [name, nonce] = attributes(bare, ["n=", "r="])?;
        let user = name.replace("=2C", ",").replace("=3D", "=");
        if escape(&user) != name {
            return Err(Malformed);
        }
        if !identity.is_empty() && identity.strip_prefix("a=") != Some(name) {
            return Err(SaslError::OtherIdentity);
        }
        if bare.split(',').any(|field| field.eq_ignore_ascii_case("tokenauth=true")) {
            return Err(SaslError::DelegationToken);
        }
        Ok(Self { user, header: &message[..message.len() - bare.len()], bare, nonce })
    }

    /// The server's state, and its first message, given what it keeps for the user.
    pub fn challenge(
        &self,
        hash: ScramHash,
        (salt, iterations): (&[u8], u32),
        keys: ScramKeys,
    ) -> (ScramChallenge, Vec<u8>) {
        self.challenge_with(&nonce(), hash, (salt, iterations), keys)
    }

    pub(super) fn challenge_with(
        &self,
        server_nonce: &str,
        hash: ScramHash,
        (salt, iterations): (&[u8], u32),
        keys: ScramKeys,
    ) -> (ScramChallenge, Vec<u8>) {
        let nonce = format!("{}{server_nonce}", self.nonce);
        let message = format!("r={nonce},s={},i={iterations}", BASE64.encode(salt));
        let challenge = ScramChallenge {
            hash,
            keys,
            binding: BASE64.encode(self.header),
            client_nonce: self.nonce.into(),
            nonce,
            transcript: format!("{},{message}", self.bare),
        };
        (challenge, message.into())
    }
}

/// A server that waits for its client's proof.
pub struct ScramChallenge {
    hash: ScramHash,
    keys: ScramKeys,
    binding: String,
    client_nonce: String,
    nonce: String,
    transcript: String,
}

impl ScramChallenge {
    /// Checks the client's last message, and gives the server's.
    pub fn verify(&self, message: &[u8]) -> Result<Vec<u8>, SaslError> {
        let Self { hash, keys, .. } = self;
        let (unproven, proof) = text(message)?.rsplit_once(",p=").ok_or(Malformed)?;
        let [binding, nonce] = attributes(unproven, ["c=", "r="])?;
        // librdkafka before 2.6.1 writes its own part of the nonce twice.
        let is_fresh =
            nonce == self.nonce || nonce.strip_prefix(&self.client_nonce) == Some(&self.nonce);
        let (proof, transcript) = (decode(proof)?, format!("{},{unproven}", self.transcript));
        let signature = hash.sign(&keys.stored_key, &transcript);
        if binding != self.binding || !is_fresh || proof.len() != signature.len() {
            return Err(Malformed);
        }
        if !is_same(&hash.digest(&xor(&proof, &signature)), &keys.stored_key) {
            return Err(SaslError::WrongPassword);
        }
        Ok(format!("v={}", BASE64.encode(hash.sign(&keys.server_key, &transcript))).into())
    }
}

pub(super) enum ScramClient<'a> {
    Greeted { hash: ScramHash, password: &'a str, nonce: String, bare: String },
    Proved { server_signature: Vec<u8> },
}

impl<'a> ScramClient<'a> {
    pub(super) fn start(hash: ScramHash, login: &'a Login, nonce: String) -> (Self, Vec<u8>) {
        let bare = format!("n={},r={nonce}", escape(&login.user));
        let first = format!("{PLAIN_HEADER}{bare}").into();
        (Self::Greeted { hash, password: &login.password, nonce, bare }, first)
    }

    pub(super) fn answer(&mut self, message: &str) -> Result<Option<Vec<u8>>, SaslError> {
        match self {
            Self::Greeted { hash, password, nonce: ours, bare } => {
                let [nonce, salt, iterations] = attributes(message, ["r=", "s=", "i="])?;
                nonce.strip_prefix(&**ours).filter(|more| !more.is_empty()).ok_or(Malformed)?;
                let iterations = iterations.parse().map_err(|_| Malformed)?;
                if !ITERATIONS.contains(&iterations) {
                    return Err(SaslError::Iterations(iterations));
                }
                let salted = hash.salt_password(password, &decode(salt)?, iterations);
                let unproven = format!("c={},r={nonce}", BASE64.encode(PLAIN_HEADER));
                let (keys, transcript) =
                    (hash.keys(&salted), format!("{bare},{message},{unproven}"));
                let signature = hash.sign(&keys.stored_key, &transcript);
                let proof = BASE64.encode(xor(&hash.client_key(&salted), &signature));
                *self = Self::Proved { server_signature: hash.sign(&keys.server_key, &transcript) };
                Ok(Some(format!("{unproven},p={proof}").into()))
            }
            Self::Proved { server_signature } => {
                let [signature] = attributes(message, ["v="])?;
                let is_true = is_same(&decode(signature)?, server_signature);
                if is_true { Ok(None) } else { Err(SaslError::FalseServer) }
            }
        }
    }
}
