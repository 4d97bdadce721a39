//! Moves fields that this operator wrote without apply to its apply manager.
//!
//! Otherwise the earlier entry would go on owning them, and apply could never remove one. It is done
//! only before the first apply: fields patched in later are meant to stand beside the applied ones.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Client, FieldManager, patch::guard_fields, write::Sent};
use crate::{
    Error,
    cache::Entry,
    json::{self, ownership::unite},
    wire::{Request, Verb},
};

impl FieldManager {
    /// Whether a managedFields entry records this manager's applies to the object itself.
    pub(super) fn applied(&self, managed: &Value) -> bool {
        managed["manager"] == *self.name && managed["operation"] == "Apply" && managed["subresource"].is_null()
    }

    /// Field paths differ between versions, so only entries of the applied version can be taken.
    fn inherits(&self, managed: &Value, api_version: &str) -> bool {
        let is_ours = std::iter::once(&self.name).chain(&self.former).any(|name| managed["manager"] == **name);
        is_ours && managed["subresource"].is_null() && managed["apiVersion"] == api_version
    }
}

impl Client {
    /// Takes over earlier entries, if there are any, and sets `current` to the revision that results.
    pub(super) async fn take_over_fields(&self, current: &mut Arc<Entry>) -> Result<(), Error> {
        let api_version = &current.kind().resource().api_version;
        let inherits = |managed: &Value| self.manager.inherits(managed, api_version);
        let known = current.managed_fields();
        if self.dry_run || known.iter().any(|managed| self.manager.applied(managed)) || !known.iter().any(inherits) {
            return Ok(());
        }
        let all = if current.is_cached() { self.read_whole(current).await?.managed_fields() } else { known };
        *current = self.inherit(current, all, inherits).await?;
        Ok(())
    }

    /// Replaces the inherited ones among `all` of the object's entries by one entry for this manager's applies.
    pub(super) async fn inherit(
        &self,
        current: &Arc<Entry>,
        all: Vec<Value>,
        is_inherited: impl Fn(&Value) -> bool,
    ) -> Result<Arc<Entry>, Error> {
        let api_version = &current.kind().resource().api_version;
        let (earlier, mut entries): (Vec<_>, Vec<_>) = all.into_iter().partition(is_inherited);
        let mut fields = Value::Null;
        earlier.iter().for_each(|managed| unite(&mut fields, &managed["fieldsV1"]));
        // A finalizer guards cleanup that is still to come, whatever the applied object says.
        if let Some(metadata) = fields.get_mut("f:metadata") {
            json::take(metadata, "f:finalizers");
        }
        entries.push(json!({
            "manager": self.manager.name, "operation": "Apply", "apiVersion": api_version,
            "fieldsType": "FieldsV1", "fieldsV1": fields,
        }));
        let patch = json!({"metadata": {"managedFields": entries}});
        let patch = guard_fields(patch, &current.uid, Some(&current.resource_version()?));
        let request = Request::new(Verb::MergePatch, current.kind(), current.key.clone()).json(&patch);
        Ok(self.write(request, Some(current), Sent::Fields(&Value::Null)).await?.entry)
    }
}
