//! What a controller has declared that it does with each kind.

use crate::{Error, Kind};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Use {
    /// The kind that the controller reconciles.
    Reconciles,
    Owns,
    Watches,
    Reads,
    Writes,
}

impl Use {
    pub(crate) fn is_cached(self) -> bool {
        matches!(self, Self::Reconciles | Self::Owns | Self::Watches)
    }

    pub(crate) fn is_writing(self) -> bool {
        matches!(self, Self::Reconciles | Self::Owns | Self::Writes)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Need {
    Get,
    List,
    Write,
}

pub(crate) struct Access {
    pub(crate) controller: String,
    pub(crate) uses: Vec<(Kind, Use)>,
}

impl Access {
    pub(super) fn watches(&self, kind: &Kind) -> bool {
        self.uses.iter().any(|(declared, how)| how.is_cached() && declared.same_version(kind))
    }

    pub(super) fn check(&self, kind: &Kind, need: Need) -> Result<(), Error> {
        let mut uses = self.uses.iter().filter(|(declared, _)| declared.same_objects(kind));
        let allowed = uses.any(|(declared, how)| match need {
            Need::Write => how.is_writing(),
            // Watching only metadata is a promise not to read the rest.
            _ if declared.metadata_only && !kind.metadata_only => false,
            Need::Get => true,
            Need::List => *how != Use::Writes,
        });
        if allowed {
            return Ok(());
        }
        let line = match need {
            Need::Write => format!("`.owns::<{kind}>()` (for children) or `.writes::<{kind}>()`"),
            _ => format!("`.reads::<{kind}>()` (live) or `.watches::<{kind}>(..)` (cached)"),
        };
        Err(Error::Undeclared { controller: self.controller.clone(), object: kind.to_string(), line })
    }
}
