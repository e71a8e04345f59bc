//! What `docs/limits.md` promises: refusals at each limit, growth below it, crowds, and long runs.

mod crowd;
mod growth;
mod jobs;
mod refusals;
mod soak;

use std::net::TcpStream;
use std::time::Duration;

use rustix::net::sockopt;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use spliceway_protocol::client::Client;
use spliceway_protocol::messages::*;
use spliceway_protocol::{ErrorCode, Request};

use crate::harness::{Broker, BrokerBuilder, Connection};
use crate::raw::newest;

/// For 10,000 connections, and the broker's files beside them.
const DESCRIPTORS: u64 = 16_384;

/// Requests that are sent before their answers are read. Both fit into a socket's buffers.
const PIPELINE: usize = 100;

/// The scripts that measure name an optimised build.
fn measured(builder: BrokerBuilder) -> BrokerBuilder {
    std::env::var_os("LIMITS_PROGRAM").into_iter().fold(builder, BrokerBuilder::program)
}

/// Lets both this process and the broker have 10,000 connections.
fn roomy(builder: BrokerBuilder) -> BrokerBuilder {
    let maximum = getrlimit(Resource::Nofile).maximum;
    assert!(maximum.is_none_or(|it| it >= DESCRIPTORS), "raise `ulimit -Hn` to {DESCRIPTORS}");
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();
    builder.set("max.connections", 10_100).set("log.max.open.files", 4000)
}

/// Makes closing `stream` reset it. That is how a client vanishes, and it leaves no port taken.
fn abrupt(stream: &TcpStream) {
    sockopt::set_socket_linger(stream, Some(Duration::ZERO)).unwrap();
}

fn connect_abruptly(broker: &Broker) -> Connection {
    let mut connection = broker.connect();
    abrupt(connection.stream());
    connection
}

/// Asks many things, without a round trip for each.
fn ask_all<R: Request>(
    client: &mut Client<TcpStream>,
    requests: impl IntoIterator<Item = R>,
) -> Vec<R::Response> {
    let (mut requests, mut answers) = (requests.into_iter().peekable(), Vec::new());
    while requests.peek().is_some() {
        let next = requests.by_ref().take(PIPELINE);
        let sent = Vec::from_iter(next.map(|it| client.send(newest(&it), &it).unwrap()));
        answers.extend(sent.into_iter().map(|sent| client.receive(sent).unwrap()));
    }
    answers
}

#[track_caller]
fn all_succeed(codes: impl IntoIterator<Item = ErrorCode>) {
    assert_eq!(codes.into_iter().find(|code| code.is_error()), None);
}

fn with_acls(builder: BrokerBuilder) -> BrokerBuilder {
    builder.set("authorizer.class.name", "standard").set("super.users", "User:ANONYMOUS")
}

fn acl(topic: &str, user: &str) -> AclCreation {
    AclCreation {
        resource_type: AclResourceType::TOPIC,
        resource_name: topic.into(),
        resource_pattern_type: PatternType::LITERAL,
        principal: format!("User:{user}"),
        host: "*".into(),
        operation: AclOperation::READ,
        permission_type: AclPermission::ALLOW,
    }
}

fn describe_configs(topics: impl IntoIterator<Item = String>) -> DescribeConfigsRequest {
    let resource = |resource_name| DescribeConfigsResource {
        resource_type: ResourceType::TOPIC,
        resource_name,
        configuration_keys: None,
    };
    DescribeConfigsRequest {
        resources: topics.into_iter().map(resource).collect(),
        ..<_>::default()
    }
}
