//! One process of a control plane, with its log.

use std::{
    env,
    ffi::OsString,
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    path::PathBuf,
    process::Command,
};

use crate::{
    Binaries, Error,
    process::{Scratch, Supervised},
};

const TAIL_LINES: usize = 20;
const TAIL_BYTES: u64 = 64 * 1024;

pub(super) struct Server {
    name: &'static str,
    process: Supervised,
    log: PathBuf,
}

impl Server {
    pub(super) fn spawn(
        name: &'static str,
        args: Vec<OsString>,
        binaries: &Binaries,
        folder: &Scratch,
    ) -> Result<Self, Error> {
        let program = binaries.path(name)?;
        let log = folder.path().join(format!("{name}.log"));
        let mut command = Command::new(&program);
        command.args(args).current_dir(folder.path());
        // etcd refuses to start when one of these repeats a flag.
        for (variable, _) in env::vars_os() {
            if variable.as_encoded_bytes().starts_with(b"ETCD_") {
                command.env_remove(variable);
            }
        }
        if cfg!(target_arch = "aarch64") {
            // etcd 3.4 wants consent to run on Arm.
            command.env("ETCD_UNSUPPORTED_ARCH", "arm64");
        }
        let process = File::create(&log)
            .and_then(|file| {
                command.stdin(folder.hold()?).stdout(file.try_clone()?).stderr(file);
                Supervised::spawn(&mut command)
            })
            .map_err(Error::io(format!("run {}", program.display())))?;
        Ok(Self { name, process, log })
    }

    pub(super) fn id(&self) -> u32 {
        self.process.id()
    }

    /// Fails if the process has exited.
    pub(super) fn check(&mut self) -> Result<(), Error> {
        match self.process.try_wait().map_err(Error::io(format!("wait for {}", self.name)))? {
            Some(status) => Err(self.failure(format!("stopped ({status})"))),
            None => Ok(()),
        }
    }

    pub(super) fn failure(&self, problem: String) -> Error {
        let log_tail = self.log_tail().unwrap_or_else(|error| format!("(unreadable: {error})"));
        Error::Start { process: self.name, problem, log_tail }
    }

    fn log_tail(&self) -> io::Result<String> {
        let mut file = File::open(&self.log)?;
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TAIL_BYTES)))?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        let text = String::from_utf8_lossy(&bytes);
        let lines: Vec<_> = text.lines().collect();
        // etcd names a bad flag and then prints pages of usage, which would bury the cause.
        let end = lines.iter().position(|line| line.starts_with("Usage:")).filter(|&at| at > 0);
        let lines = &lines[..end.unwrap_or(lines.len())];
        Ok(lines[lines.len().saturating_sub(TAIL_LINES)..].join("\n"))
    }
}
