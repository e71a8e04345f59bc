//! What an authenticated caller may do, and how fast: ACLs, stored users and quotas.

pub mod hosts;
mod identity;
pub mod initial_users;
mod operations;
pub mod quota;
mod rights;
pub mod scram;

pub use identity::{Identity, Resource};
pub use operations::Operations;
pub use rights::Rights;

use spliceway_replication::Image;

use crate::settings::Settings;

/// Settings that are valid, but can hardly be what the operator means.
pub fn warn_of_oversights(settings: &Settings, image: &Image) {
    let has_super_users = identity::super_users(settings).next().is_some();
    let has_acls = image.acls().count() > 0;
    if !settings.has_authorizer() && (has_super_users || has_acls) {
        tracing::warn!(
            "there are ACLs or super.users, but every caller may do everything until \
             authorizer.class.name is set"
        );
    }
    let admits_someone = has_super_users || has_acls || settings.allow_everyone_if_no_acl_found;
    if settings.has_authorizer() && !admits_someone {
        tracing::warn!("there are no ACLs, and nobody may create one until super.users is set");
    }
}
