//! The error type of handlers.

use std::{error::Error as StdError, fmt};

use crate::Error;

/// Why a pass or a closure failed. Any error becomes one through `?`.
///
/// A failed pass is retried with backoff, unless the failure is [terminal](Self::terminal).
///
/// ```
/// use kubewright::Failure;
///
/// fn port(text: &str) -> Result<u16, Failure> {
///     text.parse().map_err(Failure::terminal)
/// }
/// assert!(port("http").unwrap_err().is_terminal());
/// ```
pub struct Failure {
    error: Box<dyn StdError + Send + Sync>,
    terminal: bool,
}

impl Failure {
    /// A failure that retrying cannot fix. The pass runs again when the object, or something that
    /// the controller watches for it, changes.
    pub fn terminal(error: impl Into<Failure>) -> Self {
        Self { terminal: true, ..error.into() }
    }

    /// Whether this was marked terminal, or is an SDK error that retrying cannot fix, such as a
    /// value that the API server finds invalid.
    pub fn is_terminal(&self) -> bool {
        self.terminal || self.downcast_ref().is_some_and(Error::is_permanent)
    }

    /// The first error of type `E` among this failure and its sources.
    pub fn downcast_ref<E: StdError + 'static>(&self) -> Option<&E> {
        self.chain().find_map(|error| error.downcast_ref())
    }

    fn chain(&self) -> impl Iterator<Item = &(dyn StdError + 'static)> {
        std::iter::successors(Some(&*self.error as &dyn StdError), |error| (*error).source())
    }
}

impl<E: Into<Box<dyn StdError + Send + Sync>>> From<E> for Failure {
    fn from(error: E) -> Self {
        let error = match error.into().downcast::<Error>() {
            Ok(error) => match *error {
                Error::Aborted(failure) => return failure,
                other => Box::new(other),
            },
            Err(other) => other,
        };
        Self { error, terminal: false }
    }
}

/// The error and its sources, each said once.
impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = self.error.to_string();
        for source in self.chain().skip(1).map(ToString::to_string) {
            if !text.contains(&source) {
                text = format!("{text}: {source}");
            }
        }
        f.write_str(&text)
    }
}

impl fmt::Debug for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
