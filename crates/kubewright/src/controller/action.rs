//! What handlers answer.

use std::time::Duration;

const RECHECK_CLEANUP: Duration = Duration::from_secs(10);

/// What should follow a successful pass. A change always causes another pass, whatever this says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Action(pub(super) Option<Duration>);

impl Action {
    /// Nothing, until something changes.
    pub fn done() -> Self {
        Self(None)
    }

    /// Another pass after `delay`. This is waiting, not failure: it resets the backoff.
    pub fn requeue_after(delay: Duration) -> Self {
        Self(Some(delay))
    }
}

/// How far a finalizer's cleanup has come.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Cleanup(pub(super) Progress);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Progress {
    Done,
    Pending(String, Duration),
    Abandoned(String),
}

impl Cleanup {
    /// It is finished, and the finalizer is removed.
    pub fn done() -> Self {
        Self(Progress::Done)
    }

    /// It is waiting, and the object's `Ready` condition says `why`. Cleanup runs again after ten
    /// seconds, or sooner if something changes.
    pub fn pending(why: impl Into<String>) -> Self {
        Self::pending_for(why, RECHECK_CLEANUP)
    }

    /// [`pending`](Self::pending), with a delay of your own.
    pub fn pending_for(why: impl Into<String>, delay: Duration) -> Self {
        Self(Progress::Pending(why.into(), delay))
    }

    /// It can never finish, as when the credentials it needs went with the namespace. `why` is
    /// logged as a warning, and the finalizer is removed.
    pub fn abandon(why: impl Into<String>) -> Self {
        Self(Progress::Abandoned(why.into()))
    }
}
