//! Kafka's stock `kafka-acls` and `kafka-configs`.

use std::fs;

use spliceway_protocol::ErrorCode;
use spliceway_protocol::messages::AclFilter;
use tempfile::NamedTempFile;

use crate::harness::records::batch;
use crate::harness::{assert_shows, kafka_script, run, try_run};
use crate::requests::PASSWORD;
use crate::site::{Site, log_in};

/// Runs `command`, a tool's name and its arguments, split at spaces.
#[track_caller]
fn tool(site: &Site, command: &str) -> String {
    run(kafka_script(command.split(' ')).args(["--bootstrap-server", &site.trusted.to_string()]))
}

fn tool_as(site: &Site, user: &str, command: &str, input: &str) -> Result<String, String> {
    let config = NamedTempFile::new().unwrap();
    let properties = format!(
        "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=SCRAM-SHA-256\nsasl.jaas.config=\
         org.apache.kafka.common.security.scram.ScramLoginModule required username=\"{user}\" \
         password=\"{PASSWORD}\";"
    );
    fs::write(&config, properties).unwrap();
    let mut tool = kafka_script(command.split(' '));
    tool.args(["--bootstrap-server", &site.guarded.to_string()]);
    try_run(tool.arg("--command-config").arg(config.path()), input.as_bytes())
}

#[test]
fn kafka_acls_grants_what_javas_producer_and_consumer_need() {
    let (_broker, site) = Site::spliceway();
    site.add_users(["app"]);
    let topic = site.admin().create_topic("shop.orders", 1, &[]);
    let rights = "--allow-principal User:app --producer --consumer --topic shop. --group shop. \
                  --resource-pattern-type prefixed";
    tool(&site, &format!("acls --add {rights}"));
    assert_shows(
        &tool(&site, "acls --list --topic shop.orders --resource-pattern-type match"),
        &["name=shop., patternType=PREFIXED", "principal=User:app, host=*, operation=WRITE"],
    );
    tool_as(&site, "app", "console-producer --topic shop.orders", "one\n").unwrap();
    let consume = "console-consumer --topic shop.orders --from-beginning --max-messages 1";
    assert_eq!(tool_as(&site, "app", &format!("{consume} --group shop.a"), "").unwrap(), "one\n");
    let refused = tool_as(&site, "app", "acls --list", "").unwrap_err();
    assert_shows(&refused, &["User:app may not DESCRIBE the cluster"]);

    tool(&site, &format!("acls --remove --force {rights}"));
    assert_eq!(site.admin().ask(&AclFilter::default()).resources, []);
    let write = site.log_in("app").try_produce(&topic, 0, &batch(["two"]));
    assert_eq!(write, Err(ErrorCode::TOPIC_AUTHORIZATION_FAILED));
}

#[test]
fn kafka_configs_manages_users_and_quotas() {
    let (_broker, site) = Site::spliceway();
    let (add, delete) = ("configs --alter --add-config", "configs --alter --delete-config");
    tool(&site, &format!("{add} SCRAM-SHA-512=[iterations=8192,password=sésame] --user ann"));
    assert!(log_in(site.guarded, "SCRAM-SHA-512", "ann", "sésame").is_some());
    tool(&site, &format!("{add} producer_byte_rate=1024,consumer_byte_rate=2048 --user ann"));
    tool(&site, &format!("{add} consumer_byte_rate=4096 --client-defaults"));
    tool(&site, &format!("{delete} consumer_byte_rate --user ann"));
    assert_shows(
        &tool(&site, "configs --describe --entity-type users"),
        &["'ann' are producer_byte_rate=1024.0\n", "'ann' are SCRAM-SHA-512=iterations=8192"],
    );
    assert_shows(
        &tool(&site, "configs --describe --entity-type clients"),
        &["the default client-id are consumer_byte_rate=4096.0"],
    );
    tool(&site, &format!("{delete} SCRAM-SHA-512 --user ann"));
    assert!(log_in(site.guarded, "SCRAM-SHA-512", "ann", "sésame").is_none());
}
