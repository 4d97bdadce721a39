//! Filters on watch events.

use std::{marker::PhantomData, ops::Not, sync::Arc};

use kube::core::PartialObjectMeta;

use crate::{
    Error, Object,
    cache::{Change, Entry},
    object::selector::Selection,
    support::contained,
};

pub(super) type Test = Arc<dyn Fn(&Change) -> bool + Send + Sync>;

/// Decides whether a change to a `K` is worth a pass.
///
/// The `*_changed` predicates judge updates only. Creation, deletion and resyncs pass them, and so
/// does an object recreated under the same name.
///
/// ```
/// use k8s_openapi::api::apps::v1::Deployment;
/// use kubewright::Predicate;
///
/// let edited = Predicate::<Deployment>::generation_changed().or(Predicate::labels_changed());
/// let worth_a_pass = edited.and(!Predicate::labels("paused=true"));
/// ```
#[must_use]
pub struct Predicate<K> {
    test: Test,
    problem: Option<String>,
    marker: PhantomData<fn() -> K>,
}

impl<K> Clone for Predicate<K> {
    fn clone(&self) -> Self {
        Self { test: self.test.clone(), problem: self.problem.clone(), marker: PhantomData }
    }
}

impl<K: Object> Predicate<K> {
    /// Your own test of the old and new object. A creation or resync has no old one, and a deletion
    /// no new one. An object that does not decode passes.
    pub fn new(test: impl Fn(Option<&K>, Option<&K>) -> bool + Send + Sync + 'static) -> Self {
        Self::from_test(move |change| {
            let decode = |entry: &Option<Arc<Entry>>| entry.as_ref().map(Entry::decode::<K>).transpose();
            let (Ok(old), Ok(new)) = (decode(&change.old), decode(&change.new)) else { return true };
            contained("predicate", || change.describe(), || test(old.as_deref(), new.as_deref())).unwrap_or(true)
        })
    }

    /// Passes updates that change what `part` picks out.
    pub fn changed<T: PartialEq>(part: impl Fn(&K) -> T + Send + Sync + 'static) -> Self {
        Self::new(move |old, new| old.zip(new).is_none_or(|(old, new)| part(old) != part(new)))
    }

    /// Passes updates to the spec. On kinds without a generation, such as ConfigMap, it passes all.
    pub fn generation_changed() -> Self {
        Self::on_updates(|old, new| new.generation == 0 || old.generation != new.generation)
    }

    /// Passes updates to the labels.
    pub fn labels_changed() -> Self {
        Self::on_updates(|old, new| !old.has_same_labels(new))
    }

    /// Passes updates to the annotations.
    pub fn annotations_changed() -> Self {
        let annotations = |entry: &Entry| entry.parse::<PartialObjectMeta>().ok()?.metadata.annotations;
        Self::on_updates(move |old, new| annotations(old) != annotations(new))
    }

    /// Passes objects that match a label selector before or after the change, so that losing the label
    /// is noticed too.
    pub fn labels(selector: &str) -> Self {
        let mut selection = Selection::default();
        selection.add_labels(selector);
        let problem = selection.problem.clone();
        let test =
            move |change: &Change| change.entries().any(|entry| selection.matches_labels(|key| entry.label(key)));
        Self { problem, ..Self::from_test(test) }
    }

    /// Passes what both pass.
    pub fn and(self, other: Self) -> Self {
        Self {
            problem: self.problem.or(other.problem),
            ..Self::from_test(move |change| (self.test)(change) && (other.test)(change))
        }
    }

    /// Passes what either passes.
    pub fn or(self, other: Self) -> Self {
        !(!self).and(!other)
    }

    fn on_updates(differ: impl Fn(&Entry, &Entry) -> bool + Send + Sync + 'static) -> Self {
        Self::from_test(move |change| {
            change.old.as_ref().zip(change.new.as_ref()).is_none_or(|(old, new)| differ(old, new))
        })
    }

    fn from_test(test: impl Fn(&Change) -> bool + Send + Sync + 'static) -> Self {
        Self { test: Arc::new(test), problem: None, marker: PhantomData }
    }

    pub(super) fn problem(&self) -> Option<Error> {
        self.problem.as_ref().map(|problem| Error::invalid("a predicate", problem))
    }

    /// This test, for what `earlier` has passed.
    pub(super) fn after(self, earlier: Option<Test>) -> Test {
        match earlier {
            Some(test) => Self { test, problem: None, marker: PhantomData }.and(self).test,
            None => self.test,
        }
    }
}

impl<K: Object> Not for Predicate<K> {
    type Output = Self;

    fn not(self) -> Self {
        Self { problem: self.problem, ..Self::from_test(move |change| !(self.test)(change)) }
    }
}
