//! AlterUserScramCredentials: one change for each user. The client has salted the password.

use spliceway_protocol::messages::{
    AclOperation, AlterUserScramCredentialsRequest as Request,
    AlterUserScramCredentialsResponse as Response, AlteredUser, ScramCredentialDeletion,
    ScramCredentialUpsertion,
};

use super::Context;
use crate::access::Resource;
use crate::controller::{Refusal, mark_repeated, users};

enum Change {
    Delete(ScramCredentialDeletion),
    Set(ScramCredentialUpsertion),
}

impl Change {
    fn user(&self) -> String {
        match self {
            Self::Delete(deletion) => deletion.name.clone(),
            Self::Set(upsertion) => upsertion.name.clone(),
        }
    }
}

pub(super) async fn handle(cx: &Context, request: Request) -> Response {
    let deletions = request.deletions.into_iter().map(Change::Delete);
    let changes = deletions.chain(request.upsertions.into_iter().map(Change::Set));
    let changes = mark_repeated(changes.collect(), Change::user);
    let permitted = cx.permit(AclOperation::ALTER, Resource::Cluster);
    let results = cx.node().controller.change_if(permitted, &changes, false, |image, change| {
        match change.get().map_err(|_| users::named_twice())? {
            Change::Delete(deletion) => users::delete(image, deletion),
            Change::Set(upsertion) => users::set(image, upsertion),
        }
    });
    let results = results.await.into_iter().zip(&changes).map(|(result, change)| {
        let (error_code, error_message) = Refusal::to_wire(result);
        AlteredUser { user: change.item.user(), error_code, error_message }
    });
    Response { results: results.collect(), ..Default::default() }
}
