//! Keeps `docs/compatibility.md` true.

mod harness;

use harness::{Broker, kafka_script, repository, run};
use spliceway_protocol::ApiKey;
use spliceway_protocol::messages::ApiVersionsRequest;

fn read(path: &str) -> String {
    std::fs::read_to_string(repository(path)).unwrap()
}

#[test]
fn the_table_of_apis_is_what_the_broker_advertises() {
    let broker = Broker::start();
    let mut apis = broker.connect().call(0, &ApiVersionsRequest::default()).unwrap().api_keys;
    apis.sort_by_key(|api| api.api_key);
    let mut table = String::from("| Key | API | Versions |\n|---|---|---|\n");
    for api in apis {
        let name = ApiKey::from_wire(api.api_key).unwrap();
        table +=
            &format!("| {} | {name:?} | {}-{} |\n", api.api_key, api.min_version, api.max_version);
    }
    let page = read("docs/compatibility.md");
    assert!(page.contains(&format!("{table}\n")), "the table should be:\n{table}");
}

#[test]
fn the_versions_of_clients_are_those_that_the_tests_pin() {
    let pins = read("broker/tests/clients/python/requirements.txt")
        + &read("broker/tests/clients/go/go.mod")
        + &read("broker/tests/clients/node/package.json").replace('"', "")
        + "kafka-clients=="
        + &run(&mut kafka_script(["version"]));
    let page = read("docs/compatibility.md");
    for (client, separator) in [
        ("kafka-clients", "=="),
        ("confluent-kafka", "=="),
        ("kafka-python", "=="),
        ("aiokafka", "=="),
        ("franz-go", " v"),
        ("sarama", " v"),
        ("kafka-go", " v"),
        ("kafkajs", ": "),
    ] {
        let (_, rest) = pins.split_once(&format!("{client}{separator}")).unwrap();
        let row = format!("| {client} | {} |", rest.lines().next().unwrap());
        assert!(page.contains(&row), "no row starts with {row}");
    }
}
