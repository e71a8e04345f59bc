use std::collections::BTreeMap;
use std::sync::Arc;

use spliceway_protocol::{BrokerId, LeaderEpoch, ProducerId};

use super::image::MAX_REMOVED_TOPICS;
use super::*;
use crate::fixtures::{NODE, configs, create, register, remove, set_configs, topic_id};

const OTHER: BrokerId = BrokerId(2);

fn image_of(records: impl IntoIterator<Item = Record>) -> Image {
    let mut image = Image::default();
    for id in [NODE, OTHER] {
        image.apply(&register(&image, id, false)).unwrap();
    }
    for record in records {
        image.apply(&record).unwrap();
    }
    image
}

#[track_caller]
fn assert_rejected(image: &Image, record: Record, expected: Rejection) {
    let mut after = image.clone();
    assert_eq!(after.apply(&record), Err(expected));
    assert!(after == *image, "a rejected record changed the image");
}

fn add_partitions(topic: u32, assumed_count: u32, assignments: Vec<Vec<BrokerId>>) -> Record {
    Record::AddPartitions { id: topic_id(topic), assumed_count, assignments }
}

#[test]
fn topics_are_found_by_name_and_id_and_listed_by_name() {
    let image = image_of([create(1, "pears", 2), create(2, "apples", 3)]);
    assert!(image.topics().map(|topic| &topic.name).eq(["apples", "pears"]));
    assert_eq!(image.topic("pears").unwrap().id, topic_id(1));
    assert_eq!(image.topic_by_id(topic_id(2)).unwrap().name, "apples");
    assert_eq!(image.partition_count(), 5);
}

#[test]
fn a_new_partition_is_led_by_its_first_replica_at_epoch_zero() {
    let image = image_of([create(1, "t", 1), add_partitions(1, 1, vec![vec![OTHER, NODE]])]);
    let expected = PartitionState {
        leader: Some(OTHER),
        leader_epoch: LeaderEpoch(0),
        partition_epoch: 0,
        replicas: vec![OTHER, NODE],
        isr: vec![OTHER, NODE],
        min_isr: 1,
        ..PartitionState::default()
    };
    assert_eq!(image.topic("t").unwrap().partitions[1], expected);
    assert_eq!(image.partition_count(), 2);
}

#[test]
fn a_name_is_taken_until_its_topic_is_removed() {
    let mut image = image_of([create(1, "a.b_c", 1)]);
    assert_rejected(&image, create(2, "a.b_c", 1), Rejection::TopicExists);
    let collision = Rejection::NameCollision { existing: "a.b_c".into() };
    assert_rejected(&image, create(2, "a_b.c", 1), collision);
    assert_eq!(image.topic("a_b.c"), None);

    image.apply(&remove(1)).unwrap();
    assert_eq!((image.topic("a.b_c"), image.partition_count()), (None, 0));
    assert_eq!(image.apply(&create(2, "a_b.c", 1)), Ok(Outcome::Applied));
}

#[test]
fn a_topic_id_is_never_used_twice() {
    let image = image_of([create(1, "live", 1), create(2, "gone", 1), remove(2)]);
    assert_rejected(&image, create(1, "new", 1), Rejection::Stale);
    assert_rejected(&image, create(2, "new", 1), Rejection::Stale);
}

#[test]
fn records_for_an_unknown_topic_are_rejected() {
    let target = ConfigTarget::Topic(topic_id(1));
    for record in [remove(1), add_partitions(1, 0, vec![vec![NODE]]), set_configs(target, "v")] {
        assert_rejected(&Image::default(), record, Rejection::UnknownTopic);
    }
}

#[test]
fn added_partitions_are_checked() {
    let image = image_of([create(1, "t", 2)]);
    assert_rejected(&image, add_partitions(1, 1, vec![vec![NODE]]), Rejection::Stale);
    for assignments in [vec![], vec![vec![NODE], vec![]], vec![vec![NODE, OTHER, NODE]]] {
        assert_rejected(&image, add_partitions(1, 2, assignments), Rejection::InvalidAssignment);
    }
}

#[test]
fn partitions_are_limited_across_topics() {
    let image = image_of([create(1, "most", MAX_PARTITIONS - 1), create(2, "last", 1)]);
    assert_rejected(&image, create(3, "more", 1), Rejection::TooManyPartitions);
    assert_rejected(&image, add_partitions(2, 1, vec![vec![NODE]]), Rejection::TooManyPartitions);
}

#[test]
fn the_second_of_two_concurrent_config_changes_is_stale() {
    let targets =
        [ConfigTarget::Cluster, ConfigTarget::Broker(NODE), ConfigTarget::Topic(topic_id(1))];
    let before = image_of([create(1, "t", 1)]);
    for target in targets {
        let mut image = before.clone();
        image.apply(&set_configs(target, "first")).unwrap();
        for other in targets {
            let expected = if other == target { configs("first") } else { Configs::new() };
            assert_eq!(image.configs(other), Some(&expected));
        }
        assert_rejected(&image, set_configs(target, "second"), Rejection::Stale);

        let clear = Record::SetConfigs { target, assumed: configs("first"), configs: [].into() };
        image.apply(&clear).unwrap();
        assert_eq!(image, before);
    }
}

#[test]
fn blocks_of_producer_ids_follow_each_other() {
    let mut image = Image::default();
    for (count, ids) in [(1000, 0..1000), (5, 1000..1005)] {
        let expected = Outcome::ProducerIds(ProducerId(ids.start)..ProducerId(ids.end));
        assert_eq!(image.apply(&Record::AllocateProducerIds { count }), Ok(expected));
    }
}

#[test]
fn a_start_raises_the_epochs_of_what_that_broker_leads() {
    let before = image_of([
        create(1, "mixed", 1),
        add_partitions(1, 1, vec![vec![OTHER, NODE]]),
        create(2, "unrelated", 1),
    ]);
    let mut after = before.clone();
    after.apply(&register(&before, OTHER, true)).unwrap();

    let partitions = &after.topic("mixed").unwrap().partitions;
    assert!(partitions.iter().map(|p| (p.leader_epoch.0, p.partition_epoch)).eq([(0, 0), (1, 1)]));
    assert!(Arc::ptr_eq(before.topic("unrelated").unwrap(), after.topic("unrelated").unwrap()));
}

#[test]
fn a_cluster_is_founded_once() {
    let image = image_of([Record::FoundCluster { id: topic_id(7) }]);
    assert_eq!(image.cluster_id(), topic_id(7));
    assert_rejected(&image, Record::FoundCluster { id: topic_id(8) }, Rejection::Stale);
}

#[test]
fn only_the_latest_removals_are_remembered() {
    let mut image = image_of([create(0, "oldest", 1), remove(0), create(1, "t", 1)]);
    for topic in 2..=MAX_REMOVED_TOPICS as u32 {
        image.remember_removal(topic_id(topic));
    }
    assert!(image.was_removed(topic_id(0)) && !image.was_removed(topic_id(1)));
    image.apply(&remove(1)).unwrap();
    assert!(!image.was_removed(topic_id(0)) && image.was_removed(topic_id(1)));
}

#[test]
fn changes_lead_from_one_image_to_the_next() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut image = image_of([]);
    let mut follower = BTreeMap::new();
    for _ in 0..400 {
        let earlier = image.clone();
        let most = if rng.bool() { 3 } else { 150 };
        for _ in 0..rng.usize(..most) {
            let topic = rng.u32(..5_000);
            _ = image.apply(&match rng.u8(..4) {
                0 => remove(topic),
                1 => set_configs(ConfigTarget::Topic(topic_id(topic)), "v"),
                _ => create(topic, &format!("t{topic:04}"), 1),
            });
        }
        for change in image.changes_since(&earlier) {
            let (replaced, expected) = match change {
                TopicChange::Created(new) => (follower.insert(new.id, new.clone()), None),
                TopicChange::Updated { old, new } => {
                    (follower.insert(new.id, new.clone()), Some(old))
                }
                TopicChange::Removed(old) => (follower.remove(&old.id), Some(old)),
            };
            assert_eq!(replaced.as_ref(), expected);
        }
        assert!(follower.values().eq(image.topics()));
    }
}
