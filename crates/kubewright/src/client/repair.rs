//! Undoes an outside edit that makes a forced apply invalid.

use std::sync::Arc;

use kube::core::response::StatusCause;
use serde_json::Value;

use super::Client;
use crate::{
    Error,
    cache::Entry,
    json::{
        Path,
        collision::{Collision, resolve},
        diff::changed_paths,
        rebase::{ListKeys, rebase},
    },
};

/// Writes the repair, and at once hands what it wrote to the applying manager.
const REPAIR_MANAGER: &str = "kubewright-repair";

/// How the server's validation says that two members exclude each other.
const EXCLUSIVE: [&str; 2] = ["may not be specified when", "may not specify more than"];

impl Client {
    /// The object after the repair, or `None` if nothing stored is to blame for `refusal`.
    pub(super) async fn repair(
        &self,
        current: &Entry,
        desired: &Value,
        refusal: &Error,
    ) -> Result<Option<Arc<Entry>>, Error> {
        let is_duplicate = |cause: &StatusCause| cause.reason == "FieldValueDuplicate";
        let is_collision =
            |cause: &StatusCause| is_duplicate(cause) || EXCLUSIVE.iter().any(|words| cause.message.contains(words));
        if refusal.causes().is_empty() || !refusal.causes().iter().all(is_collision) || !self.force || self.dry_run {
            return Ok(None);
        }
        let whole = self.read_same_revision(current).await?;
        let (stored, keys) = (whole.parse::<Value>()?, ListKeys::from_managed_fields(&whole.managed_fields()));
        let mut repaired = stored.clone();
        for cause in refusal.causes() {
            let path = Path::parse(&cause.field).0;
            let Some((_, parent)) = path.split_last().filter(|(_, parent)| !parent.is_empty()) else { return Ok(None) };
            let collision =
                if is_duplicate(cause) { Collision::Duplicate(keys.of(parent)) } else { Collision::Exclusive };
            resolve(collision, &path, desired, &mut repaired);
        }
        if repaired == stored {
            return Ok(None);
        }
        // A repair that the apply cannot follow would leave an object that nobody asked for.
        let (repairing, applied) =
            (self.field_manager(REPAIR_MANAGER), rebase(&Value::Null, desired, &repaired, &keys));
        match repairing.dry_run().send_difference(whole.clone(), &stored, &applied, None).await {
            Err(error) if error.is_conflict() => return Err(error),
            Err(_) => return Ok(None),
            Ok(_) => {}
        }
        let written = repairing.send_difference(whole, &stored, &repaired, None).await?;
        let paths: Vec<_> = changed_paths(&stored, &repaired).iter().map(Path::to_string).collect();
        tracing::warn!("reset `{}` of {}, which clashed with what is applied", paths.join("`, `"), current.describe());
        let entries = written.entry.managed_fields();
        let is_inherited = |managed: &Value| managed["manager"] == REPAIR_MANAGER || self.manager.applied(managed);
        self.inherit(&written.entry, entries, is_inherited).await.map(Some)
    }
}
