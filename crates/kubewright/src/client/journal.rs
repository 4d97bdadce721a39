use parking_lot::Mutex;
use serde_json::Value;

use crate::{
    cache::Entry,
    json::{self, diff::changed_paths},
};

/// What one pass wrote, so that its controller can tell its own events from other writers'.
#[derive(Default)]
pub(crate) struct Journal {
    stamps: Mutex<Vec<u64>>,
    /// The fields that the writes changed, kept only for a pass that looks like a hot loop.
    fields: Option<Mutex<Vec<String>>>,
}

impl Journal {
    pub(crate) fn new(with_fields: bool) -> Self {
        Self { stamps: Mutex::default(), fields: with_fields.then(Mutex::default) }
    }

    pub(super) fn record(&self, stamp: u64) {
        self.stamps.lock().push(stamp);
    }

    pub(super) fn record_fields(&self, before: Option<&Entry>, after: &Entry) {
        let Some(fields) = &self.fields else { return };
        let changed = match before {
            Some(before) => {
                let paths = changed_paths(&content(before), &content(after));
                paths.iter().take(5).map(|path| format!("`{path}`")).collect::<Vec<_>>().join(", ")
            }
            None => "creation".into(),
        };
        fields.lock().push(format!("{changed} of {}", after.describe()));
    }

    pub(crate) fn take_stamps(&self) -> Vec<u64> {
        std::mem::take(&mut self.stamps.lock())
    }

    pub(crate) fn fields(&self) -> String {
        self.fields.as_ref().map(|fields| fields.lock().join("; ")).unwrap_or_default()
    }
}

/// The object without the metadata that changes with every write.
pub(super) fn content(entry: &Entry) -> Value {
    let mut object = entry.parse().unwrap_or_default();
    json::remove_server_metadata(&mut object);
    object
}
