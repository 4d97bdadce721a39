//! Server-side apply, skipped when it is certain to change nothing.
//!
//! That takes three things: the desired object is the one last applied, this manager still owns all
//! of it, and the owned values are as the last reply had them. A digest on the object carries the
//! first across restarts, and the values are then compared with the desired ones.

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use super::{
    Client, Outcome, Written,
    patch::guard_fields,
    write::{Retries, Sent},
    written::Stored,
};
use crate::{
    AsObject, Error, Kind, Object, ObjectKey,
    cache::{Entry, Revision},
    json::{
        self,
        ownership::{Comparison, owned_part},
    },
    support::{digest, fingerprint},
    wire::{Request, Verb},
};

/// Followed by a digest of the field manager's name. Stored on users' objects, so it cannot change.
const DIGEST_ANNOTATION: &str = "kubewright.io/applied-";
/// No stored object has this revision, so an apply that names it creates the object or fails.
const CREATE_ONLY: &str = "1";

/// What the last apply to an object left behind.
#[derive(Clone)]
pub(super) struct Applied {
    desired: u64,
    revision: Revision,
    owned: u64,
    dropped: Vec<String>,
}

/// The object to apply, in the form that is sent.
struct Desired {
    object: Value,
    fingerprint: u64,
    uid: Option<String>,
    version: Option<String>,
}

impl Client {
    /// Makes the stored object match `object` by server-side apply, creating it if need be.
    ///
    /// Fields that this manager set before and `object` lacks are removed; other managers' fields
    /// stay. Nothing is sent when nothing would change. A status is refused, since the server would
    /// drop it. Through a [`Context`](crate::Context) the object becomes a child of the one being reconciled.
    pub async fn apply<K: Object>(&self, object: impl AsObject<K>) -> Result<Written<K>, Error> {
        let (kind, key, object) = self.prepare(object.as_object()).await?;
        self.apply_json(&kind, &key, object).await?.typed()
    }

    async fn apply_json(&self, kind: &Kind, key: &ObjectKey, mut object: Value) -> Result<Stored, Error> {
        let kind = &kind.with_metadata_only(false);
        let request = Request::new(Verb::Apply, kind, key.clone());
        self.refuse_status(&request, &object["status"], "leave it out, or use `apply_status` or `edit`").await?;
        if json::is_hollow(&object["status"]) {
            json::take(&mut object, "status");
        }
        self.add_owner(kind, key, &mut object)?;
        let desired = self.desired(kind, object);
        let (mut retries, mut refused) = (Retries::default(), None);
        loop {
            let mut current = self.read_for_apply(kind, key, &desired).await?;
            let basis = current.as_ref().map(|current| current.stamp(false));
            // Fresh data is no different, so the conflict is with the caller's own UID or resourceVersion.
            if let Some((error, _)) = refused.take().filter(|(_, earlier)| *earlier == basis) {
                return Err(error);
            }
            let result = async {
                if let Some(current) = &mut current {
                    self.check_claim(current)?;
                    if let Some(dropped) = self.already_applied(current, &desired)? {
                        return Ok(Stored::unchanged(current.clone(), dropped));
                    }
                    if desired.names(current) && desired.version.is_none() {
                        self.take_over_fields(current).await?;
                    }
                }
                match (self.send_apply(&request, current.as_ref(), &desired).await, &current) {
                    (Err(refusal), Some(current)) if desired.version.is_none() => {
                        let repaired = self.repair(current, &desired.object, &refusal).await?.ok_or(refusal)?;
                        let stored = self.send_apply(&request, Some(&repaired), &desired).await?;
                        Ok(Stored { outcome: Outcome::Updated, ..stored })
                    }
                    (result, _) => result,
                }
            };
            match result.await {
                Err(error) if error.is_conflict() => {
                    refused = Some((Error::conflict("apply", request.describe(), STALE), basis));
                    retries.after(error).await?;
                }
                result => return result,
            }
        }
    }

    fn desired(&self, kind: &Kind, mut object: Value) -> Desired {
        let text = |name| Some(json::meta_text(&object, name).to_owned()).filter(|text| !text.is_empty());
        let (uid, version) = (text("uid"), text("resourceVersion"));
        json::remove_server_metadata(&mut object);
        // A copy of another object brings its digests along, and they are not the caller's to set.
        if let Some(annotations) = object.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut) {
            annotations.retain(|name, _| !name.starts_with(DIGEST_ANNOTATION));
        }
        if kind.is_secret() {
            fold_string_data(&mut object);
        }
        if kind.is_built_in() {
            claim_service_account_alias(&mut object);
        }
        object.sort_all_objects();
        let text = object.to_string();
        // A digest of a Secret would let anyone who can read its metadata test guesses.
        if !kind.is_secret() {
            let annotations = json::member_mut(json::member_mut(&mut object, "metadata"), "annotations");
            json::put(annotations, &format!("{DIGEST_ANNOTATION}{}", digest(&self.manager.name, 8)), digest(&text, 32));
        }
        Desired { object, fingerprint: fingerprint(&text), uid, version }
    }

    /// The stored object: from the cache if that keeps what the comparison needs, or if none is needed.
    async fn read_for_apply(
        &self,
        kind: &Kind,
        key: &ObjectKey,
        desired: &Desired,
    ) -> Result<Option<Arc<Entry>>, Error> {
        let current = self.read(kind, key).await?;
        let keeps_enough =
            |store: &Arc<crate::cache::Store>| store.is_exact() && store.settings.managers.contains(&self.manager.name);
        match &current {
            Some(entry) if entry.is_cached() && !self.store(kind).is_some_and(keeps_enough) => {
                let last = self.last_applied(entry).filter(|last| last.desired == desired.fingerprint);
                if last.is_some_and(|last| last.revision == entry.revision) {
                    Ok(current)
                } else {
                    self.read_live(kind, key).await
                }
            }
            _ => Ok(current),
        }
    }

    fn last_applied(&self, entry: &Entry) -> Option<Applied> {
        self.shared.applied.lock().get(fingerprint((&entry.uid, &self.manager.name))).cloned()
    }

    fn remember(&self, entry: &Entry, applied: Applied) {
        self.shared.applied.lock().insert(fingerprint((&entry.uid, &self.manager.name)), applied);
    }

    /// What this manager owns of `entry`, and the object.
    fn ownership(&self, entry: &Entry) -> Result<Option<(Value, Value)>, Error> {
        let is_ours = |managed: &Value| {
            self.manager.applied(managed) && managed["apiVersion"] == *entry.kind().resource().api_version
        };
        let Some(mut managed) = entry.managed_fields().into_iter().find(is_ours) else { return Ok(None) };
        Ok(Some((managed["fieldsV1"].take(), entry.parse()?)))
    }

    /// If an apply would change nothing, the fields that the last one dropped.
    fn already_applied(&self, current: &Entry, desired: &Desired) -> Result<Option<Vec<String>>, Error> {
        let last = self.last_applied(current);
        match last {
            _ if !desired.names(current) => return Ok(None),
            Some(last) if last.desired != desired.fingerprint => return Ok(None),
            Some(last) if last.revision == current.revision => return Ok(Some(last.dropped)),
            _ => {}
        }
        let Some((fields, stored)) = self.ownership(current)? else { return Ok(None) };
        let owned = owned_fingerprint(&fields, &stored);
        let dropped = match last {
            Some(last) => (last.owned == owned).then_some(last.dropped),
            None => {
                // A Secret has no digest to vouch for the desired object, so it gets no allowances.
                let comparison = Comparison { normalised: current.kind().is_built_in() && !current.kind().is_secret() };
                comparison.is_applied(&desired.ownable(), &stored, &fields).then(Vec::new)
            }
        };
        if let Some(dropped) = dropped.clone() {
            self.remember(
                current,
                Applied { desired: desired.fingerprint, revision: current.revision, owned, dropped },
            );
        }
        Ok(dropped)
    }

    /// Applies on condition that the object is still `current`, on which the owner check relied.
    async fn send_apply(
        &self,
        request: &Request,
        current: Option<&Arc<Entry>>,
        desired: &Desired,
    ) -> Result<Stored, Error> {
        let version = match (&desired.version, current) {
            (Some(version), _) => version.clone(),
            (None, Some(current)) => current.resource_version()?,
            (None, None) => CREATE_ONLY.into(),
        };
        let uid = desired.uid.as_deref().or(current.map(|current| &*current.uid)).unwrap_or("");
        let body = guard_fields(desired.object.clone(), uid, Some(&version));
        let stored = self.write(request.clone().json(&body), current, Sent::Fields(&desired.object)).await?;
        if let Some((fields, object)) = self.ownership(&stored.entry)?.filter(|_| !self.dry_run) {
            let (owned, dropped) = (owned_fingerprint(&fields, &object), stored.dropped.clone());
            let applied = Applied { desired: desired.fingerprint, revision: stored.entry.revision, owned, dropped };
            self.remember(&stored.entry, applied);
        }
        Ok(stored)
    }
}

const STALE: &str = "the stored object no longer has the UID or resourceVersion that this one carries";

fn owned_fingerprint(fields: &Value, stored: &Value) -> u64 {
    fingerprint((fields, owned_part(fields, stored)))
}

impl Desired {
    /// Whether the caller's own preconditions, if any, hold for `entry`.
    fn names(&self, entry: &Entry) -> bool {
        self.uid.as_deref().is_none_or(|uid| *uid == *entry.uid)
            && self.version.as_deref().is_none_or(|version| Revision::parse(version) == entry.revision)
    }

    /// The object without its identity, which no manager owns.
    fn ownable(&self) -> Value {
        let mut object = self.object.clone();
        json::take(&mut object, "apiVersion");
        json::take(&mut object, "kind");
        let metadata = json::member_mut(&mut object, "metadata");
        json::take(metadata, "name");
        json::take(metadata, "namespace");
        if json::is_hollow(metadata) {
            json::take(&mut object, "metadata");
        }
        object
    }
}

/// Managers own `stringData` under that name, so a key applied there would never be removed from `data`.
fn fold_string_data(secret: &mut Value) {
    if let Some(Value::Object(strings)) = json::take(secret, "stringData") {
        for (name, text) in strings {
            let encoded = text.as_str().map(|text| BASE64_STANDARD.encode(text).into());
            json::put(json::member_mut(secret, "data"), &name, encoded.unwrap_or(text));
        }
    }
}

/// The server copies `serviceAccountName` to its old alias and back, so it can be removed only by an
/// owner of both.
fn claim_service_account_alias(object: &mut Value) {
    for pod_spec in ["/spec", "/template/spec", "/spec/template/spec", "/spec/jobTemplate/spec/template/spec"] {
        if let Some(spec) = object.pointer_mut(pod_spec).filter(|spec| spec["containers"].is_array())
            && let Some(name) = spec.get("serviceAccountName").cloned()
        {
            json::put(spec, "serviceAccount", name);
        }
    }
}
