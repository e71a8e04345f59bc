//! Real clients on every kind of listener.
//!
//! A program reads lines of `address, topic, protocol, truststore, keystore, mechanism, user,
//! password`, with tabs between them. For each it writes a large record and reads it back as a member
//! of a group, and prints `served`. If it is not let in, it prints `refused`.

use std::process::Command;

use crate::harness::languages::{go, java, python};
use crate::harness::security::Authority;
use crate::harness::{Broker, run, run_with_input, try_run};
use crate::sasl::{self, MECHANISMS, PASSWORD, USER};
use crate::{connect, principal};

type Job = [String; 8];

/// Gives `attempt` the jobs, and checks what it says of each.
fn check(attempt: impl FnOnce(&[Job]) -> Vec<String>) {
    let authority = Authority::new();
    let mut broker = sasl::builder()
        .listeners(&["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"])
        .certified(&authority, "/CN=broker")
        .set("ssl.client.auth", "required")
        .set("offsets.topic.num.partitions", 1)
        .start();
    sasl::store_user(&broker, USER, PASSWORD);
    let mut cases = vec![("SSL", "", PASSWORD), ("SASL_PLAINTEXT", MECHANISMS[1], PASSWORD)];
    cases.extend(MECHANISMS.map(|mechanism| ("SASL_SSL", mechanism, PASSWORD)));
    cases
        .extend([("SASL_SSL", MECHANISMS[0], "guess"), ("SASL_PLAINTEXT", MECHANISMS[2], "guess")]);
    (0..cases.len()).for_each(|n| _ = broker.connect().create_topic(&format!("t{n}"), 1, &[]));

    // Only a client that is known by its right name can do anything.
    broker.terminate();
    let known = format!("User:{USER};User:CN=al,O=Shop");
    broker.restart_setting(&[("authorizer.class.name", "standard"), ("super.users", &known)]);
    let [truststore, keystore] =
        [authority.file(), authority.issue("/O=Shop/CN=al")].map(|it| it.display().to_string());
    let job = |(n, &(protocol, mechanism, password)): (usize, &(&str, &str, &str))| {
        let (address, topic) = (broker.listener(protocol).to_string(), format!("t{n}"));
        let keystore = if protocol == "SSL" { &keystore } else { "" };
        [&address, &topic, protocol, &truststore, keystore, mechanism, USER, password]
            .map(String::from)
    };
    let jobs: Vec<_> = cases.iter().enumerate().map(job).collect();
    let expected = cases.iter().map(|case| if case.2 == PASSWORD { "served" } else { "refused" });
    assert_eq!(attempt(&jobs), expected.collect::<Vec<_>>());
}

fn check_program(mut program: Command) {
    check(|jobs| {
        let input: String = jobs.iter().map(|job| job.join("\t") + "\n").collect();
        run_with_input(&mut program, input.as_bytes()).lines().map(String::from).collect()
    });
}

#[test]
fn java_client() {
    check_program(java("Secure"));
}

#[test]
fn librdkafka() {
    check_program(python("secure_client.py"));
}

#[test]
fn franz_go() {
    check_program(go("secure"));
}

/// Debian's has a librdkafka that repeats its part of SCRAM's nonce.
#[test]
fn kcat() {
    let attempt = |[address, topic, protocol, ca, keystore, mechanism, user, password]: &Job| {
        let settings = [
            ("security.protocol", protocol),
            ("ssl.ca.location", ca),
            ("ssl.key.location", keystore),
            ("ssl.certificate.location", keystore),
            ("sasl.mechanism", mechanism),
            ("sasl.username", user),
            ("sasl.password", password),
        ];
        let kcat = |mode: &[&str], input| {
            let mut kcat = Command::new("kcat");
            for (key, value) in settings.iter().filter(|(_, value)| !value.is_empty()) {
                kcat.arg("-X").arg(format!("{key}={value}"));
            }
            try_run(kcat.args(["-b", address, "-t", topic]).args(mode), input)
        };
        match kcat(&["-P"], b"record").and_then(|_| kcat(&["-C", "-c1"], b"")) {
            Ok(read) if read == "record\n" => "served".into(),
            Err(output) if output.contains("Invalid username or password") => "refused".into(),
            Ok(other) | Err(other) => other,
        }
    };
    check(|jobs| jobs.iter().map(attempt).collect());
}

#[test]
fn subjects_are_written_as_java_writes_them() {
    let authority = Authority::new();
    let broker = Broker::builder()
        .listeners(&["SSL"])
        .certified(&authority, "/CN=broker")
        .set("ssl.client.auth", "required")
        .start();
    let keystores = [
        "/C=NL/ST=Zuid Holland/L=Delft/street=Markt 1/O=Shop/OU=a/OU=b/CN=al",
        "/DC=example/DC=shop/UID=al/emailAddress=al@shop.example/serialNumber=7/title=Dr",
        r#"/O=Shop, Inc./OU=a=b;c/CN=#<al>\+"bo"\\ #"#,
        "/O= padded  /CN=Zoë 東京",
        "/O=Shop/CN=al+UID=7+OU=x",
        &format!("/CN=al{}", format!("/OU={}", "x".repeat(60)).repeat(5)),
    ]
    .map(|subject| authority.issue(subject));
    let ours = keystores.each_ref().map(|keystore| {
        principal(&broker, connect(broker.address(), &authority.client(Some(keystore))))
    });
    assert_eq!(run(java("Secure").args(&keystores)).lines().collect::<Vec<_>>(), ours);
}
