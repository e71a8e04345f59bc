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
        self.find_host(id, move |owner, id, host| {
            let Some(host) = host else { return };
            let owner = owner.clone();
            let respond = move |result| owner.run_on(asker, |_| drop(reply.send(result)));
            host.serve(respond, |active, respond| visitor(active, id, Box::new(respond)));
        });
        // Whatever is dropped unanswered was for a coordinator that is not here, or no longer.
        async { answer.await.unwrap_or(Err(ErrorCode::NOT_COORDINATOR)) }
    }

    /// Runs `request` on the shard that has the partition of `id`, or here if none has.
    pub fn find_host<M: Machine>(
        self: &Rc<Self>,
        id: String,
        request: impl FnOnce(&Rc<Shard>, &str, Option<Rc<Host<M>>>) + Send + 'static,
    ) {
        let route = self
            .catalog()
            .by_name(M::TOPIC)
            .and_then(|local| local.route(partition_of(&id, local.topic.partitions.len()) as i32));
        let Ok(route) = route else { return request(self, &id, None) };
        self.run_on(route.shard, move |owner| {
            M::hosts(owner).gathering.note_request();
            request(owner, &id, M::hosts(owner).get(route.key));
        });
    }
}
