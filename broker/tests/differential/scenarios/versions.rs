//! Negotiation, framing, and the APIs that have no state.

use std::io::Write;

use spliceway_protocol::frame;
use spliceway_protocol::messages::*;

use super::{batch, with};
use crate::harness::requests;
use crate::session::Session;

scenarios![negotiation, unsupported_versions, malformed_frames, coordinators];

fn hello() -> ApiVersionsRequest {
    ApiVersionsRequest {
        client_software_name: "differential".into(),
        client_software_version: "1.0".into(),
        ..Default::default()
    }
}

fn negotiation(s: &mut Session<'_>) {
    s.ask_at_every_version("hello", &hello());
    for name in ["", "two words", "-dash"] {
        let request = with(hello(), |r| r.client_software_name = name.into());
        s.ask(format!("the software is called {name:?}"), &request);
    }
    let own = s.connection.ask(&requests::metadata(&[])).cluster_id;
    let other = Some("another".to_owned());
    for (step, cluster_id, node_id) in [
        ("expects this node", own.clone(), 1),
        ("expects another node", own.clone(), 2),
        ("expects another cluster", other, 1),
        ("expects only a cluster", own, -1),
        ("expects only a node", None, 1),
    ] {
        s.ask(step, &ApiVersionsRequest { cluster_id, node_id, ..hello() });
    }
}

fn unsupported_versions(s: &mut Session<'_>) {
    s.connection.send(99, &hello()).unwrap();
    let answer = s.connection.receive_frame().unwrap();
    let (_, answer) = frame::decode_response::<ApiVersionsRequest>(&answer, 0).unwrap();
    s.note_answer("ApiVersions v99, read as v0", &answer);
    s.ask("the connection stays open", &requests::metadata(&[]));

    let topic = s.topic("t", 1, &[]);
    for version in [-1, 0, 1, 2, 99] {
        let produce = requests::produce(&topic, 0, batch(1).to_bytes());
        s.ask_at(version, format!("Produce v{version}"), &produce);
    }
    s.ask_at(3, "Fetch v3", &requests::fetch(&topic, &[(0, 0)]));
    s.ask_at(0, "ListOffsets v0", &requests::list_offsets(&topic, &[(0, -1)]));
    s.ask_at(99, "Metadata v99", &requests::metadata(&[]));
    s.note_log("nothing was stored", &topic);
}

fn malformed_frames(s: &mut Session<'_>) {
    // Metadata v1, correlation id 1, no client id.
    const HEADER: &[u8] = b"\0\x03\0\x01\0\0\0\x01\xff\xff";
    let framed = |parts: &[&[u8]]| {
        let content = parts.concat();
        [&(content.len() as u32).to_be_bytes()[..], &content].concat()
    };
    for (step, bytes) in [
        ("no topics", framed(&[HEADER, b"\0\0\0\0"])),
        ("trailing bytes", framed(&[HEADER, b"\0\0\0\0", b"extra"])),
        ("no body", framed(&[HEADER])),
        ("half a header", framed(&[&HEADER[..5]])),
        ("an empty frame", framed(&[])),
        ("more topics than bytes", framed(&[HEADER, b"\x7f\xff\xff\xff"])),
        ("a name longer than the frame", framed(&[HEADER, b"\0\0\0\x01\x7f\xffab"])),
        ("a null name", framed(&[HEADER, b"\0\0\0\x01\xff\xff"])),
        ("an unknown API", framed(&[b"\x7f\0", &HEADER[2..]])),
        ("a negative length", b"\xff\xff\xff\xff".into()),
        ("a length over the limit", b"\x7f\xff\xff\xff".into()),
    ] {
        let mut connection = s.connect();
        connection.stream().write_all(&bytes).unwrap();
        let decode = |bytes| frame::decode_response::<MetadataRequest>(&bytes, 1).unwrap().1;
        s.conclude(step, connection.receive_frame().map(decode));
    }
}

fn coordinators(s: &mut Session<'_>) {
    let find = |key_type, keys: &[&str]| FindCoordinatorRequest {
        key: keys.first().copied().unwrap_or_default().into(),
        key_type,
        coordinator_keys: keys.iter().map(|&key| key.into()).collect(),
    };
    super::groups::await_coordinator(s);
    super::transactions::await_coordinator(s);
    s.ask_at_every_version("of groups", &find(0, &["a", "b"]));
    s.ask_at_every_version("of a transaction", &find(1, &["a"]));
    s.ask("of odd groups", &find(0, &["", "a", "a", &"long".repeat(1000)]));
    s.ask("of nothing", &find(0, &[]));
    s.ask("of an unknown kind", &find(9, &["a"]));
}
