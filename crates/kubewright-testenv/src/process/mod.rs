//! Child processes and temporary folders that never outlive this process.
//!
//! Destructors do not run for statics, on `abort` or after SIGKILL, and Linux's parent-death
//! signal follows the spawning *thread*. So each resource has a watchdog: a shell blocked on a
//! pipe from this process. The kernel closes that pipe however we end, and the shell cleans up.

mod scratch;
mod supervised;
mod watchdog;

pub use scratch::Scratch;
pub use supervised::Supervised;
