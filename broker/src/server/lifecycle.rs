//! Opening, moving and removing the log of one partition.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use spliceway_replication::{Image, PartitionId};
use spliceway_storage::{PartitionName, StorageError};
use tokio::sync::{oneshot, watch};

use crate::catalog::{Home, LocalTopic, Route};
use crate::engine::{self, now_ms};
use crate::node::Node;
use crate::partition::Partition;
use crate::shard::Shard;

/// The pause before a step that lacked space or descriptors is tried again.
const RETRY_AFTER: Duration = Duration::from_millis(500);

pub type Images = watch::Receiver<Arc<Image>>;

pub struct Lifecycle {
    node: Arc<Node>,
    images: Images,
    /// The last step for each directory name, whose sender is dropped when it ends. A topic that is
    /// created again must wait for its predecessor's directories to go.
    last_steps: HashMap<PartitionName, oneshot::Receiver<()>>,
}

impl Lifecycle {
    pub fn new(node: Arc<Node>, images: Images) -> Self {
        Self { node, images, last_steps: HashMap::default() }
    }

    /// Resolves after the name's earlier steps, to a token that ends this step when it is dropped.
    fn take_turn(
        &mut self,
        name: &PartitionName,
    ) -> impl Future<Output = oneshot::Sender<()>> + use<> {
        if self.last_steps.len() == self.last_steps.capacity() {
            self.last_steps
                .retain(|_, step| step.try_recv() == Err(oneshot::error::TryRecvError::Empty));
            self.last_steps.reserve(self.last_steps.len());
        }
        let (token, ended) = oneshot::channel();
        let previous = self.last_steps.insert(name.clone(), ended);
        async {
            if let Some(previous) = previous {
                let _ended = previous.await;
            }
            token
        }
    }

    /// Opens a log and gives it to its shard. If the disk is full this resolves, and goes on trying.
    pub fn open(
        &mut self,
        name: PartitionName,
        topic: Arc<LocalTopic>,
    ) -> impl Future<Output = ()> + use<> {
        let turn = self.take_turn(&name);
        let opening = Opening { node: self.node.clone(), images: self.images.clone(), name, topic };
        async move {
            let turn = turn.await;
            let Err(error) = opening.attempt().await else { return };
            tracing::warn!("{} waits until this passes: {error}", opening.name);
            tokio::spawn(async move {
                while opening.is_wanted() && opening.attempt().await.is_err() {
                    tokio::time::sleep(RETRY_AFTER).await;
                }
                drop(turn);
            });
        }
    }

    /// Has the shard of `home` expect a partition. `None` if the partition is busy by now, or if that
    /// shard has begun to stop and may have synced its last logs.
    ///
    /// The result moves it, and is to be started once nothing is sent to `from`.
    pub async fn relocate(
        &mut self,
        (id, name): (PartitionId, PartitionName),
        from: Route,
        home: Arc<Home>,
    ) -> Option<impl Future<Output = ()> + use<>> {
        let is_ready = self.node.mailbox(from.shard).call(async move |shard| {
            shard.partition(from.key).is_ok_and(|partition| partition.prepare_to_leave())
        });
        if !is_ready.await {
            return None;
        }
        let (turn, node) = (self.take_turn(&name), self.node.clone());
        let ((courier, luggage), (arrived, arrival)) = (oneshot::channel(), oneshot::channel());
        let expect = node.mailbox(home.route.shard).call(async move |shard| {
            (!shard.is_stopping()).then(|| {
                let unpacked = Partition::expect(&shard, (id, name), home, luggage);
                engine::spawn(async {
                    unpacked.await;
                    drop::<oneshot::Sender<()>>(arrived);
                });
            })
        });
        expect.await?;
        Some(async move {
            let _turn = turn.await;
            let depart = node.mailbox(from.shard).call(async move |shard| {
                let partition = shard.partition(from.key).expect("it stays until its turn");
                drop(courier.send(partition.depart().await));
            });
            depart.await;
            let _dropped = arrival.await;
        })
    }

    /// Closes a log and frees its name.
    pub fn remove(
        &mut self,
        name: PartitionName,
        home: Arc<Home>,
    ) -> impl Future<Output = ()> + use<> {
        let (turn, node) = (self.take_turn(&name), self.node.clone());
        async move {
            let _turn = turn.await;
            let (route, volume) = (home.route, &home.volume);
            let close = async move |shard: Rc<Shard>| shard.disown(route.key)?.close().await;
            let mut log = node.mailbox(route.shard).call(close).await;
            // On a failed volume, the next start finds the directory and removes it.
            while let Some(dir) = volume.dir() {
                let (log, name) = (log.take(), name.clone());
                let remove = move || {
                    log.into_iter().for_each(|log| log.close());
                    dir.remove(&name)
                };
                match volume.files.run(remove).await {
                    Ok(()) => return volume.partition_removed.notify_one(),
                    Err(error) if error.is_shortage() => tokio::time::sleep(RETRY_AFTER).await,
                    Err(error) => {
                        tracing::error!("{error}");
                        return volume.judge(&error);
                    }
                }
            }
        }
    }
}

struct Opening {
    node: Arc<Node>,
    images: Images,
    name: PartitionName,
    topic: Arc<LocalTopic>,
}

impl Opening {
    fn is_wanted(&self) -> bool {
        let image = self.images.borrow();
        image.partition(self.id()).is_some_and(|state| state.replicas.contains(&self.node.id))
    }

    fn id(&self) -> PartitionId {
        PartitionId { topic: self.topic.topic.id, index: self.name.index }
    }

    /// Fails only for a shortage. Any other fault takes the partition offline.
    async fn attempt(&self) -> Result<(), StorageError> {
        let (id, home) =
            (self.id(), self.topic.home(self.name.index).expect("it is local").clone());
        let Some(dir) = home.volume.dir() else { return Ok(()) };
        let (name, config) = (self.name.clone(), self.topic.log_config.clone());
        let log = match home
            .volume
            .files
            .run(move || dir.open_log(&name, id.topic, config, now_ms()))
            .await
        {
            Ok(log) => log,
            Err(error) if error.is_shortage() => return Err(error),
            Err(error) => {
                tracing::error!(
                    "{} is offline, and its files are left as they are: {error}",
                    self.name
                );
                home.take_offline();
                home.volume.judge(&error);
                return Ok(());
            }
        };
        let (name, mailbox) = (self.name.clone(), self.node.mailbox(home.route.shard));
        mailbox
            .call(async move |shard| {
                shard.adopt(Partition::new(shard.clone(), id, name, home, Some(log)))
            })
            .await;
        Ok(())
    }
}
