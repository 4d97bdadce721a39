//! What can go wrong in a call to the SDK.

use std::{fmt, sync::Arc, time::Duration};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::core::{Status, response::StatusCause};

use crate::{Failure, Object, cache::Entry};

/// How the server says that it cannot read an object. For an apply the code is 500, so only these tell.
const UNREADABLE_BODY: [&str; 3] =
    ["failed to create typed patch object", "quantities must match the regular expression", "cannot be handled as a"];

/// Why a call failed. `object` names the kind and key involved, as in `Service shop/orders`.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's text says what its fields hold")]
pub enum Error {
    /// The API server answered `verb` with a failure `status`.
    #[error("cannot {verb} {object}: {} ({})", status.message, status.code)]
    Api { verb: &'static str, object: String, status: Box<Status> },

    /// No usable answer arrived. A write may or may not have been stored.
    #[error("cannot {verb} {object}: {source}")]
    Transport { verb: &'static str, object: String, source: Box<dyn std::error::Error + Send + Sync> },

    /// No answer arrived in time. A write may or may not have been stored.
    #[error("cannot {verb} {object}: no answer from the API server within {after:?}")]
    Timeout { verb: &'static str, object: String, after: Duration },

    /// The stored object does not fit the Rust type at `path`.
    #[error("{object} does not decode at `{path}`: {cause}; correct the object, or the Rust type")]
    Decode { object: String, path: String, cause: String },

    /// The cluster's schema cannot hold a field that was written.
    #[error(transparent)]
    FieldLoss(Box<FieldLoss>),

    /// The object was `stored`, but the second request, for its status, failed.
    #[error("{object} was stored, but its status was not: {source}")]
    StatusNotStored { object: String, stored: StoredObject, source: Box<Error> },

    /// The object is controlled by another owner.
    #[error(transparent)]
    AlreadyOwned(#[from] AlreadyOwnedError),

    /// The object exists and has no controller, so it is not `owner`'s to change.
    #[error(
        "{object} exists and does not belong to {owner}; remove it or give it that controller (in code: `cx.adopting()`)"
    )]
    NotOwned { object: String, owner: String },

    /// The controller did not declare this use of the kind; `line` declares it.
    #[error("controller `{controller}` has not declared this use of {object}; add {line} to it")]
    Undeclared { controller: String, object: String, line: String },

    /// The call was refused before any request was sent.
    #[error("{object}: {problem}")]
    Invalid { object: String, problem: String },

    /// The cache of this kind has not been filled.
    #[error("the cache of {object} is not ready: {cause}")]
    NotSynced { object: String, cause: String },

    /// A closure of the caller's failed, so nothing was sent.
    #[error("{0}")]
    Aborted(Failure),
}

impl Error {
    /// The API server's answer, if it refused the request.
    pub fn status(&self) -> Option<&Status> {
        match self {
            Self::Api { status, .. } => Some(status),
            Self::StatusNotStored { source, .. } => source.status(),
            _ => None,
        }
    }

    /// The object does not exist.
    pub fn is_not_found(&self) -> bool {
        self.status().is_some_and(Status::is_not_found)
    }

    /// An object of this name exists already.
    pub fn is_already_exists(&self) -> bool {
        self.status().is_some_and(Status::is_already_exists)
    }

    /// The write was based on a stale resourceVersion or UID, so fresh data may cure it.
    /// `AlreadyExists` and conflicts over field ownership share the code 409 but are not this.
    pub fn is_conflict(&self) -> bool {
        self.status().is_some_and(Status::is_conflict) && !self.has_cause("FieldManagerConflict")
    }

    /// The namespace is being deleted and accepts no new objects.
    pub fn is_namespace_terminating(&self) -> bool {
        self.has_cause("NamespaceTerminating")
    }

    /// Repeating the call with the same input would fail in the same way.
    pub(crate) fn is_permanent(&self) -> bool {
        // A policy's refusal names no field, and a taken port or address can become free.
        let is_bad_value = |cause: &StatusCause| !cause.field.is_empty() && !cause.message.contains("allocat");
        match self {
            Self::Api { status, .. } if status.is_invalid() => {
                !self.causes().is_empty() && self.causes().iter().all(is_bad_value)
            }
            Self::Api { status, .. } => {
                self.is_namespace_terminating() || UNREADABLE_BODY.iter().any(|words| status.message.contains(words))
            }
            Self::FieldLoss(loss) => !loss.schema_is_new,
            Self::StatusNotStored { source, .. } => source.is_permanent(),
            Self::Undeclared { .. } | Self::Invalid { .. } => true,
            _ => false,
        }
    }

    pub(crate) fn field_loss(&self) -> Option<&FieldLoss> {
        match self {
            Self::FieldLoss(loss) => Some(loss),
            Self::StatusNotStored { source, .. } => source.field_loss(),
            _ => None,
        }
    }

    pub(crate) fn causes(&self) -> &[StatusCause] {
        self.status().and_then(|status| status.details.as_ref()).map_or(&[], |details| &details.causes)
    }

    fn has_cause(&self, reason: &str) -> bool {
        self.causes().iter().any(|cause| cause.reason == reason)
    }

    pub(crate) fn invalid(object: impl fmt::Display, problem: impl fmt::Display) -> Self {
        Self::Invalid { object: object.to_string(), problem: problem.to_string() }
    }

    /// The answer the server would give, for when the cache already knows it.
    pub(crate) fn not_found(verb: &'static str, object: String) -> Self {
        Self::Api { verb, object, status: Status::failure("not found", "NotFound").with_code(404).boxed() }
    }

    pub(crate) fn conflict(verb: &'static str, object: String, message: &str) -> Self {
        Self::Api { verb, object, status: Status::failure(message, "Conflict").with_code(409).boxed() }
    }
}

/// Fields that the cluster's schema cannot hold.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[error(
    "{object}: `{}` {}; {remedy}",
    paths.join("`, `"),
    if stored.is_some() { "was sent but not stored" } else { "cannot be stored, so nothing was written" }
)]
pub struct FieldLoss {
    /// The kind and key of the object.
    pub object: String,
    /// The lost fields, such as `status.endpoint`.
    pub paths: Vec<String>,
    /// What to change so that the fields are kept.
    pub remedy: String,
    /// The object without the fields, if the server accepted the write.
    pub stored: Option<StoredObject>,
    /// The name and generation of the CRD that lacks them, if it could be read.
    pub(crate) crd: Option<(String, i64)>,
    /// The CRD has the fields, but the server had not begun to serve it.
    pub(crate) schema_is_new: bool,
}

/// An object as the server stored it, carried by an error.
#[derive(Clone)]
pub struct StoredObject(pub(crate) Arc<Entry>);

impl StoredObject {
    /// The object as `K`.
    pub fn decode<K: Object>(&self) -> Result<Arc<K>, Error> {
        self.0.decode()
    }
}

// Not derived: the body may be a Secret's.
impl fmt::Debug for StoredObject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.describe())
    }
}

/// An object already has a different controller.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[error(
    "{object} is controlled by {} {} (uid {}); use another name, or remove that owner reference",
    controller.kind, controller.name, controller.uid
)]
pub struct AlreadyOwnedError {
    /// The kind and key of the object.
    pub object: String,
    /// Its present controller.
    pub controller: Box<OwnerReference>,
}
