//! What `scripts/package` and `cargo install` make serves clients, outside the checkout and as an
//! ordinary user.

mod harness;

use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use harness::languages::{finish, python};
use harness::{
    Broker, BrokerBuilder, Cluster, assert_shows, entries, records, repository, run,
    run_with_input, status_field, try_run,
};
use tempfile::TempDir;

const PROGRAM: &str = env!("CARGO_BIN_EXE_spliceway");

/// A directory that any user can write to.
fn scratch() -> TempDir {
    let scratch = TempDir::with_prefix("spliceway-").unwrap();
    fs::set_permissions(&scratch, Permissions::from_mode(0o777)).unwrap();
    scratch
}

/// Runs `program` in `directory`, as someone other than root.
fn installed(program: &Path, directory: &Path) -> BrokerBuilder {
    let mut wrapper: Vec<OsString> = vec!["env".into(), "--chdir".into(), directory.into()];
    if rustix::process::geteuid().is_root() {
        let nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"];
        wrapper.extend(nobody.map(OsString::from));
    }
    Broker::builder().program(program).data_dir(directory.join("data")).wrapper(wrapper)
}

/// A group reads what was written before a restart.
fn assert_serves(builder: BrokerBuilder) {
    let mut broker = builder.start();
    assert!(!status_field(&broker.proc_dir(), "Uid").starts_with("0\t"), "it runs as root");
    let address = broker.address().to_string();
    let kcat = |words: &str, input: &[u8]| {
        run_with_input(Command::new("kcat").args(["-b", &address]).args(words.split(' ')), input)
    };
    kcat("-P -t greetings", b"hello\n");
    broker.terminate();
    broker.restart();
    assert_eq!(kcat("-q -c 1 -X auto.offset.reset=earliest -G readers greetings", b""), "hello\n");
    broker.terminate();
}

fn package(arguments: &[&str], output: &Path) -> Result<String, String> {
    let mut script = Command::new(repository("scripts/package"));
    try_run(script.args(arguments).arg("--output").arg(output).current_dir("/"), b"")
}

/// A unit is valid only if its program is where systemd looks.
fn assert_valid_unit(prefix: &Path, scratch: &Path) {
    let unit = fs::read_to_string(prefix.join("lib/systemd/system/spliceway.service")).unwrap();
    let start = format!("ExecStart={}/bin/", prefix.display());
    let path = scratch.join("spliceway.service");
    fs::write(&path, unit.replace("ExecStart=", &start)).unwrap();
    run(Command::new("systemd-analyze").args(["verify", "--recursive-errors=no"]).arg(path));
}

#[test]
fn both_packages_serve_clients() {
    let (output, from_tar, from_deb) = (scratch(), scratch(), scratch());
    let listed = package(&["--program", PROGRAM], output.path()).unwrap();
    let [tarball, deb] = listed.lines().collect::<Vec<_>>()[..] else { panic!("{listed}") };
    let mut tar = Command::new("tar");
    run(tar.args(["--strip-components=1", "-xf", tarball, "-C"]).arg(from_tar.path()));
    run(Command::new("dpkg-deb").args(["--extract", deb]).arg(from_deb.path().join("root")));

    let control = run(Command::new("dpkg-deb").args(["--field", deb]));
    assert_shows(&control, &[concat!("Version: ", env!("CARGO_PKG_VERSION")), "Depends: libc6 ("]);
    for (directory, prefix, settings) in [
        (from_tar.path(), "", "share/spliceway/server.properties"),
        (from_deb.path(), "root/usr", "root/etc/spliceway/server.properties"),
    ] {
        let prefix = directory.join(prefix);
        let builder = installed(&prefix.join("bin/spliceway"), directory);
        let builder = builder.set("metrics.listen", "127.0.0.1:0");
        assert_serves(builder.arg("--config").arg(directory.join(settings)));
        assert_valid_unit(&prefix, directory);
        let completions = prefix.join("share/bash-completion/completions/spliceway");
        assert_shows(&fs::read_to_string(completions).unwrap(), &["--data-dir"]);
        let licenses = prefix.join("share/doc/spliceway/third-party-licenses.gz");
        assert_shows(&run(Command::new("zcat").arg(licenses)), &["==== bytes ", "==== io-uring "]);
    }
}

#[test]
fn a_wrong_argument_is_named_and_nothing_is_made() {
    let output = scratch();
    let refusal = |arguments: &[&str]| package(arguments, output.path()).unwrap_err();
    assert_shows(&refusal(&["--format", "rpm"]), &["tar or deb", "rpm"]);
    assert_shows(&refusal(&["--program", "/bin/true"]), &["true is not a spliceway binary"]);
    assert!(entries(output.path()).is_empty());
}

/// `script` starts the broker under that seccomp profile.
fn confined(profile: &Path, script: PathBuf) -> PathBuf {
    let confine = python("confine.py");
    let words = [confine.get_program()].into_iter().chain(confine.get_args());
    let words = words.chain([profile.as_os_str(), PROGRAM.as_ref()]);
    let quoted: Vec<_> = words.map(|word| format!("'{}'", word.display())).collect();
    // Written by another process, since a file that this one holds open cannot be executed.
    let text = format!("#!/bin/sh\nexec {} \"$@\"\n", quoted.join(" "));
    run_with_input(Command::new("install").arg("/dev/stdin").arg(&script), text.as_bytes());
    script
}

#[test]
fn a_cluster_runs_under_the_seccomp_profile() {
    let scratch = scratch();
    let program = confined(&repository("packaging/seccomp.json"), scratch.path().join("confined"));
    let mut cluster = Cluster::start_with(3, |_, node| node.program(&program));
    assert_eq!(status_field(&cluster.broker(1).proc_dir(), "Seccomp"), "2");
    let topic = cluster.create_on("confined", &[&[1, 2, 3]], &[("segment.bytes", "1000000")]);
    let batch = records::batch([records::noise(1, 900_000)]);
    (0..3).for_each(|offset| assert_eq!(cluster.produce(&topic, 0, &batch), offset));

    cluster.broker(1).kill();
    cluster.restart(&[1]);
    cluster.await_isr(&topic, 0, &[1, 2, 3]);
    let read = cluster.connect_leader(&topic, 0).fetch_batches(&topic, 0);
    assert!(read.len() == 3 && read.iter().all(|it| it.body == batch.body));
    cluster.broker(1).terminate();
}

#[test]
fn a_profile_that_blocks_io_uring_is_named_as_the_cause() {
    let (scratch, profile) = (scratch(), repository("packaging/seccomp.json"));
    let strict = scratch.path().join("seccomp.json");
    let allowed = fs::read_to_string(profile).unwrap();
    fs::write(&strict, allowed.replace("\"io_uring_setup\"", "\"io_uring_enter\"")).unwrap();
    let program = confined(&strict, scratch.path().join("confined"));
    let refusal = Broker::builder().program(program).try_start().err().expect("it cannot start");
    assert_shows(&refusal.stderr, &["io_uring", "seccomp"]);
}

/// `INSTALL_FLAGS` goes to `cargo install`. What is not committed is not installed.
#[test]
#[ignore = "builds everything again: scripts/test --test packages -- --ignored"]
fn cargo_installs_it_from_a_git_url() {
    let root = scratch();
    let url = format!("file://{}", repository("").canonicalize().unwrap().display());
    let mut cargo = Command::new("cargo");
    cargo.args(["install", "--locked", "--git", &url, "spliceway", "--root"]).arg(root.path());
    cargo.args(std::env::var("INSTALL_FLAGS").unwrap_or_default().split_whitespace());
    finish(cargo.current_dir(root.path()));
    assert_serves(installed(&root.path().join("bin/spliceway"), root.path()));
}
