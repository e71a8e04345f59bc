//! The replicas of one internal topic on a shard, and how requests reach them.

use std::cell::RefCell;
use std::rc::Rc;

use foldhash::HashMap;
use spliceway_protocol::ErrorCode;
use spliceway_protocol::group::partition_of;
use tokio::sync::oneshot;

use super::gathering::Gathering;
use super::{Active, Host, Machine, Respond};
use crate::catalog::PartitionKey;
use crate::engine;
use crate::partition::Partition;
use crate::shard::Shard;

pub struct Hosts<M: Machine> {
    by_key: RefCell<HashMap<PartitionKey, Rc<Host<M>>>>,
    pub(super) gathering: Gathering,
}

impl<M: Machine> Default for Hosts<M> {
    fn default() -> Self {
        Self { by_key: RefCell::default(), gathering: Gathering::default() }
    }
}

impl<M: Machine> Hosts<M> {
    /// Ignores partitions of other topics, as do the next two.
    pub fn adopt(&self, partition: &Rc<Partition>) {
        if partition.name.topic == M::TOPIC {
            let host = Host::new(partition.clone());
            self.by_key.borrow_mut().insert(partition.home.route.key, host.clone());
            engine::spawn(async move { host.run().await });
        }
    }

    pub fn disown(&self, key: PartitionKey) {
        self.by_key.borrow_mut().remove(&key).inspect(|host| host.retire());
    }

    /// To be called when a partition's leadership may have begun or ended.
    pub fn notice(&self, key: PartitionKey) {
        self.by_key.borrow().get(&key).inspect(|host| host.wake());
    }

    pub fn get(&self, key: PartitionKey) -> Option<Rc<Host<M>>> {
        self.by_key.borrow().get(&key).cloned()
    }

    pub fn all(&self) -> Vec<Rc<Host<M>>> {
        self.by_key.borrow().values().cloned().collect()
    }

    /// Joins what `list` finds in each machine that this shard runs.
    pub fn gather<T>(&self, list: impl Fn(&M) -> Vec<T>) -> Result<Vec<T>, ErrorCode> {
        let mut all = Vec::new();
        for host in self.all() {
            match host.with(|active| list(&active.machine)) {
                Ok(listed) => all.extend(listed),
                Err(ErrorCode::NOT_COORDINATOR) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(all)
    }
}

impl Shard {
    /// Starts `visitor` at once on the machine that holds `id`, if this broker runs it.
    pub fn visit<M, T, F>(
        self: &Rc<Self>,
        id: String,
        visitor: F,
    ) -> impl Future<Output = Result<T, ErrorCode>> + use<M, T, F>
    where
        M: Machine,
        T: Send + 'static,
        F: FnOnce(&mut Active<M>, &str, Respond<T>) + Send + 'static,
    {
        let (asker, (reply, answer)) = (self.id, oneshot::channel());
        let route = self
            .catalog()
            .by_name(M::TOPIC)
            .and_then(|local| local.route(partition_of(&id, local.topic.partitions.len()) as i32));
        if let Ok(route) = route {
            self.run_on(route.shard, move |owner| {
                let Some(host) = M::hosts(owner).get(route.key) else { return };
                M::hosts(owner).gathering.note_request();
                let owner = owner.clone();
                let respond = move |result| owner.run_on(asker, |_| drop(reply.send(result)));
                host.serve(Box::new(respond), |active, respond| visitor(active, &id, respond));
            });
        }
        // Whatever is dropped unanswered was for a coordinator that is not here, or no longer.
        async { answer.await.unwrap_or(Err(ErrorCode::NOT_COORDINATOR)) }
    }
}
