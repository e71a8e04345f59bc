//! TLS for the generator and the floor, which read many records with one call.

use std::cell::RefCell;
use std::io::{self, BufRead, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use rustls::crypto::CryptoProvider;
use rustls::crypto::ring::cipher_suite::TLS13_AES_256_GCM_SHA384;
use rustls::{ClientConfig, Connection, ServerConfig};
use spliceway_protocol::client::Security;
use spliceway_protocol::tls::{self, ClientTls, Identity};

use crate::inbox::Inbox;
use crate::units::KIB;

thread_local! {
    static CIPHERTEXT: RefCell<Vec<u8>> = RefCell::new(vec![0; 256 * KIB]);
}

/// Only the suite that both brokers prefer, so that neither can choose a cheaper one.
fn provider() -> Arc<CryptoProvider> {
    CryptoProvider { cipher_suites: vec![TLS13_AES_256_GCM_SHA384], ..tls::provider() }.into()
}

/// A key for loopback, with a certificate that vouches for itself.
#[derive(Clone)]
pub struct Keys {
    pub keystore: PathBuf,
    truststore: PathBuf,
    pub client: Security,
}

impl Keys {
    pub fn generate(dir: &Path) -> Result<Self> {
        let (keystore, truststore) = (dir.join("keystore.pem"), dir.join("truststore.pem"));
        let mut openssl = Command::new("openssl");
        openssl.args(["req", "-x509", "-config", "/dev/null", "-nodes", "-subj", "/CN=bench"]);
        openssl.args(["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]);
        openssl.args(["-addext", "subjectAltName=IP:127.0.0.1"]);
        let made = openssl.arg("-keyout").arg(&keystore).arg("-out").arg(&truststore).output();
        let made = made.context("cannot run openssl")?;
        ensure!(made.status.success(), "openssl: {}", String::from_utf8_lossy(&made.stderr));
        let certificate = std::fs::read(&truststore)?;
        std::fs::File::options().append(true).open(&keystore)?.write_all(&certificate)?;

        let authorities = tls::authorities(&certificate)?;
        let builder = ClientConfig::builder_with_provider(provider());
        let config = ClientTls { authorities, identity: None, checks_host: true }
            .finish(builder.with_safe_default_protocol_versions()?);
        Ok(Self { keystore, truststore, client: Security { tls: Some(config), login: None } })
    }

    /// The same for both brokers, whose listener must be named `SSL`.
    pub fn settings(&self) -> [String; 6] {
        [
            "listener.security.protocol.map=SSL:SSL,CONTROLLER:PLAINTEXT".into(),
            "inter.broker.listener.name=SSL".into(),
            "ssl.keystore.type=PEM".into(),
            format!("ssl.keystore.location={}", self.keystore.display()),
            "ssl.truststore.type=PEM".into(),
            format!("ssl.truststore.location={}", self.truststore.display()),
        ]
    }
}

pub fn server_config(keystore: &Path) -> Result<Arc<ServerConfig>> {
    let identity = Identity::from_pem(&std::fs::read(keystore)?)?;
    let builder = ServerConfig::builder_with_provider(provider());
    let builder = builder.with_safe_default_protocol_versions()?.with_no_client_auth();
    Ok(builder.with_cert_resolver(identity.resolver()).into())
}

/// One end of a session.
pub struct Cipher {
    session: Connection,
    /// The bytes of the last call of `send` are encrypted, and not all sent.
    is_blocked: bool,
}

impl Cipher {
    pub fn new(session: impl Into<Connection>) -> Box<Self> {
        let mut session = session.into();
        session.set_buffer_limit(None);
        Box::new(Self { session, is_blocked: false })
    }

    /// Sends all of `bytes`, or fails with `WouldBlock` and must then be given the same again.
    pub fn send(&mut self, mut socket: &TcpStream, bytes: &[u8]) -> io::Result<usize> {
        if !std::mem::replace(&mut self.is_blocked, true) {
            self.session.writer().write_all(bytes)?;
        }
        while self.session.wants_write() {
            self.session.write_tls(&mut socket)?;
        }
        self.is_blocked = false;
        Ok(bytes.len())
    }

    /// Reads once.
    pub fn receive(&mut self, mut socket: &TcpStream, inbox: &mut Inbox) -> io::Result<()> {
        CIPHERTEXT.with_borrow_mut(|buffer| {
            let received = socket.read(buffer)?;
            let mut ciphertext = &buffer[..received];
            while self.session.read_tls(&mut ciphertext)? > 0 {
                self.session.process_new_packets().map_err(io::Error::other)?;
                let mut reader = self.session.reader();
                while let Ok(record @ [_, ..]) = reader.fill_buf() {
                    let length = record.len();
                    inbox.append(record);
                    reader.consume(length);
                }
                if ciphertext.is_empty() {
                    return Ok(());
                }
            }
            Err(ErrorKind::UnexpectedEof.into())
        })
    }
}
