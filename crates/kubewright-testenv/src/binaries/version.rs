//! Kubernetes versions as users and the release index write them.

use std::{fmt, str::FromStr};

use crate::Error;

/// A release, or without `patch`, any release of one minor version.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Version {
    major: u32,
    minor: u32,
    patch: Option<u32>,
}

impl Version {
    /// Names no patch, because conda-forge and the envtest archives publish different ones.
    pub(super) const DEFAULT: Self = Self { major: 1, minor: 34, patch: None };

    /// Holds the default to the release that Kubewright is tested with.
    pub(super) fn pinned(self) -> Self {
        if self == Self::DEFAULT { Self { patch: Some(3), ..self } } else { self }
    }

    pub(super) fn accepts(self, release: Self) -> bool {
        self == release || self == Self { patch: None, ..release }
    }
}

impl FromStr for Version {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let numbers = text.strip_prefix('v').unwrap_or(text);
        let numbers = numbers.strip_suffix(".x").unwrap_or(numbers);
        match numbers.split('.').map(str::parse).collect::<Result<Vec<u32>, _>>().as_deref() {
            Ok(&[major, minor]) => Ok(Self { major, minor, patch: None }),
            Ok(&[major, minor, patch]) => Ok(Self { major, minor, patch: Some(patch) }),
            _ => Err(Error::Version(text.to_owned())),
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)?;
        self.patch.map_or(Ok(()), |patch| write!(f, ".{patch}"))
    }
}
