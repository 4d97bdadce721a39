//! A shell that runs one command once this process lets go of a pipe.

use std::{
    env,
    ffi::{OsStr, OsString},
    io::{self, PipeWriter, Write},
    os::unix::process::CommandExt,
    process::{Child, Command, Stdio},
};

#[derive(Debug)]
pub(super) struct Watchdog {
    shell: Child,
    pipe: PipeWriter,
}

impl Watchdog {
    /// `cleanup` sees `argument` as `$1`, so no path is ever read as shell code.
    pub(super) fn start(cleanup: &'static str, argument: &OsStr) -> io::Result<Self> {
        let (reader, pipe) = io::pipe()?;
        let mut path = OsString::from("/usr/bin:/bin:");
        path.push(env::var_os("PATH").unwrap_or_default());
        let shell = Command::new("/bin/sh")
            .arg("-c")
            .arg(format!("trap '' HUP INT TERM; read -r _; {cleanup}"))
            .arg("kubewright-watchdog")
            .arg(argument)
            .env_clear()
            .env("PATH", path)
            .current_dir("/")
            .stdin(reader)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            // Its own group: a test runner that kills ours must not take the watchdog along.
            .process_group(0)
            .spawn()?;
        Ok(Self { shell, pipe })
    }

    /// The process group that the shell leads.
    pub(super) fn group(&self) -> i32 {
        self.shell.id().cast_signed()
    }

    /// Another handle on the pipe. After our death, cleanup waits until this is closed too.
    pub(super) fn hold(&self) -> io::Result<Stdio> {
        self.pipe.try_clone().map(Stdio::from)
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        // Both fail only when the shell is already gone.
        let _ = self.pipe.write_all(b"\n");
        let _ = self.shell.wait();
    }
}
