use spliceway_protocol::BrokerId;
use spliceway_protocol::messages::{
    AclCreation, AclFilter, AclOperation, AclPermission, AclResourceType, ConfigEdit,
    ConfigOperation, CreatableTopic, IncrementalAlterConfigsResource, ResourceType,
};
use spliceway_replication::Registration;
use tempfile::TempDir;

use super::configs::Unnamed;
use super::topics::Planner;
use super::*;
use crate::settings::{Settings, Sources};

const NODE: BrokerId = BrokerId(1);

struct Fixture {
    controller: Controller,
    applied: watch::Sender<u64>,
    settings: Settings,
    _dir: TempDir,
}

impl Fixture {
    /// A controller whose shards are never behind.
    async fn new() -> Self {
        let dir = TempDir::new().unwrap();
        let quorum = Quorum::open(dir.path().join("metadata"), Some(NODE)).await.unwrap();
        let registration = Registration { id: NODE, ..Registration::default() };
        let start = Record::RegisterBroker { registration, replaces: None, stopped_cleanly: false };
        quorum.propose(vec![start]).await.unwrap();
        let (applied, receiver) = watch::channel(u64::MAX);
        let settings = Sources::default().load().unwrap();
        Self { controller: Controller::new(quorum, receiver), applied, settings, _dir: dir }
    }

    async fn create(&self, topics: &[(&str, i32)], validate_only: bool) -> Vec<ErrorCode> {
        let mut planner = Planner::new(&self.settings, NODE);
        let plan = |image: &Image, &(name, num_partitions): &(&str, i32)| {
            let topic = CreatableTopic { name: name.into(), num_partitions, ..Default::default() };
            planner.create(image, &topic)
        };
        let results = self.controller.change(topics, validate_only, plan).await;
        results.into_iter().map(|result| Refusal::to_wire(result).0).collect()
    }

    async fn edit(&self, operation: ConfigOperation, name: &str, value: &str) -> ErrorCode {
        let resource = IncrementalAlterConfigsResource {
            resource_type: ResourceType::TOPIC,
            resource_name: "t".into(),
            configs: vec![ConfigEdit { name: name.into(), operation, value: Some(value.into()) }],
        };
        let plan = |image: &Image, resource: &_| {
            configs::alter(&self.settings, image, NODE, resource, Unnamed::Keep)
        };
        Refusal::to_wire(self.controller.change(&[resource], false, plan).await.remove(0)).0
    }

    fn image(&self) -> Arc<Image> {
        self.controller.quorum.image()
    }
}

#[tokio::test]
async fn each_topic_of_a_request_succeeds_or_fails_alone() {
    let fixture = Fixture::new().await;
    let topics = [("a.b", 2), ("a_b", 1), ("huge", i32::MAX), ("none", 0), ("c", -1)];
    let expected = [
        ErrorCode::NONE,
        ErrorCode::INVALID_TOPIC_EXCEPTION,
        ErrorCode::POLICY_VIOLATION,
        ErrorCode::INVALID_PARTITIONS,
        ErrorCode::NONE,
    ];
    assert_eq!(fixture.create(&topics, true).await, expected);
    assert_eq!(fixture.image().partition_count(), 0);
    assert_eq!(fixture.create(&topics, false).await, expected);
    assert_eq!(fixture.image().partition_count(), 3);
}

#[tokio::test]
async fn a_reply_waits_for_the_shards() {
    let fixture = Fixture::new().await;
    fixture.applied.send_replace(0);
    let mut images = fixture.controller.quorum.images();
    let mut reply = std::pin::pin!(fixture.create(&[("t", 1)], false));
    let committed_and_released = async {
        images.wait_for(|image| image.topic("t").is_some()).await.unwrap();
        drop(fixture.controller.turn.lock().await);
    };
    tokio::select! {
        biased;
        _ = &mut reply => panic!("the reply came before the shards had the topic"),
        () = committed_and_released => {}
    }
    fixture.applied.send_replace(fixture.image().version());
    assert_eq!(reply.await, [ErrorCode::NONE]);
}

#[tokio::test]
async fn concurrent_edits_of_one_topic_all_take_effect() {
    let fixture = Fixture::new().await;
    fixture.create(&[("t", 1)], false).await;
    let codes = tokio::join!(
        fixture.edit(ConfigOperation::SET, "retention.ms", "5"),
        fixture.edit(ConfigOperation::APPEND, "cleanup.policy", "compact,delete"),
        fixture.edit(ConfigOperation::APPEND, "segment.ms", "5"),
    );
    assert_eq!(codes, (ErrorCode::NONE, ErrorCode::NONE, ErrorCode::INVALID_CONFIG));
    let image = fixture.image();
    let values: Vec<_> = image.topic("t").unwrap().configs.values().collect();
    assert_eq!(values, ["delete,compact", "5"]);
}

#[tokio::test]
async fn producer_ids_stay_unique_across_blocks() {
    let fixture = Fixture::new().await;
    for expected in 0..=i64::from(PRODUCER_ID_BLOCK) {
        let id = fixture.controller.next_producer_id().await;
        assert_eq!(id, Ok(ProducerId(FIRST_PRODUCER_ID + expected)));
    }
    assert_eq!(fixture.image().next_producer_id().0, 2 * i64::from(PRODUCER_ID_BLOCK));
}

fn creation(topic: &str, user: &str) -> AclCreation {
    AclCreation {
        resource_type: AclResourceType::TOPIC,
        resource_name: topic.into(),
        principal: format!("User:{user}"),
        host: "*".into(),
        operation: AclOperation::READ,
        permission_type: AclPermission::ALLOW,
        ..Default::default()
    }
}

/// Adds ACLs until one is refused, and says why.
fn fill(image: &mut Image, acl: impl Fn(usize) -> AclCreation) -> Refusal {
    let mut add = |number| try_out(image, &acls::create(image, &acl(number))?.0);
    (0..).find_map(|number| add(number).err()).unwrap()
}

#[test]
fn metadata_that_has_reached_its_limit_can_only_shrink() {
    let (mut image, long) = (Image::default(), "u".repeat(32_000));
    let refusal = fill(&mut image, |number| creation(&number.to_string(), &long));
    assert!(refusal.code == ErrorCode::POLICY_VIOLATION && refusal.message.contains("192 MiB"));
    assert!((MAX_METADATA_BYTES..MAX_METADATA_BYTES + 33_000).contains(&image.bytes()));

    let filter = AclFilter { resource_name_filter: Some("0".into()), ..Default::default() };
    let (deletion, _) = acls::delete(image.acls(), &filter, &mut <_>::default()).unwrap();
    try_out(&mut image, &deletion).unwrap();
    let (record, ()) = acls::create(&image, &creation("new", "user")).unwrap();
    try_out(&mut image, &record).unwrap();
}

#[test]
fn one_pattern_has_a_limited_number_of_acls() {
    let mut image = Image::default();
    let refusal = fill(&mut image, |number| creation("orders", &format!("{number:06}")));
    assert_eq!((refusal.code, image.acls().count()), (ErrorCode::POLICY_VIOLATION, 100_000));
    assert!(acls::create(&image, &creation("payments", "user")).is_ok());
}
