//! DescribeUserScramCredentials: each user's mechanisms, and nothing of its keys (KIP-554).

use spliceway_protocol::ErrorCode;
use spliceway_protocol::messages::{
    AclOperation, CredentialInfo, DescribeUserScramCredentialsRequest as Request,
    DescribeUserScramCredentialsResponse as Response, DescribedUser,
};
use spliceway_replication::Credentials;

use super::Context;
use crate::access::Resource;
use crate::controller::{Refusal, mark_repeated, users};

pub(super) async fn handle(cx: &Context, request: Request) -> Response {
    let image = cx.image();
    let asked: Vec<_> = request.users.iter().flatten().map(|user| user.name.as_str()).collect();
    if let Err(refusal) = cx.permit(AclOperation::DESCRIBE, Resource::Cluster) {
        let results = asked.iter().map(|user| describe(user, Err(refusal.clone()))).collect();
        let (error_code, error_message) = (refusal.code, Some(refusal.message));
        return Response { error_code, error_message, results, ..Default::default() };
    }
    let names =
        if asked.is_empty() { image.users().names().map(|it| &**it).collect() } else { asked };
    let results = mark_repeated(names, |name| *name).into_iter().map(|name| {
        let unknown = || Refusal::new(ErrorCode::RESOURCE_NOT_FOUND, "There is no such user.");
        let once = name.get().map_err(|_| users::named_twice());
        describe(
            name.item,
            once.and_then(|name| image.users().credentials(name).ok_or_else(unknown)),
        )
    });
    Response { results: results.collect(), ..Default::default() }
}

fn describe(user: &str, found: Result<&Credentials, Refusal>) -> DescribedUser {
    let infos = found.iter().copied().flatten().map(|(mechanism, credential)| CredentialInfo {
        mechanism: mechanism.to_wire(),
        iterations: credential.iterations as i32,
    });
    let credential_infos = infos.collect();
    let (error_code, error_message) = Refusal::to_wire(found);
    DescribedUser { user: user.into(), error_code, error_message, credential_infos }
}
