//! Starts and stops the broker.

use crate::settings::Settings;

pub fn run(settings: Settings) -> anyhow::Result<()> {
    anyhow::bail!("this build cannot serve {}", settings.listen)
}
