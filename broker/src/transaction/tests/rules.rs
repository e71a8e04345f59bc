//! What the comparison with a running Kafka cannot reach: waits, failovers, limits and long times.

use spliceway_protocol::{ErrorCode, Producer};

use super::{CHECK_INTERVAL, EXPIRATION, Stage, TIMEOUT, topics};
use crate::coordinator::{Machine, Ticket};
use crate::transaction::coordinator::{MAX_TRANSACTION_BYTES, PATIENCE};
use crate::transaction::{Ending, Request};

const ID: &str = "till";
const LAST_EPOCH: i16 = i16::MAX - 1;

type Answer = Option<Result<Producer, ErrorCode>>;

fn init(was: Option<Producer>) -> Request {
    Request::Init { timeout_ms: TIMEOUT.as_millis() as i32, was }
}

fn add(producer: Producer, partition: i32) -> Request {
    Request::Add { producer, topics: topics([partition]) }
}

fn end(producer: Producer, commit: bool) -> Request {
    Request::End { producer, commit, raises_epoch: true }
}

impl Stage {
    /// `None` if the request waits.
    fn ask_as(&mut self, id: &str, request: Request) -> Answer {
        let new_id = self.new_id();
        self.coordinator.handle(self.now, id, Ticket(0), request, Some(new_id));
        self.answer()
    }

    fn ask(&mut self, request: Request) -> Answer {
        self.ask_as(ID, request)
    }

    fn get(&mut self, request: Request) -> Producer {
        self.ask(request).unwrap().unwrap()
    }

    fn answer(&mut self) -> Answer {
        self.coordinator.take_replies().pop().map(|(.., reply)| reply.map(Option::unwrap))
    }

    fn write_markers(&mut self) -> Ending {
        let [(_, errand)] = std::mem::take(&mut self.coordinator.errands).try_into().unwrap();
        self.coordinator.complete(self.now, &errand.id);
        errand.ending
    }

    fn fail_over(&mut self) {
        self.coordinator.take_batches().iter().for_each(|(batch, _)| self.append(batch));
        self.reload();
    }

    fn state(&self) -> Result<String, ErrorCode> {
        self.coordinator.describe(ID).map(|described| described.transaction_state)
    }
}

#[test]
fn the_next_transaction_waits_for_the_markers_but_not_for_ever() {
    let mut stage = Stage::new(usize::MAX);
    let first = stage.get(init(None));
    stage.get(add(first, 0));
    let second = stage.get(end(first, true));
    assert_eq!(stage.ask(add(second, 1)), None);
    stage.advance(PATIENCE);
    assert_eq!(stage.answer(), Some(Err(ErrorCode::CONCURRENT_TRANSACTIONS)));
    assert_eq!(stage.ask(add(second, 1)), None);
    stage.write_markers();
    assert_eq!(stage.answer(), Some(Ok(second)));
    assert_eq!(stage.coordinator.describe(ID).unwrap().topics, topics([1]));
}

#[test]
fn the_next_coordinator_finishes_a_prepared_transaction_in_its_own_epoch() {
    let mut stage = Stage::new(usize::MAX);
    let first = stage.get(init(None));
    stage.get(add(first, 0));
    let second = stage.get(end(first, true));
    stage.fail_over();
    let Ending { producer, marker, raises_epoch } = stage.write_markers();
    assert_eq!(
        (producer, marker.committed, marker.coordinator_epoch, raises_epoch),
        (second, true, 1, true)
    );
    assert_eq!(stage.ask(end(first, true)), Some(Ok(second)));
    assert_eq!(stage.ask(end(first, false)), Some(Err(ErrorCode::INVALID_TXN_STATE)));
}

#[test]
fn a_failover_does_not_restart_the_timeout_and_the_producer_can_go_on() {
    let mut stage = Stage::new(usize::MAX);
    let first = stage.get(init(None));
    stage.get(add(first, 0));
    stage.advance(TIMEOUT);
    stage.fail_over();
    stage.advance(CHECK_INTERVAL);
    assert!(!stage.write_markers().marker.committed);
    stage.fail_over();
    assert_eq!(stage.ask(add(first, 1)), Some(Err(ErrorCode::PRODUCER_FENCED)));
    assert_eq!(stage.get(init(Some(first))), Producer { epoch: 1, ..first });
}

#[test]
fn a_fenced_producer_cannot_abort_its_successors_transaction() {
    let mut stage = Stage::new(usize::MAX);
    let (zombie, successor) = (stage.get(init(None)), stage.get(init(None)));
    stage.get(add(successor, 0));
    assert_eq!(stage.ask(init(Some(zombie))), Some(Err(ErrorCode::PRODUCER_FENCED)));
    assert_eq!(stage.state().unwrap(), "Ongoing");
}

#[test]
fn a_producer_that_runs_out_of_epochs_gets_a_new_id() {
    let mut stage = Stage::new(usize::MAX);
    let last = stage.start_at(ID, LAST_EPOCH);
    stage.get(add(last, 0));
    let next = stage.get(end(last, true));
    assert!(next.id != last.id && next.epoch == 0);
    stage.fail_over();
    assert_eq!(stage.write_markers().producer, Producer { epoch: i16::MAX, ..last });
    assert_eq!(stage.ask(end(last, true)), Some(Ok(next)));
    assert_eq!(stage.ask(add(next, 0)), Some(Ok(next)));
}

#[test]
fn so_does_one_that_times_out_in_its_last() {
    for recover in [|last| init(Some(last)), |last| end(last, false)] {
        let mut stage = Stage::new(usize::MAX);
        let last = stage.start_at(ID, LAST_EPOCH);
        stage.get(add(last, 0));
        stage.advance(TIMEOUT + CHECK_INTERVAL);
        stage.write_markers();
        let next = stage.get(recover(last));
        assert!(next.id != last.id && next.epoch == 0);
        assert_eq!(stage.ask(recover(last)), Some(Ok(next)));
    }
}

#[test]
fn an_idle_id_is_forgotten_for_good_and_frees_its_memory() {
    let mut stage = Stage::new(1000);
    let producer = stage.get(init(None));
    assert_eq!(stage.ask_as("another", init(None)), Some(Err(ErrorCode::POLICY_VIOLATION)));
    stage.fail_over();
    stage.advance(2 * EXPIRATION);
    assert_eq!(stage.coordinator.next_deadline(), None);
    stage.fail_over();
    assert_eq!(stage.state(), Err(ErrorCode::TRANSACTIONAL_ID_NOT_FOUND));
    assert_eq!(stage.ask(add(producer, 0)), Some(Err(ErrorCode::INVALID_PRODUCER_ID_MAPPING)));
    assert!(stage.ask_as("another", init(None)).unwrap().is_ok());
}

#[test]
fn a_transaction_that_is_too_wide_is_refused_and_can_still_end() {
    let mut stage = Stage::new(usize::MAX);
    let producer = stage.get(init(None));
    stage.get(add(producer, 0));
    let too_many = topics(0..(MAX_TRANSACTION_BYTES / size_of::<i32>()) as i32);
    assert_eq!(
        stage.ask(Request::Add { producer, topics: too_many }),
        Some(Err(ErrorCode::POLICY_VIOLATION))
    );
    stage.get(end(producer, true));
    assert_eq!(stage.coordinator.describe(ID).unwrap().topics, topics([0]));
}

#[test]
fn changes_that_wait_for_the_log_share_one_record() {
    let mut stage = Stage::new(usize::MAX);
    let producer = stage.get(init(None));
    (0..100).for_each(|partition| _ = stage.get(add(producer, partition)));
    stage.fail_over();
    assert_eq!(
        (stage.log.len(), stage.coordinator.describe(ID).unwrap().topics),
        (1, topics(0..100))
    );
}

#[test]
fn a_fenced_producer_does_not_get_its_successors_epoch_by_aborting() {
    let mut stage = Stage::new(usize::MAX);
    let (zombie, successor) = (stage.get(init(None)), stage.get(init(None)));
    stage.get(add(successor, 0));
    stage.get(Request::End { producer: successor, commit: false, raises_epoch: false });
    stage.write_markers();
    assert_eq!(stage.ask(end(zombie, false)), Some(Err(ErrorCode::PRODUCER_FENCED)));
}

#[test]
fn nothing_is_written_while_the_log_has_too_few_replicas() {
    let mut stage = Stage::new(usize::MAX);
    let producer = stage.get(init(None));
    stage.get(add(producer, 0));
    stage.get(end(producer, true));
    stage.fail_over();
    stage.coordinator.set_writable(false);
    assert!(!stage.coordinator.complete(stage.now, ID));
    assert_eq!(stage.ask(init(None)), Some(Err(ErrorCode::COORDINATOR_NOT_AVAILABLE)));
    assert!(!stage.coordinator.has_batches());
}
