//! The result of a write.

use std::{fmt, ops::Deref, sync::Arc};

use crate::{Error, Object, cache::Entry};

/// What the server did with a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Outcome {
    /// Nothing changed. The request may not have been needed at all.
    Unchanged,
    /// The object is new.
    Created,
    /// The object changed, and its status was not written.
    Updated,
    /// Both the object and its status changed.
    UpdatedStatus,
    /// Only the status changed.
    UpdatedStatusOnly,
}

/// The stored object, which this dereferences to, and what happened to it.
#[derive(Clone)]
pub struct Written<K> {
    object: Arc<K>,
    outcome: Outcome,
    dropped: Vec<String>,
}

impl<K> Written<K> {
    /// What the server did.
    pub fn outcome(&self) -> Outcome {
        self.outcome
    }

    /// Whether the server stored a new revision.
    pub fn changed(&self) -> bool {
        self.outcome != Outcome::Unchanged
    }

    /// Fields that were sent and that an admission step or a feature gate removed.
    pub fn dropped(&self) -> &[String] {
        &self.dropped
    }

    /// The stored object.
    pub fn into_object(self) -> Arc<K> {
        self.object
    }
}

impl<K> Deref for Written<K> {
    type Target = K;

    fn deref(&self) -> &K {
        &self.object
    }
}

// Not derived: the body may be a Secret's.
impl<K: Object> fmt::Debug for Written<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Written");
        fields.field("key", &crate::ObjectKey::of::<K>(self)).field("outcome", &self.outcome);
        fields.field("dropped", &self.dropped).finish_non_exhaustive()
    }
}

/// [`Written`] before it has a type.
pub(crate) struct Stored {
    pub(crate) entry: Arc<Entry>,
    pub(crate) outcome: Outcome,
    pub(super) dropped: Vec<String>,
    /// The write removed the last finalizer, and the object with it.
    pub(super) gone: bool,
}

impl Stored {
    pub(super) fn unchanged(entry: Arc<Entry>, dropped: Vec<String>) -> Self {
        Self { entry, outcome: Outcome::Unchanged, dropped, gone: false }
    }

    /// Joins this with the result of the status write that followed it.
    pub(super) fn and_status(mut self, status: Result<Stored, Error>) -> Result<Self, Error> {
        let status = match status {
            Ok(status) => status,
            Err(error) => {
                let (object, stored) = (self.entry.describe(), crate::StoredObject(self.entry));
                return Err(Error::StatusNotStored { object, stored, source: Box::new(error) });
            }
        };
        self.outcome = match (self.outcome, status.outcome) {
            (Outcome::Updated, Outcome::UpdatedStatusOnly) => Outcome::UpdatedStatus,
            (Outcome::Unchanged, status) => status,
            (first, _) => first,
        };
        self.dropped.extend(status.dropped);
        Ok(Self { entry: status.entry, ..self })
    }

    pub(crate) fn typed<K: Object>(self) -> Result<Written<K>, Error> {
        Ok(Written { object: self.entry.decode()?, outcome: self.outcome, dropped: self.dropped })
    }
}
