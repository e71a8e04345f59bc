//! Logging in.

use std::io::Write;

use spliceway_protocol::client::{ClientError, Security};
use spliceway_protocol::messages::*;
use spliceway_protocol::sasl::ScramHash;
use spliceway_protocol::{ApiKey, ErrorCode};

use crate::harness::security::{jaas, login};
use crate::harness::{Broker, BrokerBuilder, Connection, eventually, records, requests};
use crate::{assert_closes, await_log, connect, is_served, principal};

pub const MECHANISMS: [&str; 3] = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"];

/// With characters that SCRAM escapes.
pub const USER: &str = "al,i=ce";
pub const PASSWORD: &str = "pass wörd";

pub fn builder() -> BrokerBuilder {
    Broker::builder()
        .listeners(&["PLAINTEXT", "SASL_PLAINTEXT"])
        .set("sasl.enabled.mechanisms", MECHANISMS.join(","))
        .set("connection.failed.authentication.delay.ms", 0)
}

/// Through the broker's first listener.
pub fn store_user(broker: &Broker, name: &str, password: &str) {
    for (mechanism, hash) in [(1, ScramHash::Sha256), (2, ScramHash::Sha512)] {
        let upsertions = vec![ScramCredentialUpsertion {
            name: name.into(),
            mechanism,
            iterations: 4096,
            salt: "salt".into(),
            salted_password: hash.salt_password(password, b"salt", 4096).into(),
        }];
        let request = AlterUserScramCredentialsRequest { upsertions, ..Default::default() };
        assert_eq!(broker.connect().ask(&request).results[0].error_code, ErrorCode::NONE);
    }
}

fn start(builder: BrokerBuilder) -> (Broker, std::net::SocketAddr) {
    let broker = builder.start();
    store_user(&broker, USER, PASSWORD);
    let address = broker.listener("SASL_PLAINTEXT");
    (broker, address)
}

fn handshake(mechanism: &str) -> SaslHandshakeRequest {
    SaslHandshakeRequest { mechanism: mechanism.into() }
}

#[test]
fn every_mechanism_takes_a_stored_password_and_no_other() {
    let (broker, address) = start(builder());
    for mechanism in MECHANISMS {
        let mut client = connect(address, &login(mechanism, USER, PASSWORD));
        let topic = client.create_topic(mechanism, 1, &[]);
        // Far more than may be sent before logging in.
        client.produce(&topic, 0, &records::batch([records::noise(1, 500_000)]));
        assert_eq!(principal(&broker, client), format!("User:{USER}"));

        let refusal = |user, password| {
            let refused = Connection::secure(address, &login(mechanism, user, password));
            refused.err().expect("it is refused").to_string()
        };
        assert_eq!(refusal(USER, "guess"), refusal("nobody", PASSWORD));
        await_log(&broker, &format!("by {mechanism}: the password of {USER:?} is wrong"));
    }
    store_user(&broker, USER, "changed");
    assert!(!is_served(address, &login("PLAIN", USER, PASSWORD)));
    assert!(is_served(address, &login("PLAIN", USER, "changed")));
}

#[test]
fn users_in_the_settings_replace_the_stored_ones_for_plain() {
    let key = "listener.name.sasl_plaintext.plain.sasl.jaas.config";
    let (_broker, address) = start(builder().set(key, jaas("user_bo=\"b #o\"")));
    let served = |mechanism, user, password| is_served(address, &login(mechanism, user, password));
    assert!(served("PLAIN", "bo", "b #o") && served("SCRAM-SHA-256", USER, PASSWORD));
    assert!(!served("PLAIN", "bo", "b") && !served("PLAIN", USER, PASSWORD));
}

#[test]
fn after_handshake_version_0_tokens_travel_bare() {
    let (_broker, address) = start(builder());
    let exchange = |how: Security| {
        let (login, mut client) = (how.login.unwrap(), Connection::open(address));
        assert_eq!(client.call(0, &handshake(login.mechanism.name()))?.mechanisms, MECHANISMS);
        let (mut exchange, first) = login.start();
        let mut next = Some(first);
        while let Some(token) = next {
            client
                .stream()
                .write_all(&[&(token.len() as u32).to_be_bytes(), &token[..]].concat())?;
            next = exchange.answer(&client.receive_frame()?).unwrap();
        }
        client.call(4, &requests::metadata(&[]))
    };
    for mechanism in MECHANISMS {
        assert_eq!(exchange(login(mechanism, USER, PASSWORD)).unwrap().brokers.len(), 1);
        assert!(matches!(exchange(login(mechanism, USER, "guess")), Err(ClientError::Closed)));
    }
}

#[test]
fn no_other_api_is_served_before_or_within_the_exchange() {
    let (broker, address) = start(builder());
    let open = [ApiKey::ApiVersions, ApiKey::SaslHandshake, ApiKey::SaslAuthenticate];
    let offered = Connection::open(address).call(0, &ApiVersionsRequest::default()).unwrap();
    let apis = offered.api_keys.iter().map(|api| ApiKey::from_wire(api.api_key).unwrap());
    let apis: Vec<_> = apis.filter(|api| !open.contains(api)).collect();
    let first_round = login("SCRAM-SHA-256", USER, PASSWORD).login.unwrap().start().1;
    for (api, steps) in apis.iter().flat_map(|api| (0..3).map(move |steps| (*api, steps))) {
        let mut client = Connection::open(address);
        if steps > 0 {
            client.ask(&handshake("SCRAM-SHA-256"));
        }
        if steps > 1 {
            let round = SaslAuthenticateRequest { auth_bytes: first_round.clone().into() };
            assert_eq!(client.ask(&round).error_code, ErrorCode::NONE);
        }
        let header = [0, 10, api as i16, *api.versions().start(), 0, 1, -1].map(i16::to_be_bytes);
        client.stream().write_all(header.as_flattened()).unwrap();
        assert!(matches!(client.receive_frame(), Err(ClientError::Closed)), "{api:?}");
    }
    eventually("each is refused for that reason", || {
        broker.log().matches("before it had logged in").count() == 3 * apis.len()
    });
}

#[test]
fn requests_that_follow_a_login_at_once_share_its_fate() {
    let (broker, address) = start(builder());
    let topic = broker.connect().create_topic("t", 1, &[]);
    for password in ["guess", PASSWORD] {
        let mut client = Connection::open(address);
        client.ask(&handshake("PLAIN"));
        let auth_bytes = format!("\0{USER}\0{password}").into();
        let sent = client.send(2, &SaslAuthenticateRequest { auth_bytes }).unwrap();
        let produce = requests::produce(&topic, 0, records::batch([password]).to_bytes());
        let produced = client.send(13, &produce).and_then(|produce| {
            client.receive(sent)?;
            client.receive(produce)
        });
        assert_eq!(produced.is_ok(), password == PASSWORD);
    }
    assert_eq!(broker.connect().offsets(&topic, 0), (0, 1));
}

#[test]
fn requests_out_of_place_get_kafkas_errors() {
    let (broker, address) = start(builder().set("sasl.enabled.mechanisms", "PLAIN"));
    let token = SaslAuthenticateRequest::default();
    let mut client = Connection::open(address);
    let offer = client.ask(&handshake("GSSAPI"));
    assert_eq!(offer.error_code, ErrorCode::UNSUPPORTED_SASL_MECHANISM);
    assert_eq!(offer.mechanisms, ["PLAIN"]);
    assert_closes(client.stream());
    assert!(!is_served(address, &login("SCRAM-SHA-256", USER, PASSWORD)));

    for (greets, code) in
        [(false, ErrorCode::ILLEGAL_SASL_STATE), (true, ErrorCode::SASL_AUTHENTICATION_FAILED)]
    {
        let mut client = Connection::open(address);
        greets.then(|| client.ask(&handshake("PLAIN")));
        assert_eq!(client.ask(&token).error_code, code);
        assert_closes(client.stream());
    }

    let mut plaintext = broker.connect();
    assert_eq!(plaintext.ask(&handshake("PLAIN")).error_code, ErrorCode::ILLEGAL_SASL_STATE);
    assert_eq!(plaintext.ask(&token).error_code, ErrorCode::ILLEGAL_SASL_STATE);
}

#[test]
fn a_session_ends_unless_the_same_user_logs_in_again() {
    let key =
        |mechanism| format!("listener.name.sasl_plaintext.{mechanism}.connections.max.reauth.ms");
    let (broker, address) = start(builder().set(&key("plain"), 1).set(&key("scram-sha-256"), "1h"));
    store_user(&broker, "bo", PASSWORD);
    let again = |first, second, user| {
        let mut client = connect(address, &login(first, USER, PASSWORD));
        let lifetime = client.log_in(&login(second, user, PASSWORD).login.unwrap());
        let is_served = client.call(4, &requests::metadata(&[])).is_ok();
        (lifetime.ok(), is_served)
    };
    let [plain, sha_256, sha_512] = MECHANISMS;
    assert_eq!(again(sha_256, sha_256, USER), (Some(Some(3_600_000)), true));
    assert_eq!(again(sha_512, sha_512, USER), (Some(None), true));
    assert_eq!(again(sha_256, sha_256, "bo"), (None, false));
    assert_eq!(again(sha_256, sha_256, "n".repeat(20_000).leak()), (None, false));
    await_log(&broker, "its token is longer than sasl.server.max.receive.size");
    assert_eq!(again(sha_256, sha_512, USER), (None, false));
    assert_eq!(again(plain, plain, USER).0, Some(Some(1)));

    let mut client = connect(address, &login(plain, USER, PASSWORD));
    eventually("the session ends", || client.call(4, &requests::metadata(&[])).is_err());
    await_log(&broker, "its session is older than connections.max.reauth.ms");
}

#[test]
fn a_session_that_only_commits_ends_too() {
    let (broker, address) = start(builder().set("connections.max.reauth.ms", 500));
    let mut client = connect(address, &login("PLAIN", USER, PASSWORD));
    eventually("the session ends", || client.call(8, &OffsetCommitRequest::default()).is_err());
    await_log(&broker, "its session is older than connections.max.reauth.ms");
}
