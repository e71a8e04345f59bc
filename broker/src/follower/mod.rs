//! Fetching from leaders. A shard has one link to each broker that leads any of its partitions.

mod ask;
mod line;
mod link;
mod loans;
mod session;

use std::cell::RefCell;
use std::rc::Rc;

use foldhash::HashMap;
use spliceway_protocol::BrokerId;
use spliceway_replication::PartitionId;

pub use ask::ask;
pub use line::{Line, dial};
use link::Link;
pub use loans::{BORROWER, borrow, doubt};

use crate::engine;
use crate::partition::Partition;
use crate::shard::Shard;

#[derive(Default)]
pub struct Followers(RefCell<HashMap<BrokerId, Rc<Link>>>);

impl Followers {
    /// Fetches for `partition` for as long as it follows `leader`.
    pub fn follow(&self, shard: &Rc<Shard>, leader: BrokerId, partition: Rc<Partition>) {
        self.link(shard, leader).add(partition);
    }

    /// Keeps in touch with the leader of a partition whose log is not open yet. Otherwise a slow or
    /// full disk here would look to it like a fault of its own network, and it would resign.
    pub fn expect(&self, shard: &Rc<Shard>, id: PartitionId) {
        if let Some(leader) = leader_of_unopened(shard, id) {
            self.link(shard, leader).expect(id);
        }
    }

    fn link(&self, shard: &Rc<Shard>, leader: BrokerId) -> Rc<Link> {
        let start = || {
            let link = Rc::new(Link::new(shard.clone(), leader));
            let (running, shard) = (link.clone(), shard.clone());
            engine::spawn(async move {
                running.run().await;
                shard.followers.0.borrow_mut().remove(&leader);
            });
            link
        };
        self.0.borrow_mut().entry(leader).or_insert_with(start).clone()
    }
}

fn leader_of_unopened(shard: &Shard, id: PartitionId) -> Option<BrokerId> {
    let catalog = shard.catalog();
    let leader = catalog.image.partition(id)?.leader.filter(|leader| *leader != shard.node.id)?;
    let route = catalog.by_id(id.topic).ok()?.route(id.index).ok()?;
    shard.node.cluster.me(&catalog.image)?;
    (route.shard == shard.id && shard.partition(route.key).is_err()).then_some(leader)
}
