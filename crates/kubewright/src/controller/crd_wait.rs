//! Wakes the objects that lost a field to a CRD, when that CRD changes.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;
use tokio::task::JoinSet;

use super::{
    Runner,
    queue::{Cause, Ending},
};
use crate::{
    ObjectKey,
    cache::{Change, Settings, Store, watch},
    client::crd_kind,
};

#[derive(Default)]
pub(super) struct CrdWaits(Mutex<HashMap<String, Wait>>);

struct Wait {
    /// The latest generation of the CRD that is known.
    generation: i64,
    keys: HashSet<ObjectKey>,
    /// Dropping it ends the watch.
    _watch: JoinSet<()>,
}

impl Runner {
    /// Runs `key` again once `crd` is past `generation`. The first call starts a watch on that one CRD.
    pub(super) fn wait_for_crd(self: &Arc<Self>, key: &ObjectKey, crd: &str, generation: i64) -> Ending {
        let mut waits = self.crd_waits.0.lock();
        let start = || Wait { generation, keys: HashSet::default(), _watch: self.watch_crd(crd) };
        let wait = waits.entry(crd.into()).or_insert_with(start);
        // The change has come already.
        if wait.generation > generation {
            return Ending::Failed;
        }
        wait.keys.insert(key.clone());
        Ending::Parked
    }

    fn watch_crd(self: &Arc<Self>, crd: &str) -> JoinSet<()> {
        let Ok(kind) = crd_kind() else { return JoinSet::new() };
        let mut settings = Settings::default();
        settings.filter.add_field("metadata.name", crd, true);
        let store = Store::new(kind.with_metadata_only(true), settings);

        let runner = Arc::downgrade(self);
        let on_change = move |change: &Change| {
            let (Some(runner), Some(crd)) = (runner.upgrade(), &change.new) else { return };
            let mut waits = runner.crd_waits.0.lock();
            if let Some(wait) = waits.get_mut(crd.key.name()).filter(|wait| wait.generation != crd.generation) {
                wait.generation = crd.generation;
                wait.keys.drain().for_each(|key| runner.enqueue(&key, Cause::NewSpec.into()));
            }
        };
        watch::tasks(&store, self.client.transport(), vec![Arc::new(on_change)], watch::DEFAULT_SILENCE)
            .into_iter()
            .collect()
    }
}
