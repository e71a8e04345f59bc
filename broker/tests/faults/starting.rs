//! A start either works on the cores and as the user that it is given, or says what to do.

use std::fs::{self, Permissions};
use std::io;
use std::net::Ipv4Addr;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use rustix::thread::{CpuSet, sched_getaffinity};
use tempfile::TempDir;

use crate::harness::{
    Broker, BrokerBuilder, PATIENCE, Refusal, entries, eventually, records, requests, run,
    status_field,
};

const PROGRAM: &str = env!("CARGO_BIN_EXE_spliceway");

#[track_caller]
fn assert_advises(refusal: Refusal, phrases: &[&str]) {
    assert!(matches!(refusal.status.code(), Some(1 | 2)), "{refusal:?}");
    for phrase in phrases {
        assert!(refusal.stderr.contains(phrase), "no '{phrase}' in {refusal:?}");
    }
}

#[track_caller]
fn assert_refused(builder: BrokerBuilder, phrases: &[&str]) {
    assert_advises(builder.try_start().err().expect("the start is refused"), phrases);
}

#[test]
fn a_port_or_a_directory_in_use_is_refused() {
    let first = Broker::start();
    let (address, dir) = (first.address(), first.data_dir());
    assert_refused(Broker::builder().listen(address), &[&address.to_string(), "--listen"]);
    assert_refused(
        Broker::builder().data_dir(dir),
        &[dir.to_str().unwrap(), "in use", "--data-dir"],
    );
    first.connect().create_topic("unharmed", 1, &[]);
}

#[test]
fn the_directory_of_another_node_is_refused() {
    let mut owner = Broker::builder().set("node.id", 7).start();
    owner.terminate();
    let dir = owner.data_dir();
    assert_refused(
        Broker::builder().data_dir(dir).set("node.id", 8),
        &["belongs to node 7", "start with node id 7"],
    );
    assert_refused(
        Broker::builder().arg("--data-dir").arg(dir),
        &[dir.to_str().unwrap(), "belongs to node 7", "--data-dir"],
    );
    owner.restart();
}

#[test]
fn a_file_in_place_of_the_directory_is_refused() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let path = file.path().to_str().unwrap();
    assert_refused(Broker::builder().data_dir(path), &[path, "--data-dir"]);
}

#[test]
fn a_misspelt_setting_is_refused_with_the_right_name() {
    assert_refused(Broker::builder().set("log.segmnet.bytes", 4096), &["log.segment.bytes"]);
    assert_refused(Broker::builder().env("SPLICEWAY_IO_SPINN_US", "1"), &["SPLICEWAY_IO_SPIN_US"]);
}

#[test]
fn an_impossible_core_is_refused() {
    assert_refused(Broker::builder().set("cores", 1023), &["core 1023", "may use only"]);
}

#[test]
fn low_limits_are_refused() {
    let limited = |limit| Broker::builder().wrapper(["prlimit", limit]);
    assert_refused(limited("--memlock=65536"), &["memlock", "ulimit -l"]);
    assert_refused(limited("--nofile=127").shards(8), &["at least 128", "ulimit -n"]);
    limited("--nofile=128").shards(8).start().terminate();
}

/// Makes `io_uring_setup` fail in the child, as Docker's default seccomp profile does.
#[allow(unsafe_code)]
fn block_io_uring(command: &mut Command) {
    use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W};
    let step = |code: u32, jf, k| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let mut filter = [
        step(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        step(BPF_JMP | BPF_JEQ, 1, libc::SYS_io_uring_setup as u32),
        step(BPF_RET, 0, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32),
        step(BPF_RET, 0, libc::SECCOMP_RET_ALLOW),
    ];
    let install = move || {
        rustix::thread::set_no_new_privs(true)?;
        let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
        let mode = libc::c_ulong::from(libc::SECCOMP_MODE_FILTER);
        // SAFETY: the program and its filter outlive the call, which copies them.
        match unsafe { libc::prctl(libc::PR_SET_SECCOMP, mode, &program) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    };
    // SAFETY: the closure makes two system calls, and neither allocates nor takes a lock.
    unsafe { command.pre_exec(install) };
}

#[test]
fn blocked_io_uring_is_refused_before_anything_is_written() {
    let scratch = TempDir::new().unwrap();
    for subcommand in ["serve", "doctor"] {
        let mut command = Command::new("timeout");
        command.arg(PATIENCE.as_secs().to_string()).current_dir(&scratch);
        command.args([PROGRAM, subcommand, "--listen", "127.0.0.1:0"]);
        block_io_uring(&mut command);
        let output = command.output().unwrap();
        let stderr = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_advises(Refusal { status: output.status, stderr }, &["io_uring", "seccomp"]);
    }
    assert!(entries(scratch.path()).is_empty());
}

#[test]
fn an_ordinary_user_can_serve_and_splice() {
    let scratch = TempDir::new().unwrap();
    let mut builder = Broker::builder().data_dir(scratch.path().join("data"));
    if rustix::process::geteuid().is_root() {
        // The build directory may be out of that user's reach.
        let copy = scratch.path().join("spliceway");
        run(Command::new("install").arg(PROGRAM).arg(&copy));
        fs::set_permissions(&scratch, Permissions::from_mode(0o777)).unwrap();
        let nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"];
        builder = builder.program(copy).wrapper(nobody);
    }
    let mut broker = builder.start();
    assert_eq!(status_field(&broker.proc_dir(), "CapEff"), "0000000000000000");

    let (pipes, mut connection) = (broker.descriptors("pipe:"), broker.connect());
    let topic = connection.create_topic("unprivileged", 1, &[]);
    let batch = records::batch([records::noise(1, 900_000)]);
    connection.produce(&topic, 0, &batch);
    assert!(connection.fetch(&topic, 0, 0).unwrap()[0].body == batch.body);
    assert!(broker.descriptors("pipe:") > pipes);
    broker.terminate();
}

#[test]
fn a_wildcard_address_is_never_advertised() {
    let broker = Broker::builder().listen((Ipv4Addr::UNSPECIFIED, 0).into()).start();
    let told = broker.connect().ask(&requests::metadata(&[])).brokers.remove(0);
    assert_eq!(format!("{}:{}", told.host, told.port), broker.address().to_string());
}

/// The `/proc` directories of the shards' threads.
fn shard_threads(broker: &Broker, shards: usize) -> Vec<PathBuf> {
    let threads = entries(&broker.proc_dir().join("task"));
    let named = |shard| {
        let name = format!("shard-{shard}\n");
        let has_name =
            |task: &&PathBuf| fs::read(task.join("comm")).is_ok_and(|n| n == name.as_bytes());
        threads.iter().find(has_name).expect("each shard has a thread").clone()
    };
    (0..shards).map(named).collect()
}

#[test]
fn shards_are_pinned_to_the_cores_in_turn() {
    let allowed = sched_getaffinity(None).unwrap();
    let all: Vec<_> = (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core)).collect();
    let last = *all.last().unwrap();
    for (builder, cores) in
        [(Broker::builder(), all), (Broker::builder().set("cores", last), vec![last])]
    {
        let broker = builder.shards(8).start();
        for (thread, core) in shard_threads(&broker, 8).iter().zip(cores.iter().cycle()) {
            assert_eq!(status_field(thread, "Cpus_allowed_list"), core.to_string());
        }
    }
}

/// A shard without connections sleeps unless one of its partitions is written.
#[test]
fn partitions_are_spread_over_all_shards() {
    const SHARDS: usize = 8;
    let mut broker = Broker::start();
    let topic = broker.connect().create_topic("spread", SHARDS as i32, &[]);
    broker.terminate();
    broker.restart_with(|config| config.shards(SHARDS));
    let (threads, mut connection) = (shard_threads(&broker, SHARDS), broker.connect());
    let wake_ups = |thread| status_field(thread, "voluntary_ctxt_switches").parse::<u64>().unwrap();
    eventually("every shard has had work", || {
        for _ in 0..20 {
            connection.produce_to_each(&topic, 0..SHARDS as i32, |_| records::batch(["work"]));
        }
        threads.iter().all(|thread| wake_ups(thread) > 500)
    });
}
