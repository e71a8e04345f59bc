//! Commands for the programs in `broker/tests/clients`, each built once for a test binary.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, PoisonError};

use super::{entries, kafka_script, repository, run};

/// For a JVM that ends before an optimising compiler or a parallel collector pays off.
pub const QUICK_JVM: [&str; 2] = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"];

const JAVA_CLIENT_JARS: [&str; 5] = ["kafka-clients", "slf4j-api", "lz4", "snappy", "zstd"];

fn source(path: &str) -> PathBuf {
    repository("broker/tests/clients").join(path)
}

/// The file or directory `name` that `command` makes at the path that it is given.
fn build(name: &str, command: impl FnOnce(&Path) -> Command) -> PathBuf {
    static BUILT: Mutex<BTreeMap<String, PathBuf>> = Mutex::new(BTreeMap::new());
    let mut built = BUILT.lock().unwrap_or_else(PoisonError::into_inner);
    let make = || {
        let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
        finish(&mut command(&path));
        path
    };
    built.entry(name.into()).or_insert_with(make).clone()
}

/// Without a time limit, since a first run may download.
pub fn finish(command: &mut Command) {
    let status = command.status();
    let succeeded = status.as_ref().is_ok_and(|status| status.success());
    assert!(succeeded, "{command:?} failed ({status:?}); scripts/test installs what it needs");
}

/// The jars of a part of Kafka, as `scripts/kafka` names them.
pub fn jars(part: &str) -> Vec<PathBuf> {
    finish(&mut kafka_script(["install", part]));
    let class_path = run(&mut kafka_script(["classpath", part]));
    entries(Path::new(class_path.trim()).parent().unwrap())
}

/// A class that needs only Kafka's client.
pub fn java(class: &str) -> Command {
    // With the broker's jars too, and so with a logger, each start costs half as much again.
    let mut jars = jars("kafka");
    let is_needed = |name: &str| JAVA_CLIENT_JARS.iter().any(|it| name.starts_with(it));
    jars.retain(|jar| is_needed(&jar.file_name().unwrap().to_string_lossy()));
    java_with(class, &jars, &[])
}

pub fn java_with(class: &str, jars: &[PathBuf], flags: &[OsString]) -> Command {
    let mut class_path = std::env::join_paths(jars).unwrap();
    let classes = build(&format!("java-{class}"), |classes| {
        let mut javac = Command::new("javac");
        javac.args(["-proc:none", "-cp"]).arg(&class_path).arg("-d").arg(classes);
        javac.arg(source(&format!("java/{class}.java")));
        javac
    });
    class_path.extend([":".as_ref(), classes.as_os_str()]);
    let mut command = Command::new("java");
    command.args(QUICK_JVM).args(["-Dfile.encoding=UTF-8", "-Dstdout.encoding=UTF-8"]);
    command.args(flags).arg("-cp").arg(class_path).arg(class);
    command
}

pub fn python(script: &str) -> Command {
    let home = || std::env::home_dir().expect("a home directory").join(".cache");
    let cache = std::env::var_os("XDG_CACHE_HOME").map_or_else(home, PathBuf::from);
    let interpreter = cache.join("spliceway/venv/bin/python");
    assert!(interpreter.exists(), "{} is missing: run scripts/test", interpreter.display());
    let mut command = Command::new(interpreter);
    command.args(["-B", "-X", "utf8"]).arg(source("python").join(script));
    command
}

/// `package` is a directory of the Go module, and empty for its root.
pub fn go(package: &str) -> Command {
    Command::new(build(&format!("go-client-{package}"), |binary| {
        let mut go = Command::new("go");
        go.current_dir(source("go").join(package));
        go.args(["build", "-buildvcs=false", "-o"]).arg(binary);
        go
    }))
}

pub fn node(script: &str) -> Command {
    let packages = source("node/node_modules");
    assert!(packages.exists(), "{} is missing: run scripts/test", packages.display());
    let mut command = Command::new("node");
    command.arg(source("node").join(script));
    command
}
