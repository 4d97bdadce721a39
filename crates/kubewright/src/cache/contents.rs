//! What one watch has delivered, and over it the writes that it has not delivered yet.
//!
//! An overlay goes when the watch passes it. A timer would be wrong: a slow watch would bring the
//! older object back. Overlays never hide events: every change is reported as the watch saw it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{Entry, Indexer, Query, Revision, index::Index};
use crate::{ObjectKey, support::Recent};

/// Indexes on labels and fields are made on demand, and users' data can choose the keys.
const MAX_AUTOMATIC_INDEXES: usize = 16;

/// An object appeared, changed or went. A new UID under an old name is two changes.
pub(crate) struct Change {
    pub(crate) old: Option<Arc<Entry>>,
    pub(crate) new: Option<Arc<Entry>>,
    /// Part of the first list, or of a resync.
    pub(crate) routine: bool,
    /// Found by a list, so it may stand for several writes.
    pub(crate) listed: bool,
}

impl Change {
    /// The old state and the new, where they exist.
    pub(crate) fn entries(&self) -> impl DoubleEndedIterator<Item = &Arc<Entry>> {
        self.old.iter().chain(&self.new)
    }

    pub(crate) fn describe(&self) -> String {
        self.entries().next().map(|entry| entry.describe()).unwrap_or_default()
    }

    /// The stamp of the write that caused this, if it was just one.
    pub(crate) fn stamp(&self) -> Option<u64> {
        self.entries().next_back().filter(|_| !self.listed).map(|entry| entry.stamp(self.new.is_none()))
    }
}

pub(super) struct Contents {
    watched: BTreeMap<ObjectKey, Watched>,
    overlays: BTreeMap<ObjectKey, Overlay>,
    /// The overlays that end at a known revision.
    expiries: BTreeSet<(u64, ObjectKey)>,
    indexes: Vec<Index>,
    /// The watch has delivered everything up to this revision.
    position: u64,
    /// Counts lists. What the current one has not confirmed is dropped when it ends.
    epoch: u32,
    synced: bool,
    is_listing: bool,
    removed_uids: Recent<()>,
}

struct Watched {
    entry: Arc<Entry>,
    epoch: u32,
}

struct Overlay {
    state: Overlaid,
    /// Anything older than this is known to be out of date.
    revision: u64,
    epoch: u32,
}

enum Overlaid {
    Shows(Arc<Entry>),
    /// Absent, or outside the cache's scope.
    Hidden,
    /// Deleted, at a revision that the reply did not tell. Ends with this UID's deletion event.
    Deleted(Arc<Entry>),
}

impl Overlay {
    fn entry(&self) -> Option<&Arc<Entry>> {
        if let Overlaid::Shows(entry) = &self.state { Some(entry) } else { None }
    }
}

fn number(entry: &Entry) -> u64 {
    entry.revision.number().unwrap_or(0)
}

impl Default for Contents {
    fn default() -> Self {
        Self {
            watched: BTreeMap::new(),
            overlays: BTreeMap::new(),
            expiries: BTreeSet::new(),
            indexes: Vec::new(),
            position: 0,
            epoch: 0,
            synced: false,
            is_listing: false,
            removed_uids: Recent::new(256),
        }
    }
}

/// Reading.
impl Contents {
    pub(super) fn get(&self, key: &ObjectKey) -> Option<&Arc<Entry>> {
        match self.overlays.get(key) {
            Some(overlay) => overlay.entry(),
            None => self.watched.get(key).map(|watched| &watched.entry),
        }
    }

    /// The reply that is shown at `revision`, if there is one.
    pub(super) fn overlaid(&self, revision: Revision) -> Option<Arc<Entry>> {
        let (_, key) = self.expiries.first().filter(|expiry| Some(expiry.0) == revision.number())?;
        self.overlays.get(key)?.entry().cloned()
    }

    pub(super) fn lacks_index(&self, indexer: &Indexer) -> bool {
        let automatic = |indexer: &Indexer| matches!(indexer, Indexer::Label(_) | Indexer::Field(_));
        self.index(indexer).is_none()
            && (!automatic(indexer)
                || self.indexes.iter().filter(|index| automatic(&index.indexer)).count() < MAX_AUTOMATIC_INDEXES)
    }

    pub(super) fn add_index(&mut self, indexer: &Indexer) {
        if self.lacks_index(indexer) {
            let mut index = Index::new(indexer.clone());
            self.watched.iter().for_each(|(key, watched)| index.set(key, Some(&watched.entry)));
            self.indexes.push(index);
        }
    }

    fn index(&self, indexer: &Indexer) -> Option<&Index> {
        self.indexes.iter().find(|index| index.indexer == *indexer)
    }

    /// The entries in the query's namespace that satisfy its lookups, in order. `terms` are its
    /// indexable conditions; the caller still applies the selectors.
    pub(super) fn candidates(&self, query: &Query, terms: &[(Indexer, u64)]) -> Vec<Arc<Entry>> {
        let first = ObjectKey::new(query.namespace.as_deref().unwrap_or(""), "");
        let indexed: Vec<_> =
            terms.iter().filter_map(|(indexer, value)| Some((self.index(indexer)?, *value))).collect();
        let keys = |&(index, value): &(_, u64)| Index::keys(index, value, &first).take_while(|key| query.covers(key));

        let mut found: Vec<_> = match shortest(indexed.iter().map(keys).collect()) {
            Some(at) => keys(&indexed[at])
                .filter(|key| indexed.iter().all(|(index, value)| index.has(key, *value)))
                .filter_map(|key| Some(self.watched.get(key)?.entry.clone()))
                .collect(),
            None => {
                let in_namespace = self.watched.range(&first..).take_while(|(key, _)| query.covers(key));
                in_namespace.map(|(_, watched)| watched.entry.clone()).collect()
            }
        };
        if !self.overlays.is_empty() {
            found.retain(|entry| !self.overlays.contains_key(&entry.key));
            let overlays = self.overlays.range(&first..).take_while(|(key, _)| query.covers(key));
            let written = overlays.filter_map(|(_, overlay)| overlay.entry());
            found.extend(written.filter(|entry| query.matches_lookups(entry)).cloned());
            found.sort_by(|a, b| a.key.cmp(&b.key));
        }
        found
    }
}

/// Which iterator ends first, found without walking the longer ones to their ends.
fn shortest(mut iterators: Vec<impl Iterator>) -> Option<usize> {
    if iterators.len() < 2 {
        return (!iterators.is_empty()).then_some(0);
    }
    (0..iterators.len()).cycle().find(|&at| iterators[at].next().is_none())
}

/// What the watch says.
impl Contents {
    pub(super) fn begin_list(&mut self) {
        self.epoch += 1;
        self.is_listing = true;
    }

    /// Marks the object as still there, if it is cached at `revision`.
    pub(super) fn confirm(&mut self, key: &ObjectKey, revision: Revision) -> bool {
        let known = self.watched.get_mut(key).filter(|watched| watched.entry.revision == revision);
        known.map(|watched| watched.epoch = self.epoch).is_some()
    }

    pub(super) fn is_synced(&self) -> bool {
        self.synced
    }

    pub(super) fn upsert(&mut self, entry: Arc<Entry>, changes: &mut Vec<Change>) {
        let passed = self.overlays.get(&entry.key).is_some_and(|overlay| match &overlay.state {
            Overlaid::Deleted(deleted) => deleted.uid != entry.uid && number(&entry) > overlay.revision,
            _ => number(&entry) >= overlay.revision,
        });
        if passed {
            self.remove_overlay(&entry.key);
        }
        self.indexes.iter_mut().for_each(|index| index.set(&entry.key, Some(&entry)));
        let watched = Watched { entry: entry.clone(), epoch: self.epoch };
        let mut old = self.watched.insert(entry.key.clone(), watched).map(|old| old.entry);
        if let Some(predecessor) = old.take_if(|old| old.uid != entry.uid) {
            changes.push(self.removal(predecessor));
        }
        changes.push(Change { old, new: Some(entry), routine: !self.synced, listed: self.is_listing });
    }

    pub(super) fn remove(&mut self, key: &ObjectKey, uid: &str, changes: &mut Vec<Change>) {
        let awaited = |overlay: &Overlay| matches!(&overlay.state, Overlaid::Deleted(entry) if *entry.uid == *uid);
        if self.overlays.get(key).is_some_and(awaited) {
            self.remove_overlay(key);
        }
        if let Some(old) = self.watched.remove(key) {
            self.indexes.iter_mut().for_each(|index| index.set(key, None));
            changes.push(self.removal(old.entry));
        }
    }

    fn removal(&mut self, old: Arc<Entry>) -> Change {
        self.removed_uids.insert(old.stamp(true), ());
        Change { old: Some(old), new: None, routine: false, listed: self.is_listing }
    }

    pub(super) fn advance(&mut self, revision: Revision, changes: &mut Vec<Change>) {
        self.position = revision.number().unwrap_or(0);
        while let Some((_, key)) = self.expiries.first().filter(|expiry| expiry.0 <= self.position).cloned() {
            self.expire(&key, changes);
        }
    }

    pub(super) fn end_list(&mut self, revision: Revision, changes: &mut Vec<Change>) {
        let unconfirmed = self.watched.values().filter(|watched| watched.epoch != self.epoch);
        for entry in unconfirmed.map(|watched| watched.entry.clone()).collect::<Vec<_>>() {
            self.remove(&entry.key, &entry.uid, changes);
        }
        // The list is a consistent read, so it reflects every write that was answered before it began.
        let earlier = self.overlays.iter().filter(|(_, overlay)| overlay.epoch != self.epoch);
        for key in earlier.map(|(key, _)| key.clone()).collect::<Vec<_>>() {
            self.expire(&key, changes);
        }
        self.advance(revision, changes);
        (self.synced, self.is_listing) = (true, false);
    }

    /// Ends an overlay. An object that readers saw only through it, and that a list skipped over, is
    /// reported as deleted.
    fn expire(&mut self, key: &ObjectKey, changes: &mut Vec<Change>) {
        let shown = self.remove_overlay(key).and_then(|overlay| overlay.entry().cloned());
        if let Some(shown) = shown.filter(|shown| self.get(key).is_none_or(|now| now.uid != shown.uid))
            && self.removed_uids.get(shown.stamp(true)).is_none()
        {
            changes.push(self.removal(shown));
        }
    }

    fn remove_overlay(&mut self, key: &ObjectKey) -> Option<Overlay> {
        let overlay = self.overlays.remove(key)?;
        self.expiries.remove(&(overlay.revision, key.clone()));
        Some(overlay)
    }
}

/// What replies say.
impl Contents {
    /// Whether `revision` of `key` is later than everything known about it.
    pub(super) fn is_news(&self, key: &ObjectKey, revision: u64) -> bool {
        revision > self.position
            && self.watched.get(key).is_none_or(|watched| revision > number(&watched.entry))
            && self.overlays.get(key).is_none_or(|overlay| revision > overlay.revision)
    }

    /// Shows `entry`, or with `None` nothing, until the watch reaches `revision`.
    pub(super) fn overlay(&mut self, key: &ObjectKey, entry: Option<Arc<Entry>>, revision: u64) {
        let is_deleted = match (self.overlays.get(key).map(|overlay| &overlay.state), &entry) {
            (Some(Overlaid::Deleted(deleted)), Some(entry)) => deleted.uid == entry.uid,
            _ => false,
        };
        if self.is_news(key, revision) && !is_deleted {
            self.remove_overlay(key);
            self.expiries.insert((revision, key.clone()));
            let state = entry.map_or(Overlaid::Hidden, Overlaid::Shows);
            self.overlays.insert(key.clone(), Overlay { state, revision, epoch: self.epoch });
        }
    }

    /// Hides an object that is gone. Returns false if it is unknown here, since the watch may then
    /// be yet to deliver it, or never will.
    pub(super) fn mark_deleted(&mut self, key: &ObjectKey, uid: &str) -> bool {
        if self.get(key).is_none_or(|entry| *entry.uid != *uid) {
            return self.removed_uids.get(Entry::removal_stamp(uid)).is_some();
        }
        // A list under way may have skipped the object, and then no deletion event will come.
        let watched_now = self.watched.get(key).is_some_and(|now| now.epoch == self.epoch && *now.entry.uid == *uid);
        let Some(entry) = self.get(key).cloned().filter(|_| watched_now) else { return false };
        self.remove_overlay(key);
        let overlay = Overlay { revision: number(&entry), state: Overlaid::Deleted(entry), epoch: self.epoch };
        self.overlays.insert(key.clone(), overlay);
        true
    }
}

#[cfg(test)]
mod tests;
