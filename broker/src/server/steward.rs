//! Makes this node's partitions follow the metadata, and tells the shards where they are.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use spliceway_protocol::Uuid;
use spliceway_replication::{Image, PartitionId, Topic, TopicChange};
use spliceway_storage::PartitionName;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout_at};

use super::balance::{Move, Plan};
use super::lifecycle::{Images, Lifecycle};
use super::placement::Placement;
use super::volumes;
use crate::catalog::{Catalog, Home, LocalTopic, Route};
use crate::cluster;
use crate::node::Node;
use crate::settings::{Layers, Throttles, TopicConfig};
use crate::volume::Volume;

/// A change counts as applied once its partitions are open, or once none has opened for this
/// long: a disk that hangs must not hold up the changes after it. Until a partition is open,
/// clients get an error that they retry.
const PATIENCE: Duration = Duration::from_secs(2);

/// Changes whose logs may be opening at once. Further ones wait, and are then applied together.
const MAX_UNFINISHED: usize = 1024;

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
    /// Recovers every replica that this node has in the latest image. Says which were not there.
    pub async fn start(
        node: Arc<Node>,
        images: Images,
    ) -> anyhow::Result<(Self, Vec<PartitionId>)> {
        let image = images.borrow().clone();
        let mut steward = Self {
            catalog: Catalog::default(),
            placement: Placement::new(node.mailboxes.len(), node.volumes.clone()),
            lifecycle: Lifecycle::new(node.clone(), images),
            found: volumes::survey(&node.volumes, &image, node.id).await?,
            unseen: node.volumes.iter().find(|volume| volume.has_failed()).cloned(),
            node,
        };
        steward.set_throttles(&image);
        report_progress(steward.apply(image.clone()).await).await;
        let is_found = |id: PartitionId| {
            let name = image.topic_by_id(id.topic).map(|it| partition_name(it, id.index as usize));
            name.is_some_and(|name| steward.found.contains_key(&name))
        };
        let here =
            image.partitions().filter(|(_, state)| state.replicas.contains(&steward.node.id));
        let missing = here.map(|(id, _)| id).filter(|id| !is_found(*id)).collect();
        (steward.found, steward.unseen) = Default::default();
        Ok((steward, missing))
    }

    /// A failover never waits for the disk work of the changes before it. Only `applied` does.
    pub async fn follow(
        mut self,
        mut images: Images,
        mut plans: mpsc::Receiver<Plan>,
        applied: watch::Sender<u64>,
    ) {
        let (unfinished, mut finishing) = mpsc::channel::<(u64, JoinSet<()>)>(MAX_UNFINISHED);
        applied.send_replace(self.catalog.image.version());
        tokio::spawn(async move {
            while let Some((version, mut work)) = finishing.recv().await {
                while let Ok(Some(_)) = tokio::time::timeout(PATIENCE, work.join_next()).await {}
                work.detach_all();
                applied.send_replace(version);
            }
        });
        loop {
            let old = self.catalog.image.clone();
            let is_newer = |image: &Arc<Image>| image.version() > old.version();
            let newer = async { images.wait_for(is_newer).await.map(|image| image.clone()) };
            let image = tokio::select! {
                image = newer => image,
                Some(plan) = plans.recv() => {
                    self.carry_out(plan).await;
                    continue;
                }
            };
            let Ok(image) = image else { return };
            let work = self.apply(image.clone()).await;
            if !self.node.cluster.quorum.is_alone() {
                cluster::log_changes(self.node.id, &old, &image, &self.node.cluster.changes);
            }
            let _stopping = unfinished.send((image.version(), work)).await;
        }
    }

    fn set_throttles(&self, image: &Image) {
        let Node { cluster, settings, id, .. } = &*self.node;
        let (leader, follower) = Layers::new(settings, image, *id).throttled_rates(settings);
        cluster.leader_throttle.set_rate(cluster.now(), leader);
        cluster.follower_throttle.set_rate(cluster.now(), follower);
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
        let is_registered = |image| self.node.cluster.me(image).is_some();
        if (image.cluster_configs(), image.broker_configs(id), is_registered(&image))
            != (old.cluster_configs(), old.broker_configs(id), is_registered(&old))
        {
            self.set_throttles(&image);
            changed = image.topics().collect();
        }
        changed.iter().for_each(|topic| self.update(topic, &mut work));

        self.publish(changed.iter().map(|topic| topic.id).collect()).await;
        work
    }

    /// Afterwards, all that a shard has sent by an earlier catalog is in its receiver's mailbox.
    async fn publish(&self, changed: Arc<[Uuid]>) {
        let catalog = Arc::new(self.catalog.clone());
        let published = self.node.mailboxes.iter().map(|mailbox| {
            let (catalog, changed) = (catalog.clone(), changed.clone());
            // As a plain message, it takes effect before any partition that is adopted after it.
            mailbox.tell(move |shard| shard.set_catalog(catalog, &changed));
            mailbox.call(async |_| {})
        });
        for published in published.collect::<Vec<_>>() {
            published.await;
        }
    }

    async fn carry_out(&mut self, (moves, moving): Plan) {
        let mut journeys = Vec::new();
        for one in moves {
            journeys.extend(self.relocate(one).await);
        }
        self.publish(Arc::default()).await;
        let journeys = JoinSet::from_iter(journeys);
        tokio::spawn(async move { drop((journeys.join_all().await, moving)) });
    }

    /// `None` if the partition has gone or become busy since the plan was made.
    async fn relocate(&mut self, one: Move) -> Option<impl Future<Output = ()> + use<>> {
        let Move { partition: id, from, to } = one;
        let mut local = LocalTopic::clone(self.catalog.by_id(id.topic).ok()?);
        let old = local.home(id.index).filter(|it| it.route == from && !it.is_offline())?.clone();
        let home = Arc::new(Home::new(Route { shard: to, ..from }, old.volume.clone()));
        let name = partition_name(&local.topic, id.index as usize);
        let journey = self.lifecycle.relocate((id, name.clone()), from, home.clone()).await?;
        tracing::info!("moving {name} from busy shard {} to shard {}", from.shard.0, to.0);
        self.placement.note_move(from.shard, to);
        local.homes[id.index as usize] = Some(home);
        self.catalog.insert(Arc::new(local));
        Some(journey)
    }

    fn update(&mut self, topic: &Arc<Topic>, work: &mut JoinSet<()>) {
        let TopicConfig { log, rules } =
            TopicConfig::resolve(&self.node.settings, &self.catalog.image, self.node.id, topic);
        let mut homes =
            self.catalog.by_id(topic.id).map(|old| old.homes.clone()).unwrap_or_default();
        homes.resize(topic.partitions.len(), None);
        let mut new = Vec::new();
        for (index, (home, state)) in homes.iter_mut().zip(&topic.partitions).enumerate() {
            if !state.replicas.contains(&self.node.id) {
                self.give_up(topic, index, home.take(), work);
            } else if home.is_none() {
                new.push(index);
            }
        }
        let volumes = new.iter().map(|&index| {
            self.found.get(&partition_name(topic, index)).or(self.unseen.as_ref()).cloned()
        });
        for (&index, home) in new.iter().zip(self.placement.place(volumes)) {
            homes[index] = Some(home);
        }

        let (log_config, throttles) = (Arc::new(log), Throttles::new(&topic.configs, self.node.id));
        let local =
            Arc::new(LocalTopic { topic: topic.clone(), rules, log_config, throttles, homes });
        for index in new {
            work.spawn(self.lifecycle.open(partition_name(topic, index), local.clone()));
        }
        self.catalog.insert(local);
    }

    fn remove(&mut self, topic: &Topic, work: &mut JoinSet<()>) {
        let Some(local) = self.catalog.remove(topic.id) else { return };
        for (index, home) in local.homes.iter().enumerate() {
            self.give_up(topic, index, home.clone(), work);
        }
    }

    fn give_up(
        &mut self,
        topic: &Topic,
        index: usize,
        home: Option<Arc<Home>>,
        work: &mut JoinSet<()>,
    ) {
        if let Some(home) = home {
            self.placement.release(&home);
            work.spawn(self.lifecycle.remove(partition_name(topic, index), home));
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
