//! Brings part of a cache level with the server, when a write left it in doubt.
//!
//! Waiting for the watch to reach the server's revision would not do: that counter is shared by all
//! kinds, and a quiet watch hears of it only once a minute. So the doubted objects are listed, and
//! the answer is overlaid like a write's reply.

use std::{collections::BTreeMap, time::Duration};

use super::{Query, Revision, Store, store::Shard};
use crate::{
    Error, ObjectKey,
    wire::{REQUEST_DEADLINE, Request, Transport, Verb},
};

/// Past this many doubts, one list of everything is cheaper.
const MAX_DOUBTS: usize = 1024;

/// Objects that may have changed unseen. An empty name means all in the namespace, or all.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Doubt(pub(crate) ObjectKey);

impl Doubt {
    fn overlaps(&self, range: &ObjectKey) -> bool {
        let own = &self.0;
        own.namespace().zip(range.namespace()).is_none_or(|(a, b)| a == b)
            && (own.name().is_empty() || range.name().is_empty() || own.name() == range.name())
    }
}

/// Each doubt with the moment it was last raised, so that an older answer does not settle it.
#[derive(Default)]
pub(super) struct Doubts {
    open: BTreeMap<Doubt, u64>,
    clock: u64,
}

impl Doubts {
    pub(super) fn add(&mut self, doubt: &Doubt) {
        self.clock += 1;
        if self.open.len() >= MAX_DOUBTS {
            self.open = [(Doubt("".into()), self.clock)].into();
        } else {
            self.open.insert(doubt.clone(), self.clock);
        }
    }

    pub(super) fn touching(&self, range: &ObjectKey) -> Vec<Doubt> {
        self.open.keys().filter(|doubt| doubt.overlaps(range)).cloned().collect()
    }

    pub(super) fn now(&self) -> u64 {
        self.clock
    }

    /// Settles what a list of everything, begun at `moment`, has answered.
    pub(super) fn settle_all(&mut self, moment: u64) {
        self.open.retain(|_, raised| *raised > moment);
    }
}

impl Store {
    pub(super) async fn catch_up(&self, shard: &Shard, doubt: Doubt, transport: &Transport) -> Result<(), Error> {
        let Some(raised) = shard.doubts.lock().open.get(&doubt).copied() else { return Ok(()) };
        let namespace = doubt.0.namespace().or(shard.namespace.as_deref());
        let mut selection = self.settings.filter.clone();
        if !doubt.0.name().is_empty() {
            selection.add_field("metadata.name", doubt.0.name(), true);
        }
        let request = Request::collection(Verb::List, self.kind(), namespace, &selection);
        let cached = || -> BTreeMap<ObjectKey, Revision> {
            let contents = shard.contents.read();
            let entries = match doubt.0.name() {
                "" => contents.candidates(&Query { namespace: namespace.map(String::from), ..Query::default() }, &[]),
                _ => contents.get(&doubt.0).cloned().into_iter().collect(),
            };
            entries.iter().map(|entry| (entry.key.clone(), entry.revision)).collect()
        };

        let deadline = tokio::time::Instant::now() + REQUEST_DEADLINE;
        loop {
            let mut listed = BTreeMap::new();
            let version = transport
                .list(&request, &mut |item| {
                    let (key, revision) = (item.key(), Revision::parse(&item.meta_text("resourceVersion")));
                    if let Some(number) =
                        revision.number().filter(|&number| shard.contents.read().is_news(&key, number))
                    {
                        let entry = self.admit(&item);
                        shard.contents.write().overlay(&key, Some(entry), number);
                    }
                    listed.insert(key, revision);
                })
                .await?;
            if let Some(revision) = Revision::parse(&version).number() {
                // A named object is hidden even if it is not cached: a late watch may yet deliver it.
                let named = Some(doubt.0.clone()).filter(|key| !key.name().is_empty());
                for key in cached().into_keys().chain(named).filter(|key| !listed.contains_key(key)) {
                    shard.contents.write().overlay(&key, None, revision);
                }
                break;
            }
            // Revisions that cannot be ordered cannot be overlaid, so the watch has to deliver them.
            if tokio::time::timeout(Duration::from_secs(1), shard.until(|| cached() == listed)).await.is_ok() {
                break;
            }
            if tokio::time::Instant::now() >= deadline {
                let cause = "its watch has not caught up with a write".into();
                return Err(Error::NotSynced { object: self.kind().to_string(), cause });
            }
        }
        shard.doubts.lock().open.retain(|open, at| *open != doubt || *at > raised);
        Ok(())
    }
}

impl Shard {
    async fn until(&self, condition: impl Fn() -> bool) {
        loop {
            let progressed = self.progressed.notified();
            if condition() {
                return;
            }
            progressed.await;
        }
    }
}
