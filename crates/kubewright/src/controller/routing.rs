//! Turns a cache's changes into entries in a controller's queue.

use std::sync::Arc;

use super::{
    Runner,
    predicate::Test,
    queue::{Cause, Trigger},
    watch::Route,
};
use crate::cache::{Change, Query, watch::Subscriber};

impl Runner {
    pub(super) fn primary_subscriber(self: &Arc<Self>) -> Subscriber {
        let runner = self.clone();
        Arc::new(move |change| runner.on_primary(change))
    }

    fn on_primary(&self, change: &Change) {
        let Some(latest) = change.entries().next_back() else { return };
        let trigger = match (&change.old, &change.new) {
            (Some(old), Some(new)) if !change.routine => {
                let begins_deletion = new.terminating && !old.terminating;
                let is_spec_change = begins_deletion || new.generation == 0 || new.generation != old.generation;
                if !begins_deletion && !passes(&self.filter, change) {
                    return;
                }
                Trigger { cause: if is_spec_change { Cause::NewSpec } else { Cause::Change }, stamp: change.stamp() }
            }
            (_, Some(new)) if !new.terminating && !passes(&self.filter, change) => return,
            (_, Some(_)) if change.routine => Cause::Routine.into(),
            // A successor inherits nothing, and the pass that finds an object gone clears its state.
            _ => Cause::NewSpec.into(),
        };
        self.enqueue(&latest.key, trigger);
    }

    pub(super) fn route_subscriber(self: &Arc<Self>, route: Route) -> Subscriber {
        let runner = self.clone();
        Arc::new(move |change| {
            // Unless a predicate holds some back, every object has its first pass after the first list anyway.
            if (change.routine && runner.filter.is_none()) || !passes(&route.filter, change) {
                return;
            }
            let mut keys: Vec<_> = change.entries().flat_map(|entry| route.keys(entry, &runner.store)).collect();
            keys.sort();
            keys.dedup();
            let cause = if change.routine { Cause::Routine } else { Cause::Change };
            for key in keys {
                runner.enqueue(&key, Trigger { cause, stamp: change.stamp() });
            }
        })
    }

    pub(super) fn resync(&self) {
        for entry in self.store.select(Query::default()) {
            self.on_primary(&Change { old: None, new: Some(entry), routine: true, listed: true });
        }
    }
}

fn passes(filter: &Option<Test>, change: &Change) -> bool {
    filter.as_ref().is_none_or(|test| test(change))
}
