//! Small tools that several layers share.

mod backoff;
mod recent;

use std::{
    any::Any,
    hash::{BuildHasher, Hash, RandomState},
    panic::{AssertUnwindSafe, catch_unwind},
    sync::LazyLock,
};

use sha2::{Digest, Sha256};

pub(crate) use backoff::Backoff;
pub(crate) use recent::Recent;

/// A hash that may stand in for `value` within this process. It is keyed at random, so nobody can
/// choose values that collide.
pub(crate) fn fingerprint(value: impl Hash) -> u64 {
    static KEY: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    KEY.hash_one(value)
}

/// The first `digits` hex digits of the SHA-256 of `bytes`: the same in every process and release.
pub(crate) fn digest(bytes: impl AsRef<[u8]>, digits: usize) -> String {
    let mut hex = format!("{:x}", Sha256::digest(bytes));
    hex.truncate(digits);
    hex
}

/// Runs an author's callback so that a panic in it costs only this object.
pub(crate) fn contained<T>(role: &str, object: impl FnOnce() -> String, callback: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(callback))
        .inspect_err(|panic| tracing::error!(object = object(), "the {role} panicked: {}", panic_text(&**panic)))
        .ok()
}

pub(crate) fn panic_text(panic: &(dyn Any + Send)) -> &str {
    let owned = panic.downcast_ref::<String>().map(String::as_str);
    owned.or_else(|| panic.downcast_ref::<&str>().copied()).unwrap_or("no message")
}
