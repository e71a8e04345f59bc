//! Keys and certificates from PEM, and a client's end of TLS.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, ConfigBuilder, DigitallySignedStruct, RootCertStore};
use rustls::{SignatureScheme, WantsVerifier};

/// What is wrong with PEM. It never quotes the text, which may hold a key.
#[derive(Debug, thiserror::Error)]
pub enum PemError {
    #[error(
        "it is not PEM: convert PKCS #12 with `openssl pkcs12 -nodes`, and JKS to PKCS #12 with \
         `keytool -importkeystore`"
    )]
    NotPem,
    #[error("its PEM is cut short or damaged")]
    Damaged,
    #[error("it holds no certificate")]
    NoCertificate,
    #[error("it holds no private key")]
    NoKey,
    #[error("its key is encrypted: decrypt it with `openssl pkey`")]
    EncryptedKey,
    #[error("its key is not that of its first certificate")]
    OtherKey,
    #[error("its key is not RSA of 2048 to 4096 bits, ECDSA on P-256 or P-384, or Ed25519")]
    UnusableKey,
    #[error("its certificate is unusable ({0}): it must be X.509 version 3, with extensions")]
    UnusableCertificate(rustls::Error),
}

#[allow(deprecated, reason = "ring has no post-quantum key exchange, which the manual says")]
pub fn provider() -> CryptoProvider {
    crypto::ring::default_provider()
}

/// Puts each boundary on a line of its own. A properties file joins the lines of a value.
fn normalise(pem: &[u8]) -> Result<String, PemError> {
    let text = String::from_utf8_lossy(pem);
    if !text.contains("-----BEGIN ") {
        return Err(PemError::NotPem);
    }
    let line = |part: &str| match part.starts_with("BEGIN ") || part.starts_with("END ") {
        true => format!("-----{part}-----\n"),
        false => part.split_whitespace().chain(["\n"]).collect(),
    };
    Ok(text.split("-----").map(line).collect())
}

fn certificates(pem: &str) -> Result<Vec<CertificateDer<'static>>, PemError> {
    match CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>() {
        Ok(found) if found.is_empty() => Err(PemError::NoCertificate),
        found => found.map_err(|_| PemError::Damaged),
    }
}

/// A private key and its chain of certificates.
#[derive(Debug, Clone)]
pub struct Identity(Arc<CertifiedKey>);

impl Identity {
    /// `pem` holds the key, and the chain with the key's own certificate first.
    pub fn from_pem(pem: &[u8]) -> Result<Self, PemError> {
        let pem = normalise(pem)?;
        if pem.contains("BEGIN ENCRYPTED ") || pem.contains("4,ENCRYPTED") {
            return Err(PemError::EncryptedKey);
        }
        let key = PrivateKeyDer::from_pem_slice(pem.as_bytes()).map_err(|error| match error {
            pem::Error::NoItemsFound => PemError::NoKey,
            _ => PemError::Damaged,
        })?;
        let key =
            crypto::ring::sign::any_supported_type(&key).map_err(|_| PemError::UnusableKey)?;
        let certified = CertifiedKey::new(certificates(&pem)?, key);
        match certified.keys_match() {
            Ok(()) => Ok(Self(Arc::new(certified))),
            Err(rustls::Error::InconsistentKeys(_)) => Err(PemError::OtherKey),
            Err(other) => Err(PemError::UnusableCertificate(other)),
        }
    }

    pub fn certificate(&self) -> &CertificateDer<'static> {
        &self.0.cert[0]
    }

    /// What presents it to every peer.
    pub fn resolver(&self) -> Arc<SingleCertAndKey> {
        Arc::new(self.0.clone().into())
    }
}

/// The authorities in `pem`. Those that cannot be read are left out, as a system's bundle needs.
pub fn authorities(pem: &[u8]) -> Result<Arc<RootCertStore>, PemError> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates(&normalise(pem)?)?);
    if roots.is_empty() { Err(PemError::NoCertificate) } else { Ok(Arc::new(roots)) }
}

/// A stream, and the TLS session that runs on it if there is one.
pub struct Secured<S> {
    pub stream: S,
    pub session: Option<Box<rustls::Connection>>,
}

/// What a client trusts, and who it is.
#[derive(Debug, Clone)]
pub struct ClientTls {
    pub authorities: Arc<RootCertStore>,
    pub identity: Option<Identity>,
    /// Whether a server's certificate must name the host that was dialled.
    pub checks_host: bool,
}

impl ClientTls {
    /// With TLS 1.2 and 1.3, and every cipher suite.
    pub fn config(self) -> Arc<ClientConfig> {
        let builder = ClientConfig::builder_with_provider(provider().into());
        self.finish(builder.with_safe_default_protocol_versions().expect("ring has both versions"))
    }

    pub fn finish(self, builder: ConfigBuilder<ClientConfig, WantsVerifier>) -> Arc<ClientConfig> {
        let builder = if self.checks_host {
            builder.with_root_certificates(self.authorities)
        } else {
            let verifier = AnyHost::new(self.authorities, builder.crypto_provider());
            builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier))
        };
        Arc::new(match self.identity {
            Some(identity) => builder.with_client_cert_resolver(identity.resolver()),
            None => builder.with_no_client_auth(),
        })
    }
}

/// Checks everything about a server's certificate but its names.
#[derive(Debug)]
struct AnyHost {
    roots: Arc<RootCertStore>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl AnyHost {
    fn new(roots: Arc<RootCertStore>, provider: &CryptoProvider) -> Self {
        Self { roots, algorithms: provider.signature_verification_algorithms }
    }
}

impl ServerCertVerifier for AnyHost {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        _host: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let (own, all) = (ParsedCertificate::try_from(own)?, self.algorithms.all);
        verify_server_cert_signed_by_trust_anchor(&own, &self.roots, chain, now, all)?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        signer: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, signer, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        signer: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, signer, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
