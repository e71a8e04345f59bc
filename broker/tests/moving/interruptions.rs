//! What becomes of `spliceway cluster` when it, its broker or its move is cut short.

use rustix::process::Signal;
use serde_json::json;
use spliceway_protocol::messages::{ConfigOperation, ResourceType};

use crate::harness::{Process, assert_shows, eventually, moves, requests};
use crate::site::{Contents, FOLLOWER_RATE, HELD_KIB, LEADER_RATE, Site};

/// Broker 4 has three partitions, and the racks leave only broker 2 to take them.
fn prepare() -> (Site, Contents) {
    let site = Site::in_racks(&["b", "a", "b", "a"]);
    let mut orders = site.topic("orders", &[&[4, 3][..]; 3], &[]);
    site.fill(&mut orders, HELD_KIB);
    (site, orders)
}

fn start_slow_drain(site: &Site) -> Process {
    let command = site.cluster_process("drain 4 --throttle 1kB --max-moves 2");
    eventually("two moves run", || site.status()["moving"][1].is_object());
    command
}

#[test]
fn a_killed_run_leaves_its_moves_throttled_and_the_next_one_finishes() {
    let (site, orders) = prepare();
    let mut first = start_slow_drain(&site);
    eventually("a pipe hears of the progress", || first.stdout().contains("copied, 2 moving"));
    first.signal(Signal::KILL);
    first.wait("the first run");
    assert!(site.status()["moving"][2].is_null());
    assert!(site.throttles().contains(&format!("4 {LEADER_RATE}=1000")));

    let output = site.cluster_command("drain 4 --throttle 1GiB").unwrap();
    assert_shows(&output, &["(under way)", "[3/3]", "Restored the earlier throttle settings."]);
    site.check(&orders);
    site.await_throttles(&[]);
}

#[test]
fn a_run_outlives_the_broker_that_it_talks_to_and_copies_to() {
    let mut site = Site::start(4);
    let mut orders = site.topic("orders", &[&[4, 3][..]; 2], &[]);
    site.fill(&mut orders, HELD_KIB);
    let mut run = start_slow_drain(&site);
    site.kill(1);
    let lift = || {
        let edits = [LEADER_RATE, FOLLOWER_RATE].map(|key| (key, ConfigOperation::DELETE, None));
        for id in [2, 3, 4] {
            let request = requests::edit_configs(ResourceType::BROKER, &id.to_string(), &edits);
            let is_done = || !site.connect(id).ask(&request).responses[0].error_code.is_error();
            eventually("the throttle is lifted", is_done);
        }
    };
    lift();
    eventually("a second plan is throttled", || run.stdout().matches("Throttled to").count() == 2);
    lift();
    assert!(run.wait("the run").success(), "{}", run.stderr());
    assert_shows(&run.stdout(), &["because broker 1 is down", "Planning again"]);
    assert_eq!(site.loads().iter().map(|load| load.0).collect::<Vec<_>>(), [0, 2, 2, 0]);
    site.check(&orders);
    site.restart(&[1]);
    site.await_throttles(&[]);
}

#[test]
fn a_move_that_someone_cancels_ends_the_run_and_is_not_forced() {
    let (site, orders) = prepare();
    let mut run = start_slow_drain(&site);
    site.connect(1).ask(&moves::reassign("orders", &[(0, None), (1, None)]));
    assert_eq!(run.wait("the run").code(), Some(1));
    assert_shows(&run.stderr(), &["someone else has cancelled or changed the move of orders-0"]);
    assert_eq!(site.status()["moving"], json!([]));
    site.check(&orders);
}
