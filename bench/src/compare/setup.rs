//! Which program is under test, and its settings.

use super::profile::{PAUSABLE, PROMPT_DELETES, Profile};
use super::rig::{Placement, Rig};
use super::sample::Side;

#[derive(Debug, Clone)]
pub enum Setup {
    Spliceway { settings: Vec<String> },
    Kafka { heap_mib: usize, settings: Vec<String> },
    Floor,
}

impl Setup {
    pub const SPLICEWAY: Self = Self::Spliceway { settings: Vec::new() };

    pub fn kafka(rig: &Rig, profile: Profile) -> Self {
        let settings = profile.settings(rig.broker_cores(Placement::Apart).count());
        Self::Kafka { heap_mib: profile.heap_mib(), settings }
    }

    pub fn with(mut self, more: &[&str]) -> Self {
        if let Self::Spliceway { settings } | Self::Kafka { settings, .. } = &mut self {
            settings.extend(more.iter().map(|&setting| setting.into()));
        }
        self
    }

    /// For a Kafka that stays up between runs.
    pub fn long_lived(self) -> Self {
        self.with(&PAUSABLE).with(&PROMPT_DELETES)
    }

    pub fn side(&self) -> Side {
        match self {
            Self::Spliceway { .. } => Side::Spliceway,
            Self::Kafka { .. } => Side::Kafka,
            Self::Floor => Side::Floor,
        }
    }

    /// The heap and the settings, if this is Kafka.
    pub fn kafka_settings(&self) -> Vec<String> {
        match self {
            Self::Kafka { heap_mib, settings } => {
                [&[format!("-Xmx{heap_mib}m")], &settings[..]].concat()
            }
            Self::Spliceway { .. } | Self::Floor => Vec::new(),
        }
    }
}
