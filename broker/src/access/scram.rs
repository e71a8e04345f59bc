//! Making the credentials that are stored in place of passwords.

use spliceway_protocol::sasl::ScramHash;
use spliceway_replication::{ScramCredential, ScramMechanism};

pub fn hash(mechanism: ScramMechanism) -> ScramHash {
    match mechanism {
        ScramMechanism::Sha256 => ScramHash::Sha256,
        ScramMechanism::Sha512 => ScramHash::Sha512,
    }
}

pub fn credential(
    mechanism: ScramMechanism,
    salted_password: &[u8],
    salt: &[u8],
    iterations: u32,
) -> ScramCredential {
    let keys = hash(mechanism).keys(salted_password);
    ScramCredential {
        salt: salt.into(),
        stored_key: keys.stored_key,
        server_key: keys.server_key,
        iterations,
    }
}
