//! What groups need to know of topics.

use spliceway_protocol::Uuid;
use spliceway_protocol::messages::AclOperation;
use spliceway_replication::Image;

use crate::access::{Identity, Resource};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TopicShape {
    pub id: Uuid,
    pub partitions: i32,
}

pub trait Topics {
    fn shape(&self, name: &str) -> Option<TopicShape>;
    fn name(&self, id: Uuid) -> Option<&str>;
    /// In order.
    fn names(&self) -> Box<dyn Iterator<Item = &str> + '_>;
    fn was_removed(&self, id: Uuid) -> bool;
    fn is_visible(&self, name: &str, to: &Identity) -> bool;
}

impl Topics for Image {
    fn shape(&self, name: &str) -> Option<TopicShape> {
        let topic = self.topic(name)?;
        Some(TopicShape { id: topic.id, partitions: topic.partitions.len() as i32 })
    }

    fn name(&self, id: Uuid) -> Option<&str> {
        self.topic_by_id(id).map(|topic| topic.name.as_str())
    }

    fn names(&self) -> Box<dyn Iterator<Item = &str> + '_> {
        Box::new(self.topics().map(|topic| topic.name.as_str()))
    }

    fn was_removed(&self, id: Uuid) -> bool {
        Self::was_removed(self, id)
    }

    fn is_visible(&self, name: &str, to: &Identity) -> bool {
        to.granted(self.acls(), Resource::Topic(name)).contains(AclOperation::DESCRIBE)
    }
}
