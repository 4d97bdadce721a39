//! controller-tools' envtest release archives as a source. They lack kube-controller-manager.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, Read, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Component, Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use serde::Deserialize;
use sha2::{Digest, Sha512};
use ureq::{
    Agent,
    tls::{RootCerts, TlsConfig},
};

use super::{ALL, Version, missing_from, platform, progress, setting};

const INDEX: &str = "https://raw.githubusercontent.com/kubernetes-sigs/controller-tools/HEAD/envtest-releases.yaml";

/// Bounds an archive and each file in it. Real ones are around a tenth of this.
const MAX_BYTES: u64 = 1 << 30;

#[derive(Deserialize)]
struct Index {
    /// By version, then by file name.
    releases: BTreeMap<String, BTreeMap<String, Archive>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Archive {
    /// SHA-512, in hex.
    hash: String,
    self_link: String,
}

/// Unpacks the newest release that `version` accepts into `work`, and returns the prefix.
pub(super) fn install(version: Version, work: &Path) -> Result<PathBuf, String> {
    let agent = agent();
    let index = setting("KUBEWRIGHT_ENVTEST_INDEX").unwrap_or_else(|| INDEX.to_owned());
    let archive = choose(&agent, &index, version).map_err(|cause| format!("{index}: {cause}"))?;

    let prefix = work.join("prefix");
    let bin = prefix.join("bin");
    let tarball = work.join("envtest.tar.gz");
    fs::create_dir_all(&bin)
        .and_then(|()| fetch(&agent, &archive, &tarball))
        .and_then(|()| unpack(&tarball, &bin))
        .map_err(|cause| format!("{}: {cause}", archive.self_link))?;
    Ok(prefix)
}

fn agent() -> Agent {
    #[allow(deprecated, reason = "kube uses ring; a second backend would make its choice ambiguous")]
    let crypto = rustls::crypto::ring::default_provider();
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(Arc::new(crypto))
        .build();
    Agent::config_builder()
        .tls_config(tls)
        .timeout_connect(Some(Duration::from_secs(30)))
        .timeout_recv_response(Some(Duration::from_secs(60)))
        .timeout_recv_body(Some(Duration::from_secs(30 * 60)))
        .build()
        .into()
}

fn choose(agent: &Agent, index: &str, version: Version) -> Result<Archive, String> {
    let text = agent
        .get(index)
        .call()
        .and_then(|mut response| response.body_mut().read_to_string())
        .map_err(|error| error.to_string())?;
    let index: Index = serde_saphyr::from_str(&text)
        .map_err(|error| format!("not an envtest release index: {}", error.without_snippet()))?;

    let platform = platform();
    // Pre-releases do not parse as versions, and so are left out.
    let offered: BTreeMap<Version, Archive> = index
        .releases
        .into_iter()
        .filter_map(|(release, mut files)| {
            let archive = files.remove(&format!("envtest-{release}-{platform}.tar.gz"))?;
            Some((release.parse().ok()?, archive))
        })
        .collect();
    let names = offered.keys().map(Version::to_string).collect::<Vec<_>>().join(", ");
    let newest = offered.into_iter().rfind(|(release, _)| version.accepts(*release));
    newest.map(|(_, archive)| archive).ok_or_else(|| format!("no release {version} for {platform}; it lists [{names}]"))
}

fn fetch(agent: &Agent, archive: &Archive, to: &Path) -> io::Result<()> {
    progress(format_args!("downloading {}", archive.self_link));
    let body = agent.get(&archive.self_link).call().map_err(io::Error::other)?.into_body();
    let total = body.content_length().map(|total| format!(" of {}", megabytes(total)));
    let report = |done| {
        progress(format_args!("downloaded {}{}", megabytes(done), total.as_deref().unwrap_or("")));
    };

    let mut body = body.into_with_config().limit(MAX_BYTES).reader();
    let mut file = File::create(to)?;
    let mut digest = Sha512::new();
    let mut buffer = vec![0; 64 * 1024];
    let (mut done, mut reported) = (0, Instant::now());
    loop {
        let count = body
            .read(&mut buffer)
            .map_err(|error| io::Error::other(format!("the download broke off after {done} bytes: {error}")))?;
        if count == 0 {
            break;
        }
        digest.update(&buffer[..count]);
        file.write_all(&buffer[..count])?;
        done += count as u64;
        if reported.elapsed() >= Duration::from_secs(2) {
            report(done);
            reported = Instant::now();
        }
    }
    report(done);

    let actual = format!("{:x}", digest.finalize());
    if !actual.eq_ignore_ascii_case(&archive.hash) {
        let expected = &archive.hash;
        return Err(io::Error::other(format!(
            "wrong checksum: the index says SHA-512 {expected}, the download has {actual}"
        )));
    }
    Ok(())
}

/// Writes only regular files with the names we know, under names we choose.
fn unpack(tarball: &Path, bin: &Path) -> io::Result<()> {
    let mut archive = tar::Archive::new(flate2::read::GzDecoder::new(File::open(tarball)?));
    for entry in archive.entries()? {
        let mut entry = entry?;
        let path = entry.path()?.into_owned();
        if !path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
            return Err(io::Error::other(format!("entry {path:?} points outside the archive")));
        }
        let name = ALL.into_iter().find(|name| path.ends_with(name));
        let Some(name) = name.filter(|_| entry.header().entry_type().is_file()) else {
            continue;
        };
        if entry.size() > MAX_BYTES {
            return Err(io::Error::other(format!("entry {path:?} is larger than 1 GiB")));
        }
        let mut file = File::options().write(true).create_new(true).mode(0o755).open(bin.join(name))?;
        io::copy(&mut entry, &mut file)?;
        file.sync_all()?;
    }
    match missing_from(bin) {
        Some(name) => Err(io::Error::other(format!("the archive has no {name}"))),
        None => Ok(()),
    }
}

fn megabytes(bytes: u64) -> String {
    format!("{:.1} MB", bytes as f64 / 1e6)
}
