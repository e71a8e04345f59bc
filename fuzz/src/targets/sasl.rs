//! PLAIN, and SCRAM from both ends. No input knows the password, so none may complete an exchange.
//!
//! An exchange is two messages around a newline. In the second of a client and the first of a
//! server, `$` stands for the nonce that the other end has chosen.

use spliceway_protocol::sasl::{Login, Mechanism, SaslError, ScramHash, ScramHello};

use super::{split, tagged};

const PLAIN: u8 = 0;
/// The name of a user, which must survive its escapes.
const NAME: u8 = 1;
const FROM_CLIENT: u8 = 2;
const FROM_SERVER: u8 = 3;
/// Added to the last two.
const SHA_512: u8 = 4;

pub fn run(input: &[u8]) -> bool {
    let Some((&kind, bytes)) = input.split_first() else { return false };
    let hash = if kind & SHA_512 == 0 { ScramHash::Sha256 } else { ScramHash::Sha512 };
    let mut messages = split(bytes, b"\n");
    let [first, last] = [(); 2].map(|()| messages.next().unwrap_or_default());
    match kind & !SHA_512 {
        PLAIN => Login::from_plain(bytes).inspect(assert_survives_plain).is_ok(),
        NAME => str::from_utf8(bytes).is_ok_and(|user| survives_scram(hash, user)),
        FROM_CLIENT => serve(hash, first, last) == SaslError::WrongPassword,
        FROM_SERVER => log_in(hash, first, last) == SaslError::FalseServer,
        _ => false,
    }
}

fn assert_survives_plain(login: &Login) {
    assert_eq!(Login::from_plain(&login.start().1).as_ref(), Ok(login));
}

fn login(hash: ScramHash, user: &str) -> Login {
    Login { mechanism: Mechanism::Scram(hash), user: user.into(), password: "secret".into() }
}

fn survives_scram(hash: ScramHash, user: &str) -> bool {
    let read = ScramHello::parse(&login(hash, user).start().1).map(|hello| hello.user);
    assert_eq!(read.as_deref().ok(), Some(user).filter(|user| !user.is_empty()));
    read.is_ok()
}

fn serve(hash: ScramHash, first: &[u8], last: &[u8]) -> SaslError {
    let verified = ScramHello::parse(first).and_then(|hello| {
        let (challenge, reply) = hello.challenge(hash, (b"salt", 4096), hash.keys(b"secret"));
        challenge.verify(&with_nonce_of(&reply, last))
    });
    verified.expect_err("a client without the password was let in")
}

fn log_in(hash: ScramHash, first: &[u8], last: &[u8]) -> SaslError {
    let login = login(hash, "user");
    let (mut exchange, hello) = login.start();
    let answered =
        exchange.answer(&with_nonce_of(&hello, first)).and_then(|_| exchange.answer(last));
    answered.expect_err("a server without the password was believed")
}

fn with_nonce_of(ours: &[u8], theirs: &[u8]) -> Vec<u8> {
    let nonce = split(ours, b",").find_map(|field| field.strip_prefix(b"r=")).unwrap();
    match theirs.iter().position(|&byte| byte == b'$') {
        Some(at) => [&theirs[..at], nonce, &theirs[at + 1..]].concat(),
        None => theirs.into(),
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let mut seeds =
        vec![tagged(PLAIN, "\0user\0pw"), tagged(PLAIN, "é\0é\0pw"), tagged(NAME, "a=2C,é=")];
    for (hash, digest) in [(0, "A".repeat(43) + "="), (SHA_512, "A".repeat(86) + "==")] {
        seeds.extend([
            tagged(FROM_CLIENT | hash, format!("n,,n=user,r=abc\nc=biws,r=$,p={digest}")),
            tagged(
                FROM_CLIENT | hash,
                format!("y,a=u,n=u,r=abc,tokenauth=false\nc=eSxhPXUs,r=abc$,x=y,p={digest}"),
            ),
            tagged(FROM_SERVER | hash, format!("r=$more,s=c2FsdA==,i=4096\nv={digest}")),
        ]);
    }
    seeds
}
