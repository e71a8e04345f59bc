//! `spliceway log dump` and `spliceway log verify`.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use spliceway_protocol::Offset;
use spliceway_protocol::batch::{BatchBuilder, Codec, Headers, Record};

use crate::harness::records::{batch, idempotent};
use crate::harness::{Broker, run};
use crate::{log_command, partition_dir, read_files};

const SEGMENT: &str = "00000000000000000000.log";

/// A stopped broker, and the directory of its partition of two batches.
fn two_batches() -> (Broker, PathBuf) {
    let mut broker = Broker::start();
    let mut connection = broker.connect();
    let configs = [("index.interval.bytes", "0"), ("retention.ms", "-1")];
    let topic = connection.create_topic("events", 1, &configs);

    let mut builder = BatchBuilder::default();
    builder.add(1000, Some(b"\xff\0\x1b[2J\"\n"), Some("it's caf\u{e9}\u{9b}".as_bytes()));
    connection.produce(&topic, 0, &builder.finish(Codec::None));
    let (mut builder, mut buffer) = (BatchBuilder::default(), Vec::new());
    let headers = Headers::encode(&[(b"trace", Some(b"1"))], &mut buffer);
    builder.push(&Record { offset: Offset(0), timestamp: 2000, key: None, value: None, headers });
    connection.produce(&topic, 0, &idempotent(builder.finish(Codec::Snappy), 5, 0, 0));

    broker.terminate();
    let dir = partition_dir(broker.data_dir(), "events").canonicalize().unwrap();
    (broker, dir)
}

/// The exit code, standard output and standard error.
fn outcome(mut command: Command) -> (i32, String, String) {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

fn spoil(path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    change(&mut bytes);
    fs::write(path, bytes).unwrap();
}

#[test]
fn dump_lists_every_kind_of_file() {
    let (_broker, dir) = two_batches();
    let lines = |words: &[&str], name: &str| -> Vec<String> {
        run(&mut log_command(words, dir.join(name))).lines().map(String::from).collect()
    };
    let title = format!("# {}", dir.join(SEGMENT).display());
    let first = "position=0 offsets=0-0 records=1 bytes=88 codec=none create-time=1000 \
                 leader-epoch=0 crc=ok";
    let second = "position=88 offsets=1-1 records=1 bytes=98 codec=snappy create-time=2000 \
                  leader-epoch=0 producer=5 producer-epoch=0 sequence=0 crc=ok";
    assert_eq!(lines(&["dump"], ""), [&title, first, second]);
    assert_eq!(
        lines(&["dump", "--records"], SEGMENT)[1..],
        [
            first,
            r#"  offset=0 timestamp=1000 key="\xff\x00\x1b[2J\"\n" value="it's café\u{9b}""#,
            second,
            r#"  offset=1 timestamp=2000 key=null value=null header="trace":"1""#
        ]
    );
    for (name, entry) in [
        ("00000000000000000000.index", "offset=1 position=88"),
        ("00000000000000000000.timeindex", "timestamp=2000 offset=1"),
        (
            "00000000000000000002.snapshot",
            "producer=5 producer-epoch=0 last-sequence=0 offsets=1-1 timestamp=2000",
        ),
    ] {
        assert_eq!(lines(&["dump"], name)[1..], [entry]);
    }
}

#[test]
fn damage_is_named_and_fails_both_commands() {
    let (broker, dir) = two_batches();
    spoil(&dir.join(SEGMENT), |bytes| bytes[70] ^= 1);
    let before = read_files(&dir);
    let line = format!("damage: {} at position 0: the data", dir.join(SEGMENT).display());
    for path in [&dir.join(SEGMENT), &dir, broker.data_dir()] {
        let (code, out, errors) = outcome(log_command(&["verify"], path));
        assert_eq!((code, &errors[..]), (1, "error: found damage in 1 place\n"));
        assert!(out.starts_with(&line), "{out}");
    }
    let (code, out, _) = outcome(log_command(&["dump", "--records"], &dir));
    assert!(code == 1 && out.contains("crc=WRONG") && out.contains("  offset=1 "), "{out}");
    assert!(read_files(&dir) == before);
}

#[test]
fn a_torn_tail_is_damage_only_below_the_recovery_point() {
    let (_broker, dir) = two_batches();
    spoil(&dir.join(SEGMENT), |bytes| bytes.extend_from_within(..70));
    let report = run(log_command(&["verify"], ".").current_dir(&dir));
    assert!(report.starts_with("note: ") && report.ends_with("no damage found\n"), "{report}");
    assert!(report.contains("these 70 bytes follow the recovery point, offset 2"), "{report}");

    spoil(&dir.join(SEGMENT), |bytes| bytes.truncate(100));
    let (code, out, _) = outcome(log_command(&["verify"], &dir));
    assert!(code == 1 && out.contains("at position 88: the file ends inside a batch"), "{out}");
}

#[test]
fn both_work_beside_a_running_broker_and_are_quiet_on_a_closed_pipe() {
    let broker = Broker::start();
    let mut connection = broker.connect();
    let topic = connection.create_topic("events", 1, &[]);
    connection.produce(&topic, 0, &batch(vec![[b'v'; 500]; 1000]));
    let report = run(&mut log_command(&["verify"], broker.data_dir()));
    assert!(report.contains("checked 1 segment, 1 batch, 1000 records"), "{report}");

    let mut dump = log_command(&["dump", "--records"], partition_dir(broker.data_dir(), "events"));
    let mut child = dump.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0; 100]).unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &b""[..]));
}

#[test]
fn a_wrong_path_is_explained() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("notes.txt"), "").unwrap();
    for (verb, name, expected_code, reason) in [
        ("verify", "absent", 2, "No such file"),
        ("verify", "", 1, "it holds neither segments nor partitions"),
        ("dump", "", 1, "it holds no segments"),
        ("dump", "notes.txt", 1, "its name is not 20 digits"),
    ] {
        let (code, _, errors) = outcome(log_command(&[verb], dir.path().join(name)));
        assert!(code == expected_code && errors.contains(reason), "{code}: {errors}");
    }
}
