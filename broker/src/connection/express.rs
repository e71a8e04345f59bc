//! Starting a connection's next offset commit without waking its task.
//!
//! With a thousand connections taking turns, a task's state is out of the core's cache by its next
//! request, and fetching it adds nearly a tenth to the cost of a commit. So a connection whose last
//! request was a commit has its input diverted here while it waits. Anything but one whole, valid
//! commit is left where it is, for the task.

use std::rc::Rc;

use spliceway_protocol::ApiKey;
use spliceway_protocol::frame::LENGTH_BYTES;

use super::Peer;
use super::inbox::frame_size;
use crate::shard::Shard;
use crate::{api, engine};

/// One task for all of a shard's connections.
pub async fn serve_diverted(shard: Rc<Shard>) {
    loop {
        for key in engine::diverted().await {
            let Some(peer) = shard.connections.get(key) else { continue };
            match peer.socket.take_diverted(|input| admit(&shard, &peer, input)) {
                Some(commit) => commit.start(shard.clone(), peer),
                None => peer.socket.pass_on_diverted(),
            }
        }
    }
}

/// The commit that is all of `input`, if the connection's task would start it now.
fn admit(shard: &Shard, peer: &Peer, input: &[u8]) -> Option<api::ExpressCommit> {
    let frame = input.get(LENGTH_BYTES..)?;
    let may_start = frame_size(input) == Some(input.len())
        && frame.len() <= shard.node.settings.socket_request_max_bytes
        && !peer.is_owed.get()
        && !shard.is_stopping()
        && shard.memory.has_room()
        && peer.login.as_ref().is_none_or(|login| login.admit(ApiKey::OffsetCommit).is_ok());
    may_start.then(|| api::ExpressCommit::decode(frame))?
}
