//! What the two Rust observers and the driver have in common.
//!
//! An observer is a controller that only reads. The driver talks to it in lines of text, which the benchmark's README
//! lists. The Go observer speaks the same protocol, and must compute the same digests.

mod options;
mod reads;
mod session;
mod subject;
mod tally;

pub use options::{Kind, Options, WORKERS, connect};
pub use reads::{Key, PodReads, glance};
pub use session::{run, serve};
pub use subject::{SLOT_ANNOTATION, SLOT_PREFIX, Subject, Widget, WidgetSpec};
pub use tally::Tally;
