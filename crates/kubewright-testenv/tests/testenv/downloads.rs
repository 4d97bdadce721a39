//! Where binaries come from. Each lookup runs in a child process with an environment of its own.

use std::{
    collections::HashMap,
    fs,
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    path::PathBuf,
    process::{Command, Output, Stdio},
    sync::{Arc, Mutex},
    thread,
};

use flate2::{Compression, write::GzEncoder};
use kubewright_testenv::Binaries;
use sha2::{Digest, Sha512};
use tempfile::TempDir;

use crate::support::{TestResult, child, eventually, is_child, write_script};

/// In the child, looks the binaries up and prints the fake etcd's content. In the parent, runs `test`.
fn lookup_or(test: impl FnOnce(&Machine) -> TestResult) -> TestResult {
    if is_child() {
        println!("found {}.", fs::read_to_string(Binaries::find(None)?.folder().join("etcd"))?);
        return Ok(());
    }
    test(&Machine::new()?)
}

/// An empty home and `PATH`, and a release server on loopback.
struct Machine {
    home: TempDir,
    url: String,
    site: Arc<Mutex<Site>>,
}

#[derive(Default)]
struct Site {
    index: String,
    /// The announced length and the body, by path.
    files: HashMap<String, (usize, Vec<u8>)>,
    downloads: usize,
}

impl Machine {
    fn new() -> TestResult<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let url = format!("http://{}", listener.local_addr()?);
        let site = Arc::new(Mutex::new(Site::default()));
        let served = site.clone();
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                let path = head[0].split(' ').nth(1).unwrap();
                let mut site = served.lock().unwrap();
                let index = format!("releases:\n{}", site.index).into_bytes();
                site.downloads += usize::from(path != "/index");
                let (length, body) = site.files.get(path).cloned().unwrap_or((index.len(), index));
                let head = format!("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n");
                stream.write_all(&[head.into_bytes(), body].concat()).unwrap();
            }
        });
        Ok(Self { home: tempfile::tempdir()?, url, site })
    }

    fn publish(&self, version: &str, archive: Vec<u8>) {
        let mut site = self.site.lock().unwrap();
        site.index += &format!("  v{version}:\n");
        for platform in ["linux-amd64", "linux-arm64", "darwin-amd64", "darwin-arm64"] {
            site.index += &format!(
                "    envtest-v{version}-{platform}.tar.gz:\n      hash: {:x}\n      selfLink: {}/{version}\n",
                Sha512::digest(&archive),
                self.url
            );
        }
        site.files.insert(format!("/{version}"), (archive.len(), archive));
    }

    fn edit_download(&self, version: &str, edit: impl FnOnce(&mut Vec<u8>)) {
        edit(&mut self.site.lock().unwrap().files.get_mut(&format!("/{version}")).unwrap().1);
    }

    fn lookup(&self) -> TestResult<Command> {
        let mut command = child()?;
        for name in ["KUBEBUILDER_ASSETS", "KUBEWRIGHT_K8S_VERSION"] {
            command.env(name, "");
        }
        command.env("PATH", self.home.path()).env("NO_PROXY", "127.0.0.1");
        command.env("KUBEWRIGHT_CACHE_DIR", self.path("cache"));
        command.env("KUBEWRIGHT_ENVTEST_INDEX", format!("{}/index", self.url));
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        Ok(command)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    fn assert_refused(&self, cause: &str) -> TestResult {
        let output = self.lookup()?.output()?;
        assert!(!output.status.success());
        assert_says(&output, cause);
        for entry in fs::read_dir(self.path("cache/k8s"))? {
            assert_eq!(entry?.path().extension(), Some("lock".as_ref()), "something was cached");
        }
        Ok(())
    }
}

fn tarball(entries: &[(&str, &str)]) -> Vec<u8> {
    let mut builder = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    for (path, content) in entries {
        let mut header = tar::Header::new_old();
        // Not `set_path`, which refuses `..`.
        header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
        header.set_size(content.len() as u64);
        header.set_cksum();
        builder.append(&header, content.as_bytes()).unwrap();
    }
    builder.into_inner().unwrap().finish().unwrap()
}

fn release(etcd: &str) -> Vec<u8> {
    tarball(&[("controller-tools/envtest/etcd", etcd), ("controller-tools/envtest/kube-apiserver", "")])
}

#[track_caller]
fn assert_says(output: &Output, expected: &str) {
    let text = String::from_utf8_lossy(&[&output.stdout[..], &output.stderr].concat()).into_owned();
    assert!(text.contains(expected), "no {expected:?} in:\n{text}");
}

#[test]
fn the_newest_matching_release_is_downloaded_once() -> TestResult {
    lookup_or(|machine| {
        for version in ["1.34.2", "1.34.10", "1.34.11-rc.0", "1.35.0"] {
            machine.publish(version, release(version));
        }
        let first = machine.lookup()?.output()?;
        assert_says(&first, "found 1.34.10.");
        assert_says(&first, "downloaded 0.0 MB of 0.0 MB");
        assert_says(&machine.lookup()?.output()?, "found 1.34.10.");
        assert_eq!(machine.site.lock().unwrap().downloads, 1);

        let with_version = |version| TestResult::Ok(machine.lookup()?.env("KUBEWRIGHT_K8S_VERSION", version).output()?);
        assert_says(&with_version("v1.34.2")?, "found 1.34.2.");
        assert_says(&with_version("1.34.5")?, "it lists [1.34.2, 1.34.10, 1.35.0]");
        Ok(())
    })
}

#[test]
fn processes_that_start_together_share_one_download() -> TestResult {
    lookup_or(|machine| {
        machine.publish("1.34.1", release("shared"));
        // The server answers no one until all but one of the lookups are seen waiting.
        let gate = machine.site.lock().unwrap();
        let log = machine.path("log");
        let shared_log = fs::File::options().create(true).append(true).open(&log)?;
        let mut lookups = Vec::new();
        for _ in 0..4 {
            lookups.push(machine.lookup()?.stderr(shared_log.try_clone()?).spawn()?);
        }
        let three_wait = async || Ok(fs::read_to_string(&log)?.matches("waiting for").count() == 3);
        tokio::runtime::Runtime::new()?.block_on(eventually("three wait", three_wait))?;
        drop(gate);

        for lookup in lookups {
            assert_says(&lookup.wait_with_output()?, "found shared.");
        }
        assert_eq!(machine.site.lock().unwrap().downloads, 1);
        Ok(())
    })
}

#[test]
fn a_wrong_checksum_is_refused() -> TestResult {
    lookup_or(|machine| {
        machine.publish("1.34.1", release("etcd"));
        // The gzip header's timestamp: the archive would still unpack.
        machine.edit_download("1.34.1", |bytes| bytes[4] ^= 1);
        machine.assert_refused("wrong checksum")
    })
}

#[test]
fn a_truncated_download_is_refused_and_the_next_try_works() -> TestResult {
    lookup_or(|machine| {
        machine.publish("1.34.1", release("whole"));
        machine.edit_download("1.34.1", |bytes| bytes.truncate(40));
        machine.assert_refused("broke off after 40 bytes")?;

        machine.edit_download("1.34.1", |bytes| *bytes = release("whole"));
        assert_says(&machine.lookup()?.output()?, "found whole.");
        Ok(())
    })
}

#[test]
fn an_archive_that_points_outside_is_refused() -> TestResult {
    lookup_or(|machine| {
        machine.publish("1.34.1", tarball(&[("../../../../../../etcd", ""), ("kube-apiserver", "")]));
        machine.assert_refused("points outside the archive")?;
        assert!(!machine.path("etcd").exists());
        Ok(())
    })
}

#[test]
fn an_archive_without_the_server_is_refused() -> TestResult {
    lookup_or(|machine| {
        machine.publish("1.34.1", tarball(&[("etcd", "")]));
        machine.assert_refused("the archive has no kube-apiserver")
    })
}

#[test]
fn conda_forge_comes_before_the_archive() -> TestResult {
    lookup_or(|machine| {
        machine.publish("1.34.1", release("archive"));
        let installer = r#"mkdir -p "$7/bin"; echo "$@" > "$7/bin/etcd"; : > "$7/bin/kube-apiserver""#;
        write_script(&machine.path("mamba"), installer)?;
        let output = machine.lookup()?.output()?;
        assert_says(&output, "found create --yes --override-channels --channel conda-forge");
        assert_says(&output, "kubernetes-server=1.34.3 kubernetes-client=1.34.3 etcd");

        write_script(&machine.path("mamba"), "exit 1")?;
        let output = machine.lookup()?.env("KUBEWRIGHT_K8S_VERSION", "1.34.1").output()?;
        assert_says(&output, "mamba failed");
        assert_says(&output, "found archive.");
        Ok(())
    })
}

#[test]
fn kubebuilder_assets_comes_first_and_never_falls_back() -> TestResult {
    lookup_or(|machine| {
        machine.publish("1.34.1", release("archive"));
        let lookup = || TestResult::Ok(machine.lookup()?.env("KUBEBUILDER_ASSETS", machine.path("")).output()?);
        fs::write(machine.path("etcd"), "assets")?;
        assert_says(&lookup()?, "kube-apiserver is not in");

        fs::write(machine.path("kube-apiserver"), "")?;
        assert_says(&lookup()?, "found assets.");
        assert!(!machine.path("cache").exists());
        Ok(())
    })
}
