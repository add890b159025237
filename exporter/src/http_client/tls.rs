//! The TLS settings of a client: its cryptography, whom it trusts, and who it says it is.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use http::Uri;
use mcp_trace_core::bail;
use mcp_trace_core::error::{Context, Result};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};

/// Certificates in PEM files.
#[derive(Default)]
pub(crate) struct Tls {
    /// The roots to trust in place of the system's.
    pub(crate) roots: Option<PathBuf>,
    pub(crate) identity: Option<ClientIdentity>,
}

/// What a client shows to a server that asks for mutual TLS.
pub(crate) struct ClientIdentity {
    pub(crate) certificate: PathBuf,
    pub(crate) key: PathBuf,
}

impl Tls {
    /// Loads the files. The connector wants a configuration even for an `http` URL, and then gets
    /// one with no roots.
    pub(super) fn client_config(&self, uri: &Uri) -> Result<ClientConfig> {
        let provider = crypto_provider(uri)?;

        let mut roots = RootCertStore::empty();
        if is_https(uri) {
            roots.add_parsable_certificates(self.root_certificates()?);
        }

        let config = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .context("TLS")?
            .with_root_certificates(roots);
        let Some(ClientIdentity { certificate, key }) = &self.identity else {
            return Ok(config.with_no_client_auth());
        };

        let private_key = PrivateKeyDer::from_pem_file(key).cannot("read", key)?;
        config
            .with_client_auth_cert(read_certificates(certificate)?, private_key)
            .cannot("use", key)
    }

    fn root_certificates(&self) -> Result<Vec<CertificateDer<'static>>> {
        match &self.roots {
            Some(path) => read_certificates(path),
            None => Ok(rustls_native_certs::load_native_certs().certs),
        }
    }
}

fn is_https(uri: &Uri) -> bool {
    uri.scheme_str() == Some("https")
}

fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let certificates = CertificateDer::pem_file_iter(path).cannot("read", path)?;
    certificates.collect::<Result<_, _>>().cannot("read", path)
}

/// The application's default provider if it has installed one, else Graviola.
fn crypto_provider(uri: &Uri) -> Result<Arc<CryptoProvider>> {
    if let Some(provider) = CryptoProvider::get_default() {
        return Ok(Arc::clone(provider));
    }

    // Without TLS the provider is never called, so any processor will do.
    let is_usable = !is_https(uri) || processor_suits_graviola();
    if is_usable && let Some(provider) = graviola() {
        return Ok(Arc::new(provider));
    }
    bail!(
        "the built-in TLS does not run on this processor; install a default rustls CryptoProvider in the application"
    );
}

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
fn graviola() -> Option<CryptoProvider> {
    Some(rustls_graviola::default_provider())
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
fn graviola() -> Option<CryptoProvider> {
    None
}

#[cfg(target_arch = "x86_64")]
fn processor_suits_graviola() -> bool {
    is_x86_feature_detected!("aes")
        && is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("adx")
        && is_x86_feature_detected!("bmi2")
        && is_x86_feature_detected!("pclmulqdq")
}

#[cfg(target_arch = "aarch64")]
fn processor_suits_graviola() -> bool {
    std::arch::is_aarch64_feature_detected!("aes")
        && std::arch::is_aarch64_feature_detected!("sha2")
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
fn processor_suits_graviola() -> bool {
    false
}
