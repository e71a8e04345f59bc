//! Runs the system's tools.

use std::ffi::OsStr;
use std::process::Command;

use anyhow::{Context, Result, ensure};

/// Fails with what the tool has to say.
pub fn run(program: &str, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Result<()> {
    // A user's PATH often leaves out the directories that hold it.
    let path = std::env::var("PATH").unwrap_or_default() + ":/usr/sbin:/sbin";
    let mut command = Command::new(program);
    let output = command.env("PATH", path).args(arguments).output();
    let output = output.with_context(|| format!("cannot run `{program}`: is it installed?"))?;
    let arguments: Vec<_> = command.get_args().map(OsStr::to_string_lossy).collect();
    let (arguments, complaint) = (arguments.join(" "), String::from_utf8_lossy(&output.stderr));
    ensure!(output.status.success(), "`{program} {arguments}` failed: {}", complaint.trim_end());
    Ok(())
}
