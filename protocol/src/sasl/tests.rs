use base64::prelude::{BASE64_STANDARD, Engine};

use super::*;

const HASH: ScramHash = ScramHash::Sha256;

/// The example of RFC 7677, for `user` with the password `pencil`.
const EXAMPLE: [&str; 4] = [
    "n,,n=user,r=rOprNGfwEbeRWgbNEkqO",
    "r=rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0,s=W22ZaJ0SNY7soEsUEjb6gQ==,i=4096",
    "c=biws,r=rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0,p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=",
    "v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=",
];

fn login(user: &str, password: &str) -> Login {
    Login { mechanism: Mechanism::Scram(HASH), user: user.into(), password: password.into() }
}

fn example_server(password: &str, nonce: &str) -> (ScramChallenge, Vec<u8>) {
    let salt = BASE64_STANDARD.decode("W22ZaJ0SNY7soEsUEjb6gQ==").unwrap();
    let keys = HASH.keys(&HASH.salt_password(password, &salt, 4096));
    let hello = ScramHello::parse(EXAMPLE[0].as_bytes()).unwrap();
    hello.challenge_with(nonce, HASH, (&salt, 4096), keys)
}

const SERVER_NONCE: &str = "%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0";

#[test]
fn both_ends_speak_as_in_the_rfc() {
    let login = login("user", "pencil");
    let (mut client, first) = ScramClient::start(HASH, &login, "rOprNGfwEbeRWgbNEkqO".into());
    assert_eq!(first, EXAMPLE[0].as_bytes());
    assert_eq!(client.answer(EXAMPLE[1]), Ok(Some(EXAMPLE[2].into())));
    assert_eq!(client.answer(&EXAMPLE[3].replace("6rri", "7rri")), Err(SaslError::FalseServer));
    assert_eq!(client.answer(EXAMPLE[3]), Ok(None));

    let (server, challenge) = example_server("pencil", SERVER_NONCE);
    assert_eq!(challenge, EXAMPLE[1].as_bytes());
    assert_eq!(server.verify(EXAMPLE[2].as_bytes()), Ok(EXAMPLE[3].into()));
}

#[test]
fn a_proof_holds_only_unchanged_and_for_its_password_and_nonce() {
    let proof = EXAMPLE[2].as_bytes();
    assert_eq!(example_server("pen", SERVER_NONCE).0.verify(proof), Err(SaslError::WrongPassword));
    assert_eq!(example_server("pencil", "another").0.verify(proof), Err(SaslError::Malformed));
    let (server, _) = example_server("pencil", SERVER_NONCE);
    for at in 0..proof.len() {
        let mut changed = proof.to_vec();
        changed[at] ^= 1;
        assert!(server.verify(&changed).is_err() && server.verify(&proof[..at]).is_err());
    }
}

#[test]
fn a_client_refuses_a_stale_nonce_and_odd_iterations() {
    let login = login("user", "pencil");
    let answer = |message| ScramClient::start(HASH, &login, "abc".into()).0.answer(message);
    assert_eq!(answer("r=xyz1,s=AAAA,i=4096"), Err(SaslError::Malformed));
    assert_eq!(answer("r=abc1,s=AAAA,i=1"), Err(SaslError::Iterations(1)));
    assert_eq!(answer("r=abc1,s=AAAA,i=99999999"), Err(SaslError::Iterations(99_999_999)));
}

#[test]
fn a_first_message_names_one_user() {
    let user = |message: &[u8]| ScramHello::parse(message).map(|hello| hello.user);
    assert_eq!(user(&login("a=2C,é", "").start().1), Ok("a=2C,é".into()));
    assert_eq!(user(b"n,a=al,n=al,r=1,tokenauth=false"), Ok("al".into()));
    assert_eq!(user(b"n,a=root,n=al,r=1"), Err(SaslError::OtherIdentity));
    assert_eq!(user(b"n,,n=al,r=1,tokenauth=true"), Err(SaslError::DelegationToken));
    for bad in ["", "n,,", "n,,n=,r=1", "n,,n=a=b,r=1", "p=tls-unique,,n=al,r=1", "n,,m=x,n=a,r=1"]
    {
        assert_eq!(user(bad.as_bytes()), Err(SaslError::Malformed), "{bad}");
    }
}

#[test]
fn plain_carries_one_user_and_a_password() {
    let sent = Login { mechanism: Mechanism::Plain, ..login("al", "pässword") };
    assert_eq!(Login::from_plain(&sent.start().1).as_ref(), Ok(&sent));
    assert!(sent.has_password("pässword") && !sent.has_password("päss"));
    assert!(!format!("{sent:?}").contains("ssword"));
    assert_eq!(Login::from_plain(b"root\0al\0pw"), Err(SaslError::OtherIdentity));
    for bad in [&b""[..], b"\0al", b"\0al\0", b"\0\0pw", b"\0al\0pw\0", b"\0\xff\0pw"] {
        assert_eq!(Login::from_plain(bad), Err(SaslError::Malformed));
    }
}
