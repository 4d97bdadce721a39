//! HTTP and the API server's framing. Nothing here decodes a whole object.

mod chunks;
pub(crate) mod frames;
mod request;
mod scan;
mod skim;
mod transport;

pub(crate) use request::{Request, Verb};
pub(crate) use skim::Skim;
pub(crate) use transport::{REQUEST_DEADLINE, Response, Transport};
