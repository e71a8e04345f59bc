//! Messages between threads.
//!
//! A shard gathers what it has for each other shard during a turn, and sends that as one batch:
//! waking another core costs far more than any number of messages. A mailbox never refuses, so a
//! reply never waits behind requests. It is bounded at the source instead: each message belongs to
//! a request that a connection was allowed to start.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use spliceway_protocol::ErrorCode;
use tokio::sync::{mpsc, oneshot};

use super::{Ack, AppendResult, Shard, ShardId};
use crate::catalog::{PartitionKey, Route};
use crate::engine;
use crate::partition::{Partition, Queued};

type Task = Box<dyn FnOnce(&Rc<Shard>) + Send>;

/// For a partition, unless it is known already that there is none to ask.
type Question<Q> = Result<(Route, Q), ErrorCode>;

/// The data path's two messages need no allocation. Everything else is a closure.
pub enum Message {
    Append { key: PartitionKey, queued: Queued },
    Appended { ack: Ack, result: AppendResult },
    Run(Task),
}

/// The sending end of a shard's queue. Messages arrive in the order in which they were sent.
pub struct Mailbox(mpsc::UnboundedSender<Vec<Message>>);

pub struct Deliveries(mpsc::UnboundedReceiver<Vec<Message>>);

impl Mailbox {
    pub fn new() -> (Self, Deliveries) {
        let (sender, receiver) = mpsc::unbounded_channel();
        (Self(sender), Deliveries(receiver))
    }

    fn send(&self, batch: Vec<Message>) {
        let _stopping = self.0.send(batch);
    }

    pub fn tell(&self, task: impl FnOnce(&Rc<Shard>) + Send + 'static) {
        self.send(vec![Message::Run(Box::new(task))]);
    }

    /// Starts `task` on the shard at once, and returns a future of its result.
    pub fn call<T, F>(&self, task: F) -> impl Future<Output = T> + use<T, F>
    where
        T: Send + 'static,
        F: AsyncFnOnce(Rc<Shard>) -> T + Send + 'static,
    {
        let (reply, result) = oneshot::channel();
        self.tell(|shard| {
            let shard = shard.clone();
            engine::spawn(async move { drop(reply.send(task(shard).await)) });
        });
        async { result.await.expect("shards live as long as the process") }
    }
}

/// What this shard has for the others.
pub(super) struct Outbox {
    batches: RefCell<Vec<Vec<Message>>>,
    scheduled: Cell<bool>,
}

impl Outbox {
    pub(super) fn new(shards: usize) -> Self {
        Self {
            batches: RefCell::new((0..shards).map(|_| Vec::new()).collect()),
            scheduled: Cell::new(false),
        }
    }
}

impl Shard {
    /// Delivers to this shard at once, and to another at the end of the turn.
    #[inline]
    pub fn post(self: &Rc<Self>, to: ShardId, message: Message) {
        if to == self.id {
            return self.deliver(message);
        }
        self.outbox.batches.borrow_mut()[to.0].push(message);
        if !self.outbox.scheduled.replace(true) {
            let shard = self.clone();
            engine::spawn(async move { shard.send_outbox() });
        }
    }

    /// The same for a task, which on this shard needs no allocation.
    #[inline]
    pub fn run_on(self: &Rc<Self>, to: ShardId, task: impl FnOnce(&Rc<Shard>) + Send + 'static) {
        if to == self.id { task(self) } else { self.post(to, Message::Run(Box::new(task))) }
    }

    /// Gives a batch to a partition of this shard, if it is still here.
    #[inline]
    pub fn append(self: &Rc<Self>, key: PartitionKey, queued: Queued) {
        match self.partition(key) {
            Ok(partition) => partition.append(queued),
            Err(code) => {
                self.refusals.note(key, queued.sequence());
                self.acknowledge(queued.ack, Err(code.into()));
            }
        }
    }

    fn send_outbox(&self) {
        self.outbox.scheduled.set(false);
        for (batch, mailbox) in
            self.outbox.batches.borrow_mut().iter_mut().zip(&self.node.mailboxes)
        {
            if !batch.is_empty() {
                let next = Vec::with_capacity(batch.len().min(256));
                mailbox.send(std::mem::replace(batch, next));
            }
        }
    }

    pub(super) async fn receive_mail(self: &Rc<Self>, Deliveries(mut deliveries): Deliveries) {
        let mut batches = Vec::new();
        while deliveries.recv_many(&mut batches, usize::MAX).await > 0 {
            batches.drain(..).flatten().for_each(|message| self.deliver(message));
            engine::yield_now().await;
        }
    }

    #[inline]
    fn deliver(self: &Rc<Self>, message: Message) {
        match message {
            Message::Append { key, queued } => self.append(key, queued),
            Message::Appended { ack, result } => self.produces.complete(ack, result),
            Message::Run(task) => task(self),
        }
    }

    /// Puts each question to the partition that it is for, with one message to each shard, and
    /// returns the answers in order. Each shard answers in order, with its own clone of `answer`.
    pub async fn ask_owners<Q, A, F>(
        self: &Rc<Self>,
        questions: impl IntoIterator<Item = Question<Q>>,
        answer: F,
    ) -> Vec<Result<A, ErrorCode>>
    where
        Q: Send + 'static,
        A: Send + 'static,
        F: AsyncFnMut(Rc<Partition>, Q) -> Result<A, ErrorCode> + Clone + Send + 'static,
    {
        let questions: Vec<_> = questions.into_iter().collect();
        if questions.iter().flatten().all(|(route, _)| route.shard == self.id) {
            return self.answer(questions, answer).await;
        }
        let mut by_shard: Vec<Vec<_>> = self.node.shards().map(|_| Vec::new()).collect();
        let owners = questions.into_iter().map(|question| {
            let owner = question.as_ref().map_err(|code| *code)?.0.shard;
            by_shard[owner.0].push(question);
            Ok(owner)
        });
        let owners: Vec<Result<_, ErrorCode>> = owners.collect();

        let local = std::mem::take(&mut by_shard[self.id.0]);
        let asked = self.node.shards().zip(by_shard).filter(|(_, questions)| !questions.is_empty());
        let replies: Vec<_> = asked
            .map(|(owner, questions)| (owner, self.ask(owner, questions, answer.clone())))
            .collect();
        let mut answers: Vec<_> = self.node.shards().map(|_| Vec::new().into_iter()).collect();
        answers[self.id.0] = self.answer(local, answer).await.into_iter();
        for (owner, reply) in replies {
            answers[owner.0] = reply.await.expect("shards live as long as the process").into_iter();
        }
        let next_from = |owner: Result<ShardId, _>| {
            answers[owner?.0].next().expect("every question is answered")
        };
        owners.into_iter().map(next_from).collect()
    }

    fn ask<Q: Send + 'static, A: Send + 'static>(
        self: &Rc<Self>,
        owner: ShardId,
        questions: Vec<Question<Q>>,
        answer: impl AsyncFnMut(Rc<Partition>, Q) -> Result<A, ErrorCode> + Send + 'static,
    ) -> oneshot::Receiver<Vec<Result<A, ErrorCode>>> {
        let (asker, (reply, answers)) = (self.id, oneshot::channel());
        let task = move |owner: &Rc<Shard>| {
            let owner = owner.clone();
            engine::spawn(async move {
                let answers = owner.answer(questions, answer).await;
                owner.run_on(asker, |_| drop(reply.send(answers)));
            });
        };
        self.run_on(owner, task);
        answers
    }

    async fn answer<Q, A>(
        &self,
        questions: Vec<Question<Q>>,
        mut answer: impl AsyncFnMut(Rc<Partition>, Q) -> Result<A, ErrorCode>,
    ) -> Vec<Result<A, ErrorCode>> {
        let mut answers = Vec::with_capacity(questions.len());
        for question in questions {
            let asked = question.and_then(|(route, it)| Ok((self.partition(route.key)?, it)));
            answers.push(match asked {
                Ok((partition, question)) => match partition.arrival().await {
                    Ok(()) => answer(partition, question).await,
                    Err(code) => Err(code),
                },
                Err(code) => Err(code),
            });
        }
        answers
    }
}
