//! Whom to trust, and which certificate to show, from the URL's stores.

use std::sync::Arc;

use p12_keystore::{KeyStoreEntry, Pkcs12ImportPolicy};
use tokio_rustls::rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use tokio_rustls::rustls::client::{WebPkiServerVerifier, verify_server_name};
use tokio_rustls::rustls::crypto::{self, CryptoProvider};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use tokio_rustls::rustls::{
    self, CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
};
use x509_parser::prelude::{FromDer, GeneralName, X509Certificate};

use crate::{Error, JdbcUrl};

const JKS_MAGIC: &[u8] = b"\xfe\xed\xfe\xed";

#[derive(Default)]
struct Store {
    certificates: Vec<CertificateDer<'static>>,
    identity: Option<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>)>,
}

/// The kind of store is told from its content, as Java does.
fn store(url: &JdbcUrl, file: &str, password: &str) -> Result<Option<Store>, Error> {
    let Some(path) = url.parameter(file) else { return Ok(None) };
    let bytes = std::fs::read(path)
        .map_err(|error| Error::Login(format!("cannot read {path}: {}; check ;{file}=", error.kind())))?;
    let given = url.parameter(password);
    let read = match () {
        _ if bytes.starts_with(JKS_MAGIC) => jks(&bytes, given),
        _ if bytes.first() == Some(&0x30) => pkcs12(&bytes, given.unwrap_or_default()),
        _ => pem(&bytes),
    };
    let unusable = || {
        Error::Login(format!(
            "{path} is no JKS, PKCS#12 or PEM store that this password opens; check ;{file}= and ;{password}="
        ))
    };
    read.filter(|store| !store.certificates.is_empty()).map(Some).ok_or_else(unusable)
}

fn jks(bytes: &[u8], password: Option<&str>) -> Option<Store> {
    let (mut read, mut store) = (jks::KeyStore::new(), Store::default());
    // As in Java, certificates can be read without the password, which only seals the file.
    if read.load(bytes, password.unwrap_or_default().as_bytes()).is_err() && password.is_some() {
        return None;
    }
    for alias in read.aliases() {
        store
            .certificates
            .extend(read.get_trusted_certificate_entry(&alias).map(|entry| entry.certificate.content.into()));
        let chain = read.get_private_key_entry_certificate_chain(&alias).unwrap_or_default();
        let chain: Vec<CertificateDer> = chain.into_iter().map(|certificate| certificate.content.into()).collect();
        store.certificates.extend(chain.first().cloned());
        let key = read.get_private_key_entry(&alias, password.unwrap_or_default().as_bytes());
        store.identity = store.identity.or(key.ok().map(|key| (chain, PrivateKeyDer::Pkcs8(key.private_key.into()))));
    }
    Some(store)
}

fn pkcs12(bytes: &[u8], password: &str) -> Option<Store> {
    let der = |certificate: &p12_keystore::Certificate| CertificateDer::from(certificate.as_der().to_vec());
    let mut store = Store::default();
    // The strict policy skips certificates that OpenSSL did not mark as trusted; the raw one builds no chains.
    for policy in [Pkcs12ImportPolicy::Strict, Pkcs12ImportPolicy::Raw] {
        for (_, entry) in p12_keystore::KeyStore::from_pkcs12(bytes, password, policy).ok()?.entries() {
            match entry {
                KeyStoreEntry::Certificate(certificate) => store.certificates.push(der(certificate)),
                KeyStoreEntry::PrivateKeyChain(chain) if store.identity.is_none() => {
                    store.certificates.extend(chain.certs().first().map(der));
                    store.identity = Some((
                        chain.certs().iter().map(der).collect(),
                        PrivateKeyDer::Pkcs8(chain.key().as_der().to_vec().into()),
                    ));
                }
                _ => {}
            }
        }
    }
    Some(store)
}

fn pem(bytes: &[u8]) -> Option<Store> {
    let certificates: Vec<_> = CertificateDer::pem_slice_iter(bytes).collect::<Result<_, _>>().ok()?;
    Some(Store {
        identity: PrivateKeyDer::from_pem_slice(bytes).ok().map(|key| (certificates.clone(), key)),
        certificates,
    })
}

#[derive(Debug)]
enum Trust {
    Store {
        /// One that is itself in the store needs no issuer.
        certificates: Vec<CertificateDer<'static>>,
        issuers: Option<Arc<WebPkiServerVerifier>>,
        /// Nor a host's name, if the user says so: keytool's often have none.
        is_for_any_host: bool,
    },
    /// Only to learn what a port speaks, with nothing secret sent.
    Anyone,
}

#[derive(Debug)]
struct Verifier(Trust, Arc<CryptoProvider>);

fn ensure_current(certificate: &X509Certificate, now: UnixTime) -> Result<(), rustls::Error> {
    let (now, validity) = (i64::try_from(now.as_secs()).unwrap_or(i64::MAX), certificate.validity());
    match () {
        _ if now < validity.not_before.timestamp() => Err(CertificateError::NotValidYet.into()),
        _ if now > validity.not_after.timestamp() => Err(CertificateError::Expired.into()),
        _ => Ok(()),
    }
}

fn is_about_name(error: &rustls::Error) -> bool {
    use CertificateError::{NotValidForName, NotValidForNameContext};
    matches!(error, rustls::Error::InvalidCertificate(NotValidForName | NotValidForNameContext { .. }))
}

/// As in Java, the common name counts for a certificate that lists no host names.
fn has_common_name(certificate: &X509Certificate, name: &ServerName) -> bool {
    let (ServerName::DnsName(host), Ok(listed)) = (name, certificate.subject_alternative_name()) else { return false };
    let lists_hosts =
        listed.is_some_and(|own| own.value.general_names.iter().any(|own| matches!(own, GeneralName::DNSName(_))));
    let wildcard = host.as_ref().split_once('.').map(|(_, domain)| format!("*.{domain}"));
    let common =
        certificate.subject().iter_common_name().last().and_then(|own| own.as_str().ok()).filter(|_| !lists_hosts);
    common.is_some_and(|own| {
        [host.as_ref()].into_iter().chain(wildcard.as_deref()).any(|host| own.eq_ignore_ascii_case(host))
    })
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer,
        chain: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let Trust::Store { certificates, issuers, is_for_any_host } = &self.0 else {
            return Ok(ServerCertVerified::assertion());
        };
        let (_, parsed) = X509Certificate::from_der(own).map_err(|_| CertificateError::BadEncoding)?;
        let verified = match issuers {
            _ if certificates.contains(own) => ensure_current(&parsed, now)
                .and_then(|()| if *is_for_any_host { Ok(()) } else { verify_server_name(&own.try_into()?, name) }),
            Some(issuers) => issuers.verify_server_cert(own, chain, name, ocsp, now).map(drop),
            None => Err(CertificateError::UnknownIssuer.into()),
        };
        // The name is checked last, so all else is in order by then.
        let verified = verified
            .or_else(|error| if is_about_name(&error) && has_common_name(&parsed, name) { Ok(()) } else { Err(error) });
        verified.map(|()| ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, own, signed, &self.1.signature_verification_algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, own, signed, &self.1.signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.1.signature_verification_algorithms.supported_schemes()
    }
}

#[expect(
    deprecated,
    reason = "it lacks post-quantum key exchange, as Hive's Java does, and builds with only a C compiler"
)]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(crypto::ring::default_provider())
}

fn build(
    trust: Trust,
    identity: Option<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>)>,
) -> Result<ClientConfig, Error> {
    let provider = provider();
    let unusable = |error: rustls::Error| Error::Login(format!("the key store can't be used: {error}"));
    let builder = ClientConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()
        .map_err(unusable)?;
    let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(Verifier(trust, provider)));
    match identity {
        Some((chain, key)) => builder.with_client_auth_cert(chain, key).map_err(unusable),
        None => Ok(builder.with_no_client_auth()),
    }
}

pub(crate) fn config(url: &JdbcUrl) -> Result<ClientConfig, Error> {
    let trusted = match store(url, "sslTrustStore", "trustStorePassword")? {
        Some(store) => store.certificates,
        None => rustls_native_certs::load_native_certs().certs,
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(trusted.iter().cloned());
    let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), provider()).build().ok();
    let keyless =
        || Error::Login("the key store holds no private key that this password opens; check ;sslKeyStore=".to_owned());
    let identity =
        store(url, "sslKeyStore", "keyStorePassword")?.map(|store| store.identity.ok_or_else(keyless)).transpose()?;
    let is_for_any_host = url.parameter_is("sslAnyHost", "true");
    build(Trust::Store { certificates: trusted, issuers: verifier, is_for_any_host }, identity)
}

/// For a client that will speak no TLS, so that the system's roots need not be read.
pub(crate) fn trusting_nobody() -> Result<ClientConfig, Error> {
    build(Trust::Store { certificates: Vec::new(), issuers: None, is_for_any_host: false }, None)
}

pub(crate) fn trusting_anyone() -> Result<ClientConfig, Error> {
    build(Trust::Anyone, None)
}

/// What to do about a failure, if TLS is somewhere among its causes.
pub(crate) fn explain(error: &(dyn std::error::Error + 'static)) -> Option<Error> {
    let mut causes = std::iter::successors(Some(error), |error| match error.downcast_ref::<std::io::Error>() {
        Some(io) => io.get_ref().map(|inner| inner as _),
        None => error.source(),
    });
    Some(Error::Login(match causes.find_map(|cause| cause.downcast_ref::<rustls::Error>())? {
        error @ rustls::Error::InvalidCertificate(reason) if is_about_name(error) => format!(
            "the server's {reason}; use that name in the URL. If it names no host, put it into ;sslTrustStore= and add ;sslAnyHost=true"
        ),
        rustls::Error::InvalidCertificate(
            CertificateError::Expired
            | CertificateError::ExpiredContext { .. }
            | CertificateError::NotValidYet
            | CertificateError::NotValidYetContext { .. },
        ) => {
            "the server's certificate has expired, or is not valid yet; check this machine's clock, or have it renewed"
                .to_owned()
        }
        rustls::Error::InvalidCertificate(reason) => {
            format!(
                "the server's certificate is not trusted ({reason}); add ;sslTrustStore=FILE;trustStorePassword=… to the URL"
            )
        }
        rustls::Error::AlertReceived(alert) => {
            format!(
                "the server broke TLS off ({alert:?}); if it wants a client certificate, add ;twoWay=true;sslKeyStore=FILE;keyStorePassword=… to the URL"
            )
        }
        other => return Some(Error::Protocol(format!("TLS failed: {other}"))),
    }))
}
