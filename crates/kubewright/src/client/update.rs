//! Sends the difference between two typed versions of an object, and nothing else.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Client, Written,
    target::encode,
    write::{Retries, Sent},
    written::Stored,
};
use crate::{
    AsObject, Error, Object, ObjectKey,
    cache::Entry,
    json::{
        self,
        diff::{merge_patch, operations},
        rebase::{ListKeys, rebase, replaces_collection},
    },
    wire::{Request, Verb},
};

/// A writer's change to a status, which can be laid over any revision of the object.
pub(crate) struct StatusChange<'a> {
    pub(crate) base: &'a Value,
    pub(crate) wanted: &'a Value,
    /// The writer's own CRD has the status subresource, so a CRD without it is outdated.
    pub(crate) needs_subresource: bool,
    /// Adjusts the result, given the stored status.
    pub(crate) finish: &'a (dyn Fn(&Value, &mut Value) + Sync),
}

/// The parts of an object that a write of its status needs.
#[derive(Deserialize)]
struct StatusOf {
    #[serde(default)]
    status: Value,
}

impl Client {
    /// Stores what differs between `read`, as it came from the server, and your `changed` copy.
    ///
    /// Fields that you did not touch stay as they are, those unknown to `K` included. A changed
    /// status is stored too. If the object has changed since it was read, the error is a
    /// [conflict](Error::is_conflict); [`edit`](Self::edit) retries those for you.
    pub async fn update<K: Object>(
        &self,
        read: impl AsObject<K>,
        changed: impl AsObject<K>,
    ) -> Result<Written<K>, Error> {
        let (kind, key, base) = self.prepare(read.as_object()).await?;
        if json::meta_text(&base, "resourceVersion").is_empty() || json::meta_text(&base, "uid").is_empty() {
            let problem = "it has no resourceVersion or UID; read it first, or use `apply` or `create_or_update`";
            return Err(Error::invalid(kind.describe(&key), problem));
        }
        check_same_key(&kind.describe(&key), read.as_object(), changed.as_object())?;
        let wanted = encode(&kind, &key, changed.as_object())?;
        self.write_difference(Entry::from_value(&kind, &base)?, false, base, wanted).await?.typed()
    }

    /// `read` is the revision that `base` shows; `exact` says whether it has all the server stores.
    pub(super) async fn write_difference(
        &self,
        read: Arc<Entry>,
        exact: bool,
        mut base: Value,
        mut wanted: Value,
    ) -> Result<Stored, Error> {
        json::remove_server_metadata(&mut base);
        json::remove_server_metadata(&mut wanted);
        let mut status = None;
        if base["status"] != wanted["status"] && self.has_status_subresource(read.kind()).await? {
            let take = |object| json::take(object, "status").unwrap_or_default();
            status = Some((take(&mut base), take(&mut wanted)));
        }
        let Some((base_status, wanted_status)) = status else {
            return self.patch_difference(read, exact, &base, &wanted, None).await;
        };
        if base == wanted {
            return self
                .patch_difference(read, exact, &wrap(&base_status), &wrap(&wanted_status), Some("status"))
                .await;
        }
        let main = self.patch_difference(read, exact, &base, &wanted, None).await?;
        if main.gone {
            return Ok(main);
        }
        let change =
            StatusChange { base: &base_status, wanted: &wanted_status, needs_subresource: false, finish: &|_, _| {} };
        let mut status = self.write_status(main.entry.clone(), &change).await;
        // The server has not kept the first half, so its answer to the second lacks it.
        if let (true, Ok(status)) = (self.dry_run, &mut status) {
            let mut both: Value = main.entry.parse()?;
            json::put(&mut both, "status", status.entry.parse::<StatusOf>()?.status);
            status.entry = Entry::from_value(main.entry.kind(), &both)?;
        }
        main.and_status(status)
    }

    async fn patch_difference(
        &self,
        mut read: Arc<Entry>,
        exact: bool,
        base: &Value,
        wanted: &Value,
        subresource: Option<&str>,
    ) -> Result<Stored, Error> {
        if !replaces_collection(base, wanted, base, &|_, _, _| true) && merge_patch(base, wanted).is_some() {
            return self.send_difference(read, base, wanted, subresource).await;
        }
        if !exact {
            let cached = self.store(read.kind()).and_then(|store| store.peek(&read.key));
            read = match cached.filter(|cached| cached.revision == read.revision && self.is_exact(cached)) {
                Some(cached) => cached,
                None => self.read_same_revision(&read).await?,
            };
        }
        let stored: Value = read.parse()?;
        if read.is_cached() && needs_list_keys(base, wanted, &stored) {
            read = self.read_same_revision(&read).await?;
        }
        let target = rebase(base, wanted, &stored, &ListKeys::from_managed_fields(&read.managed_fields()));
        self.send_difference(read, &stored, &target, subresource).await
    }

    pub(super) async fn read_same_revision(&self, read: &Entry) -> Result<Arc<Entry>, Error> {
        let whole = self.read_whole(read).await.and_then(|whole| match whole.revision == read.revision {
            true => Ok(whole),
            false => Err(Error::conflict("update", read.describe(), "the object has changed since it was read")),
        });
        whole.inspect_err(|_| self.doubt(read.kind(), &read.key))
    }

    /// Lays `change` over the status of `current`, and on a conflict over that of a later revision.
    pub(crate) async fn write_status(
        &self,
        mut current: Arc<Entry>,
        change: &StatusChange<'_>,
    ) -> Result<Stored, Error> {
        let mut retries = Retries::default();
        let (base, wanted) = (wrap(change.base), wrap(change.wanted));
        loop {
            let stored = wrap(&current.parse::<StatusOf>()?.status);
            let keys = if current.is_cached() {
                ListKeys::default()
            } else {
                ListKeys::from_managed_fields(&current.managed_fields())
            };
            let mut status = rebase(&base, &wanted, &stored, &keys)["status"].take();
            (change.finish)(&stored["status"], &mut status);
            if status == stored["status"] {
                return Ok(Stored::unchanged(current, Vec::new()));
            }
            if !self.is_exact(&current) || (current.is_cached() && needs_list_keys(&base, &wanted, &stored)) {
                current = self.read_whole(&current).await?;
                continue;
            }
            let subresource = self.has_status_subresource(current.kind()).await?.then_some("status");
            if subresource.is_none() && change.needs_subresource {
                return Err(self.missing_status_subresource(&current).await?);
            }
            match self.send_difference(current.clone(), &stored, &wrap(&status), subresource).await {
                Ok(written) => return Ok(written),
                // Either the object or the subresource has gone, and the next round tells which.
                Err(error) if error.is_not_found() && subresource.is_some() => {
                    retries
                        .after(Error::conflict("patch", current.describe(), "its status subresource is gone"))
                        .await?;
                }
                Err(error) => retries.after(error).await?,
            }
            current = self.reread(current.kind(), &current.key, Some(&current.uid)).await?;
        }
    }

    /// Patches `from` into `to`, on condition that the object is still the revision `read`.
    pub(super) async fn send_difference(
        &self,
        read: Arc<Entry>,
        from: &Value,
        to: &Value,
        subresource: Option<&str>,
    ) -> Result<Stored, Error> {
        if from == to {
            return Ok(Stored::unchanged(read, Vec::new()));
        }
        let request = |verb| Request::new(verb, read.kind(), read.key.clone()).subresource(subresource);
        let (uid, version) = (&*read.uid, read.resource_version()?);
        match merge_patch(from, to) {
            Some(patch) => {
                let guarded = super::patch::guard_fields(patch.clone(), uid, Some(&version));
                self.write(request(Verb::MergePatch).json(&guarded), Some(&read), Sent::Fields(&patch)).await
            }
            None => {
                let patch = operations(from, to);
                let guarded = super::patch::guard_operations(&patch, uid, Some(&version));
                self.write(request(Verb::JsonPatch).json(&guarded), Some(&read), Sent::Operations(&patch)).await
            }
        }
    }
}

fn wrap(status: &Value) -> Value {
    if status.is_null() { json!({}) } else { json!({"status": status}) }
}

/// Whether a list is rewritten whose stored items differ from those the writer saw. Matching them
/// takes the list's map keys, which are in the managedFields that the cache drops.
fn needs_list_keys(base: &Value, wanted: &Value, stored: &Value) -> bool {
    replaces_collection(base, wanted, stored, &|name, base, stored| {
        name != "conditions" && !json::items(stored).is_empty() && base != stored
    })
}

pub(super) fn check_same_key<K: Object>(object: &str, before: &K, after: &K) -> Result<(), Error> {
    let (before, after) = (ObjectKey::of::<K>(before), ObjectKey::of::<K>(after));
    if before != after {
        let problem = format!("its name or namespace was changed, to {after:?}; keep both, or create another object");
        return Err(Error::invalid(object, problem));
    }
    Ok(())
}
