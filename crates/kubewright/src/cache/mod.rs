//! Objects as compact JSON, kept current by one watch per kind and scope.
//!
//! After a write returns, reading that object yields that revision or a later one. Nothing is
//! promised about how soon other writers' changes appear.

mod catch_up;
mod contents;
mod decoded;
mod entry;
mod index;
mod packing;
mod settings;
mod store;
pub(crate) mod watch;

pub(crate) use catch_up::Doubt;
pub(crate) use contents::Change;
pub(crate) use entry::{Entry, Revision};
pub(crate) use index::{Indexer, Query};
pub use settings::Cache;
pub(crate) use settings::Settings;
pub(crate) use store::{Found, Store};
