//! Byte-rate quotas: which one holds for a client, and how long it must pause to keep to it.

mod meter;
mod precedence;

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::time::{Duration, Instant};

use spliceway_replication::{Flow, Quotas};

use meter::Meter;
pub use meter::Meters;

use crate::security::Principal;

/// One connection's place under the quotas.
#[derive(Default)]
pub struct Throttle {
    /// `None` while the cluster has no quotas.
    client: RefCell<Option<Box<Client>>>,
    pause_until: Cell<Option<Instant>>,
}

/// The meters of one client id, under one version of the quotas.
struct Client {
    quotas: Arc<Quotas>,
    id: Box<[u8]>,
    /// One for each flow.
    meters: [Option<Arc<Meter>>; 2],
    /// Its last request ended in a pause.
    has_queued: bool,
}

impl Throttle {
    /// Finds the meters for a request, if they are not those of the last.
    #[inline]
    pub fn follow<'a>(
        &self,
        quotas: &Arc<Quotas>,
        meters: &Meters,
        caller: impl FnOnce() -> (&'a Principal, &'a [u8]),
    ) {
        let mut client = self.client.borrow_mut();
        if quotas.is_empty() {
            *client = None;
            return;
        }
        let (principal, id) = caller();
        if !client.as_ref().is_some_and(|it| Arc::ptr_eq(&it.quotas, quotas) && *it.id == *id) {
            *client = Some(Box::new(Client::new(quotas, meters, principal, id)));
        }
    }

    /// Counts bytes, and returns the `throttle_time_ms` for which the connection will then pause.
    #[inline]
    pub fn spend(&self, flow: Flow, bytes: usize) -> i32 {
        let mut client = self.client.borrow_mut();
        let Some(client) = client.as_deref_mut() else { return 0 };
        let Some(meter) = &client.meters[flow as usize] else { return 0 };
        let now = Instant::now();
        let millis = meter.spend(now, bytes as u64).as_millis().min(i32::MAX as u128) as i32;
        client.has_queued = millis > 0;
        self.pause_until.set(client.has_queued.then(|| now + Duration::from_millis(millis as u64)));
        millis
    }

    /// The most that a fetch may take, or `None` if it must first pause: a new connection is no
    /// way around a debt. One that has paused is served whatever others owe, so that none starves.
    #[inline]
    pub fn fetch_limit(&self) -> Option<usize> {
        let client = self.client.borrow();
        let Some(client) = client.as_deref() else { return Some(usize::MAX) };
        let Some(meter) = &client.meters[Flow::Consume as usize] else { return Some(usize::MAX) };
        let must_queue = !client.has_queued && meter.spend(Instant::now(), 0).as_millis() > 0;
        (!must_queue).then(|| meter.burst_bytes())
    }

    #[inline]
    pub fn take_pause(&self) -> Option<Instant> {
        self.pause_until.take()
    }
}

impl Client {
    #[cold]
    fn new(quotas: &Arc<Quotas>, meters: &Meters, principal: &Principal, id: &[u8]) -> Self {
        let (_, user) = principal.as_str().split_once(':').unwrap_or_default();
        let client_id = String::from_utf8_lossy(id);
        let meter = |flow| Some(meters.get(&precedence::find(quotas, flow, user, &client_id)?));
        let meters = [Flow::Produce, Flow::Consume].map(meter);
        Self { quotas: quotas.clone(), id: id.into(), meters, has_queued: false }
    }
}
