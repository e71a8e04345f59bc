//! The options of every command that talks to a cluster.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};
use clap::builder::{FalseyValueParser, PossibleValuesParser, TypedValueParser};
use serde_json::Value;
use spliceway_protocol::client::Security;
use spliceway_protocol::sasl::{Login, Mechanism, ScramHash};
use spliceway_protocol::tls::{self, ClientTls, Identity};

use super::secrets::{ask_password, read_file, read_password};
use super::{Admin, warn};
use crate::cli::Failure;
use crate::settings::Address;

const PASSWORD_VARIABLE: &str = "SPLICEWAY_CLIENT_SASL_PASSWORD";

/// Where Debian, Red Hat and Alpine keep the authorities that they trust.
const SYSTEM_AUTHORITIES: [&str; 3] =
    ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem"];

const HEADING: &str = "Connection";

#[derive(clap::Args)]
pub struct ClientOptions {
    /// Print JSON
    #[arg(long, global = true, display_order = 100)]
    pub json: bool,
    /// Any broker of the cluster, or several with commas
    #[arg(short, long, global = true, help_heading = HEADING, value_name = "HOST:PORT")]
    #[arg(env = "SPLICEWAY_CLIENT_BOOTSTRAP_SERVER", default_value = "127.0.0.1:9092")]
    #[arg(value_delimiter = ',', value_parser = address)]
    bootstrap_server: Vec<String>,
    /// How long to repeat a request while the cluster cannot serve it
    #[arg(long, global = true, help_heading = HEADING, value_name = "TIME")]
    #[arg(env = "SPLICEWAY_CLIENT_TIMEOUT", default_value = "1m")]
    #[arg(value_parser = humantime::parse_duration)]
    timeout: Duration,
    /// Use TLS, and trust the system's authorities. Any other TLS option implies it
    #[arg(long, global = true, help_heading = HEADING)]
    #[arg(env = "SPLICEWAY_CLIENT_TLS", value_parser = FalseyValueParser::new())]
    tls: bool,
    /// Trust only the certificates in this PEM file
    #[arg(long, global = true, help_heading = HEADING, value_name = "FILE")]
    #[arg(env = "SPLICEWAY_CLIENT_TLS_CA")]
    tls_ca: Option<PathBuf>,
    /// Present this PEM certificate, for mutual TLS
    #[arg(long, global = true, help_heading = HEADING, value_name = "FILE")]
    #[arg(env = "SPLICEWAY_CLIENT_TLS_CERT")]
    tls_cert: Option<PathBuf>,
    /// Its private key, unless that is in the same file
    #[arg(long, global = true, help_heading = HEADING, value_name = "FILE")]
    #[arg(env = "SPLICEWAY_CLIENT_TLS_KEY")]
    tls_key: Option<PathBuf>,
    /// Accept a trusted certificate whichever host it names
    #[arg(long, global = true, help_heading = HEADING)]
    #[arg(env = "SPLICEWAY_CLIENT_TLS_ANY_HOST", value_parser = FalseyValueParser::new())]
    tls_any_host: bool,
    /// Log in as this user
    #[arg(long, global = true, help_heading = HEADING, value_name = "NAME")]
    #[arg(env = "SPLICEWAY_CLIENT_SASL_USER")]
    sasl_user: Option<String>,
    /// Holds the password. Otherwise it is SPLICEWAY_CLIENT_SASL_PASSWORD, or is asked for
    #[arg(long, global = true, help_heading = HEADING, value_name = "FILE")]
    #[arg(env = "SPLICEWAY_CLIENT_SASL_PASSWORD_FILE")]
    sasl_password_file: Option<PathBuf>,
    /// How to log in [default: SCRAM-SHA-256]
    #[arg(long, global = true, help_heading = HEADING, value_name = "NAME", ignore_case = true)]
    #[arg(env = "SPLICEWAY_CLIENT_SASL_MECHANISM", value_parser = mechanism())]
    sasl_mechanism: Option<Mechanism>,
}

/// What a command has to say, for people and for scripts.
pub struct Report {
    pub text: String,
    pub json: Value,
}

fn address(text: &str) -> Result<String, &'static str> {
    Address::parse(text.trim()).map(|address| address.to_string()).ok_or("expected HOST:PORT")
}

fn mechanism() -> impl TypedValueParser<Value = Mechanism> {
    PossibleValuesParser::new(Mechanism::ALL.map(Mechanism::name)).try_map(|name| name.parse())
}

impl ClientOptions {
    pub(in crate::cli) fn connect(&self) -> Result<Admin, Failure> {
        let security = self.security().map_err(Failure::Usage)?;
        Ok(Admin::connect(self.bootstrap_server.clone(), security, self.timeout)?)
    }

    pub fn print(&self, Report { text, json }: Report) -> anyhow::Result<()> {
        let printed = if self.json { json.to_string() } else { text };
        Ok(writeln!(io::stdout(), "{printed}")?)
    }

    fn security(&self) -> anyhow::Result<Security> {
        let (tls, login) = (self.tls()?.map(ClientTls::config), self.login()?);
        if tls.is_none() && login.as_ref().is_some_and(|it| it.mechanism == Mechanism::Plain) {
            warn("PLAIN without TLS sends the password in the clear");
        }
        Ok(Security { tls, login })
    }

    fn tls(&self) -> anyhow::Result<Option<ClientTls>> {
        ensure!(self.tls_key.is_none() || self.tls_cert.is_some(), "--tls-key needs --tls-cert");
        if !(self.tls || self.tls_any_host || self.tls_ca.is_some() || self.tls_cert.is_some()) {
            return Ok(None);
        }
        let system = || SYSTEM_AUTHORITIES.map(Path::new).into_iter().find(|path| path.exists());
        let path = self.tls_ca.as_deref().or_else(system);
        let path = path.context("the system has no trusted certificates: give --tls-ca")?;
        let authorities = tls::authorities(&read_file(path)?)
            .with_context(|| format!("cannot use {}", path.display()))?;
        let identity = self.tls_cert.as_deref().map(|path| self.identity(path)).transpose()?;
        Ok(Some(ClientTls { authorities, identity, checks_host: !self.tls_any_host }))
    }

    fn identity(&self, certificate: &Path) -> anyhow::Result<Identity> {
        let key = self.tls_key.as_deref().map(read_file).transpose()?.unwrap_or_default();
        Identity::from_pem(&[read_file(certificate)?, key].concat())
            .with_context(|| format!("cannot use {} and its key", certificate.display()))
    }

    fn login(&self) -> anyhow::Result<Option<Login>> {
        let Some(user) = self.sasl_user.clone() else {
            let is_plain = self.sasl_password_file.is_none() && self.sasl_mechanism.is_none();
            ensure!(is_plain, "the SASL options need --sasl-user");
            return Ok(None);
        };
        let password = match (&self.sasl_password_file, std::env::var(PASSWORD_VARIABLE)) {
            (Some(path), _) => read_password(path)?,
            (None, Ok(password)) if !password.is_empty() => password,
            (None, _) => ask_password(&format!("Password of {user}: "), "--sasl-password-file")?,
        };
        let mechanism = self.sasl_mechanism.unwrap_or(Mechanism::Scram(ScramHash::Sha256));
        Ok(Some(Login { mechanism, user, password }))
    }
}
