//! Makes this node's partitions follow the metadata, and tells the shards where they are.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use spliceway_replication::{Image, Topic, TopicChange};
use spliceway_storage::PartitionName;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout_at};

use super::lifecycle::{Images, Lifecycle};
use super::placement::Placement;
use super::volumes;
use crate::catalog::{Catalog, LocalTopic};
use crate::node::Node;
use crate::settings::TopicConfig;
use crate::volume::Volume;

/// A change counts as applied once its partitions are open, or once none has opened for this
/// long: a disk that hangs must not hold up the changes after it. Until a partition is open,
/// clients get an error that they retry.
const PATIENCE: Duration = Duration::from_secs(2);

const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);

pub struct Steward {
    node: Arc<Node>,
    catalog: Catalog,
    placement: Placement,
    lifecycle: Lifecycle,
    /// Where the start found partitions.
    found: HashMap<PartitionName, Arc<Volume>>,
    /// Where to put those that it did not find: on a failed volume if there is one, since they may
    /// be there, and an empty log in their place would lose their records.
    unseen: Option<Arc<Volume>>,
}

impl Steward {
    /// Recovers every partition of `image`.
    pub async fn start(node: Arc<Node>, images: Images) -> anyhow::Result<Self> {
        let image = images.borrow().clone();
        let mut steward = Self {
            catalog: Catalog::default(),
            placement: Placement::new(node.mailboxes.len(), node.volumes.clone()),
            lifecycle: Lifecycle::new(node.clone(), images),
            found: volumes::survey(&node.volumes, &image).await?,
            unseen: node.volumes.iter().find(|volume| volume.has_failed()).cloned(),
            node,
        };
        report_progress(steward.apply(image).await).await;
        (steward.found, steward.unseen) = Default::default();
        Ok(steward)
    }

    pub async fn follow(&mut self, mut images: Images, applied: watch::Sender<u64>) {
        loop {
            applied.send_replace(self.catalog.image.version());
            let version = self.catalog.image.version();
            let Ok(image) =
                images.wait_for(|image| image.version() > version).await.map(|image| image.clone())
            else {
                return;
            };
            let mut work = self.apply(image).await;
            while let Ok(Some(_)) = tokio::time::timeout(PATIENCE, work.join_next()).await {}
            work.detach_all();
        }
    }

    /// Returns once every shard has the new catalog, with the work on disk still running.
    async fn apply(&mut self, image: Arc<Image>) -> JoinSet<()> {
        let old = std::mem::replace(&mut self.catalog.image, image.clone());
        let mut work = JoinSet::new();
        let mut changed = Vec::new();
        for change in image.changes_since(&old) {
            match change {
                TopicChange::Removed(topic) => self.remove(topic, &mut work),
                TopicChange::Created(topic) | TopicChange::Updated { new: topic, .. } => {
                    changed.push(topic)
                }
            }
        }
        let id = self.node.id;
        if (image.cluster_configs(), image.broker_configs(id))
            != (old.cluster_configs(), old.broker_configs(id))
        {
            changed = image.topics().collect();
        }
        changed.into_iter().for_each(|topic| self.update(topic, &mut work));

        let catalog = Arc::new(self.catalog.clone());
        let published = self.node.mailboxes.iter().map(|mailbox| {
            let catalog = catalog.clone();
            // As a plain message, it takes effect before any partition that is adopted after it.
            mailbox.tell(|shard| shard.set_catalog(catalog));
            mailbox.call(async |_| {})
        });
        for published in published.collect::<Vec<_>>() {
            published.await;
        }
        work
    }

    fn update(&mut self, topic: &Arc<Topic>, work: &mut JoinSet<()>) {
        let TopicConfig { log, rules } =
            TopicConfig::resolve(&self.node.settings, &self.catalog.image, self.node.id, topic);
        let old = self.catalog.by_id(topic.id).ok().cloned();
        let mut homes = old.as_ref().map_or_else(Vec::new, |old| old.homes.clone());
        let existing = homes.len();
        let volumes = (existing..topic.partitions.len()).map(|index| {
            self.found.get(&partition_name(topic, index)).or(self.unseen.as_ref()).cloned()
        });
        homes.extend(self.placement.place(volumes));

        let local =
            Arc::new(LocalTopic { topic: topic.clone(), rules, log_config: Arc::new(log), homes });
        if old.is_some_and(|old| old.log_config != local.log_config) {
            for route in local.homes[..existing].iter().map(|home| home.route) {
                let config = local.log_config.clone();
                self.node.mailbox(route.shard).tell(move |shard| {
                    shard
                        .partition(route.key)
                        .into_iter()
                        .for_each(|partition| partition.set_config(config.clone()));
                });
            }
        }
        for index in existing..local.homes.len() {
            work.spawn(self.lifecycle.open(partition_name(topic, index), local.clone()));
        }
        self.catalog.insert(local);
    }

    fn remove(&mut self, topic: &Topic, work: &mut JoinSet<()>) {
        let Some(local) = self.catalog.remove(topic.id) else { return };
        for (index, home) in local.homes.iter().enumerate() {
            self.placement.release(home);
            work.spawn(self.lifecycle.remove(partition_name(topic, index), home.clone()));
        }
    }
}

fn partition_name(topic: &Topic, index: usize) -> PartitionName {
    PartitionName { topic: topic.name.clone(), index: index as i32 }
}

async fn report_progress(mut work: JoinSet<()>) {
    let (total, started) = (work.len(), Instant::now());
    let mut next_report = started + PROGRESS_INTERVAL;
    while !work.is_empty() {
        let _finished_or_late = timeout_at(next_report, work.join_next()).await;
        if Instant::now() >= next_report {
            tracing::info!("recovering: {} of {total} partitions done", total - work.len());
            next_report = Instant::now() + PROGRESS_INTERVAL;
        }
    }
    if total > 0 {
        tracing::info!("recovered {total} partitions in {:.2?}", started.elapsed());
    }
}
