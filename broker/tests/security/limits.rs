//! What a caller may hold before it has logged in, and how many callers there may be.

use std::io::Write;
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use rustix::net::{self, AddressFamily, SocketType};
use spliceway_protocol::client::{Client, Security};
use spliceway_protocol::messages::ApiVersionsRequest;

use crate::harness::security::{Authority, login};
use crate::harness::{Broker, Connection, PATIENCE, eventually};
use crate::{assert_closes, await_log, connect, is_served, sasl};

#[test]
fn a_stranger_gets_few_and_small_requests() {
    let broker = sasl::builder().set("connection.failed.authentication.delay.ms", 200).start();
    let address = broker.listener("SASL_PLAINTEXT");
    let mut client = Connection::open(address);
    let answered = (0..100).take_while(|_| client.call(0, &ApiVersionsRequest::default()).is_ok());
    assert_eq!(answered.count(), 8);
    await_log(&broker, "8 requests without logging in");

    let mut client = Connection::open(address);
    client.stream().write_all(&16_385_u32.to_be_bytes()).unwrap();
    assert_closes(client.stream());
    await_log(&broker, "claims 16385 bytes, and sasl.server.max.receive.size is 16384");

    let start = Instant::now();
    assert!(!is_served(address, &login("PLAIN", "nobody", "guess")));
    assert!(start.elapsed() >= Duration::from_millis(200));
}

#[test]
fn a_stranger_gets_little_time_and_a_known_client_more() {
    let authority = Authority::new();
    let mut broker = Broker::builder()
        .listeners(&["SSL", "SASL_PLAINTEXT"])
        .certified(&authority, "/CN=broker")
        .set("connection.authentication.timeout.ms", 300)
        .start();
    let unfinished: [(_, &[u8]); 4] = [
        ("SSL", b""),
        ("SSL", b"\x16\x03\x01\x02"),
        ("SASL_PLAINTEXT", b""),
        ("SASL_PLAINTEXT", b"\0\0\0\x09a"),
    ];
    let strangers = unfinished.map(|(listener, bytes)| {
        let mut stranger = Connection::open(broker.listener(listener));
        stranger.stream().write_all(bytes).unwrap();
        stranger
    });
    strangers.into_iter().for_each(|mut stranger| assert_closes(stranger.stream()));
    assert_eq!(broker.log().matches("connection.authentication.timeout.ms").count(), 4);

    broker.terminate();
    let times = [("connection.authentication.timeout.ms", "1h"), ("connections.max.idle.ms", "2s")];
    broker.restart_setting(&times);
    assert_closes(connect(broker.address(), &authority.client(None)).stream());
    let _waiting = Connection::open(broker.address());
    broker.terminate();
}

/// A connection from `127.0.0.N`, if it is served.
fn connect_from(n: u8, to: SocketAddr) -> Option<Client<TcpStream>> {
    let socket = net::socket(AddressFamily::INET, SocketType::STREAM, None).unwrap();
    net::bind(&socket, &SocketAddr::from((Ipv4Addr::new(127, 0, 0, n), 0))).unwrap();
    net::connect(&socket, &to).unwrap();
    let mut client = Client::new(TcpStream::from(socket));
    client.stream().set_read_timeout(Some(PATIENCE)).unwrap();
    client.call(0, &ApiVersionsRequest::default()).is_ok().then_some(client)
}

#[test]
fn an_address_has_its_limit_over_all_listeners() {
    let broker = sasl::builder()
        .set("max.connections.per.ip", 2)
        .set("max.connections.per.ip.overrides", "127.0.0.3:0,127.0.0.4:3")
        .start();
    let addresses = [broker.address(), broker.listener("SASL_PLAINTEXT")];
    let four = |n| (0..4).filter_map(|turn| connect_from(n, addresses[turn % 2])).collect();
    let mut served: [Vec<_>; 3] = [2, 3, 4].map(four);
    assert_eq!(served.each_ref().map(Vec::len), [2, 0, 3]);
    await_log(&broker, "refusing 127.0.0.2: max.connections.per.ip allows it 2");
    served[0].pop();
    eventually("its place is free again", || connect_from(2, addresses[0]).is_some());
}

#[test]
fn a_full_listener_holds_up_no_other() {
    let key = "listener.name.sasl_plaintext.max.connections";
    let broker = sasl::builder().set(key, 1).set("max.connections", 2).start();
    let [mut first, mut second] =
        [(); 2].map(|()| Connection::open(broker.listener("SASL_PLAINTEXT")));
    first.call(0, &ApiVersionsRequest::default()).unwrap();
    let waiting = second.send(0, &ApiVersionsRequest::default()).unwrap();
    assert!(is_served(broker.address(), &Security::default()));
    second.stream().set_nonblocking(true).unwrap();
    assert!(second.stream().peek(&mut [0]).is_err(), "it is answered already");
    second.stream().set_nonblocking(false).unwrap();
    drop(first);
    second.receive(waiting).unwrap();
}
