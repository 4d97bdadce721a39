//! The user's files: a cargo package, its samples, and changes to either.

mod cargo;
mod package;
pub(super) mod samples;
mod watcher;

pub(super) use package::Package;
pub(super) use watcher::{Change, Stamp, Watcher};
