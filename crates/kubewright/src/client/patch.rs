//! Patches that the caller wrote.

use json_patch::PatchOperation;
use serde_json::{Value, json};

use super::{
    Client, Written,
    access::Need,
    target::Target,
    write::{Retries, Sent},
    written::Stored,
};
use crate::{
    AsObject, Error, Object, json,
    wire::{Request, Verb},
};

/// A patch document.
#[derive(Clone, PartialEq)]
#[non_exhaustive]
pub enum Patch {
    /// A JSON merge patch (RFC 7386): null removes a field, and lists are replaced whole.
    Merge(Value),
    /// A JSON patch (RFC 6902): a list of operations.
    Json(Value),
    /// A strategic merge patch, which merges lists by key. Only built-in kinds accept one.
    Strategic(Value),
}

/// A patch, checked and ready to be guarded.
pub(super) enum Document {
    Fields(Verb, Value),
    Operations(json_patch::Patch),
}

impl Document {
    pub(super) fn read(patch: Patch, object: &str) -> Result<Self, Error> {
        match patch {
            Patch::Merge(fields @ Value::Object(_)) => Ok(Self::Fields(Verb::MergePatch, fields)),
            Patch::Strategic(fields @ Value::Object(_)) => Ok(Self::Fields(Verb::StrategicPatch, fields)),
            Patch::Json(operations) => serde_json::from_value(operations).map(Self::Operations).map_err(|_| {
                Error::invalid(object, "a JSON patch is a list of operations, each with `op` and a `path` from `/`")
            }),
            _ => Err(Error::invalid(object, "a merge patch is a JSON object; for operations use `Patch::Json`")),
        }
    }

    /// The verb and body, with preconditions that the patch does not set itself.
    pub(super) fn guarded(&self, uid: &str, version: Option<&str>) -> (Verb, Value) {
        match self {
            Self::Fields(verb, fields) => (*verb, guard_fields(fields.clone(), uid, version)),
            Self::Operations(operations) => (Verb::JsonPatch, guard_operations(operations, uid, version)),
        }
    }

    /// Whether the patch has a resourceVersion of its own, so that a conflict is the caller's answer.
    pub(super) fn is_pinned(&self) -> bool {
        match self {
            Self::Fields(_, fields) => !json::meta_text(fields, "resourceVersion").is_empty(),
            Self::Operations(operations) => operations.iter().any(|step| step.path() == "/metadata/resourceVersion"),
        }
    }

    /// The top-level members that the patch changes. Metadata that only names the object is no change.
    fn members(&self) -> Vec<String> {
        let is_identity = |name: &str| matches!(name, "name" | "namespace" | "uid" | "resourceVersion");
        let mut members: Vec<String> = match self {
            Self::Fields(_, fields) => {
                let is_change = |name: &str, value: &Value| {
                    let names_only = |inner: &String| name == "metadata" && is_identity(inner);
                    value.as_object().is_none_or(|members| !members.keys().all(names_only))
                };
                let members = fields.as_object().into_iter().flatten();
                members.filter(|(name, value)| is_change(name, value)).map(|(name, _)| name.clone()).collect()
            }
            Self::Operations(operations) => {
                let changes = operations.iter().filter(|operation| !matches!(operation, PatchOperation::Test(_)));
                let paths = changes.map(PatchOperation::path);
                let paths = paths.filter(|path| !path.as_str().strip_prefix("/metadata/").is_some_and(is_identity));
                paths.filter_map(|path| Some(path.first()?.decoded().into_owned())).collect()
            }
        };
        members.retain(|name| name != "apiVersion" && name != "kind");
        members
    }
}

impl Client {
    /// Patches `object`, or with only a name in it the object of that name. A successor is never
    /// touched. For the status use [`patch_status`](Self::patch_status).
    pub async fn patch<K: Object>(&self, object: impl AsObject<K>, patch: Patch) -> Result<Written<K>, Error> {
        self.patch_target(self.target(object.as_object()), patch, None).await?.typed()
    }

    /// Patches the status subresource of `object`.
    pub async fn patch_status<K: Object>(&self, object: impl AsObject<K>, patch: Patch) -> Result<Written<K>, Error> {
        self.patch_target(self.target(object.as_object()), patch, Some("status")).await?.typed()
    }

    /// Applies the status of `object` by server-side apply, and ignores the rest of it.
    pub async fn apply_status<K: Object>(&self, object: impl AsObject<K>) -> Result<Written<K>, Error> {
        let (kind, key, whole) = self.prepare(object.as_object()).await?;
        let status = if whole["status"].is_null() { &json!({}) } else { &whole["status"] };
        let fields = json!({
            "apiVersion": whole["apiVersion"], "kind": whole["kind"], "metadata": {"name": key.name()}, "status": status,
        });
        let request = Request::new(Verb::Apply, &kind, key).subresource(Some("status"));
        self.send_patch(request, whole["metadata"]["uid"].as_str(), &Document::Fields(Verb::Apply, fields))
            .await?
            .typed()
    }

    async fn patch_target(&self, target: Target, patch: Patch, subresource: Option<&str>) -> Result<Stored, Error> {
        let (kind, key, uid) = self.resolve(target, Need::Write).await?;
        let request = Request::new(Verb::MergePatch, &kind, key).subresource(subresource);
        let document = Document::read(patch, &request.describe())?;
        let members = document.members();
        let is_for_status = |name: &&String| *name == "status" || (*name == "metadata" && kind.is_built_in());
        if subresource.is_none() && members.iter().any(|name| name == "status") {
            self.refuse_status(&request, &json!(true), "use `patch_status`").await?;
        } else if let Some(other) = members.iter().find(|name| subresource.is_some() && !is_for_status(name)) {
            return Err(Error::invalid(request.describe(), format!("the server would drop `{other}`; use `patch`")));
        }
        self.send_patch(request, uid.as_deref(), &document).await
    }

    async fn send_patch(&self, mut request: Request, uid: Option<&str>, document: &Document) -> Result<Stored, Error> {
        let is_pinned = document.is_pinned();
        let mut retries = Retries::default();
        loop {
            // Only a known earlier revision tells whether the patch changed anything. It also guards a
            // custom resource's status, which ignores the UID.
            let current = self.reread(&request.kind, &request.key, uid).await?;
            let version = if is_pinned { None } else { Some(current.resource_version()?) };
            let (verb, body) = document.guarded(&current.uid, version.as_deref());
            request.verb = verb;
            let sent = match document {
                Document::Fields(_, fields) => Sent::Fields(fields),
                Document::Operations(operations) => Sent::Operations(operations),
            };
            match self.write(request.clone().json(&body), Some(&current), sent).await {
                Err(error) if !is_pinned => retries.after(error).await?,
                result => return result,
            }
        }
    }
}

pub(super) fn guard_fields(mut fields: Value, uid: &str, version: Option<&str>) -> Value {
    for (name, value) in [("uid", uid), ("resourceVersion", version.unwrap_or(""))] {
        if !value.is_empty() && fields["metadata"][name].is_null() {
            json::put(json::member_mut(&mut fields, "metadata"), name, value);
        }
    }
    fields
}

/// Sets the values instead of testing them: the server then answers with a conflict, where a failed
/// test is only "invalid". They come last, so that they cannot satisfy the caller's own tests.
pub(super) fn guard_operations(operations: &[PatchOperation], uid: &str, version: Option<&str>) -> Value {
    let guards = [("/metadata/uid", Some(uid)), ("/metadata/resourceVersion", version)].into_iter();
    let guards = guards.filter_map(|(path, value)| {
        Some(json!({"op": "add", "path": path, "value": value.filter(|value| !value.is_empty())?}))
    });
    operations.iter().map(|operation| json!(operation)).chain(guards).collect()
}
