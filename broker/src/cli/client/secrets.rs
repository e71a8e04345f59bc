//! Passwords, which never come from the command line, where other users could see them.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::Path;

use anyhow::{Context, ensure};

/// Far above any password, key or bundle of certificates.
const MAX_FILE_BYTES: u64 = 4 << 20;

pub(super) fn read_file(path: &Path) -> anyhow::Result<Vec<u8>> {
    let read = || {
        let mut content = Vec::new();
        File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut content)?;
        ensure!(content.len() as u64 <= MAX_FILE_BYTES, "it is too large");
        Ok(content)
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// The one line of a file, without what editors put around it.
pub fn read_password(path: &Path) -> anyhow::Result<String> {
    let name = path.display();
    let text = String::from_utf8(read_file(path)?).ok();
    let text = text.with_context(|| format!("{name} is not UTF-8"))?;
    let password = text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
    ensure!(!password.is_empty(), "{name} holds no password");
    ensure!(!password.contains('\n'), "{name} has several lines, and should hold only a password");
    Ok(password.into())
}

/// Asks at the terminal, without an echo. `otherwise` names the option for when there is none.
pub fn ask_password(prompt: &str, otherwise: &str) -> anyhow::Result<String> {
    ensure!(
        io::stderr().is_terminal(),
        "there is no terminal to ask for a password: give {otherwise}"
    );
    let terminal = console::Term::stderr();
    terminal.write_str(prompt)?;
    let password = terminal.read_secure_line().context("cannot read the password")?;
    ensure!(!password.is_empty(), "the password is empty");
    Ok(password)
}
