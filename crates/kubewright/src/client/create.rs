use serde_json::{Value, json};

use super::{Client, StatusChange, Written, write::Sent, written::Stored};
use crate::{
    AsObject, Error, Kind, Object, ObjectKey,
    cache::Entry,
    json::{
        self,
        rebase::{ListKeys, rebase},
    },
    wire::{Request, Verb},
};

impl Client {
    /// Creates `object`, and leaves your copy as it is.
    ///
    /// A custom resource's status is stored too, by a second request. If that one fails the error is
    /// [`Error::StatusNotStored`]. A status that a built-in kind would drop is refused beforehand.
    pub async fn create<K: Object>(&self, object: impl AsObject<K>) -> Result<Written<K>, Error> {
        let (kind, key, object) = self.prepare(object.as_object()).await?;
        self.create_json(&kind, key, object).await?.typed()
    }

    pub(super) async fn create_json(&self, kind: &Kind, key: ObjectKey, mut object: Value) -> Result<Stored, Error> {
        json::remove_server_metadata(&mut object);
        self.add_owner(kind, &key, &mut object)?;
        // The status goes along, so that strict validation can refuse it before anything is stored.
        let request = Request::new(Verb::Create, kind, key).json(&object);
        // Node is the one built-in kind that is created with its status.
        if kind.is_built_in() && !kind.is("", "Node") {
            self.refuse_status(&request, &object["status"], "leave it out, or set it afterwards with `edit`").await?;
        }
        let has_status = !kind.is_built_in() && !json::is_hollow(&object["status"]);
        if !has_status || !self.has_status_subresource(kind).await? {
            return self.write(request, None, Sent::Fields(&object)).await;
        }

        let status = json!({"status": json::take(&mut object, "status")});
        let mut created = self.write(request, None, Sent::Fields(&object)).await?;
        let initial: Value = created.entry.parse()?;
        let ours = rebase(&json!({}), &status, &initial, &ListKeys::default());
        if self.dry_run {
            created.entry = Entry::from_value(kind, &ours)?;
            return Ok(created);
        }
        // Another writer's changes since the creation are laid over ours, not the reverse.
        let (initial, ours) = (&initial["status"], &ours["status"]);
        let finish = |stored: &Value, result: &mut Value| {
            let wrap = |status| json!({"status": status});
            let (initial, stored) = (wrap(initial), wrap(stored));
            *result = rebase(&initial, &stored, &wrap(ours), &ListKeys::default())["status"].take();
        };
        let change =
            StatusChange { base: &Value::Null, wanted: &Value::Null, needs_subresource: false, finish: &finish };
        let status = self.write_status(created.entry.clone(), &change).await;
        created.and_status(status)
    }
}
