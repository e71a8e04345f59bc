//! Plans changes to the SCRAM credentials of users.

use spliceway_protocol::ErrorCode;
use spliceway_protocol::messages::{ScramCredentialDeletion, ScramCredentialUpsertion};
use spliceway_protocol::sasl::ITERATIONS;
use spliceway_replication::{Image, Record, ScramMechanism};

use super::{Plan, Refusal};
use crate::access::scram;

/// The most users in a cluster.
const MAX_USERS: usize = 1_000_000;

/// Far more than any client sends. Everyone who tries to log in gets a copy.
const MAX_SALT_BYTES: usize = 1024;

pub fn set(image: &Image, asked: &ScramCredentialUpsertion) -> Plan<()> {
    let (user, mechanism) = (asked.name.clone(), mechanism(&asked.name, asked.mechanism)?);
    let iterations = u32::try_from(asked.iterations).ok().filter(|it| ITERATIONS.contains(it));
    let iterations = iterations.ok_or_else(|| {
        unacceptable(format!("Use {} to {} iterations.", ITERATIONS.start(), ITERATIONS.end()))
    })?;
    if asked.salt.len() > MAX_SALT_BYTES {
        return Err(unacceptable(format!("A salt has at most {MAX_SALT_BYTES} bytes.")));
    }
    if image.users().names().len() >= MAX_USERS && image.users().credentials(&user).is_none() {
        let message = format!("A cluster holds at most {MAX_USERS} users.");
        return Err(Refusal::new(ErrorCode::POLICY_VIOLATION, message));
    }
    let credential = scram::credential(mechanism, &asked.salted_password, &asked.salt, iterations);
    Ok((Record::SetCredential { user, mechanism, credential: Some(credential) }, ()))
}

pub fn delete(image: &Image, asked: &ScramCredentialDeletion) -> Plan<()> {
    let (user, mechanism) = (asked.name.clone(), mechanism(&asked.name, asked.mechanism)?);
    if image.users().credential(&user, mechanism).is_none() {
        let message = format!("The user has no credential for {}.", mechanism.name());
        return Err(Refusal::new(ErrorCode::RESOURCE_NOT_FOUND, message));
    }
    Ok((Record::SetCredential { user, mechanism, credential: None }, ()))
}

pub fn named_twice() -> Refusal {
    Refusal::new(ErrorCode::DUPLICATE_RESOURCE, "A request may name each user only once.")
}

fn mechanism(user: &str, code: i8) -> Result<ScramMechanism, Refusal> {
    if user.is_empty() {
        return Err(unacceptable("A user needs a name."));
    }
    ScramMechanism::from_wire(code).ok_or_else(|| {
        let message = "The mechanisms are SCRAM-SHA-256 and SCRAM-SHA-512.";
        Refusal::new(ErrorCode::UNSUPPORTED_SASL_MECHANISM, message)
    })
}

fn unacceptable(message: impl Into<String>) -> Refusal {
    Refusal::new(ErrorCode::UNACCEPTABLE_CREDENTIAL, message)
}
