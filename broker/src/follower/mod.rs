//! Fetching from leaders. A shard has one link to each broker that leads any of its partitions.

mod line;
mod link;
mod session;

use std::cell::RefCell;
use std::rc::Rc;

use foldhash::HashMap;
use spliceway_protocol::BrokerId;

use link::Link;

use crate::engine;
use crate::partition::Partition;
use crate::shard::Shard;

#[derive(Default)]
pub struct Followers(RefCell<HashMap<BrokerId, Rc<Link>>>);

impl Followers {
    /// Fetches for `partition` for as long as it follows `leader`.
    pub fn follow(&self, shard: &Rc<Shard>, leader: BrokerId, partition: Rc<Partition>) {
        let start = || {
            let link = Rc::new(Link::new(shard.clone(), leader));
            let (running, shard) = (link.clone(), shard.clone());
            engine::spawn(async move {
                running.run().await;
                shard.followers.0.borrow_mut().remove(&leader);
            });
            link
        };
        self.0.borrow_mut().entry(leader).or_insert_with(start).add(partition);
    }
}
