//! What an operator needs installed, from the same value that runs.

mod crd;

pub use crd::Crd;
pub(crate) use crd::DeclaredCrd;
