//! Responses that are encoded before it is known that they hold.
//!
//! With a thousand requests waiting for the log, whatever one has left in memory is out of the
//! core's cache by the time of its answer. A promise is only the bytes to send, and its connection's
//! task has moved on. That task starts no other request until the promise is kept.

use std::cell::RefCell;
use std::hint::black_box;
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

/// So many promises are read from memory together, which takes little longer than one alone.
const TOUCHED_TOGETHER: usize = 32;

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
pub struct Promises {
    open: RefCell<Slab<Promise>>,
    /// To be sent behind the tasks that are ready now.
    due: RefCell<Vec<PromiseId>>,
}

impl Promise {
    /// Reads from each piece of memory that sending will need.
    fn touch(&self) {
        let Self { peer, response, .. } = self;
        let socket = (peer.socket.last_progress(), peer.socket.is_sending());
        black_box((response.first().copied(), response.last().copied(), socket));
        black_box((Rc::strong_count(peer), peer.is_owed.get(), peer.source()));
    }
}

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
        PromiseId(self.promises.open.borrow_mut().insert(promise))
    }

    /// Sends the response as it is, within this wave.
    pub fn keep_promise(self: &Rc<Self>, id: PromiseId) {
        let due = &mut *self.promises.due.borrow_mut();
        if due.is_empty() {
            let shard = self.clone();
            engine::spawn(async move { shard.send_due() });
        }
        due.push(id);
    }

    fn send_due(&self) {
        let due = self.promises.due.take();
        let mut paid = Vec::with_capacity(due.len());
        for ids in due.chunks(TOUCHED_TOGETHER) {
            let open = self.promises.open.borrow();
            ids.iter().for_each(|id| open[id.0].touch());
            drop(open);
            paid.extend(ids.iter().filter_map(|id| self.send_promised(id)));
        }
        // The reads go behind all the sends. By then a busy client has sent its next request, and a
        // read that finds one spares the kernel a poll and a second attempt.
        paid.into_iter().for_each(|peer| peer.note_paid());
    }

    /// Gives back the peer, unless it is left to a task to send.
    fn send_promised(&self, id: &PromiseId) -> Option<Rc<Peer>> {
        let Promise { peer, to, began, response, error, _hold } =
            self.promises.open.borrow_mut().remove(id.0);
        peer.socket.note_progress();
        self.meters.note_request(to.api, peer.source(), peer.socket.last_progress() - began, error);
        let Err(response) = peer.socket.send_without_waiting(response) else {
            return Some(peer);
        };
        engine::spawn(async move {
            if peer.socket.send(response).await.is_err() {
                peer.disconnect();
            }
            peer.note_paid();
            drop(_hold);
        });
        None
    }

    /// Sends it after a change.
    pub fn amend_promise<R: Request>(
        self: &Rc<Self>,
        id: PromiseId,
        amend: impl FnOnce(&mut R::Response),
    ) {
        let mut promises = self.promises.open.borrow_mut();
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
