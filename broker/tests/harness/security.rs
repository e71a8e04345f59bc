//! Certificates, logins, and brokers with several listeners.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;

use spliceway_protocol::client::Security;
use spliceway_protocol::sasl::Login;
use spliceway_protocol::tls::{self, ClientTls, Identity};
use tempfile::TempDir;

use super::{Broker, BrokerBuilder, run};

pub const LOOPBACK_NAMES: &str = "subjectAltName=DNS:localhost,IP:127.0.0.1";
pub const EC_KEY: [&str; 4] = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"];

/// Signs certificates, which last as long as it does.
pub struct Authority(TempDir);

impl Authority {
    pub fn new() -> Self {
        let authority = Self(TempDir::with_prefix("spliceway-").unwrap());
        let subject = format!("/CN=authority {}", fastrand::u64(..));
        let mut command = authority.request(&subject);
        command.args(EC_KEY).args(["-addext", "basicConstraints=critical,CA:TRUE"]);
        run(command.args(["-keyout", "ca.key", "-out", "ca.pem"]));
        authority
    }

    fn request(&self, subject: &str) -> Command {
        let mut command = Command::new("openssl");
        command.current_dir(&self.0).args(["req", "-x509", "-config", "/dev/null", "-nodes"]);
        command.args(["-utf8", "-multivalue-rdn", "-subj", subject]);
        command
    }

    /// Its own certificate: a truststore.
    pub fn file(&self) -> PathBuf {
        self.0.path().join("ca.pem")
    }

    /// A keystore for loopback, or for a client. `subject` is as OpenSSL takes it: `/O=Shop/CN=al`.
    pub fn issue(&self, subject: &str) -> PathBuf {
        self.issue_with(subject, &EC_KEY, LOOPBACK_NAMES)
    }

    pub fn issue_with(&self, subject: &str, key: &[&str], extension: &str) -> PathBuf {
        let path = self.0.path().join(format!("{}.pem", fastrand::u64(..)));
        let mut command = self.request(subject);
        command.args(key).args(["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", extension]);
        run(command.arg("-keyout").arg(&path).arg("-out").arg(&path));
        path
    }

    /// A client that trusts this authority, and may have a keystore.
    pub fn client(&self, keystore: Option<&Path>) -> Security {
        let tls = ClientTls {
            authorities: tls::authorities(&std::fs::read(self.file()).unwrap()).unwrap(),
            identity: keystore.map(|it| Identity::from_pem(&std::fs::read(it).unwrap()).unwrap()),
            checks_host: true,
        };
        Security { tls: Some(tls.config()), login: None }
    }
}

/// A client that logs in, without TLS.
pub fn login(mechanism: &str, user: &str, password: &str) -> Security {
    let (user, password) = (user.into(), password.into());
    let login = Login { mechanism: mechanism.parse().unwrap(), user, password };
    Security { tls: None, login: Some(login) }
}

/// A value for `sasl.jaas.config`.
pub fn jaas(options: &str) -> String {
    format!("org.apache.kafka.common.security.plain.PlainLoginModule required {options};")
}

impl BrokerBuilder {
    /// Listeners on free ports, in place of the one. The first is at [`Broker::address`].
    pub fn listeners(self, names: &[&str]) -> Self {
        let listeners: Vec<_> = names.iter().map(|name| format!("{name}://127.0.0.1:0")).collect();
        self.env("SPLICEWAY_LISTENERS", &listeners.join(","))
    }

    /// Gives the broker a certificate of `authority`, and makes it trust that one.
    pub fn certified(self, authority: &Authority, subject: &str) -> Self {
        self.set("ssl.keystore.location", authority.issue(subject).display())
            .set("ssl.truststore.location", authority.file().display())
    }
}

impl Broker {
    /// Where it listens under `name`, since its last start.
    #[track_caller]
    pub fn listener(&self, name: &str) -> SocketAddr {
        let banner = self.banner();
        let (before, _) = banner.split_once(&format!(" as {name} (")).expect("it has the listener");
        before.rsplit(' ').next().unwrap().parse().unwrap()
    }
}
