//! What every row works with: the options, the programs, the cores and a scratch directory.

use std::path::Path;

use anyhow::Result;
use tempfile::TempDir;

use super::host::Cores;
use super::options::Options;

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
        let scratch = options.programs.scratch()?;
        Ok(Self { options, scratch, all_cores, generator_cores, broker_cores })
    }

    pub fn scratch(&self) -> &Path {
        self.scratch.path()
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
}
