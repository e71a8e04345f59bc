//! The TLS and SASL options that all client commands share.

use crate::Shell;
use crate::harness::security::{Authority, EC_KEY};
use crate::harness::{Broker, assert_shows};

#[test]
fn a_user_logs_in_over_tls_and_may_do_what_the_rules_allow() {
    let authority = Authority::new();
    let broker = Broker::builder()
        .listeners(&["PLAINTEXT", "SASL_SSL"])
        .certified(&authority, "/CN=broker")
        .set("sasl.enabled.mechanisms", "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512")
        .set("authorizer.class.name", "standard")
        .set("super.users", "User:ANONYMOUS")
        .start();
    let admin = Shell::at(broker.address());
    admin.run("topic create orders");
    admin.run("topic create payroll");
    admin.feed("user set alice --password-file /dev/stdin", "\u{feff}a secret \r\n");
    admin.run("acl allow alice --producer --consumer -t orders -g billing");

    let stranger =
        Shell::at(broker.listener("SASL_SSL")).with("TLS_CA", authority.file().display());
    let alice = stranger.with("SASL_USER", "alice").with("SASL_PASSWORD", "a secret ");
    for mechanism in ["PLAIN", "scram-sha-256", "SCRAM-SHA-512"] {
        alice.feed(&format!("produce orders --sasl-mechanism {mechanism}"), mechanism);
        assert_eq!(alice.run("consume orders -g billing"), format!("{mechanism}\n"));
    }
    let from_file = "topic list --sasl-user alice --sasl-password-file /dev/stdin";
    assert!(!stranger.feed(from_file, "a secret \n").contains("payroll"));
    assert_eq!(alice.json("topic describe orders")["partitions"][0]["end"], 3);
    assert_eq!(alice.json("group describe billing")["lag"], 0);
    assert!(!alice.run("topic list --help").contains("a secret"));

    for (shell, words, complaint) in [
        (&alice, "consume payroll", "TOPIC_AUTHORIZATION_FAILED"),
        (&alice, "consume orders -g other", "GROUP_AUTHORIZATION_FAILED"),
        (&alice, "user list", "CLUSTER_AUTHORIZATION_FAILED"),
        (&alice.with("SASL_PASSWORD", "wrong"), "cluster status", "cannot log in"),
        (&stranger, "topic list", "give --sasl-user"),
        (&stranger, "topic list --sasl-user alice", "give --sasl-password-file"),
        (&stranger, "topic list --sasl-mechanism PLAIN", "need --sasl-user"),
        (&Shell::at(broker.listener("SASL_SSL")), "topic list", "TLS"),
    ] {
        assert_shows(&shell.fail(words, ""), &[complaint]);
    }
}

#[test]
fn certificates_are_checked_both_ways() {
    let (authority, other) = (Authority::new(), Authority::new());
    let elsewhere =
        authority.issue_with("/CN=broker", &EC_KEY, "subjectAltName=DNS:broker.invalid");
    let broker = Broker::builder()
        .listeners(&["SSL"])
        .set("ssl.keystore.location", elsewhere.display())
        .set("ssl.truststore.location", authority.file().display())
        .set("ssl.client.auth", "required")
        .start();
    let trusting = Shell::at(broker.address()).with("TLS_CA", authority.file().display());
    let alice = trusting.with("TLS_CERT", authority.issue("/CN=alice").display());
    assert_eq!(alice.run("topic list --tls-any-host"), "There are no topics.\n");

    let suspicious = alice.with("TLS_CA", other.file().display());
    let mismatched =
        trusting.with("TLS_CERT", other.file().display()).with("TLS_KEY", elsewhere.display());
    for (shell, words, complaint) in [
        (&alice, "topic list", "not valid for name"),
        (&suspicious, "topic list --tls-any-host", "UnknownIssuer"),
        (&trusting, "topic list --tls-any-host", "CertificateRequired"),
        (&mismatched, "topic list", "its key is not that of its first certificate"),
        (&alice, "topic list --tls-ca /dev/null", "cannot use /dev/null"),
    ] {
        assert_shows(&shell.fail(words, ""), &[complaint]);
    }
}
