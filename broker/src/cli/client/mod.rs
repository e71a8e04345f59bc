//! What the commands that talk to a cluster share: their options, connections and common questions.

mod admin;
mod groups;
mod link;
mod options;
mod position;
mod refusal;
mod secrets;
mod topics;

use std::fmt::Display;
use std::io::{self, Write};

pub use admin::Admin;
pub use groups::Committed;
pub use link::{REQUEST_TIMEOUT_MS, address};
pub use options::{ClientOptions, Report};
pub use position::Position;
pub use refusal::{Final, check, sole};
pub use secrets::{ask_password, read_password};
pub use topics::{Isolation, Offsets, Topic};

/// For what does not stop a command, and must stay out of its output.
pub fn warn(what: impl Display) {
    let _nobody_is_reading = writeln!(io::stderr(), "warning: {what}");
}
