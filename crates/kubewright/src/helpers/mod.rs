//! Functions that change objects in memory only. The crate root exports each module.

pub mod conditions;
pub mod finalizers;
pub mod names;
pub mod owners;
pub mod quantity;
