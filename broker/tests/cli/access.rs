//! `spliceway acl` and `spliceway user`.

use serde_json::json;

use crate::harness::{Broker, assert_shows};
use crate::{Shell, start};

fn with_authorizer() -> (Broker, Shell) {
    let builder = Broker::builder().set("authorizer.class.name", "standard");
    let broker = builder.set("super.users", "User:ANONYMOUS").start();
    let shell = Shell::at(broker.address());
    (broker, shell)
}

#[test]
fn rules_are_added_listed_and_removed() {
    let (_broker, shell) = with_authorizer();
    shell.run("acl allow alice --producer --consumer -t orders -g billing --transactional-id pay");
    shell.run("acl allow bob -o read,describe-configs -t ord --prefixed");
    shell.run("acl deny User:bob -o all --cluster --host 127.0.0.2");
    let rules = |options: &str| {
        let rows = shell.rows(format!("acl list {options}").trim());
        rows.lines().skip(1).map(String::from).collect::<Vec<_>>()
    };
    assert_eq!(
        rules("alice"),
        [
            "User:alice allow read topic orders literal *",
            "User:alice allow write topic orders literal *",
            "User:alice allow read group billing literal *",
            "User:alice allow write transactional-id pay literal *",
        ]
    );
    assert_eq!(rules("-t orders -o read").len(), 1);
    assert_eq!(rules("-t orders -o read --covering").len(), 2);
    let denial = json!([{
        "principal": "User:bob", "permission": "deny", "operation": "all", "resource": "cluster",
        "name": "kafka-cluster", "pattern": "literal", "host": "127.0.0.2",
    }]);
    assert_eq!(shell.json("acl list --permission deny"), denial);

    assert_shows(&shell.run("acl remove alice --dry-run"), &["Would remove 4 rules"]);
    assert_eq!(rules("").len(), 7);
    assert_shows(&shell.run("acl remove bob --prefixed"), &["Removed 2 rules"]);
    assert_shows(&shell.run("acl remove --all"), &["Removed 5 rules"]);
    assert_eq!(shell.json("acl list"), json!([]));
}

#[test]
fn a_rule_that_could_never_apply_is_refused() {
    let (_broker, shell) = start();
    for (words, complaint) in [
        ("acl allow alice -o read", "give --topic"),
        ("acl allow alice -t orders", "--operation"),
        ("acl allow alice --producer -t orders -g billing", "applies to a group"),
        ("acl allow alice -o read,write -g billing", "write applies to none"),
        ("acl allow alice -o read -t orders --host localhost", "expected an IP address"),
        ("acl remove", "or give --all"),
    ] {
        assert_shows(&shell.fail(words, ""), &[complaint, "status: 2"]);
    }
    assert_shows(&shell.fail("acl list", ""), &["authorizer.class.name is not set"]);
}

#[test]
fn users_are_set_listed_and_deleted() {
    let (_broker, shell) = start();
    shell.feed("user set alice --password-file /dev/stdin", "secret\n");
    let only_one = "--mechanism scram-sha-512 --iterations 5000";
    shell.feed(&format!("user set bob --password-file /dev/stdin {only_one}"), "secret");
    let bob = json!({ "name": "bob", "iterations": { "SCRAM-SHA-512": 5000 } });
    assert_shows(&shell.rows("user list"), &["alice SCRAM-SHA-256 4096\nalice SCRAM-SHA-512 4096"]);
    shell.run("user delete alice");
    assert_eq!(shell.json("user list"), json!([bob]));
    for (words, input, complaint) in [
        ("user delete alice", "", "there is no user alice"),
        ("user set carol", "secret\n", "no terminal to ask for a password: give --password-file"),
        ("user set carol --password-file /dev/stdin", "\n", "holds no password"),
        ("user set carol --password-file /dev/stdin", "a\nb\n", "several lines"),
    ] {
        assert_shows(&shell.fail(words, input), &[complaint]);
    }
}
