//! Throwaway keys for one control plane.
//!
//! The administrator has a token and no client certificate. A certificate would win over
//! `kubectl --token`, and a test of a service account's rights would quietly run as admin.

use std::{
    fs::File,
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    path::Path,
};

use base64::{Engine, prelude::BASE64_STANDARD, prelude::BASE64_URL_SAFE_NO_PAD};
use kube::Config;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

pub(super) const SERVING_CERT: &str = "serving.crt";
pub(super) const SERVING_KEY: &str = "serving.key";
pub(super) const SERVICE_ACCOUNT_KEY: &str = "service-account.key";
pub(super) const SERVICE_ACCOUNT_PUBLIC_KEY: &str = "service-account.pub";
pub(super) const TOKENS: &str = "tokens.csv";
pub(super) const KUBECONFIG: &str = "kubeconfig";

/// Writes the files named above into `folder`, and returns the administrator's settings.
pub(super) fn create(folder: &Path, port: u16) -> io::Result<Config> {
    let keys = Keys::generate().map_err(io::Error::other)?;
    let mut secret = [0; 32];
    getrandom::fill(&mut secret).map_err(|error| io::Error::other(error.to_string()))?;
    let token = BASE64_URL_SAFE_NO_PAD.encode(secret);
    let url = format!("https://127.0.0.1:{port}");

    for (name, text) in [
        (SERVING_CERT, keys.serving_cert),
        (SERVING_KEY, keys.serving_key),
        (SERVICE_ACCOUNT_KEY, keys.service_account_key),
        (SERVICE_ACCOUNT_PUBLIC_KEY, keys.service_account_public_key),
        (TOKENS, format!("{token},admin,admin,system:masters\n")),
        (KUBECONFIG, kubeconfig(&url, &keys.authority_pem, &token)),
    ] {
        let mut file = File::options().write(true).create_new(true).mode(0o600).open(folder.join(name))?;
        file.write_all(text.as_bytes())?;
    }

    // Built directly: loading the kubeconfig would pick up the environment's proxy.
    let mut config = Config::new(url.parse().map_err(io::Error::other)?);
    config.root_cert = Some(vec![keys.authority_der]);
    config.auth_info.token = Some(token.into());
    Ok(config)
}

struct Keys {
    authority_pem: String,
    authority_der: Vec<u8>,
    serving_cert: String,
    serving_key: String,
    service_account_key: String,
    service_account_public_key: String,
}

impl Keys {
    fn generate() -> Result<Self, rcgen::Error> {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, "kubewright-ca");
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;

        let mut serving = CertificateParams::new(["127.0.0.1", "localhost"].map(String::from))?;
        serving.distinguished_name.push(DnType::CommonName, "kube-apiserver");
        serving.use_authority_key_identifier_extension = true;
        let serving_key = KeyPair::generate()?;
        let service_account_key = KeyPair::generate()?;
        Ok(Self {
            authority_pem: authority.pem(),
            authority_der: authority.der().to_vec(),
            serving_cert: serving.signed_by(&serving_key, &authority)?.pem(),
            serving_key: serving_key.serialize_pem(),
            service_account_key: service_account_key.serialize_pem(),
            service_account_public_key: service_account_key.public_key_pem(),
        })
    }
}

fn kubeconfig(url: &str, authority_pem: &str, token: &str) -> String {
    let authority = BASE64_STANDARD.encode(authority_pem);
    format!(
        r#"apiVersion: v1
kind: Config
current-context: kubewright
clusters:
- name: kubewright
  cluster:
    server: {url}
    certificate-authority-data: {authority}
users:
- name: kubewright
  user:
    token: "{token}"
contexts:
- name: kubewright
  context:
    cluster: kubewright
    user: kubewright
    namespace: default
"#
    )
}
