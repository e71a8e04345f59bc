//! TLS on the listeners of clients.

use std::io::Write;
use std::process::Command;
use std::{fs, thread};

use spliceway_protocol::client::{Channel, Security};
use spliceway_protocol::messages::FetchRequest;

use crate::harness::security::{Authority, EC_KEY, LOOPBACK_NAMES};
use crate::harness::{Broker, BrokerBuilder, PATIENCE, eventually, records, requests, try_run};
use crate::{assert_closes, await_log, connect, is_served, principal};

fn builder(authority: &Authority) -> BrokerBuilder {
    Broker::builder().listeners(&["SSL"]).certified(authority, "/CN=broker")
}

#[test]
fn pipelined_requests_of_every_size_cross_intact() {
    let authority = Authority::new();
    for chunk in ["1KiB", "64KiB"] {
        let broker = builder(&authority).set("io.receive.chunk.bytes", chunk).start();
        let mut client = connect(broker.address(), &authority.client(None));
        let topic = client.create_topic("t", 1, &[]);
        let mut random = fastrand::Rng::with_seed(7);
        let mut size =
            || [random.usize(..200), random.usize(16_200..16_400), random.usize(..1 << 20)];
        let sizes = (0..12).flat_map(|_| size()).chain([0; 300]);
        let values: Vec<_> =
            (0..).zip(sizes).map(|(seed, len)| records::noise(seed, len)).collect();
        let request = |value| requests::produce(&topic, 0, records::batch([value]).to_bytes());
        let sent: Vec<_> = values.iter().map(|it| client.send(13, &request(it)).unwrap()).collect();
        for (offset, sent) in (0..).zip(sent) {
            assert_eq!(client.receive(sent).unwrap().topics[0].partitions[0].base_offset, offset);
        }
        // More than the socket holds, so the broker waits in the middle of its records.
        let fetch = requests::fetch(&topic, &[(0, 0)]);
        let sent: Vec<_> = (0..12).map(|_| client.send(17, &fetch).unwrap()).collect();
        let answers: Vec<_> = sent.into_iter().map(|it| client.receive(it).unwrap()).collect();
        assert!(answers.iter().all(|answer| *answer == answers[0]));
        let read = client.fetch_all(&topic, 0).into_iter().map(|record| record.value.unwrap());
        assert!(read.eq(values));
    }
}

#[test]
fn a_client_that_says_goodbye_in_a_long_poll_frees_its_connection() {
    let authority = Authority::new();
    let broker = builder(&authority).set("max.connections", 1).start();
    let mut client = connect(broker.address(), &authority.client(None));
    let fetch = requests::fetch(&client.create_topic("t", 1, &[]), &[(0, 0)]);
    let max_wait_ms = 2 * PATIENCE.as_millis() as i32;
    client.send(17, &FetchRequest { min_bytes: 1, max_wait_ms, ..fetch }).unwrap();
    let Channel::Tls(tls) = client.stream() else { panic!("it is encrypted") };
    tls.conn.send_close_notify();
    tls.flush().unwrap();
    assert!(is_served(broker.address(), &authority.client(None)));
}

#[test]
fn certificates_are_demanded_as_each_listener_says() {
    let (authority, stranger) = (Authority::new(), Authority::new());
    let broker = builder(&authority)
        .listeners(&["SSL", "MAYBE", "NEVER"])
        .set("listener.security.protocol.map", "MAYBE:SSL,NEVER:SSL")
        .set("ssl.client.auth", "required")
        .set("listener.name.maybe.ssl.client.auth", "requested")
        .env("SPLICEWAY_LISTENER_NAME_NEVER_SSL_CLIENT_AUTH", "none")
        .set("listener.name.maybe.ssl.principal.mapping.rules", "RULE:^CN=(.*),O=Shop$/$1/L")
        .start();
    let owner = |subject| authority.client(Some(&authority.issue(subject)));
    let (al, bo, nobody) = (owner("/O=Shop/CN=Al"), owner("/CN=Bo"), authority.client(None));
    let forged = authority.client(Some(&stranger.issue("/O=Shop/CN=Al")));
    let name = |listener, how| {
        let address = broker.listener(listener);
        is_served(address, how).then(|| principal(&broker, connect(address, how)))
    };
    let expected = [
        ("SSL", [Some("User:CN=Al,O=Shop"), Some("User:CN=Bo"), None, None]),
        ("MAYBE", [Some("User:al"), None, Some("User:ANONYMOUS"), None]),
        ("NEVER", [Some("User:ANONYMOUS"); 4]),
    ];
    for (listener, expected) in expected {
        let names = [&al, &bo, &nobody, &forged].map(|how| name(listener, how));
        assert_eq!(names.each_ref().map(Option::as_deref), expected, "{listener}");
    }
    await_log(&broker, "has no name for \"CN=Bo\"");
    await_log(&broker, "UnknownIssuer");
}

#[test]
fn renewed_files_take_effect_and_broken_ones_do_not() {
    let (old, new, dir) = (Authority::new(), Authority::new(), tempfile::tempdir().unwrap());
    let [key, chain, trusted] = ["tls.key", "tls.crt", "ca.crt"].map(|it| dir.path().join(it));
    let halves = |authority: &Authority| {
        let pem = fs::read_to_string(authority.issue("/CN=broker")).unwrap();
        let (key, chain) = pem.split_at(pem.find("-----BEGIN CERT").unwrap());
        (key.to_owned(), chain.to_owned())
    };
    let (before, after) = (halves(&old), halves(&new));
    fs::write(&key, before.0).unwrap();
    fs::write(&chain, before.1).unwrap();
    fs::copy(old.file(), &trusted).unwrap();
    let broker = Broker::builder()
        .listeners(&["SSL"])
        .set("ssl.keystore.location", format!("{},{}", key.display(), chain.display()))
        .set("ssl.truststore.location", trusted.display())
        .set("ssl.client.auth", "required")
        .set("ssl.reload.interval.ms", 20)
        .start();
    let (al_of_old, al_of_new) = (old.issue("/CN=al"), new.issue("/CN=al"));
    let serves =
        |trusting: &Authority, own| is_served(broker.address(), &trusting.client(Some(own)));
    let mut lasting = connect(broker.address(), &old.client(Some(&al_of_old)));

    fs::write(&chain, after.1).unwrap();
    await_log(&broker, "its key is not that of its first certificate");
    assert!(serves(&old, &al_of_old));

    fs::write(&key, after.0).unwrap();
    eventually("the new certificate is shown", || serves(&new, &al_of_old));
    assert!(!serves(&old, &al_of_old) && !serves(&new, &al_of_new));

    fs::copy(new.file(), &trusted).unwrap();
    eventually("the new authority is trusted", || serves(&new, &al_of_new));
    assert!(!serves(&new, &al_of_old));
    lasting.create_topic("still-served", 1, &[]);
}

#[test]
fn keys_may_be_of_any_usual_kind_and_stand_in_the_settings() {
    let authority = Authority::new();
    for key in [&EC_KEY[..], &["-newkey", "rsa:2048"], &["-newkey", "ed25519"]] {
        let pem = fs::read_to_string(authority.issue_with("/CN=b", key, LOOPBACK_NAMES)).unwrap();
        // As a properties file gives it, whose lines end in a space and a backslash.
        let pem = pem.replace('\n', " ");
        let (key, chain) = pem.split_at(pem.find("-----BEGIN CERT").unwrap());
        let broker = Broker::builder()
            .listeners(&["SSL"])
            .set("ssl.keystore.key", key)
            .set("ssl.keystore.certificate.chain", chain)
            .start();
        assert!(is_served(broker.address(), &authority.client(None)));
    }
}

#[test]
fn openssl_gets_only_the_versions_and_suites_that_are_enabled() {
    let authority = Authority::new();
    let broker = builder(&authority)
        .listeners(&["SSL", "STRICT"])
        .set("listener.security.protocol.map", "STRICT:SSL")
        .set("listener.name.strict.ssl.enabled.protocols", "TLSv1.3")
        .set("listener.name.strict.ssl.cipher.suites", "TLS_AES_128_GCM_SHA256")
        .start();
    let shakes_hands = |listener, offer: &str| {
        let mut openssl = Command::new("openssl");
        openssl.args(["s_client", "-verify_return_error", "-CAfile"]).arg(authority.file());
        openssl.args(["-connect", &broker.listener(listener).to_string()]).args(offer.split(' '));
        try_run(&mut openssl, b"").is_ok()
    };
    let offers = ["-tls1_3", "-tls1_2", "-tls1_3 -ciphersuites TLS_AES_256_GCM_SHA384"];
    assert_eq!(offers.map(|offer| shakes_hands("SSL", offer)), [true; 3]);
    assert_eq!(offers.map(|offer| shakes_hands("STRICT", offer)), [true, false, false]);
}

#[test]
fn plaintext_and_damaged_records_close_only_their_connection() {
    let authority = Authority::new();
    let broker = builder(&authority).start();
    let mut bystander = connect(broker.address(), &authority.client(None));
    assert!(!is_served(broker.address(), &Security::default()));
    await_log(&broker, "is the other end using TLS?");
    thread::scope(|scope| {
        for seed in 0..8 {
            let mut client = connect(broker.address(), &authority.client(None));
            scope.spawn(move || {
                let record = [&[23, 3, 3, 0, 100], &records::noise(seed, 100)[..]].concat();
                client.stream().get_ref().write_all(&record).unwrap();
                assert_closes(client.stream());
            });
        }
    });
    await_log(&broker, "TLS failed: cannot decrypt");
    bystander.create_topic("t", 1, &[]);
}
