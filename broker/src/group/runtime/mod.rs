//! Runs a [`Coordinator`] on the shard of each partition of `__consumer_offsets` that this broker
//! leads, and brings requests to it.

mod host;
mod load;

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;
use spliceway_protocol::ErrorCode;
use spliceway_protocol::group::{OFFSETS_TOPIC, partition_of};
use spliceway_protocol::messages::{ListGroupsRequest, ListedGroup};
use spliceway_replication::{Image, TopicChange};
use tokio::sync::oneshot;

use super::{Coordinator, Now, Reply, Survey, Ticket};
use crate::catalog::PartitionKey;
use crate::engine;
use crate::partition::Partition;
use crate::shard::{Message, Shard};
use host::{Active, Host};

/// Takes the answer to one request back to its connection.
type Respond<T> = Box<dyn FnOnce(Result<T, ErrorCode>)>;

/// The replicas of `__consumer_offsets` on one shard.
#[derive(Default)]
pub struct Groups {
    hosts: RefCell<HashMap<PartitionKey, Rc<Host>>>,
}

impl Groups {
    /// Ignores partitions of other topics, as do the next two.
    pub fn adopt(&self, partition: &Rc<Partition>) {
        if partition.name.topic == OFFSETS_TOPIC {
            let host = Host::new(partition.clone());
            self.hosts.borrow_mut().insert(partition.home.route.key, host.clone());
            engine::spawn(async move { host.run().await });
        }
    }

    pub fn disown(&self, key: PartitionKey) {
        self.hosts.borrow_mut().remove(&key).inspect(|host| host.retire());
    }

    /// To be called when a partition's leadership may have begun or ended.
    pub fn notice(&self, key: PartitionKey) {
        self.hosts.borrow().get(&key).inspect(|host| host.wake());
    }

    pub fn follow_topics(&self, old: &Image, new: &Arc<Image>) {
        let hosts = self.hosts.borrow();
        if hosts.is_empty() {
            return;
        }
        let (mut matters, mut some_removed) = (!Arc::ptr_eq(old.acls(), new.acls()), false);
        for change in new.changes_since(old) {
            some_removed |= matches!(change, TopicChange::Removed(_));
            matters |= !matches!(change, TopicChange::Updated { old, new }
                if old.partitions.len() == new.partitions.len());
        }
        for host in hosts.values().filter(|_| matters) {
            _ = host.with(|active| active.coordinator.set_topics(now(), new.clone(), some_removed));
        }
    }

    /// Gives way after each coordinator.
    pub async fn survey(&self, max_bytes: usize) -> Survey {
        let mut survey = Survey::default();
        let hosts: Vec<_> = self.hosts.borrow().values().cloned().collect();
        for host in hosts {
            _ = host.with(|active| active.coordinator.survey(&mut survey, max_bytes));
            engine::yield_now().await;
        }
        survey
    }

    pub fn list(&self, request: &ListGroupsRequest) -> Result<Vec<ListedGroup>, ErrorCode> {
        let mut groups = Vec::new();
        for host in self.hosts.borrow().values() {
            match host.with(|active| active.coordinator.list(request)) {
                Ok(listed) => groups.extend(listed),
                Err(ErrorCode::NOT_COORDINATOR) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(groups)
    }
}

impl Shard {
    /// Starts `operation` on a group's coordinator at once. Its result comes when all that it may
    /// reveal about the group is committed.
    pub fn ask_coordinator<T, F>(
        self: &Rc<Self>,
        group_id: String,
        operation: F,
    ) -> impl Future<Output = Result<T, ErrorCode>> + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce(&mut Coordinator, Now, &str) -> Result<T, ErrorCode> + Send + 'static,
    {
        self.visit(group_id, |active, group_id, respond| {
            let result = operation(&mut active.coordinator, now(), group_id);
            let written = active.coordinator.written(group_id);
            active.hold(written, Box::new(move |outcome| respond(outcome.and(result))));
        })
    }

    /// The same for an operation that the coordinator answers by its ticket, when it can.
    pub fn wait_in_group<F>(
        self: &Rc<Self>,
        group_id: String,
        operation: F,
    ) -> impl Future<Output = Result<Reply, ErrorCode>> + use<F>
    where
        F: FnOnce(&mut Coordinator, Now, Ticket) + Send + 'static,
    {
        self.visit(group_id, |active, _, respond| {
            let ticket = active.issue_ticket(respond);
            operation(&mut active.coordinator, now(), ticket);
        })
    }

    fn visit<T, F>(
        self: &Rc<Self>,
        group_id: String,
        visitor: F,
    ) -> impl Future<Output = Result<T, ErrorCode>> + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce(&mut Active, &str, Respond<T>) + Send + 'static,
    {
        let (asker, (reply, answer)) = (self.id, oneshot::channel());
        let route = self.catalog().by_name(OFFSETS_TOPIC).and_then(|offsets| {
            offsets.route(partition_of(&group_id, offsets.topic.partitions.len()) as i32)
        });
        if let Ok(route) = route {
            let task = move |owner: &Rc<Shard>| {
                let host = owner.groups.hosts.borrow().get(&route.key).cloned();
                let owner = owner.clone();
                let respond: Respond<T> = Box::new(move |result| {
                    owner.post(asker, Message::Run(Box::new(|_| drop(reply.send(result)))));
                });
                if let Some(host) = host {
                    host.serve(respond, |active, respond| visitor(active, &group_id, respond));
                }
            };
            self.post(route.shard, Message::Run(Box::new(task)));
        }
        // Whatever is dropped unanswered was for a coordinator that is not here, or no longer.
        async { answer.await.unwrap_or(Err(ErrorCode::NOT_COORDINATOR)) }
    }
}

fn now() -> Now {
    Now { instant: std::time::Instant::now(), epoch_ms: engine::now_ms() }
}
