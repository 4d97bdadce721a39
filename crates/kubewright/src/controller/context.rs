//! What a handler is given besides its object.

use std::{ops::Deref, sync::Arc};

use kube::core::object::HasStatus;
use serde::{Serialize, de::DeserializeOwned};

use super::{State, status::StatusBuffer};
use crate::{
    Client, Error, List, Object, ObjectKey,
    cache::{Entry, Indexer},
    client::Reach,
    conditions,
    json::codec,
};

/// One run of a handler.
pub(super) struct Pass {
    /// Claims what it creates for `entry`.
    pub(super) client: Client,
    pub(super) entry: Arc<Entry>,
    pub(super) status: StatusBuffer,
    pub(super) state: State,
}

/// A pass's view of the cluster. It dereferences to a [`Client`] in which:
///
/// - a bare name, or an object without a namespace, is in the reconciled object's namespace;
/// - `apply`, `create` and `create_or_update` make **children** of the reconciled object, and refuse
///   an existing object that is not its child;
/// - only the kinds that the [`Controller`](crate::Controller) declared can be used.
pub struct Context<K, S = ()> {
    pass: Arc<Pass>,
    object: Arc<K>,
    state: Arc<S>,
}

impl<K, S> Clone for Context<K, S> {
    fn clone(&self) -> Self {
        Self { pass: self.pass.clone(), object: self.object.clone(), state: self.state.clone() }
    }
}

impl<K, S> Deref for Context<K, S> {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.pass.client
    }
}

impl<K: Object, S: Send + Sync + 'static> Context<K, S> {
    pub(super) fn new(pass: Arc<Pass>) -> Result<Self, Error> {
        let state = pass.state.clone().downcast();
        let state =
            state.map_err(|_| Error::invalid(std::any::type_name::<S>(), "this is not the operator's state"))?;
        Ok(Self { object: pass.entry.decode()?, state, pass })
    }

    pub(super) fn object(&self) -> Arc<K> {
        self.object.clone()
    }

    /// The state that [`Operator::with_state`](crate::Operator::with_state) built.
    pub fn state(&self) -> &S {
        &self.state
    }

    /// A client that sets no owner, for objects that must outlive this one or live in another namespace.
    pub fn unowned(&self) -> Client {
        self.pass.client.with_claim(&self.pass.entry, Reach::Nothing)
    }

    /// A client that also takes over existing objects that have no controller.
    pub fn adopting(&self) -> Client {
        self.pass.client.with_claim(&self.pass.entry, Reach::Orphans)
    }

    /// Selects the objects of kind `C` that this object controls.
    pub fn children<C: Object>(&self) -> List<C> {
        self.list().lookup(Indexer::Controller, &self.pass.entry.uid)
    }

    /// Deletes the children of kind `C` that are not among `wanted`, and returns their keys.
    pub async fn prune<C: Object>(
        &self,
        wanted: impl IntoIterator<Item: Into<ObjectKey>>,
    ) -> Result<Vec<ObjectKey>, Error> {
        self.children::<C>().prune(wanted).await
    }

    /// Changes the status. All changes are written together when the pass ends, even if it fails, and
    /// only if something differs.
    pub fn status<T>(&self, change: impl FnOnce(&mut K::Status) -> T) -> T
    where
        K: HasStatus<Status: Clone + Default + Serialize + DeserializeOwned>,
    {
        let read = self.object.status();
        let start = || read.cloned().unwrap_or_default();
        let before = self.pass.status.begin(read.is_none(), || codec::encode(&start()));
        let mut status = codec::decode(&before.to_string()).unwrap_or_else(|_| start());
        let result = change(&mut status);
        self.pass.status.commit(&before, codec::encode(&status));
        result
    }

    /// Sets one of `status.conditions`, written with the rest of the status. `status` is `true`,
    /// `false`, or `None` for unknown. The transition time and `observedGeneration` are filled in.
    pub fn condition(&self, type_: &str, status: impl Into<Option<bool>>, reason: &str, message: impl AsRef<str>) {
        self.pass.status.set_condition(conditions::new(type_, status, reason, message.as_ref()));
    }

    /// Writes the status now, as a checkpoint before slow work.
    pub async fn flush_status(&self) -> Result<(), Error> {
        self.pass.write_status(None).await
    }
}
