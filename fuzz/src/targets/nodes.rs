//! What one node says to another: the quorum's messages, whose records and snapshots are then put
//! to use, and the batches that a follower copies. Kafka's requests between them are `requests`'.

use spliceway_protocol::{LeaderEpoch, Offset};
use spliceway_replication::Image;
use spliceway_replication::fuzzing::{self, Content};

use super::{log, metadata, tagged};
use crate::support::Owner;

const MESSAGE: u8 = 0;
const BATCHES: u8 = 1;
const UNSEALED_BATCHES: u8 = 2;

pub fn run(input: &[u8]) -> bool {
    match input.split_first() {
        Some((&MESSAGE, message)) => fuzzing::read_message(message).map(take_in).is_some(),
        Some((&BATCHES, batches)) => copy(log::with_true_crcs(batches)),
        Some((&UNSEALED_BATCHES, batches)) => copy(batches.into()),
        _ => false,
    }
}

fn take_in(content: Content) {
    match content {
        Content::Records(records) => metadata::exercise(Image::default(), &records, None),
        Content::Image(image) => metadata::exercise(*image, &metadata::history(), None),
        Content::Heartbeat(heartbeat) => {
            metadata::exercise(Image::default(), &metadata::history(), Some(heartbeat));
        }
        Content::Other => {}
    }
}

/// Whatever a follower has taken, it must find again after a crash.
fn copy(batches: Vec<u8>) -> bool {
    let mut owner = Owner::new(log::config(true));
    let outcome = owner.copy(batches.into(), LeaderEpoch(i32::MAX)).unwrap();
    let end = owner.end();
    owner.checkpoint().and_then(|()| owner.reopen()).unwrap();
    assert_eq!(owner.end(), end);
    log::exercise(owner);
    outcome.is_ok() && end > Offset(0)
}

pub fn seeds() -> Vec<Vec<u8>> {
    let messages = fuzzing::sample_messages(&metadata::history());
    let mut seeds: Vec<_> = messages.iter().map(|message| tagged(MESSAGE, message)).collect();
    let batches = log::sample().batches().unwrap();
    for count in [1, 5, batches.len()] {
        let bytes: Vec<u8> = batches[..count].iter().flat_map(|batch| batch.to_bytes()).collect();
        seeds.extend([BATCHES, UNSEALED_BATCHES].map(|kind| tagged(kind, &bytes)));
    }
    seeds
}
