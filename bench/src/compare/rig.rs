//! What every row works with: the options, the programs, the cores and a scratch directory.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use super::host::Cores;
use super::options::Options;
use super::sample::Side;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Placement {
    /// The broker on half of the cores, and the generator on the others.
    Apart,
    /// Both on all cores.
    Shared,
}

pub struct Rig {
    pub options: Options,
    scratch: TempDir,
    all_cores: Cores,
    generator_cores: Cores,
    broker_cores: Cores,
}

impl Rig {
    pub fn new(options: Options) -> Result<Self> {
        let all_cores = Cores::allowed()?;
        let (generator_cores, broker_cores) = all_cores.halves()?;
        let scratch = TempDir::with_prefix_in("spliceway-bench-", &options.dir)
            .with_context(|| format!("cannot make a directory in {}", options.dir.display()))?;
        Ok(Self { options, scratch, all_cores, generator_cores, broker_cores })
    }

    pub fn new_dir(&self) -> Result<TempDir> {
        Ok(TempDir::new_in(&self.scratch)?)
    }

    pub fn broker_cores(&self, placement: Placement) -> &Cores {
        match placement {
            Placement::Apart => &self.broker_cores,
            Placement::Shared => &self.all_cores,
        }
    }

    pub fn generator_cores(&self, placement: Placement) -> &Cores {
        match placement {
            Placement::Apart => &self.generator_cores,
            Placement::Shared => &self.all_cores,
        }
    }

    pub fn generator_threads(&self) -> usize {
        self.generator_cores.count()
    }

    pub fn spliceway(&self) -> Result<PathBuf> {
        let beside = std::env::current_exe()?.with_file_name("spliceway");
        let path = self.options.spliceway.clone().unwrap_or(beside);
        ensure!(
            path.is_file(),
            "there is no broker at {}: run `cargo build --release`, or pass --spliceway",
            path.display()
        );
        Ok(std::path::absolute(path)?)
    }

    pub fn kafka_script(&self) -> Result<PathBuf> {
        let starts = [std::env::current_exe()?, std::env::current_dir()?];
        let found = starts.iter().flat_map(|it| it.ancestors()).map(|it| it.join("scripts/kafka"));
        let path = self.options.kafka_script.clone().or(found.into_iter().find(|it| it.is_file()));
        let path = path.context("cannot find scripts/kafka: pass --kafka-script")?;
        Ok(std::path::absolute(path)?)
    }

    /// `None` for a side that does not take part. Installs Kafka, so that no run includes that.
    pub fn version(&self, side: Side) -> Result<Option<String>> {
        let version = match side {
            _ if !self.options.includes(side) => return Ok(None),
            Side::Spliceway => output_of(&self.spliceway()?, "--version")?,
            Side::Kafka => {
                output_of(&self.kafka_script()?, "install")?;
                output_of(&self.kafka_script()?, "version")?
            }
            Side::Floor => env!("CARGO_PKG_VERSION").into(),
        };
        Ok(version.split_whitespace().last().map(String::from))
    }
}

fn output_of(program: &Path, argument: &str) -> Result<String> {
    let command = format!("`{} {argument}`", program.display());
    let output = Command::new(program).arg(argument).stderr(Stdio::inherit()).output();
    let output = output.with_context(|| format!("cannot run {command}"))?;
    ensure!(output.status.success(), "{command} failed");
    Ok(String::from_utf8_lossy(&output.stdout).into())
}
