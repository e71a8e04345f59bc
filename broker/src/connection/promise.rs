//! Responses that are encoded before it is known that they hold.
//!
//! With a thousand requests waiting for the log, whatever one has left in memory is out of the
//! core's cache by the time of its answer. A promise is only the bytes to send, and its connection's
//! task has moved on. That task starts no other request until the promise is kept.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Instant;

use bytes::Bytes;
use slab::Slab;
use spliceway_protocol::frame::{self, LENGTH_BYTES, RequestHeader};
use spliceway_protocol::wire::Wire;
use spliceway_protocol::{ErrorCode, Request};

use super::output::FIRST_BYTES;
use super::{Hold, Peer};
use crate::engine;
use crate::shard::Shard;

/// Goes to other shards, and must come back to be kept.
#[must_use]
pub struct PromiseId(usize);

struct Promise {
    peer: Rc<Peer>,
    to: RequestHeader,
    began: Instant,
    response: Vec<u8>,
    error: ErrorCode,
    _hold: Option<Hold>,
}

#[derive(Default)]
pub struct Promises(RefCell<Slab<Promise>>);

fn encode(to: RequestHeader, response: &impl Wire) -> (Vec<u8>, ErrorCode) {
    let mut bytes = Vec::with_capacity(FIRST_BYTES);
    let (_, error) = frame::encode_noting_error(&mut bytes, to, response);
    (bytes, error)
}

impl Shard {
    /// For a handler that then returns no response of its own.
    pub fn promise(
        self: &Rc<Self>,
        peer: &Rc<Peer>,
        to: RequestHeader,
        response: &impl Wire,
    ) -> PromiseId {
        let ((response, error), began) = (encode(to, response), engine::wave_start());
        let _hold = Hold::new(self, peer, response.len());
        peer.is_owed.set(true);
        peer.socket.put_off_reads();
        let promise = Promise { peer: peer.clone(), to, began, response, error, _hold };
        PromiseId(self.promises.0.borrow_mut().insert(promise))
    }

    /// Sends the response as it is.
    pub fn keep_promise(&self, id: PromiseId) {
        let Promise { peer, to, began, response, error, _hold } =
            self.promises.0.borrow_mut().remove(id.0);
        peer.socket.note_progress();
        self.meters.note_request(to.api, peer.source(), peer.socket.last_progress() - began, error);
        let Err(response) = peer.socket.send_without_waiting(response) else {
            return peer.note_paid();
        };
        engine::spawn(async move {
            if peer.socket.send(response).await.is_err() {
                peer.disconnect();
            }
            peer.note_paid();
            drop(_hold);
        });
    }

    /// Sends it after a change.
    pub fn amend_promise<R: Request>(&self, id: PromiseId, amend: impl FnOnce(&mut R::Response)) {
        let mut promises = self.promises.0.borrow_mut();
        let promise = &mut promises[id.0];
        let encoded = Bytes::from(std::mem::take(&mut promise.response)).slice(LENGTH_BYTES..);
        match frame::decode_response::<R>(&encoded, promise.to.version) {
            Ok((_, mut response)) => {
                amend(&mut response);
                (promise.response, promise.error) = encode(promise.to, &response);
            }
            // It has more elements than we read at once.
            Err(_) => promise.peer.disconnect(),
        }
        drop(promises);
        self.keep_promise(id);
    }
}

impl Peer {
    fn note_paid(&self) {
        self.is_owed.set(false);
        self.socket.resume_reads();
        self.paid.raise();
    }

    /// Waits until the socket has the response that was promised, if one was.
    pub(super) async fn promise_kept(&self) {
        while self.is_owed.get() {
            self.paid.raised().await;
        }
    }
}
