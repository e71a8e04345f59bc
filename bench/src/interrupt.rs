//! Ctrl-C as an error, so that whatever was started is stopped and removed on the way out.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

static REQUESTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// The first signal asks for an orderly stop, and the second ends the process.
pub fn install() -> Result<()> {
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        signal_hook::flag::register_conditional_default(signal, REQUESTED.clone())?;
        signal_hook::flag::register(signal, REQUESTED.clone())?;
    }
    Ok(())
}

pub fn requested() -> bool {
    REQUESTED.load(Ordering::Relaxed)
}

pub fn check() -> Result<()> {
    ensure!(!requested(), "interrupted");
    Ok(())
}

pub fn sleep(duration: Duration) -> Result<()> {
    let start = Instant::now();
    wait_for("time to pass", Duration::MAX, || Ok((start.elapsed() >= duration).then_some(())))
}

/// Repeats `attempt` until it gives a value. The pause between attempts is a fiftieth of the time
/// waited so far, which times a wait of milliseconds as well as one of minutes.
pub fn wait_for<T>(
    what: &str,
    patience: Duration,
    mut attempt: impl FnMut() -> Result<Option<T>>,
) -> Result<T> {
    const SHORTEST_PAUSE: Duration = Duration::from_micros(200);
    let start = Instant::now();
    loop {
        if let Some(value) = attempt()? {
            return Ok(value);
        }
        check()?;
        ensure!(start.elapsed() < patience, "waited {patience:?} in vain for {what}");
        std::thread::sleep(SHORTEST_PAUSE.max(start.elapsed() / 50));
    }
}
