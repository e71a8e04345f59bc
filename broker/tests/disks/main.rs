//! A real broker on file systems that lose power, fill up, fail and freeze.
//!
//! Each test mounts images of its own on loop devices, which takes root or `sudo`.

#[path = "../harness/mod.rs"]
mod harness;

mod full;
mod image;
mod power_loss;
mod replicated;
mod several;
