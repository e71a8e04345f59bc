//! The keys and certificates of a listener, which follow their files.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, bail, ensure};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;
use rustls::server::{NoServerSessionStorage, WebPkiClientVerifier};
use rustls::{ClientConfig, ServerConfig, SupportedCipherSuite, version};
use spliceway_protocol::tls::{self, ClientTls, Identity};

use super::Principal;
use super::mapping::Mapping;
use super::subject::subject;
use crate::settings::{Secret, Settings};

/// Several times a system's whole bundle of authorities.
const MAX_PEM_BYTES: u64 = 4 << 20;

/// What a listener asks of a caller's certificate.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Demand {
    Nothing,
    IfAny,
    Certificate,
}

impl Demand {
    pub(super) fn of(settings: &Settings) -> Self {
        match &*settings.ssl_client_auth {
            "required" => Self::Certificate,
            "requested" => Self::IfAny,
            _ => Self::Nothing,
        }
    }
}

/// Where PEM comes from: files, or the settings themselves.
struct Store {
    /// How errors name it.
    name: String,
    files: Vec<PathBuf>,
    inline: String,
}

impl Store {
    fn new(kind: &str, files: &Option<Vec<PathBuf>>, inline: &[&Option<Secret>]) -> Result<Self> {
        let files = files.clone().unwrap_or_default();
        let inline: Vec<_> = inline.iter().copied().flatten().map(Secret::reveal).collect();
        ensure!(
            files.is_empty() || inline.is_empty(),
            "ssl.{kind}.location is given, and so is the {kind}'s PEM: give only one"
        );
        let paths: Vec<_> = files.iter().map(|path| path.display().to_string()).collect();
        let name = format!("the {kind} {}", paths.join(",")).trim_end().into();
        Ok(Self { name, files, inline: inline.join("\n") })
    }

    fn is_given(&self) -> bool {
        !self.files.is_empty() || !self.inline.is_empty()
    }

    fn read(&self) -> Result<Vec<u8>> {
        let files = self
            .files
            .iter()
            .map(|path| read_file(path).with_context(|| format!("cannot read {}", path.display())));
        let mut parts = files.collect::<Result<Vec<_>>>()?;
        parts.push(self.inline.clone().into());
        Ok(parts.join(&b'\n'))
    }
}

fn read_file(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_PEM_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_PEM_BYTES, "it is too large to be PEM");
    Ok(bytes)
}

/// What one reading of the stores gives.
#[derive(Clone)]
pub(super) struct Keys {
    pub server: Arc<ServerConfig>,
    /// For calling other nodes. `None` without a truststore.
    pub client: Option<Arc<ClientConfig>>,
    pub identity: Identity,
}

/// All that goes into [`Keys`].
struct Recipe {
    keystore: Store,
    truststore: Store,
    demand: Demand,
    provider: Arc<CryptoProvider>,
    versions: Vec<&'static rustls::SupportedProtocolVersion>,
    checks_host: bool,
}

/// The contents of the keystore and the truststore.
type Contents = [Vec<u8>; 2];

impl Recipe {
    fn new(settings: &Settings, demand: Demand) -> Result<Self> {
        let inline = [&settings.ssl_keystore_key, &settings.ssl_keystore_certificate_chain];
        let keystore = Store::new("keystore", &settings.ssl_keystore_location, &inline)?;
        let inline = [&settings.ssl_truststore_certificates];
        let truststore = Store::new("truststore", &settings.ssl_truststore_location, &inline)?;
        ensure!(
            keystore.is_given(),
            "TLS needs a key and a certificate: set ssl.keystore.location"
        );
        ensure!(
            demand == Demand::Nothing || truststore.is_given(),
            "checking callers' certificates needs ssl.truststore.location"
        );
        let versions = [("TLSv1.3", &version::TLS13), ("TLSv1.2", &version::TLS12)];
        let is_enabled = |name: &str| settings.ssl_enabled_protocols.iter().any(|it| it == name);
        let versions = versions.into_iter().filter(|(name, _)| is_enabled(name)).map(|(_, it)| it);
        Ok(Self {
            keystore,
            truststore,
            demand,
            provider: provider(settings.ssl_cipher_suites.as_deref().unwrap_or_default())?.into(),
            versions: versions.collect(),
            checks_host: !settings.ssl_endpoint_identification_algorithm.is_empty(),
        })
    }

    fn read(&self) -> Result<Contents> {
        Ok([self.keystore.read()?, self.truststore.read()?])
    }

    fn build(&self, [own, trusted]: &Contents) -> Result<Keys> {
        let unusable = |store: &Store| format!("cannot use {}", store.name);
        let identity = Identity::from_pem(own).with_context(|| unusable(&self.keystore))?;
        let authorities = self.truststore.is_given().then(|| tls::authorities(trusted));
        let authorities = authorities.transpose().with_context(|| unusable(&self.truststore))?;

        let builder = ServerConfig::builder_with_provider(self.provider.clone())
            .with_protocol_versions(&self.versions)
            .context("ssl.enabled.protocols and ssl.cipher.suites leave nothing to use")?;
        let builder = match authorities.clone().filter(|_| self.demand != Demand::Nothing) {
            None => builder.with_no_client_auth(),
            Some(roots) => {
                let mut verifier =
                    WebPkiClientVerifier::builder_with_provider(roots, self.provider.clone());
                if self.demand == Demand::IfAny {
                    verifier = verifier.allow_unauthenticated();
                }
                builder.with_client_cert_verifier(verifier.build()?)
            }
        };
        let mut server = builder.with_cert_resolver(identity.resolver());
        // A resumed session would outlive its certificate, and Kafka's connections are long anyway.
        server.session_storage = Arc::new(NoServerSessionStorage {});
        server.send_tls13_tickets = 0;

        let builder = ClientConfig::builder_with_provider(self.provider.clone())
            .with_protocol_versions(&self.versions)?;
        let client = authorities.map(|authorities| {
            let (identity, checks_host) = (Some(identity.clone()), self.checks_host);
            ClientTls { authorities, identity, checks_host }.finish(builder)
        });
        Ok(Keys { server: server.into(), client, identity })
    }
}

/// With those of the `allowed` cipher suites that rustls has, or with all if none is named.
fn provider(allowed: &[String]) -> Result<CryptoProvider> {
    let name =
        |suite: &SupportedCipherSuite| format!("{:?}", suite.suite()).replace("TLS13", "TLS");
    let mut provider = tls::provider();
    let known: Vec<_> = provider.cipher_suites.iter().map(name).collect();
    provider.cipher_suites.retain(|suite| allowed.is_empty() || allowed.contains(&name(suite)));
    if provider.cipher_suites.is_empty() {
        bail!("ssl.cipher.suites has none of {}", known.join(", "));
    }
    for missing in allowed.iter().filter(|name| !known.contains(name)) {
        tracing::warn!("{missing}, in ssl.cipher.suites, is not supported and will not be offered");
    }
    Ok(provider)
}

pub(super) struct Tls {
    recipe: Recipe,
    mapping: Mapping,
    keys: Mutex<Keys>,
    /// What the last look at the stores found, so that each change is reported once.
    seen: Mutex<Result<Contents, String>>,
}

impl Tls {
    pub(super) fn new(settings: &Settings, demand: Demand) -> Result<Self> {
        let recipe = Recipe::new(settings, demand)?;
        let mapping = Mapping::parse(&settings.ssl_principal_mapping_rules)
            .context("cannot use ssl.principal.mapping.rules")?;
        let contents = recipe.read()?;
        let keys = recipe.build(&contents)?.into();
        Ok(Self { recipe, mapping, keys, seen: Ok(contents).into() })
    }

    pub(super) fn keys(&self) -> Keys {
        self.keys.lock().expect("a panic aborts the process").clone()
    }

    pub(super) fn demands_certificate(&self) -> bool {
        self.recipe.demand == Demand::Certificate
    }

    /// The owner of a certificate that the handshake has checked.
    pub(super) fn principal(&self, certificate: &CertificateDer) -> Result<Principal, String> {
        let subject = subject(certificate).ok_or("the subject of its certificate is malformed")?;
        let name = self.mapping.apply(&subject).filter(|name| !name.is_empty());
        name.map(|name| Principal::user(&name))
            .ok_or_else(|| format!("ssl.principal.mapping.rules has no name for {subject:?}"))
    }

    /// Reads the stores again, which blocks. `None` if they are as they were. After an error the
    /// keys stay as they are.
    pub(super) fn reload(&self) -> Option<Result<(), String>> {
        let describe = |error: anyhow::Error| format!("{error:#}");
        let found = self.recipe.read().map_err(describe);
        let mut seen = self.seen.lock().expect("a panic aborts the process");
        if *seen == found {
            return None;
        }
        *seen = found.clone();
        let keys = found.and_then(|contents| self.recipe.build(&contents).map_err(describe));
        Some(keys.map(|keys| *self.keys.lock().expect("a panic aborts the process") = keys))
    }
}
