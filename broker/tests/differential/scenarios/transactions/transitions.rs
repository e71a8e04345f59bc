//! Every request of a producer, in every state, from the epochs around the coordinator's.

use super::*;

scenarios![every_request_in_every_state];

type Step = fn(&mut Session<'_>, &mut Transactor, &Topic);
type Attempt = fn(&mut Session<'_>, &str, &Transactor, &Topic);

const STATES: [(&str, Step); 4] = [
    ("empty", |_, _, _| {}),
    ("open", open),
    ("committed", |s, p, topic| {
        open(s, p, topic);
        p.finish(&mut s.connection, COMMIT);
    }),
    ("aborted", |s, p, topic| {
        open(s, p, topic);
        p.finish(&mut s.connection, ABORT);
    }),
];

const ATTEMPTS: [(&str, Attempt); 5] = [
    ("commit", |s, step, p, _| try_end(s, step, p, COMMIT)),
    ("abort", |s, step, p, _| try_end(s, step, p, ABORT)),
    ("write", |s, step, p, topic| try_write(s, step, p, topic)),
    ("add", |s, step, p, topic| _ = ask(s, step, p, &p.add(topic, &[1]))),
    ("init", |s, step, p, _| try_init(s, step, p)),
];

fn open(s: &mut Session<'_>, p: &mut Transactor, topic: &Topic) {
    p.write(&mut s.connection, topic, 0, batch(1));
}

fn every_request_in_every_state(s: &mut Session<'_>) {
    in_each_generation(s, |s, generation| {
        for (request, attempt) in ATTEMPTS {
            s.variant(request, |s| in_every_state(s, generation, attempt));
        }
    });
}

fn in_every_state(s: &mut Session<'_>, generation: Generation, attempt: Attempt) {
    let topic = s.topic("t", 2, &[]);
    for (state, prepare) in STATES {
        for distance in [-1, 0, 1] {
            let step = format!("{state}, from {distance:+}");
            let mut p = started(s, &step, generation).successor().start(&mut s.connection);
            prepare(s, &mut p, &topic);
            attempt(s, &step, &p.at_epoch(p.epoch + distance), &topic);
            note_outcome(s, &step, &p);
        }
    }
    let batches = s.connection.fetch_batches(&topic, 0);
    s.note("the log", outlines(s, &batches));
}

fn note_outcome(s: &mut Session<'_>, step: &str, p: &Transactor) {
    let found = p.settled(&mut s.connection);
    s.note(format!("{step}, leaves"), (found.transaction_state, found.producer_epoch));
}
