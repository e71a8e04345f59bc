//! Asking a thread that may be stuck.

use std::time::Duration;

use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout_at};

/// A thread that takes longer than this to answer counts as stuck.
pub(super) const PATIENCE: Duration = Duration::from_secs(2);

/// Has one question out at a time, so that none pile up behind a thread that is stuck, and only the
/// first caller waits for it.
pub(super) struct Probe<T> {
    unanswered: Option<(Instant, JoinHandle<T>)>,
    /// The latest answer, however old.
    pub last: Option<T>,
}

impl<T> Default for Probe<T> {
    fn default() -> Self {
        Self { unanswered: None, last: None }
    }
}

impl<T> Probe<T> {
    pub fn ask(&mut self, start: impl FnOnce() -> JoinHandle<T>) {
        if self.unanswered.as_ref().is_none_or(|(_, answer)| answer.is_finished()) {
            self.unanswered = Some((Instant::now() + PATIENCE, start()));
        }
    }

    /// True if the answer has come in time.
    pub async fn wait(&mut self) -> bool {
        let Some((deadline, answer)) = &mut self.unanswered else { return true };
        let Ok(answer) = timeout_at(*deadline, answer).await else { return false };
        self.unanswered = None;
        self.last = answer.ok().or(self.last.take());
        true
    }
}
