//! Stores and removes a controller's finalizer, and follows objects that leave the cache with it.
//!
//! An object outside a filtered cache would keep the finalizer for ever. A second watch, of metadata
//! only, keeps just the objects being deleted, so this works across restarts. Instances of one operator
//! may split a kind by selector, so an annotation says under which filter the object was last reconciled.

use std::sync::Arc;

use kube::core::PartialObjectMeta;
use serde_json::Value;

use super::{Runner, queue::Cause};
use crate::{
    Client, Error, ObjectKey,
    cache::{Entry, Settings, Store, watch::Subscriber},
    json,
    support::digest,
};

/// Followed by a digest of the finalizer's name. Stored on users' objects, so it cannot change.
pub(crate) const SCOPE_ANNOTATION: &str = "kubewright.io/scope-";

/// The store of the objects that may have strayed from `primary`, if any can.
pub(crate) fn strays_store(primary: &Store) -> Option<Arc<Store>> {
    let mut settings = Settings::default();
    (settings.namespaces, settings.terminating_only) = (primary.settings.namespaces.clone(), true);
    (!primary.settings.filter.is_empty()).then(|| Store::new(primary.kind().with_metadata_only(true), settings))
}

impl Runner {
    fn finalizer(&self) -> Option<&str> {
        self.behaviour.finalizer.as_ref().map(|(name, _)| name.as_str())
    }

    /// The annotation that marks an object as this instance's, where the cache is filtered.
    fn scope_mark(&self) -> Option<(String, String)> {
        let filter = &self.strays.as_ref().and(Some(&self.store))?.settings.filter;
        let name = format!("{SCOPE_ANNOTATION}{}", digest(self.finalizer()?, 8));
        Some((name, format!("{};{}", filter.label_text(), filter.field_text())))
    }

    /// Whether `entry` was last reconciled in this scope; `None` if it does not say.
    fn is_marked(&self, entry: &Entry) -> Option<bool> {
        let (name, scope) = self.scope_mark()?;
        Some(*entry.parse::<PartialObjectMeta>().ok()?.metadata.annotations?.get(&name)? == scope)
    }

    pub(super) fn lacks_finalizer(&self, entry: &Entry) -> bool {
        self.finalizer().is_some_and(|name| !entry.has_finalizer(name))
            || (self.strays.is_some() && self.is_marked(entry) != Some(true))
    }

    /// The object with the finalizer stored, or `None` if it is on its way out.
    pub(super) async fn add_finalizer(&self, client: &Client, entry: &Entry) -> Result<Option<Arc<Entry>>, Error> {
        let name = self.finalizer().unwrap_or_default();
        let stored = edit_metadata(client, entry, |current, metadata| {
            if current.terminating {
                return;
            }
            if !current.has_finalizer(name) {
                json::put(metadata, "finalizers", [json::items(&metadata["finalizers"]), &[name.into()]].concat());
            }
            if let Some((annotation, scope)) = self.scope_mark() {
                json::put(json::member_mut(metadata, "annotations"), &annotation, scope);
            }
        });
        let Some(stored) = stored.await? else { return Ok(None) };
        // From the cache, so that the handler sees the object transformed like any other.
        Ok(self
            .store
            .peek(&entry.key)
            .filter(|now| now.uid == entry.uid)
            .or(Some(stored))
            .filter(|now| !now.terminating))
    }

    pub(super) async fn remove_finalizer(&self, client: &Client, entry: &Entry, name: &str) -> Result<(), Error> {
        let remove = |_: &Entry, metadata: &mut Value| {
            if let Some(Value::Array(finalizers)) = metadata.get_mut("finalizers") {
                finalizers.retain(|finalizer| finalizer != name);
            }
        };
        edit_metadata(client, entry, remove).await.map(drop)
    }

    /// The object, if it is outside the cache, being deleted, and waiting for this instance's cleanup.
    pub(super) async fn find_stray(&self, client: &Client, key: &ObjectKey) -> Result<Option<Arc<Entry>>, Error> {
        match self.strays.as_ref().and_then(|strays| strays.peek(key)) {
            Some(stray) if self.is_waiting_for_us(&stray) => {
                Ok(Box::pin(client.read_live(self.store.kind(), key)).await?.filter(|entry| entry.terminating))
            }
            _ => Ok(None),
        }
    }

    fn is_waiting_for_us(&self, stray: &Entry) -> bool {
        self.finalizer().is_some_and(|name| stray.has_finalizer(name)) && self.is_marked(stray) != Some(false)
    }

    pub(crate) fn strays_subscriber(self: &Arc<Self>) -> Subscriber {
        let runner = self.clone();
        Arc::new(move |change| {
            let is_outside = |stray: &&Arc<Entry>| runner.store.peek(&stray.key).is_none();
            if let Some(stray) = change.new.as_ref().filter(is_outside).filter(|stray| runner.is_waiting_for_us(stray))
            {
                runner.enqueue(&stray.key, super::queue::Trigger { cause: Cause::Change, stamp: change.stamp() });
            }
        })
    }
}

/// Edits the metadata as JSON, which works whether or not the object decodes. `None` if it is gone.
async fn edit_metadata(
    client: &Client,
    entry: &Entry,
    change: impl Fn(&Entry, &mut Value) + Send + Sync,
) -> Result<Option<Arc<Entry>>, Error> {
    let mut revise = |current: &Arc<Entry>| {
        let base: Value = current.parse()?;
        let mut wanted = base.clone();
        change(current, json::member_mut(&mut wanted, "metadata"));
        Ok((base, wanted))
    };
    match client.edit_json(entry.kind(), &entry.key, Some(&entry.uid), &mut revise).await {
        Ok(stored) => Ok(Some(stored.entry)),
        Err(error) if error.is_not_found() => Ok(None),
        Err(error) => Err(error),
    }
}
