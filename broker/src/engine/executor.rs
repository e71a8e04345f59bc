//! All that the broker uses of glommio.
//!
//! Every task on a shard waits or gives way after a bounded amount of work, and long work runs on
//! lanes. So one task queue is enough, and it drains long before the preempt timer fires.

use std::cell::RefCell;
use std::io;
use std::os::fd::AsRawFd;
use std::task::{Context, Poll};
use std::time::Duration;

use glommio::io::{PollState, PollableFd};
use glommio::{LocalExecutorBuilder, Placement};

use crate::settings::Settings;

/// The least that glommio registers. Only its own file types use it, and it counts as `memlock`.
const IO_MEMORY_BYTES: usize = 64 << 10;

/// Runs `main` on a new thread that is pinned to `core`. If the executor cannot be made, calls
/// `failed` instead.
pub fn start_thread(
    name: String,
    core: usize,
    settings: &Settings,
    failed: impl FnOnce(io::Error) + Send + 'static,
    main: impl AsyncFnOnce() + Send + 'static,
) -> io::Result<()> {
    let (depth, spin) = (settings.io_ring_depth as usize, settings.io_spin);
    let run = move || {
        let builder = LocalExecutorBuilder::new(Placement::Fixed(core));
        match builder.io_memory(IO_MEMORY_BYTES).ring_depth(depth).spin_before_park(spin).make() {
            Ok(executor) => executor.run(async {
                spawn(super::timers::drive());
                main().await;
            }),
            Err(error) => failed(error.into()),
        }
    };
    std::thread::Builder::new().name(name).spawn(run).map(drop)
}

/// Starts a task on this shard, behind those that are ready now.
pub fn spawn(task: impl Future<Output = ()> + 'static) {
    // glommio runs a new task at once, ahead of the others.
    let queued = async {
        yield_now().await;
        task.await;
    };
    glommio::spawn_local(queued).detach();
}

/// Lets the tasks that are ready now run first.
pub async fn yield_now() {
    let mut yielded = false;
    std::future::poll_fn(|cx| {
        if std::mem::replace(&mut yielded, true) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

pub(super) async fn alarm(after: Duration) {
    glommio::timer::sleep(after).await;
}

/// A descriptor whose readiness can be awaited. A wait that is dropped is taken up by the next.
pub(super) struct Watched<T: AsRawFd> {
    fd: PollableFd<T>,
    reading: RefCell<PollState>,
}

impl<T: AsRawFd> Watched<T> {
    pub(super) fn new(inner: T) -> io::Result<Self> {
        Ok(Self { fd: PollableFd::new(inner)?, reading: RefCell::default() })
    }

    pub(super) fn get(&self) -> &T {
        self.fd.get_ref()
    }

    pub(super) fn poll_readable(&self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.fd.poll_readable(cx, &mut self.reading.borrow_mut()).map_err(Into::into)
    }

    pub(super) async fn writable(&self) -> io::Result<()> {
        Ok(self.fd.writable().await?)
    }
}
