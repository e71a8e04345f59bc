//! A shard's tasks, which run in the order in which they became ready.
//!
//! Every task waits or gives way after a bounded amount of work, and long work runs on lanes. So one
//! queue is enough.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::future::poll_fn;
use std::task::Poll;

use async_task::Runnable;

use super::bell::Bell;

thread_local! {
    static READY: RefCell<VecDeque<Runnable>> = const { RefCell::new(VecDeque::new()) };
}

/// Starts a task on this shard, behind those that are ready now. Any thread may wake it.
pub fn spawn(work: impl Future<Output = ()> + 'static) {
    let bell = Bell::current();
    let schedule = move |task| if bell.is_current() { enqueue(task) } else { bell.ring(task) };
    // Each future around it would hold another copy.
    let (task, handle) = async_task::spawn_local(Box::pin(work), schedule);
    handle.detach();
    enqueue(task);
}

pub(super) fn enqueue(task: Runnable) {
    READY.with_borrow_mut(|ready| ready.push_back(task));
}

pub(super) fn is_idle() -> bool {
    READY.with_borrow(VecDeque::is_empty)
}

/// Runs the tasks that are ready now. Those that they wake wait for the next round.
pub(super) fn run_round() {
    for _ in 0..READY.with_borrow(VecDeque::len) {
        READY.with_borrow_mut(VecDeque::pop_front).expect("only this takes tasks").run();
    }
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
