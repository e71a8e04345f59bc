//! A change of the ACLs holds at once for what a client has already begun.

use std::collections::BTreeSet;

use spliceway_protocol::messages::*;
use spliceway_protocol::wire::Records;
use spliceway_protocol::{ErrorCode, Uuid};

use crate::harness::group_requests::Sender;
use crate::harness::records::batch;
use crate::harness::{Broker, Connection, Group, SHARD_COUNTS, Topic, eventually, requests};
use crate::requests::{add_acls, remove_acls};
use crate::site::Site;

const DENIED: ErrorCode = ErrorCode::TOPIC_AUTHORIZATION_FAILED;

/// Everything is allowed until an ACL says otherwise.
fn lenient_broker(shards: usize) -> Broker {
    let builder = Broker::builder().shards(shards).set("authorizer.class.name", "standard");
    let builder = builder.set("offsets.topic.num.partitions", 1);
    builder.set("allow.everyone.if.no.acl.found", true).start()
}

fn only_partition(mut response: FetchResponse) -> (ErrorCode, bool) {
    let partition = response.topics.remove(0).partitions.remove(0);
    (partition.error_code, partition.records.is_some_and(|it| it != Records::EMPTY))
}

#[test]
fn a_producer_and_a_fetch_session_lose_and_regain_their_rights() {
    for shards in SHARD_COUNTS {
        let broker = lenient_broker(shards);
        let (mut admin, mut client) = (broker.connect(), broker.connect());
        let topic = admin.create_topic("orders", 1, &[]);
        client.produce(&topic, 0, &batch(["a"]));
        let opening = FetchRequest { session_epoch: 0, ..requests::fetch(&topic, &[(0, 0)]) };
        let session_id = client.ask(&opening).session_id;
        let next = |session_epoch| FetchRequest { session_id, session_epoch, ..Default::default() };
        assert_eq!(only_partition(client.ask(&next(1))), (ErrorCode::NONE, true));

        add_acls(&mut admin, ["DENY User:* * ALL TOPIC PREFIXED ord"]);
        assert_eq!(only_partition(client.ask(&next(2))), (DENIED, false));
        assert_eq!(client.try_produce(&topic, 0, &batch(["b"])), Err(DENIED));
        assert_eq!(client.try_produce(&topic, 0, &batch(["b"])), Err(DENIED));
        let denial = "denied WRITE on topic \"orders\" to User:ANONYMOUS from 127.0.0.1";
        eventually("the denial is logged once", || broker.log().matches(denial).count() == 1);

        remove_acls(&mut admin, "DENY - - ANY TOPIC MATCH orders");
        assert_eq!(only_partition(client.ask(&next(3))), (ErrorCode::NONE, true));
        assert_eq!(client.produce(&topic, 0, &batch(["c"])), 1);
    }
}

#[test]
fn a_long_poll_gets_nothing_that_is_written_after_it_lost_its_right() {
    let broker = lenient_broker(2);
    let (mut admin, mut reader) = (broker.connect(), broker.connect());
    let topic = admin.create_topic("orders", 1, &[]);
    let poll =
        FetchRequest { max_wait_ms: 600_000, min_bytes: 1, ..requests::fetch(&topic, &[(0, 0)]) };
    let waiting = reader.send(18, &poll).unwrap();
    add_acls(&mut admin, ["ALLOW User:* * WRITE TOPIC LITERAL orders"]);
    admin.produce(&topic, 0, &batch(["secret"]));
    assert_eq!(only_partition(reader.receive(waiting).unwrap()), (DENIED, false));
}

#[test]
fn a_client_that_only_commits_loses_and_regains_its_right() {
    let broker = lenient_broker(2);
    let (mut admin, mut client) = (broker.connect(), broker.connect());
    let (topic, group) =
        (admin.create_topic("orders", 1, &[]), Group::new("g", [broker.address()]));
    group.commit(&group.outsider(), &topic, &[0]);
    let mut commit = |offset| {
        let request = group.outsider().commit(&topic, &[(0, offset)]);
        client.ask(&request).topics[0].partitions[0].error_code
    };
    assert_eq!([1, 2].map(&mut commit), [ErrorCode::NONE; 2]);

    add_acls(&mut admin, ["DENY User:* * READ GROUP LITERAL g"]);
    assert_eq!([3, 4, 5].map(&mut commit), [ErrorCode::GROUP_AUTHORIZATION_FAILED; 3]);
    let denial = "denied READ on group \"g\" to User:ANONYMOUS";
    eventually("the denial is logged once", || broker.log().matches(denial).count() == 1);

    remove_acls(&mut admin, "ANY - - ANY ANY ANY -");
    assert_eq!(group.offsets(), [2]);
    assert_eq!(commit(6), ErrorCode::NONE);
}

/// A member of the consumer protocol that gives up and takes whatever it is told to.
struct Member {
    sender: Sender,
    owned: Vec<TopicIdPartitions>,
    /// Every topic that it has ever been given.
    seen: BTreeSet<Uuid>,
}

impl Member {
    fn new(group: &Group, id: &str) -> Self {
        group.coordinator();
        let sender = group.outsider().called(id).in_generation(0);
        Self { sender, owned: Vec::new(), seen: BTreeSet::new() }
    }

    fn beat(&mut self, connection: &mut Connection) {
        let request = ConsumerGroupHeartbeatRequest {
            member_epoch: self.sender.generation,
            subscribed_topic_regex: Some("logs.*".into()),
            topic_partitions: Some(self.owned.clone()),
            ..self.sender.first_beat(&[])
        };
        let response = connection.ask(&request);
        if response.error_code == ErrorCode::NONE {
            self.sender.generation = response.member_epoch;
            self.owned = response.assignment.expect("a full heartbeat gets one").topic_partitions;
            self.seen.extend(self.owned.iter().map(|it| it.topic_id));
        }
    }

    fn await_topics(&mut self, mut connection: Connection, topics: &[&Topic]) {
        let expected = BTreeSet::from_iter(topics.iter().map(|topic| topic.id));
        eventually(&format!("the member has {topics:?}"), || {
            self.beat(&mut connection);
            expected == self.owned.iter().map(|it| it.topic_id).collect()
        });
    }
}

#[test]
fn a_regular_expression_matches_only_topics_that_may_be_described() {
    let mut broker = lenient_broker(2);
    let mut admin = broker.connect();
    let [web, secret] = ["logs.web", "logs.secret"].map(|name| admin.create_topic(name, 1, &[]));
    add_acls(&mut admin, ["DENY User:* * DESCRIBE TOPIC LITERAL logs.secret"]);
    let mut member = Member::new(&Group::new("readers", [broker.address()]), "m");
    member.await_topics(broker.connect(), &[&web]);

    // The coordinator then knows the member, but not who it is.
    broker.terminate();
    broker.restart();
    let mut admin = broker.connect();
    let app = admin.create_topic("logs.app", 1, &[]);
    member.await_topics(broker.connect(), &[&web, &app]);
    assert!(!member.seen.contains(&secret.id));

    remove_acls(&mut admin, "ANY - - ANY ANY ANY -");
    add_acls(&mut admin, ["DENY User:* * ALL TOPIC LITERAL logs.web"]);
    member.await_topics(broker.connect(), &[&secret, &app]);
}

#[test]
fn members_that_share_an_expression_get_only_what_all_of_them_may_describe() {
    let (_broker, site) = Site::spliceway();
    let [web, secret] = ["logs.web", "logs.secret"].map(|it| site.admin().create_topic(it, 1, &[]));
    site.add_users(["guest"]);
    let rights = ["GROUP LITERAL readers", "TOPIC LITERAL logs.web"];
    add_acls(&mut site.admin(), rights.map(|it| format!("ALLOW User:guest * READ {it}")));
    let group = Group::new("readers", [site.trusted]);
    let [mut admin, mut guest] = ["admin", "guest"].map(|id| Member::new(&group, id));
    admin.await_topics(site.admin(), &[&web, &secret]);

    let mut as_guest = site.log_in("guest");
    guest.beat(&mut as_guest);
    admin.await_topics(site.admin(), &[&web]);
    guest.beat(&mut as_guest);
    assert!(!guest.seen.contains(&secret.id));

    as_guest.ask(&guest.sender.in_generation(-1).beat());
    admin.await_topics(site.admin(), &[&web, &secret]);
}

#[test]
fn without_an_authoriser_the_apis_of_acls_say_so() {
    let broker = Broker::builder().set("authorizer.class.name", "").start();
    let (mut admin, disabled) = (broker.connect(), ErrorCode::SECURITY_DISABLED);
    assert_eq!(admin.ask(&AclFilter::default()).error_code, disabled);
    let create = crate::requests::create_acls(["DENY User:* * ALL TOPIC LITERAL *"]);
    assert_eq!(admin.ask(&create).results[0].error_code, disabled);
    let delete = DeleteAclsRequest { filters: vec![AclFilter::default()] };
    assert_eq!(admin.ask(&delete).filter_results[0].error_code, disabled);
}
