//! The operator as a value, and running it.

mod command;
mod kubeconfig;
mod logging;
mod operator;
mod running;
mod stores;

pub use operator::Operator;
pub use running::Running;
