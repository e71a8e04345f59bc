//! One scenario's conversation with one broker, and the transcript of it.

use std::any::Any;
use std::fmt::{Debug, Display};
use std::net::SocketAddr;

use bytes::Bytes;
use spliceway_protocol::Request;
use spliceway_protocol::batch::Batch;
use spliceway_protocol::client::{ClientError, Sent};

use crate::fact::Fact;
use crate::harness::{Broker, Connection, Kafka, Topic, requests};
use crate::normalise::Normaliser;

const SHOWN_LOG_BYTES: usize = 2000;

pub trait Server {
    fn address(&self) -> SocketAddr;
    fn log(&self) -> String;
    fn stop_and_start(&mut self, more_settings: &[(&str, &str)]);
}

macro_rules! servers {
    ($($server:ty),*) => {$(
        impl Server for $server {
            fn address(&self) -> SocketAddr {
                self.address()
            }

            fn log(&self) -> String {
                self.log()
            }

            fn stop_and_start(&mut self, more_settings: &[(&str, &str)]) {
                self.terminate();
                self.restart_setting(more_settings);
            }
        }
    )*};
}

servers!(Broker, Kafka);

/// A request whose response can be recorded.
pub trait Askable: Request<Response: Any> + Any {}
impl<R: Request<Response: Any> + Any> Askable for R {}

pub struct Session<'a> {
    /// For steps that stay out of the transcript.
    pub connection: Connection,
    pub normaliser: Normaliser,
    server: &'a mut dyn Server,
    scenario: String,
    steps: Vec<(String, Fact)>,
    barriers: usize,
}

impl<'a> Session<'a> {
    pub fn new(server: &'a mut dyn Server, scenario: &str) -> Self {
        let connection = Connection::open(server.address());
        let normaliser = Normaliser::new(server.address().port());
        Self {
            connection,
            normaliser,
            server,
            scenario: scenario.into(),
            steps: Vec::new(),
            barriers: 0,
        }
    }

    /// Runs a part of the scenario whose steps, topics and ids have names of their own.
    pub fn variant<T>(&mut self, name: impl Display, run: impl FnOnce(&mut Self) -> T) -> T {
        let whole = self.scenario.clone();
        self.scenario = format!("{whole}::{name}");
        let outcome = run(self);
        self.scenario = whole;
        outcome
    }

    pub fn into_steps(self) -> Vec<(String, Fact)> {
        self.steps
    }

    pub fn log(&self) -> String {
        let log = self.server.log();
        log[log.floor_char_boundary(log.len().saturating_sub(SHOWN_LOG_BYTES))..].into()
    }

    pub fn connect(&self) -> Connection {
        Connection::open(self.server.address())
    }

    /// The new settings hold for later scenarios too.
    pub fn restart(&mut self, more_settings: &[(&str, &str)]) {
        self.server.stop_and_start(more_settings);
        self.connection = self.connect();
    }

    /// Records something that both brokers must agree on.
    pub fn note(&mut self, step: impl Display, value: impl Debug) {
        self.record(step, Fact::Value(format!("{value:?}")));
    }

    pub fn note_answer(&mut self, step: impl Display, answer: &(impl Debug + Any)) {
        self.record(step, self.normaliser.fact(answer));
    }

    fn record(&mut self, step: impl Display, fact: Fact) {
        self.steps.push((format!("{}: {step}:", self.scenario), fact));
    }

    /// Sends `request` at its newest version, and records the answer.
    pub fn ask<R: Askable>(&mut self, step: impl Display, request: &R) -> Option<R::Response> {
        self.ask_at(*R::KEY.versions().end(), step, request)
    }

    pub fn ask_at<R: Askable>(
        &mut self,
        version: i16,
        step: impl Display,
        request: &R,
    ) -> Option<R::Response> {
        self.normaliser.learn_request(request);
        let outcome = self.connection.call(version, request);
        self.conclude(step, outcome)
    }

    pub fn ask_at_every_version<R: Askable>(&mut self, step: &str, request: &R) {
        for version in R::KEY.versions() {
            self.ask_at(version, format!("{step} v{version}"), request);
        }
    }

    /// Sends at the newest version, without waiting for the answer.
    pub fn send<R: Askable>(&mut self, request: &R) -> Sent<R> {
        self.normaliser.learn_request(request);
        self.connection.send(*R::KEY.versions().end(), request).unwrap()
    }

    pub fn receive<R: Askable>(&mut self, step: impl Display, sent: Sent<R>) {
        let outcome = self.connection.receive(sent);
        self.conclude(step, outcome);
    }

    /// A closed connection is an answer too, after which the scenario goes on with a new one.
    pub fn conclude<T: Debug + Any>(
        &mut self,
        step: impl Display,
        outcome: Result<T, ClientError>,
    ) -> Option<T> {
        match &outcome {
            Ok(response) => self.note_answer(step, response),
            Err(error) => {
                self.note(step, error);
                self.connection = self.connect();
            }
        }
        outcome.ok()
    }

    /// A name that no other scenario uses.
    pub fn name(&self, name: &str) -> String {
        format!("{}.{name}", self.scenario.replace("::", "."))
    }

    pub fn topic(&mut self, name: &str, partitions: i32, configs: &[(&str, &str)]) -> Topic {
        let topic = self.connection.create_topic(&self.name(name), partitions, configs);
        self.normaliser.learn_topic(&topic);
        topic
    }

    /// Waits until earlier changes to the metadata are in force. Kafka answers before they are,
    /// but it applies them in order.
    pub fn settle(&mut self) {
        self.barriers += 1;
        self.topic(&format!("barrier-{}", self.barriers), 1, &[]);
    }

    pub fn produce(&mut self, step: impl Display, topic: &Topic, batch: &Batch) {
        self.produce_bytes(step, topic, batch.to_bytes());
    }

    pub fn produce_bytes(&mut self, step: impl Display, topic: &Topic, records: impl Into<Bytes>) {
        self.ask(step, &requests::produce(topic, 0, records.into()));
    }

    /// Writes batches that must be accepted.
    pub fn fill(
        &mut self,
        topic: &Topic,
        partition: i32,
        batches: impl IntoIterator<Item = Batch>,
    ) {
        for batch in batches {
            self.normaliser.learn_request(&requests::produce(topic, partition, batch.to_bytes()));
            self.connection.produce(topic, partition, &batch);
        }
    }

    /// Records all that the first partition holds.
    pub fn note_log(&mut self, step: &str, topic: &Topic) {
        let ends = self.connection.offsets(topic, 0);
        self.note(format!("{step}, its ends"), ends);
        let batches = self.connection.fetch_batches(topic, 0);
        self.note_answer(step, &self.normaliser.readable_all(&batches));
    }
}
