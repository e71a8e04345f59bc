//! One connection's rights, remembered until an ACL changes.

use std::sync::Arc;

use foldhash::HashMap;
use spliceway_protocol::ErrorCode;
use spliceway_protocol::messages::AclOperation;
use spliceway_replication::Acls;

use super::{Identity, Operations, Resource};

/// The names of each type that a connection remembers. Others are looked up each time.
const MAX_NAMES: usize = 512;
const MAX_NAME_BYTES: usize = 255;

/// The denials that a connection logs between two changes of the ACLs. Clients retry without end.
const MAX_LOGGED: usize = 16;

pub struct Rights {
    pub identity: Arc<Identity>,
    known: Known,
}

/// What follows from one version of the ACLs.
#[derive(Default)]
struct Known {
    acls: Arc<Acls>,
    /// One for each type of resource.
    names: [HashMap<Box<str>, Operations>; 4],
    may_write_some_topic: Option<bool>,
    logged: Vec<String>,
}

impl Rights {
    pub fn new(identity: Identity) -> Self {
        Self { identity: Arc::new(identity), known: Known::default() }
    }

    pub fn granted(&mut self, acls: &Arc<Acls>, resource: Resource<'_>) -> Operations {
        self.follow(acls);
        let names = &mut self.known.names[match resource {
            Resource::Cluster => 0,
            Resource::Topic(_) => 1,
            Resource::Group(_) => 2,
            Resource::TransactionalId(_) => 3,
        }];
        let name = resource.name();
        if let Some(granted) = names.get(name) {
            return *granted;
        }
        let granted = self.identity.granted(acls, resource);
        if names.len() < MAX_NAMES && name.len() <= MAX_NAME_BYTES {
            names.insert(name.into(), granted);
        }
        granted
    }

    /// For what the caller has asked for by name, so a denial is logged.
    pub fn check(
        &mut self,
        acls: &Arc<Acls>,
        operation: AclOperation,
        resource: Resource<'_>,
    ) -> Result<(), ErrorCode> {
        if self.granted(acls, resource).contains(operation) {
            return Ok(());
        }
        self.log_denial(operation, resource);
        Err(resource.error())
    }

    pub fn may_write_some_topic(&mut self, acls: &Arc<Acls>) -> bool {
        self.follow(acls);
        let identity = &self.identity;
        *self.known.may_write_some_topic.get_or_insert_with(|| identity.may_write_some_topic(acls))
    }

    #[inline]
    fn follow(&mut self, acls: &Arc<Acls>) {
        if !Arc::ptr_eq(&self.known.acls, acls) {
            self.known = Known { acls: acls.clone(), ..Known::default() };
        }
    }

    #[cold]
    fn log_denial(&mut self, operation: AclOperation, resource: Resource<'_>) {
        let logged = &mut self.known.logged;
        if logged.len() == MAX_LOGGED {
            return;
        }
        let denial = format!("{operation} on {resource}");
        if !logged.contains(&denial) {
            tracing::info!("denied {denial} to {}", self.identity);
            logged.push(denial);
        }
    }
}
