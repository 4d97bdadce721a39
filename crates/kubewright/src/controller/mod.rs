//! From watch events to passes of an author's reconciler: route, queue, run, write the status.

mod action;
mod builder;
mod context;
mod crd_wait;
mod finalizer;
mod pass;
mod predicate;
mod queue;
mod routing;
mod runner;
mod status;
mod watch;

pub use self::{
    action::{Action, Cleanup},
    builder::Controller,
    context::Context,
    predicate::Predicate,
    watch::{Lookup, Watch},
};
pub(crate) use self::{
    builder::{Plan, State},
    finalizer::{SCOPE_ANNOTATION, strays_store},
    runner::{Runner, Wiring},
    status::StatusRules,
};
