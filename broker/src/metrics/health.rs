//! Whether the broker should be restarted, and whether it should get clients.

use tokio::runtime::Handle;

use super::Phase;
use super::probe::Probe;
use crate::node::Node;

/// Why not, in a few words.
pub(super) type Verdict = Result<(), String>;

pub(super) struct Health {
    control_thread: Handle,
    control: Probe<()>,
    shards: Vec<Probe<()>>,
}

impl Health {
    pub fn new(control_thread: Handle) -> Self {
        Self { control_thread, control: Probe::default(), shards: Vec::new() }
    }

    /// A restart would only begin a long recovery again, or cut the last syncs short, so starting
    /// and stopping count as alive.
    pub async fn liveness(&mut self, phase: &Phase) -> Verdict {
        match phase {
            Phase::Starting | Phase::Stopping(_) => Ok(()),
            Phase::Serving(node) => self.threads_answer(node).await,
        }
    }

    /// A broker that has lost the quorum keeps serving its partitions, and so stays ready.
    pub async fn readiness(&mut self, phase: &Phase) -> Verdict {
        let node = match phase {
            Phase::Starting => return Err("starting".into()),
            Phase::Stopping(_) => return Err("stopping".into()),
            Phase::Serving(node) => node,
        };
        self.threads_answer(node).await?;
        if node.volumes.iter().all(|volume| volume.has_failed()) {
            return Err("every data directory has failed".into());
        }
        match node.cluster.me(&node.cluster.quorum.image()) {
            Some(me) if me.is_active() => Ok(()),
            Some(me) => Err(format!("the controller has this broker as {}", me.state)),
            None => Err("this broker is not registered".into()),
        }
    }

    async fn threads_answer(&mut self, node: &Node) -> Verdict {
        self.control.ask(|| self.control_thread.spawn(async {}));
        self.shards.resize_with(node.mailboxes.len(), Probe::default);
        for (probe, mailbox) in self.shards.iter_mut().zip(&node.mailboxes) {
            probe.ask(|| tokio::spawn(mailbox.call(async |_| ())));
        }
        for (shard, probe) in self.shards.iter_mut().enumerate() {
            if !probe.wait().await {
                return Err(format!("shard {shard} does not answer"));
            }
        }
        self.control.wait().await.then_some(()).ok_or("the control thread does not answer".into())
    }
}
