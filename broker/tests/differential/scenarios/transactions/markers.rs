//! WriteTxnMarkers from a client, which is how an operator aborts a hanging transaction.

use super::super::unknown_topic;
use super::*;

scenarios![aborting, epochs, coordinator_epochs, destinations];

/// An abort for the first partition, from the current coordinator.
fn abort(s: &Session<'_>, p: &Transactor, topic: &Topic) -> TxnMarker {
    TxnMarker {
        producer_id: p.producer_id,
        producer_epoch: p.epoch,
        committed: ABORT,
        topics: vec![txn_topic(topic, &[0])],
        coordinator_epoch: s.normaliser.coordinator_epoch,
        transaction_version: 0,
    }
}

fn send(s: &mut Session<'_>, step: impl Display, marker: TxnMarker) {
    s.ask(step, &WriteTxnMarkersRequest { markers: vec![marker] });
}

fn aborting(s: &mut Session<'_>) {
    with_topics(s, |s, generation, topic| {
        let p = begun(s, "p", generation, topic);
        let request = WriteTxnMarkersRequest { markers: vec![abort(s, &p, topic)] };
        s.ask_at_every_version("an abort", &request);
        note_partition(s, "aborted", topic, 0);
        note_state(s, "the coordinator does not know", &p);
        try_write(s, "the producer writes on", &p, topic);
        try_end(s, "and commits", &p, COMMIT);
        note_partition(s, "in the end", topic, 0);
    });
}

fn epochs(s: &mut Session<'_>) {
    await_coordinator(s);
    let topic = s.topic("t", 1, &[]);
    for transaction_version in 0..=2 {
        for distance in [-1, 0, 1] {
            let name = format!("version {transaction_version} at {distance:+}");
            let mut p =
                started(s, &name, Generation::Implicit).successor().start(&mut s.connection);
            p.write(&mut s.connection, &topic, 0, batch(1));
            let marker = abort(s, &p.at_epoch(p.epoch + distance), &topic);
            let marker = TxnMarker { transaction_version, ..marker };
            send(s, &name, marker.clone());
            send(s, format!("{name}, again"), marker);
        }
    }
    note_partition(s, "in the end", &topic, 0);
}

fn coordinator_epochs(s: &mut Session<'_>) {
    await_coordinator(s);
    let topic = s.topic("t", 1, &[]);
    let p = begun(s, "p", Generation::Explicit, &topic);
    let current = s.normaliser.coordinator_epoch;
    for (step, coordinator_epoch) in [
        ("none, at first", -1),
        ("a later one", current + 2),
        ("an earlier one", current + 1),
        ("none", -1),
        ("the same", current + 2),
    ] {
        send(s, step, TxnMarker { coordinator_epoch, ..abort(s, &p, &topic) });
    }
    note_partition(s, "in the end", &topic, 0);
}

fn destinations(s: &mut Session<'_>) {
    await_coordinator(s);
    let topic = s.topic("t", 3, &[]);
    let [p, q] = ["p", "q"].map(|name| begun(s, name, Generation::Explicit, &topic));
    let topics = vec![txn_topic(&topic, &[1, 3, -1]), txn_topic(&unknown_topic(), &[0])];
    send(s, "known and unknown partitions", TxnMarker { topics, ..abort(s, &p, &topic) });
    let commit = TxnMarker { committed: COMMIT, ..abort(s, &q, &topic) };
    let markers = vec![abort(s, &p, &topic), commit];
    s.ask("two producers", &WriteTxnMarkersRequest { markers });
    s.ask("no markers", &WriteTxnMarkersRequest::default());
    s.ask("the first partition", &describe_producers(&topic, &[0]));
    note_partition(s, "where it had not written", &topic, 1);
}
