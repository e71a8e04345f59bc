//! ACLs, stored users and quotas.

mod cases;
#[allow(dead_code)]
#[path = "../differential/fact.rs"]
mod fact;
#[path = "../harness/mod.rs"]
mod harness;
mod quotas;
mod reference;
mod requests;
mod revoking;
mod site;
mod tools;
mod users;
mod walk;
