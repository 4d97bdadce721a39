//! Undoes an outside edit that makes a forced apply invalid.

use std::sync::Arc;

use serde_json::Value;

use super::Client;
use crate::{
    Error,
    cache::Entry,
    json::{
        Path,
        collision::{Collision, resolve},
        diff::changed_paths,
    },
};

/// Writes the repair, and at once hands what it wrote to the applying manager.
const REPAIR_MANAGER: &str = "kubewright-repair";

impl Client {
    /// The object after the repair, or `None` if nothing stored is to blame for `refusal`.
    pub(super) async fn repair(
        &self,
        current: &Entry,
        desired: &Value,
        refusal: &Error,
    ) -> Result<Option<Arc<Entry>>, Error> {
        let collisions = refusal.causes().iter().map(|cause| match cause.reason.as_str() {
            "FieldValueDuplicate" => Some((Collision::Duplicate, Path::parse(&cause.field))),
            _ if cause.message.contains("may not") => Some((Collision::Exclusive, Path::parse(&cause.field))),
            _ => None,
        });
        // With any other objection the apply would fail anyway.
        let collisions = collisions.collect::<Option<Vec<_>>>().unwrap_or_default();
        if collisions.is_empty() || !self.force || self.dry_run {
            return Ok(None);
        }
        let whole = self.read_same_revision(current).await?;
        let stored: Value = whole.parse()?;
        let mut repaired = stored.clone();
        for (collision, path) in collisions.iter().filter(|(_, path)| path.0.len() > 1) {
            resolve(*collision, &path.0, desired, &mut repaired);
        }
        if repaired == stored {
            return Ok(None);
        }
        // If what is in the way is ours, this is refused too, and nothing is touched.
        let written = match self.field_manager(REPAIR_MANAGER).send_difference(whole, &stored, &repaired, None).await {
            Err(error) if error.is_permanent() => return Ok(None),
            other => other?,
        };
        let paths: Vec<_> = changed_paths(&stored, &repaired).iter().map(Path::to_string).collect();
        tracing::warn!("reset `{}` of {}, which clashed with what is applied", paths.join("`, `"), current.describe());
        let entries = written.entry.managed_fields();
        let is_inherited = |managed: &Value| managed["manager"] == REPAIR_MANAGER || self.manager.applied(managed);
        self.inherit(&written.entry, entries, is_inherited).await.map(Some)
    }
}
