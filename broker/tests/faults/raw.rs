//! Clients below the level of requests.

use std::io::{ErrorKind, Read};
use std::net::TcpStream;

use rustix::net::{self, AddressFamily, SocketType, sockopt};
use spliceway_protocol::Request;
use spliceway_protocol::client::Client;
use spliceway_protocol::frame::{self, LENGTH_BYTES, RequestHeader};

use crate::harness::{Broker, Load, PATIENCE};

const NARROW_BUFFER_BYTES: usize = 8 << 10;

pub fn newest<R: Request>(_: &R) -> i16 {
    *R::KEY.versions().end()
}

/// A request with its length.
pub fn encode<R: Request>(version: i16, request: &R) -> Vec<u8> {
    let mut bytes = Vec::new();
    frame::encode_request(&mut bytes, RequestHeader::new::<R>(version, 1), "raw", request);
    bytes
}

/// Makes a frame's length true again.
pub fn fix_length(frame: &mut [u8]) {
    let length = (frame.len() - LENGTH_BYTES) as u32;
    frame[..LENGTH_BYTES].copy_from_slice(&length.to_be_bytes());
}

/// A client whose socket takes little at a time.
pub fn narrow_client(broker: &Broker) -> Client<TcpStream> {
    let socket = net::socket(AddressFamily::INET, SocketType::STREAM, None).unwrap();
    rustix::io::fcntl_setfd(&socket, rustix::io::FdFlags::CLOEXEC).unwrap();
    sockopt::set_socket_recv_buffer_size(&socket, NARROW_BUFFER_BYTES).unwrap();
    net::connect(&socket, &broker.address()).unwrap();
    let stream = TcpStream::from(socket);
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    Client::new(stream)
}

/// Waits for the first byte of an answer, and leaves it unread.
#[track_caller]
pub fn await_answer(stream: &TcpStream) {
    assert_eq!(stream.peek(&mut [0]).unwrap(), 1);
}

/// True if the broker has neither answered nor closed the connection.
pub fn is_silent(stream: &TcpStream) -> bool {
    let peeked = net::recv(stream, &mut [0], net::RecvFlags::PEEK | net::RecvFlags::DONTWAIT);
    peeked.err() == Some(rustix::io::Errno::AGAIN)
}

/// All that the broker sends before it closes the connection.
#[track_caller]
pub fn read_until_closed(stream: &mut TcpStream) -> Vec<u8> {
    let mut bytes = Vec::new();
    if let Err(error) = stream.read_to_end(&mut bytes) {
        assert_eq!(error.kind(), ErrorKind::ConnectionReset, "the connection stays open");
    }
    bytes
}

/// Runs `trouble` beside well-behaved producers, which must notice nothing.
pub fn beside_good_clients(broker: &Broker, trouble: impl FnOnce()) {
    let mut connection = broker.connect();
    let topic = connection.create_topic("bystanders", 2, &[]);
    Load::new(&mut connection, &topic, 0..2).gentle().run_undisturbed(broker.address(), trouble);
}
