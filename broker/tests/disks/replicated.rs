//! A cluster whose disks lose power or fail.

use spliceway_protocol::ErrorCode;

use crate::harness::{Cluster, Kept, Load, eventually_ok, records};
use crate::image::{Format, Image};

#[test]
fn after_power_loss_on_all_three_what_any_of_them_kept_survives() {
    let mut images = [Format::Xfs; 3].map(Image::new);
    let mut cluster =
        Cluster::start_with(3, |id, node| node.data_dir(images[id as usize - 1].data_dir()));
    let topic = cluster.create_on("events", &[&[1, 2, 3]], &[]);
    let mut load = Load::new(&mut cluster.connect(1), &topic, [0; 3]);
    // The kernel happens to write each one back at another time, and the leader first.
    for image in [0, 2, 1].map(|at| &images[at]) {
        load.run_undisturbed(cluster.address(1), || {});
        image.sync();
    }
    let kept = cluster.connect(1).fetch_batches(&topic, 0);
    load.run_undisturbed(cluster.address(1), || {});
    (1..=3).for_each(|id| cluster.broker(id).pause());
    for (id, image) in (1..=3).zip(&mut images) {
        image.cut_power();
        cluster.broker(id).kill();
        image.mount();
    }

    cluster.restart(&[1, 3]);
    cluster.await_partition(&topic, 0, "it waits for the third", |it| it.leader_id < 0);
    cluster.restart(&[2]);
    let mut leader = cluster.connect_leader(&topic, 0);
    assert!(leader.fetch_batches(&topic, 0).starts_with(&kept));
    assert!(load.check(&mut leader, Kept::Prefix) > 0, "cutting the power loses nothing");
    cluster.await_isr(&topic, 0, &[1, 2, 3]);
}

#[test]
fn a_leader_whose_disk_fails_gives_way() {
    let (image, metadata) = (Image::new(Format::Xfs), tempfile::tempdir().unwrap());
    let cluster = Cluster::start_with(3, |id, node| match id {
        1 => node.data_dir(image.data_dir()).set("metadata.log.dir", metadata.path().display()),
        _ => node,
    });
    let topic = cluster.create_on("events", &[&[1, 2, 3]], &[]);
    cluster.produce(&topic, 0, &records::batch(["before"]));
    image.cut_power();
    assert_eq!(cluster.produce(&topic, 0, &records::batch(["after"])), 1);
    assert_eq!(cluster.await_isr(&topic, 0, &[2, 3]).offline_replicas, [1]);
}

/// Node `on_image` has its files there, and no lag is too long for a leader.
fn patient_cluster(image: &Image, on_image: i32) -> Cluster {
    Cluster::start_with(3, |id, node| {
        let node = node.set("replica.lag.time.max.ms", "1h").set("replica.disk.timeout.ms", "1s");
        if id == on_image { node.data_dir(image.data_dir()) } else { node }
    })
}

#[test]
fn a_leader_with_a_full_disk_hands_over_and_returns() {
    let image = Image::new(Format::Ext4);
    let cluster = patient_cluster(&image, 3);
    let topic = cluster.create_on("events", &[&[3, 1, 2]], &[]);
    image.fill();
    assert_eq!(cluster.produce(&topic, 0, &records::batch([records::noise(1, 500_000)])), 0);
    cluster.await_isr(&topic, 0, &[1, 2]);
    image.release(32 << 20);
    cluster.await_isr(&topic, 0, &[1, 2, 3]);
}

#[test]
fn a_broker_whose_disk_hangs_makes_way_as_leader_and_as_follower() {
    // The first node leads the quorum too.
    for [hung, next, last] in [[3, 1, 2], [1, 2, 3]] {
        let image = Image::new(Format::Xfs);
        let cluster = patient_cluster(&image, hung);
        let topic = cluster.create_on("events", &[&[hung, next, last], &[next, last, hung]], &[]);
        let (batch, mut stuck) = (records::batch(["v"]), cluster.connect(hung));
        std::thread::scope(|scope| {
            let frozen = image.freeze();
            let write = scope.spawn(|| stuck.try_produce(&topic, 0, &batch));
            for index in [0, 1] {
                let write = || cluster.connect(next).try_produce(&topic, index, &batch);
                eventually_ok("the others take writes", write);
            }
            drop(frozen);
            assert_eq!(write.join().unwrap(), Err(ErrorCode::NOT_LEADER_OR_FOLLOWER));
        });
        (0..2).for_each(|index| _ = cluster.await_isr(&topic, index, &[1, 2, 3]));
    }
}

#[test]
fn a_follower_with_a_full_disk_falls_out_of_the_isr_and_returns() {
    let image = Image::new(Format::Ext4);
    let cluster = patient_cluster(&image, 3);
    let topic = cluster.create_on("events", &[&[1, 2, 3]], &[]);
    let large = records::batch([records::noise(1, 500_000)]);
    cluster.produce(&topic, 0, &large);
    image.fill();
    cluster.produce(&topic, 0, &large);
    cluster.await_isr(&topic, 0, &[1, 2]);
    image.release(32 << 20);
    cluster.await_isr(&topic, 0, &[1, 2, 3]);
}

#[test]
fn a_leader_does_not_yield_to_a_follower_that_cannot_open_its_log() {
    let (image, metadata) = (Image::new(Format::Xfs), tempfile::tempdir().unwrap());
    let cluster = Cluster::start_with(3, |id, node| match id {
        3 => node.data_dir(image.data_dir()).set("metadata.log.dir", metadata.path().display()),
        _ => node.set("replica.lag.time.max.ms", "6s"),
    });
    let _frozen = image.freeze();
    let topic = cluster.create_on("events", &[&[1, 3]], &[]);
    assert_eq!(cluster.connect(1).try_produce(&topic, 0, &records::batch(["v"])), Ok(0));
    assert_eq!(cluster.await_isr(&topic, 0, &[1]).leader_epoch, 0);
}
