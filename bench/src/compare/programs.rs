//! Where the brokers are found, and where they keep their data.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use super::sample::Side;

#[derive(clap::Args)]
pub struct Programs {
    /// Where the brokers keep their data, in a directory that is removed afterwards
    #[arg(long, default_value = "/var/tmp")]
    dir: PathBuf,
    /// The broker [default: `spliceway` beside this program]
    #[arg(long, value_name = "FILE")]
    spliceway: Option<PathBuf>,
    /// A setting for Spliceway, which otherwise has its defaults; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    pub set: Vec<String>,
    /// The script that runs Kafka [default: scripts/kafka, above this program or the current directory]
    #[arg(long, value_name = "FILE")]
    pub kafka_script: Option<PathBuf>,
}

impl Programs {
    pub fn scratch(&self) -> Result<TempDir> {
        TempDir::with_prefix_in("spliceway-bench-", &self.dir)
            .with_context(|| format!("cannot make a directory in {}", self.dir.display()))
    }

    pub fn spliceway(&self) -> Result<PathBuf> {
        find_broker(self.spliceway.as_deref())
    }

    pub fn kafka_script(&self) -> Result<PathBuf> {
        let starts = [std::env::current_exe()?, std::env::current_dir()?];
        let found = starts.iter().flat_map(|it| it.ancestors()).map(|it| it.join("scripts/kafka"));
        let path = self.kafka_script.clone().or(found.into_iter().find(|it| it.is_file()));
        let path = path.context("cannot find scripts/kafka: pass --kafka-script")?;
        Ok(std::path::absolute(path)?)
    }

    /// Installs Kafka, so that no run includes that.
    pub fn version(&self, side: Side) -> Result<String> {
        let version = match side {
            Side::Spliceway => output_of(&self.spliceway()?, "--version")?,
            Side::Kafka => {
                output_of(&self.kafka_script()?, "install")?;
                output_of(&self.kafka_script()?, "version")?
            }
            Side::Floor => env!("CARGO_PKG_VERSION").into(),
        };
        Ok(version.split_whitespace().last().unwrap_or_default().into())
    }

    pub fn kafka_class_path(&self) -> Result<String> {
        Ok(output_of(&self.kafka_script()?, "classpath")?.trim_end().into())
    }
}

/// The one that is named, or else the one beside this program.
pub fn find_broker(named: Option<&Path>) -> Result<PathBuf> {
    let beside = std::env::current_exe()?.with_file_name("spliceway");
    let path = named.unwrap_or(&beside);
    ensure!(
        path.is_file(),
        "there is no broker at {}: run `cargo build --release`, or pass --spliceway",
        path.display()
    );
    Ok(std::path::absolute(path)?)
}

fn output_of(program: &Path, argument: &str) -> Result<String> {
    let command = format!("`{} {argument}`", program.display());
    let output = Command::new(program).arg(argument).stderr(Stdio::inherit()).output();
    let output = output.with_context(|| format!("cannot run {command}"))?;
    ensure!(output.status.success(), "{command} failed");
    Ok(String::from_utf8_lossy(&output.stdout).into())
}
