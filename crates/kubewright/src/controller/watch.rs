//! Declaring how changes to another kind lead to passes.

use std::{marker::PhantomData, sync::Arc};

use super::{Predicate, predicate::Test};
use crate::{
    Error, Kind, Object, ObjectKey,
    cache::{Entry, Query, Store},
    client::Use,
    support::contained,
};

type Map = dyn Fn(&Arc<Entry>, Lookup<'_>) -> Vec<ObjectKey> + Send + Sync;

pub(super) struct Route {
    mapping: Mapping,
    pub(super) filter: Option<Test>,
}

enum Mapping {
    Owners { controller_only: bool },
    Function(Box<Map>),
}

impl Route {
    /// The keys in `primary` that `entry` concerns. A bare name is in the entry's namespace.
    pub(super) fn keys(&self, entry: &Arc<Entry>, primary: &Store) -> Vec<ObjectKey> {
        let namespace = entry.key.namespace().filter(|_| primary.kind().is_namespaced());
        let place = |name: &str| ObjectKey::new(namespace.unwrap_or(""), name);
        match &self.mapping {
            Mapping::Owners { controller_only } => {
                let owners = entry.owners().into_iter().filter(|owner| owner.is_a(primary.kind()));
                owners
                    .filter(|owner| !controller_only || owner.controller == Some(true))
                    .map(|owner| place(&owner.name))
                    .collect()
            }
            Mapping::Function(map) => {
                let keys = contained(
                    "mapping function",
                    || entry.describe(),
                    || map(entry, Lookup { store: primary, namespace }),
                );
                let is_placed = |key: &ObjectKey| key.namespace().is_some() && primary.kind().is_namespaced();
                keys.into_iter().flatten().map(|key| if is_placed(&key) { key } else { place(key.name()) }).collect()
            }
        }
    }
}

/// A watch on `W`, for [`Controller::watch`](crate::Controller::watch).
#[must_use]
pub struct Watch<W> {
    route: Route,
    given_kind: Option<Kind>,
    problem: Option<Error>,
    marker: PhantomData<fn() -> W>,
}

impl<W: Object> Watch<W> {
    /// A change reconciles the controlling owner, and the controller may write `W`.
    pub fn owned() -> Self {
        Self::new(Mapping::Owners { controller_only: true })
    }

    /// Like [`owned`](Self::owned), for every owner and not only the controlling one.
    pub fn any_owner() -> Self {
        Self::new(Mapping::Owners { controller_only: false })
    }

    /// A change reconciles the keys that `map` gives. A bare name is in the changed object's namespace.
    pub fn mapped(map: impl Fn(&W, Lookup<'_>) -> Vec<ObjectKey> + Send + Sync + 'static) -> Self {
        Self::new(Mapping::Function(Box::new(move |entry, lookup| {
            entry.decode_or_report::<W>().map(|object| map(&object, lookup)).unwrap_or_default()
        })))
    }

    fn new(mapping: Mapping) -> Self {
        Self { route: Route { mapping, filter: None }, given_kind: None, problem: None, marker: PhantomData }
    }

    /// Ignores the changes that `predicate` rejects. Calling this again adds a further condition.
    pub fn when(mut self, predicate: Predicate<W>) -> Self {
        self.problem = self.problem.or(predicate.problem());
        self.route.filter = Some(predicate.after(self.route.filter.take()));
        self
    }

    /// Names the kind, when `W` is dynamic.
    pub fn of_kind(mut self, kind: Kind) -> Self {
        self.given_kind = Some(kind);
        self
    }

    pub(super) fn into_parts(self) -> (Result<Kind, Error>, Use, Route) {
        let how = if matches!(self.route.mapping, Mapping::Owners { .. }) { Use::Owns } else { Use::Watches };
        (self.problem.map_or_else(|| Kind::of::<W>(self.given_kind.as_ref()), Err), how, self.route)
    }
}

/// Lets a mapping function find the reconciled objects that a change concerns. It looks in the changed
/// object's namespace.
#[derive(Clone, Copy)]
pub struct Lookup<'a> {
    store: &'a Store,
    namespace: Option<&'a str>,
}

impl Lookup<'_> {
    /// Looks in every namespace.
    #[must_use]
    pub fn all_namespaces(self) -> Self {
        Self { namespace: None, ..self }
    }

    /// All of the reconciled objects.
    pub fn all(self) -> Vec<ObjectKey> {
        self.select(Query::default())
    }

    /// Those with `value` in an index that [`Cache::index`](crate::Cache::index) declared.
    ///
    /// Naming an index that does not exist is logged, and gives all of them, so that no change is missed.
    pub fn index(self, name: &str, value: &str) -> Vec<ObjectKey> {
        let index = self.store.user_index(name).inspect_err(|error| tracing::error!("{error}"));
        self.select(Query {
            lookups: index.into_iter().map(|index| (index, value.into())).collect(),
            ..Query::default()
        })
    }

    fn select(self, query: Query) -> Vec<ObjectKey> {
        let query = Query { namespace: self.namespace.map(String::from), ..query };
        self.store.select(query).iter().map(|entry| entry.key.clone()).collect()
    }
}
