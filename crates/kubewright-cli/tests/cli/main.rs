//! The `kubewright` binary, run as a user would against real control planes.

mod dev_once;
mod dev_watch;
mod env_up;
mod project;
mod support;
