//! Listeners, TLS, SASL, the traffic between nodes, and the limits on strangers.

mod clients;
#[path = "../harness/mod.rs"]
mod harness;
mod limits;
mod listeners;
mod nodes;
mod sasl;
mod settings;
mod tls;

use std::io::{ErrorKind, Read, Write};
use std::net::SocketAddr;

use harness::{Broker, Connection, SecureConnection, eventually_ok, requests};
use spliceway_protocol::client::Security;

#[track_caller]
fn connect(address: SocketAddr, how: &Security) -> SecureConnection {
    Connection::secure(address, how).expect("the listener lets the client in")
}

/// With TLS 1.3, a client hears only after its handshake that its certificate is refused.
fn is_served(address: SocketAddr, how: &Security) -> bool {
    Connection::secure(address, how).and_then(|mut it| it.call(4, &requests::metadata(&[]))).is_ok()
}

/// Whatever comes first is skipped.
#[track_caller]
fn assert_closes(stream: &mut impl Read) {
    let error = stream.read_to_end(&mut Vec::new()).err().map(|error| error.kind());
    assert_ne!(error, Some(ErrorKind::WouldBlock), "the connection is still open");
}

#[track_caller]
fn await_log(broker: &Broker, text: &str) {
    eventually_ok(&format!("the log has {text:?}"), || {
        Some(broker.log()).filter(|log| !log.contains(text)).map_or(Ok(()), Err)
    });
}

/// Who the broker takes a client for, which it logs on closing the connection for a bad request.
#[track_caller]
fn principal(broker: &Broker, mut connection: SecureConnection) -> String {
    let start = format!("closing {} of ", connection.stream().get_ref().local_addr().unwrap());
    connection.stream().write_all(&[0; 4]).unwrap();
    await_log(broker, &start);
    let log = broker.log();
    log.rsplit_once(&start).unwrap().1.split(": its request").next().unwrap().into()
}
