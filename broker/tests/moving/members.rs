//! The stock `kafka-metadata-quorum` and `kafka-cluster`.

use spliceway_protocol::messages::DescribeClusterRequest;

use crate::harness::{assert_shows, eventually};
use crate::site::Site;

fn voters(site: &Site) -> Vec<i64> {
    let brokers = site.status()["brokers"].take();
    let voters = brokers.as_array().unwrap().iter().filter(|broker| broker["voter"] == true);
    voters.map(|broker| broker["id"].as_i64().unwrap()).collect()
}

#[test]
fn a_voter_is_replaced_by_a_broker_and_the_new_quorum_survives_a_loss() {
    let mut site = Site::start(4);
    let mut orders = site.topic("orders", &[&[1, 2, 4]], &[]);
    site.fill(&mut orders, 5);
    let third = site.quorum().current_voters.into_iter().find(|voter| voter.replica_id == 3);
    let directory = third.unwrap().replica_directory_id;
    assert_shows(
        &site.tool("metadata-quorum describe --status"),
        &["LeaderId:", &format!(r#""id": 3, "directoryId": "{directory}""#), r#"[{"id": 4,"#],
    );
    let replication = site.tool("metadata-quorum describe --replication");
    let roles = ["Leader", "Follower", "Observer"].map(|role| replication.matches(role).count());
    assert_eq!(roles, [1, 2, 1], "{replication}");

    let properties = format!(
        "process.roles=broker,controller\nnode.id=4\nlog.dirs={}\n\
         controller.listener.names=CONTROLLER\nlisteners=CONTROLLER://{}\n",
        site.data_dir(4).display(),
        site.cluster_address(4),
    );
    let config = site.file("controller.properties", properties);
    let added = site.tool(&format!("metadata-quorum --command-config {config} add-controller"));
    assert_shows(&added, &["Added controller 4"]);
    let remove = "metadata-quorum remove-controller --controller-id 3 --controller-directory-id";
    assert_shows(&site.tool(&format!("{remove} {directory}")), &["Removed", "controller 3"]);
    eventually("the voters change", || voters(&site) == [1, 2, 4]);

    site.kill(3);
    site.kill(2);
    site.topic("later", &[&[1, 4]], &[]);
    site.restart(&[2]);
    site.check(&orders);
}

#[test]
fn a_drained_and_stopped_broker_is_listed_until_it_is_unregistered() {
    let mut site = Site::in_racks(&["a", "b", "c", "d"]);
    let mut orders = site.topic("orders", &[&[4, 1]], &[]);
    site.fill(&mut orders, 5);
    let id = site.connect(1).ask(&DescribeClusterRequest::default()).cluster_id;
    assert_eq!(site.tool("cluster cluster-id"), format!("Cluster ID: {id}\n"));

    site.cluster_command("drain 4").unwrap();
    site.kill(4);
    let endpoints = site.tool("cluster list-endpoints --include-fenced-brokers");
    let row = |id: i32, rack, state| {
        let port = site.address(id).port();
        let row = format!("{id} 127.0.0.1 {port} {rack} {state} broker");
        endpoints.lines().any(|line| line.split_whitespace().eq(row.split(' ')))
    };
    assert!(row(1, "a", "unfenced") && row(4, "d", "fenced"), "{endpoints}");

    assert_shows(&site.tool("cluster unregister --id 4"), &["Broker 4 is no longer registered."]);
    eventually("it is gone", || site.loads().len() == 3);
    site.check(&orders);
}
