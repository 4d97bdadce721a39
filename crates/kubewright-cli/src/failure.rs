//! Why a command failed, and the exit code that says so.

use std::{fmt, process::ExitCode};

/// A complete message for the user.
#[derive(Debug)]
pub(crate) struct Failure {
    message: String,
    code: u8,
}

impl Failure {
    /// The command could not do its job: exit 1.
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), code: 1 }
    }

    /// Wrong usage or unreadable input: exit 2.
    pub(crate) fn input(message: impl Into<String>) -> Self {
        Self { message: message.into(), code: 2 }
    }

    pub(crate) fn exit_code(&self) -> ExitCode {
        self.code.into()
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl From<kubewright_testenv::Error> for Failure {
    fn from(error: kubewright_testenv::Error) -> Self {
        match error {
            kubewright_testenv::Error::Version(_) => Self::input(error.to_string()),
            _ => Self::new(error.to_string()),
        }
    }
}
