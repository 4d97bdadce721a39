//! Runs a program for its output.

use std::{
    io::{self, Read},
    process::{Command, Stdio},
};

use kubewright_testenv::process::Supervised;

use crate::documents::MAX_FILE_BYTES;

/// Returns the program's stdout, and lets its stderr through. Dropping the future kills it.
pub(super) async fn capture(command: &mut Command) -> io::Result<Vec<u8>> {
    let mut child = Supervised::spawn(command.stdin(Stdio::null()).stdout(Stdio::piped()))?;
    let stdout = child.take_stdout().ok_or_else(|| io::Error::other("it has no stdout"))?;
    let reader = tokio::task::spawn_blocking(move || {
        let mut bytes = Vec::new();
        match stdout.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)? {
            count if count > MAX_FILE_BYTES => Err(io::Error::other("it printed more than 256 MiB")),
            _ => Ok(bytes),
        }
    });
    let status = child.wait().await?;
    // Ends any descendant that still holds the pipe open.
    drop(child);
    let bytes = reader.await??;
    if status.success() { Ok(bytes) } else { Err(io::Error::other(status.to_string())) }
}
