//! Taking verifications and markers to other brokers, many in one request.
//!
//! A broker answers one request of a connection at a time, and a verification can wait for
//! markers. So each kind has connections of its own, and several, which are opened as needed.

use std::cell::{Cell, RefCell};
use std::io;
use std::rc::Rc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use spliceway_protocol::messages::{
    AddPartitionsToTxnRequest, AddPartitionsToTxnResponse, TxnAddition, TxnMarker, TxnTopicResult,
    WriteTxnMarkersRequest, WriteTxnMarkersResponse,
};
use spliceway_protocol::{BrokerId, ErrorCode, Request};
use tokio::sync::{Notify, oneshot};

use super::runtime::COMMIT_TIMEOUT;
use crate::engine::{self, Socket};
use crate::follower::{Line, dial};
use crate::shard::Shard;

/// Connections of one shard to one broker, for each kind.
const MAX_LANES: usize = 4;

/// Parcels in one request.
const MAX_PARCELS: usize = 256;

const MAX_IDLE: Duration = Duration::from_secs(30);

/// Between looks at whether a broker that owes an answer is still alive.
const WATCH_INTERVAL: Duration = Duration::from_millis(200);

/// What a response is expected to take at most.
const RESPONSE_BYTES: usize = 64 << 10;

#[derive(Default)]
pub struct Couriers {
    pub(super) additions: Courier<TxnAddition>,
    pub(super) markers: Courier<TxnMarker>,
}

pub(super) trait Parcel: Sized + 'static {
    type Request: Request;
    const VERSION: i16;

    fn pack(parcels: Vec<Self>) -> Self::Request;
    /// The results for each parcel, in order.
    fn unpack(
        response: <Self::Request as Request>::Response,
    ) -> impl Iterator<Item = Vec<TxnTopicResult>>;
}

impl Parcel for TxnAddition {
    type Request = AddPartitionsToTxnRequest;
    const VERSION: i16 = 5;

    fn pack(transactions: Vec<Self>) -> Self::Request {
        AddPartitionsToTxnRequest { transactions, ..<_>::default() }
    }

    fn unpack(response: AddPartitionsToTxnResponse) -> impl Iterator<Item = Vec<TxnTopicResult>> {
        response.transactions.into_iter().map(|result| result.topics)
    }
}

impl Parcel for TxnMarker {
    type Request = WriteTxnMarkersRequest;
    const VERSION: i16 = 2;

    fn pack(markers: Vec<Self>) -> Self::Request {
        WriteTxnMarkersRequest { markers }
    }

    fn unpack(response: WriteTxnMarkersResponse) -> impl Iterator<Item = Vec<TxnTopicResult>> {
        response.markers.into_iter().map(|result| result.topics)
    }
}

pub(super) struct Courier<P>(RefCell<HashMap<BrokerId, Rc<Road<P>>>>);

impl<P> Default for Courier<P> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

type Receipt = oneshot::Sender<Vec<ErrorCode>>;

/// The way to one broker.
struct Road<P> {
    to: BrokerId,
    waiting: RefCell<Vec<(P, Receipt)>>,
    lanes: Cell<usize>,
    idle_lanes: Cell<usize>,
    called: Notify,
}

impl<P: Parcel> Courier<P> {
    /// Starts at once, and tries once. Gives an error code for each partition, or none at all.
    pub fn send(
        &self,
        shard: &Rc<Shard>,
        to: BrokerId,
        parcel: P,
    ) -> impl Future<Output = Vec<ErrorCode>> + use<P> {
        let mut roads = self.0.borrow_mut();
        let road = roads.entry(to).or_insert_with(|| {
            let (waiting, lanes, idle_lanes, called) = Default::default();
            Rc::new(Road { to, waiting, lanes, idle_lanes, called })
        });
        let (receipt, codes) = oneshot::channel();
        road.waiting.borrow_mut().push((parcel, receipt));
        if road.waiting.borrow().len() == 1 {
            road.call_lane(shard);
        }
        async { codes.await.unwrap_or_default() }
    }
}

impl<P: Parcel> Road<P> {
    /// If all lanes are busy, the first to finish takes what waits.
    fn call_lane(self: &Rc<Self>, shard: &Rc<Shard>) {
        if self.idle_lanes.get() > 0 {
            self.called.notify_one();
        } else if self.lanes.get() < MAX_LANES {
            self.lanes.update(|lanes| lanes + 1);
            let (road, shard) = (self.clone(), shard.clone());
            engine::spawn(async move {
                if let Err(error) = road.run_lane(&shard).await {
                    tracing::debug!("cannot ask broker {} about transactions: {error}", road.to);
                    road.waiting.take();
                }
                road.lanes.update(|lanes| lanes - 1);
                if !road.waiting.borrow().is_empty() {
                    road.call_lane(&shard);
                }
            });
        }
    }

    async fn run_lane(self: &Rc<Self>, shard: &Rc<Shard>) -> io::Result<()> {
        let socket = self.watching(shard, dial(shard, self.to)).await?;
        // A marker that was given up on must not arrive once the network has healed.
        rustix::net::sockopt::set_socket_linger(&socket, Some(Duration::ZERO))?;
        let mut line = Line::new(&socket, RESPONSE_BYTES);
        while self.has_work(&socket).await {
            let (parcels, receipts) = self.take_parcels(shard);
            let response = self.watching(shard, line.call(P::VERSION, &P::pack(parcels))).await?;
            for (receipt, topics) in receipts.into_iter().zip(P::unpack(response)) {
                let partitions = topics.into_iter().flat_map(|topic| topic.partitions);
                _ = receipt.send(partitions.map(|partition| partition.error_code).collect());
            }
        }
        Ok(())
    }

    /// Leaves out those that nobody waits for any more.
    fn take_parcels(self: &Rc<Self>, shard: &Rc<Shard>) -> (Vec<P>, Vec<Receipt>) {
        let mut taken = self.waiting.take();
        if taken.len() > MAX_PARCELS {
            self.waiting.replace(taken.split_off(MAX_PARCELS));
            self.call_lane(shard);
        }
        taken.into_iter().filter(|(_, receipt)| !receipt.is_closed()).unzip()
    }

    /// False once the connection has been idle for long, or the other broker has closed it.
    async fn has_work(&self, socket: &Socket) -> bool {
        let work = async {
            while self.waiting.borrow().is_empty() {
                self.called.notified().await;
            }
        };
        self.idle_lanes.update(|idle| idle + 1);
        let has_work = tokio::select! {
            biased;
            _ = socket.has_more() => false,
            () = work => true,
            () = engine::sleep(MAX_IDLE) => false,
        };
        self.idle_lanes.update(|idle| idle - 1);
        has_work
    }

    /// Gives up on `work` when the broker is fenced, or takes far longer than it may.
    async fn watching<T>(
        &self,
        shard: &Shard,
        work: impl Future<Output = io::Result<T>>,
    ) -> io::Result<T> {
        let lost = async {
            let deadline = Instant::now() + 2 * COMMIT_TIMEOUT;
            loop {
                engine::sleep(WATCH_INTERVAL).await;
                if Instant::now() > deadline || !shard.catalog().image.is_active(self.to) {
                    return io::ErrorKind::TimedOut.into();
                }
            }
        };
        tokio::select! {
            biased;
            outcome = work => outcome,
            error = lost => Err(error),
        }
    }
}
