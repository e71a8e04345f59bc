//! ACLs, stored users and quotas.

#[path = "../harness/mod.rs"]
mod harness;
mod quotas;
mod requests;
mod revoking;
