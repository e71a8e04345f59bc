//! Tellers move money between accounts in transactions, with librdkafka and with franz-go.
//!
//! ```text
//! TELLER ADDRESSES BANK GROUP-PROTOCOL TRANSACTIONAL-ID TRANSACTION-TIMEOUT-MS LIFETIME
//! AUDITOR ADDRESSES BANK    prints the key and value of each committed entry of the ledger
//! ```
//!
//! A teller reads `BANK-orders` in the group `BANK`. For an order `NUMBER PAYER PAYEE AMOUNT` it
//! writes two entries `NUMBER CHANGE` to `BANK-ledger`, with the account as their key, and commits
//! them with its offsets. It aborts every third transaction between the debits and the credits, and
//! reads those orders again. After each it prints `committed` or `aborted`. If LIFETIME is not 0,
//! it sends itself SIGKILL after the debits of the transaction with that number.

use crate::app::App;
use crate::brokers::{Brokers, Isolation};
use crate::feed::Feed;
use crate::harness::Topic;
use crate::harness::languages::{go, python};
use crate::site::Site;
use crate::{assert_same, sorted, work_until};

const ACCOUNTS: usize = 10;

/// Longer than a test waits, so that only a successor can end such a transaction.
const LONG_TIMEOUT_MS: u32 = 600_000;
const SHORT_TIMEOUT_MS: u32 = 5_000;

#[derive(Debug, Clone, Copy)]
enum Library {
    Librdkafka,
    FranzGo,
}

fn order(number: usize) -> String {
    let mut random = fastrand::Rng::with_seed(number as u64);
    let [payer, payee] = [(); 2].map(|()| random.usize(..ACCOUNTS));
    format!("{number} account-{payer} account-{payee} {}", random.u32(1..1000))
}

fn entries_of(orders: &[String]) -> Vec<String> {
    orders.iter().flat_map(|order| debit_and_credit(order)).collect()
}

fn debit_and_credit(order: &str) -> [String; 2] {
    let [number, payer, payee, amount] = order.split(' ').collect::<Vec<_>>()[..] else {
        panic!("{order:?} is not an order")
    };
    [format!("{payer} {number} -{amount}"), format!("{payee} {number} {amount}")]
}

/// By how much the entries change the sum of all accounts.
fn total(entries: &[String]) -> i64 {
    entries.iter().map(|entry| entry.rsplit(' ').next().unwrap().parse::<i64>().unwrap()).sum()
}

struct Bank {
    name: String,
    library: Library,
    protocol: &'static str,
    brokers: Brokers,
    orders: Feed,
    ledger: Topic,
    auditor: App,
    tellers: Vec<App>,
}

impl Bank {
    fn open(brokers: &Brokers, library: Library, protocol: &'static str) -> Self {
        let name = format!("{library:?}-{protocol}");
        let [orders, ledger] =
            ["orders", "ledger"].map(|it| brokers.create_topic(&format!("{name}-{it}"), &[]));
        let auditor = match library {
            Library::Librdkafka => brokers.follow(&ledger),
            Library::FranzGo => App::spawn(
                &format!("{name}-auditor"),
                go("bank").args(["audit", &brokers.bootstrap(), &name]),
            ),
        };
        let (orders, brokers) = (Feed::new(brokers, orders, order), brokers.clone());
        Self { name, library, protocol, brokers, orders, ledger, auditor, tellers: Vec::new() }
    }

    fn teller(&self, name: &str, timeout_ms: u32, lifetime: u32) -> App {
        let mut command = match self.library {
            Library::Librdkafka => python("teller.py"),
            Library::FranzGo => go("bank"),
        };
        let id = format!("{}-{name}", self.name);
        command.args(matches!(self.library, Library::FranzGo).then_some("tell"));
        command.args([&self.brokers.bootstrap(), &self.name, self.protocol, &id]);
        App::spawn(&id, command.args([timeout_ms, lifetime].map(|it| it.to_string())))
    }

    fn hire(&mut self, name: &str) {
        self.tellers.push(self.teller(name, LONG_TIMEOUT_MS, 0));
    }

    fn has_booked(&self, orders: usize) -> bool {
        self.tellers.iter().for_each(App::assert_running);
        self.auditor.has_printed(&entries_of(&self.orders.values[..orders]))
    }

    fn has_busy_tellers(&self) -> bool {
        let did = |teller: &App, outcome: &str| teller.lines().iter().any(|line| line == outcome);
        self.tellers.iter().all(|teller| did(teller, "committed") && did(teller, "aborted"))
    }

    fn check(&self) {
        let (name, orders) = (&self.name, &self.orders);
        work_until(&format!("{name} has booked and committed all orders"), || {
            self.has_booked(orders.values.len())
                && self.brokers.group(name).offsets() == orders.ends()
        });
        let expected = sorted(entries_of(&orders.values));
        let committed = self.brokers.read(&self.ledger, Isolation::Committed);
        for entries in [self.auditor.lines(), committed] {
            assert_eq!(total(&entries), 0, "{name} has made or lost money");
            assert_same(&format!("the ledger of {name}"), &sorted(entries), &expected);
        }
        let all = self.brokers.read(&self.ledger, Isolation::Uncommitted);
        assert!(total(&all) < 0, "the aborted debits of {name} are not in its log");
    }
}

/// Gives all banks orders until `is_done` holds for each, which gets its index too.
#[track_caller]
fn trade_until(banks: &mut [Bank], what: &str, mut is_done: impl FnMut(usize, &Bank) -> bool) {
    for index in 0..banks.len() {
        work_until(&format!("{}: {what}", banks[index].name), || {
            banks.iter_mut().for_each(|bank| bank.orders.write());
            is_done(index, &banks[index])
        });
    }
}

#[track_caller]
fn make_progress(banks: &mut [Bank]) {
    let goal = banks[0].orders.values.len() + 1;
    trade_until(banks, "new orders are booked", |_, bank| bank.has_booked(goal));
}

/// Gives each bank a teller that dies within a transaction.
#[track_caller]
fn lose_a_teller(banks: &mut [Bank], name: &str, timeout_ms: u32, lifetime: u32) {
    let mut tellers: Vec<_> =
        banks.iter().map(|it| it.teller(name, timeout_ms, lifetime)).collect();
    trade_until(banks, &format!("teller {name} has died"), |index, _| tellers[index].is_killed());
}

#[test]
fn transfers_keep_the_total_for_a_reader_of_committed_records() {
    let mut site = Site::start();
    let open = |library| ["classic", "consumer"].map(|it| Bank::open(&site.brokers, library, it));
    let mut banks: Vec<_> =
        [Library::Librdkafka, Library::FranzGo].into_iter().flat_map(open).collect();
    banks.iter_mut().for_each(|bank| bank.hire("steady"));

    lose_a_teller(&mut banks, "abandoned", SHORT_TIMEOUT_MS, 1);
    make_progress(&mut banks);

    lose_a_teller(&mut banks, "replaced", LONG_TIMEOUT_MS, 4);
    site.crash_each_broker(|| {
        assert!(banks.iter().all(|bank| bank.brokers.has_open_transaction(&bank.ledger)));
    });
    banks.iter_mut().for_each(|bank| bank.hire("replaced"));
    trade_until(&mut banks, "all tellers commit and abort", |_, bank| bank.has_busy_tellers());

    site.crash_each_broker(|| make_progress(&mut banks));
    banks.iter().for_each(Bank::check);
}
