//! Moving partitions and changing a cluster's members, with Spliceway's commands and Kafka's tools.

mod commands;
#[path = "../harness/mod.rs"]
mod harness;
mod interruptions;
mod members;
mod reassigning;
mod script;
mod site;
mod writer;
