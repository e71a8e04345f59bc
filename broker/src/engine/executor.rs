//! All that the broker uses of glommio: a pinned thread and its queue of tasks.
//!
//! Every task on a shard waits or gives way after a bounded amount of work, and long work runs on
//! lanes. So one task queue is enough.

use std::future::poll_fn;
use std::io;
use std::task::Poll;
use std::time::Duration;

use glommio::{LocalExecutorBuilder, Placement};

use super::wakeups;

/// The least that glommio registers. Only its own file types use it, and it counts as `memlock`.
const IO_MEMORY_BYTES: usize = 64 << 10;

/// If its preempt timer fires at the wrong moment, glommio sleeps with tasks in its queue, and waits
/// for events that only our reactor would get.
const NEVER: Duration = Duration::from_secs(100 * 365 * 24 * 60 * 60);

/// Runs `main` on a new thread that is pinned to `core`. If the executor cannot be made, calls
/// `failed` instead. `main` must make a [`Ring`](super::Ring) before it waits for anything.
pub fn start_thread(
    name: String,
    core: usize,
    failed: impl FnOnce(io::Error) + Send + 'static,
    main: impl AsyncFnOnce() + Send + 'static,
) -> io::Result<()> {
    let bell = wakeups::Bell::new()?;
    let run = move || {
        bell.install();
        let builder = LocalExecutorBuilder::new(Placement::Fixed(core));
        match builder.io_memory(IO_MEMORY_BYTES).preempt_timer(NEVER).make() {
            Ok(executor) => executor.run(wakeups::tracked(main())),
            Err(error) => failed(error.into()),
        }
    };
    std::thread::Builder::new().name(name).spawn(run).map(drop)
}

/// Starts a task on this shard, behind those that are ready now.
pub fn spawn(task: impl Future<Output = ()> + 'static) {
    // Each future around it would hold another copy.
    let task = Box::pin(task);
    let queued = async {
        // glommio runs a new task at once, ahead of the others.
        yield_now().await;
        task.await;
    };
    glommio::spawn_local(wakeups::tracked(queued)).detach();
}

/// Calls `turn` after each round of the other tasks, forever.
pub(super) fn after_each_round(mut turn: impl FnMut() + 'static) {
    let turns = async move {
        loop {
            yield_now().await;
            turn();
        }
    };
    glommio::spawn_local(turns).detach();
}

/// Lets the tasks that are ready now run first, and the reactor with them.
pub async fn yield_now() {
    let mut yielded = false;
    poll_fn(|cx| {
        if std::mem::replace(&mut yielded, true) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}
