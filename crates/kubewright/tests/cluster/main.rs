//! The SDK against a real API server, which all of these tests share.

mod applying;
mod caching;
mod deleting;
mod founding_cases;
mod reading;
mod reconciling;
mod retrying;
mod status;
mod support;
mod watching;
mod writing;
