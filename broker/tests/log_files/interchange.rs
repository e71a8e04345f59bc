//! Kafka's files, both ways.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use crate::harness::records::batch;
use crate::harness::{Broker, kafka_script, run};
use crate::reference::{KAFKA, Partition, Served, TRANSACTIONS};
use crate::workload::{COMPACTED, ROLLING, Workload};
use crate::{Files, log_command, partition_dir, read_files, write_files};

const TIME_ENTRY_BYTES: usize = 12;

/// A broker that has stopped cleanly after the workloads of [`ROLLING`].
fn written_by_us() -> Broker {
    let mut broker = Broker::start();
    let mut connection = broker.connect();
    for workload in &ROLLING {
        let topic = workload.create(&mut connection);
        workload.write(&mut connection, &topic);
    }
    broker.terminate();
    broker
}

#[test]
fn the_same_batches_make_the_same_segments_and_indexes() {
    let broker = written_by_us();
    let comparable = |mut files: Files| {
        files.retain(|name, _| name.ends_with(".log") || name.ends_with("index"));
        files
    };
    for Workload { topic, .. } in &ROLLING {
        let ours = comparable(read_files(&partition_dir(broker.data_dir(), topic)));
        let mut theirs = comparable(KAFKA.stopped[*topic].files.clone());
        assert_eq!(Vec::from_iter(ours.keys()), Vec::from_iter(theirs.keys()), "{topic}");
        assert!(ours.len() >= 3 * 3, "{topic} has too few segments");

        // When it stops, Kafka may give the active time index the entry that closes a segment.
        let mut active = theirs.last_entry().unwrap();
        if active.get().len() == ours[active.key()].len() + TIME_ENTRY_BYTES {
            let len = ours[active.key()].len();
            active.get_mut().truncate(len);
        }
        for (name, bytes) in &ours {
            assert!(*bytes == theirs[name], "{name} of {topic} differs");
        }
    }
}

/// All that Kafka's `DumpLogSegments` prints. Its exit status does not tell of mismatches.
fn kafka_dump(mode: &str, files: &[PathBuf]) -> (String, String) {
    let files: Vec<_> = files.iter().map(|path| path.to_str().unwrap()).collect();
    let output = kafka_script(["dump-log", mode, "--files", &files.join(",")]).output().unwrap();
    let [out, complaints] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    assert!(output.status.success(), "{complaints}");
    (out, complaints)
}

#[test]
fn kafkas_tool_verifies_our_files() {
    let broker = written_by_us();
    let ending = |suffix: &str| -> Vec<PathBuf> {
        let dirs = ROLLING.iter().map(|workload| partition_dir(broker.data_dir(), workload.topic));
        let paths = dirs.flat_map(|dir| fs::read_dir(dir).unwrap()).map(|it| it.unwrap().path());
        paths.filter(|path| path.to_str().unwrap().ends_with(suffix)).collect()
    };
    let (indexes, snapshots) = (ending("index"), ending(".snapshot"));
    let everything = [ending(".log"), indexes.clone(), snapshots.clone()].concat();
    let (out, complaints) = kafka_dump("--deep-iteration", &everything);
    let batches: Vec<_> = ROLLING.iter().flat_map(Workload::batches).collect();
    let records: i32 = batches.iter().map(|batch| batch.header.record_count).sum();
    // The tool says this of the first record of any segment but the first, Kafka's own too.
    let is_idle = |line: &str| line.starts_with("Non-consecutive") || line.starts_with("  -1 is");
    assert!(complaints.lines().all(is_idle), "{complaints}");
    assert_eq!(out.matches("isvalid: true").count(), batches.len());
    assert_eq!(out.matches("\n| offset: ").count(), records as usize);
    assert_eq!(out.matches(".snapshot\nproducerId: 7000000 ").count(), snapshots.len());

    let (out, complaints) = kafka_dump("--index-sanity-check", &indexes);
    let filled = indexes.iter().filter(|path| path.metadata().unwrap().len() > 0).count();
    assert!(out.matches("passed sanity check").count() >= filled, "{out}");
    assert_eq!(complaints, "");

    // One wrong entry shows that the tool does look.
    let spoilt = partition_dir(broker.data_dir(), "by-age").join("00000000000000000000.index");
    let mut bytes = fs::read(&spoilt).unwrap();
    bytes[3] ^= 0x40;
    fs::write(&spoilt, bytes).unwrap();
    let (_, complaints) = kafka_dump("--verify-index-only", &indexes);
    assert_eq!(complaints.matches(".index").count(), 1, "{complaints}");
    assert!(complaints.contains(spoilt.to_str().unwrap()) && !complaints.contains(".timeindex"));
}

#[test]
fn the_reference_has_gaps_empty_batches_markers_and_padding() {
    let headers = |topic: &str| KAFKA.killed[topic].served.batches.iter().map(|batch| batch.header);
    let records: i32 = headers(COMPACTED.topic).map(|header| header.record_count).sum();
    assert!(i64::from(records) < KAFKA.killed[COMPACTED.topic].served.offsets.1 / 2);
    assert!(headers(COMPACTED.topic).any(|header| header.record_count == 0));
    assert!(headers(COMPACTED.topic).any(|header| header.delete_horizon().is_some()));
    assert!(headers(TRANSACTIONS).filter(|header| header.is_control()).count() >= 2);
    let files = &KAFKA.killed[TRANSACTIONS].files;
    assert!(!files["00000000000000000000.txnindex"].is_empty());
    assert_eq!(files["00000000000000000000.index"].len(), 10 << 20);
}

#[test]
fn we_serve_what_kafka_left_at_a_clean_stop() {
    import(&KAFKA.stopped);
}

#[test]
fn we_serve_what_kafka_left_when_it_was_killed() {
    import(&KAFKA.killed);
}

fn import(partitions: &BTreeMap<String, Partition>) {
    let mut broker = Broker::builder().set("metrics.listen", "127.0.0.1:0").start();
    let mut connection = broker.connect();
    for name in partitions.keys() {
        // The checkpoints then speak of the directory that is about to be replaced.
        let topic = connection.create_topic(name, 1, &[]);
        connection.produce(&topic, 0, &batch(["replaced"]));
    }
    broker.terminate();
    for (name, partition) in partitions {
        let dir = partition_dir(broker.data_dir(), name);
        fs::remove_dir_all(&dir).unwrap();
        write_files(&dir, &partition.files);
        fs::remove_file(dir.join("partition.metadata")).unwrap();
        let report = run(&mut log_command(&["verify"], &dir));
        let batches = partition.served.batches.len();
        assert!(report.contains(&format!(" {batches} batches")), "{report}");
    }

    broker.restart();
    let mut connection = broker.connect();
    for (name, Partition { served, .. }) in partitions {
        let topic = connection.await_topic(name);
        // No topic is compacted here, so a gap counts as damage until it is found to have no copy.
        broker.await_metrics(&[("damaged_replicas", 0)]);
        let ours = Served::ask(&mut connection, &topic);
        assert_eq!((ours.offsets, &ours.by_time), (served.offsets, &served.by_time), "{name}");
        assert!(ours.batches == served.batches, "{name} has other batches");
        assert_eq!(connection.produce(&topic, 0, &batch(["more"])), served.offsets.1);
    }
    let (workload, topic) = (&ROLLING[1], connection.await_topic(ROLLING[1].topic));
    let (retry, served) = (workload.batches().last().unwrap(), &partitions[workload.topic].served);
    let original = served.batches.last().unwrap().header.base_offset;
    assert_eq!(connection.produce(&topic, 0, &retry), original.0);

    broker.terminate();
    let report = run(&mut log_command(&["verify"], broker.data_dir()));
    assert!(!report.contains("note:"), "{report}");
}
