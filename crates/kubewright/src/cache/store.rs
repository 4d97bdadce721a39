//! The cache of one kind: what it holds, and how objects get in and out.

use std::sync::{Arc, atomic::AtomicBool};

use parking_lot::{Mutex, RwLock};

use tokio::sync::{Notify, watch};

use super::{
    Doubt, Entry, Indexer, Query, Settings,
    catch_up::Doubts,
    contents::Contents,
    decoded::Budget,
    entry::Origin,
    index::is_selected,
    packing::{Body, Packer},
};
use crate::{
    Error, Kind, ObjectKey,
    support::contained,
    wire::{REQUEST_DEADLINE, Skim, Transport},
};

/// The largest buffer that is kept for the next object.
const MAX_SPARE: usize = 128 << 10;

pub(crate) struct Store {
    origin: Arc<Origin>,
    pub(crate) settings: Settings,
    pub(super) shards: Vec<Shard>,
    packer: Mutex<Packer>,
    /// Cleared once the server has shown that it cannot stream a list.
    pub(super) try_streaming: AtomicBool,
}

/// The part of a store that one watch fills: one namespace, or all.
pub(super) struct Shard {
    pub(super) namespace: Option<String>,
    pub(super) contents: RwLock<Contents>,
    pub(super) doubts: Mutex<Doubts>,
    /// `Err` with the reason until the first list is complete.
    pub(super) readiness: watch::Sender<Result<(), String>>,
    pub(super) progressed: Notify,
}

pub(crate) enum Found {
    Present(Arc<Entry>),
    Absent,
    /// The object could exist outside the cache's scope.
    Unknown,
}

impl Store {
    pub(crate) fn new(kind: Kind, settings: Settings) -> Arc<Self> {
        let mut namespaces: Vec<_> = settings.namespaces.iter().flatten().cloned().map(Some).collect();
        namespaces.sort();
        namespaces.dedup();
        if namespaces.is_empty() || !kind.is_namespaced() {
            namespaces = vec![None];
        }
        let shard = |namespace| Shard {
            namespace,
            contents: RwLock::default(),
            doubts: Mutex::default(),
            readiness: watch::Sender::new(Err("its first list is still being read".into())),
            progressed: Notify::new(),
        };
        Arc::new(Self {
            origin: Origin::new(kind, Some(Budget::new(settings.decoded_bytes))),
            shards: namespaces.into_iter().map(shard).collect(),
            settings,
            packer: Mutex::default(),
            try_streaming: AtomicBool::new(true),
        })
    }

    pub(crate) fn kind(&self) -> &Kind {
        &self.origin.kind
    }

    /// Whether reads of `kind` can be answered from here.
    pub(crate) fn serves(&self, kind: &Kind) -> bool {
        self.kind().same_version(kind) && (kind.metadata_only || !self.kind().metadata_only)
    }

    /// Whether cached bodies are what the server stores, unknown fields included.
    pub(crate) fn is_exact(&self) -> bool {
        self.settings.transform.is_none() && !self.kind().metadata_only
    }

    pub(crate) fn user_index(&self, name: &str) -> Result<Indexer, Error> {
        let named = |indexer: &&Indexer| matches!(indexer, Indexer::User(index) if index.name == name);
        self.settings.indexes.iter().find(named).cloned().ok_or_else(|| Self::no_index(self.kind(), name))
    }

    pub(crate) fn no_index(kind: &Kind, name: &str) -> Error {
        let line = format!("`.cache(Cache::<{kind}>::new().index({name:?}, ..))`");
        Error::invalid(kind, format!("no index {name:?} is cached; watch the kind, and add {line} to the operator"))
    }

    /// The shards that may hold objects of `namespace`, or with `None` of any.
    pub(super) fn shards_in(&self, namespace: Option<&str>) -> impl Iterator<Item = &Shard> {
        let overlaps = move |shard: &&Shard| shard.namespace.as_deref().zip(namespace).is_none_or(|(a, b)| a == b);
        self.shards.iter().filter(overlaps)
    }

    pub(crate) async fn synced(&self) {
        for shard in &self.shards {
            let _ = shard.readiness.subscribe().wait_for(Result::is_ok).await;
        }
    }

    /// Waits until `shard` is filled and in no doubt about `range`.
    async fn prepare(&self, shard: &Shard, range: &ObjectKey, transport: &Transport) -> Result<(), Error> {
        if shard.readiness.borrow().is_err() {
            let mut readiness = shard.readiness.subscribe();
            let _ = tokio::time::timeout(REQUEST_DEADLINE, readiness.wait_for(Result::is_ok)).await;
            let state = readiness.borrow().clone();
            state.map_err(|cause| Error::NotSynced { object: self.kind().to_string(), cause })?;
        }
        let doubts = shard.doubts.lock().touching(range);
        for doubt in doubts {
            Box::pin(self.catch_up(shard, doubt, transport)).await?;
        }
        Ok(())
    }

    pub(crate) async fn get(&self, key: &ObjectKey, transport: &Transport) -> Result<Found, Error> {
        let Some(shard) = self.shards_in(key.namespace()).next() else { return Ok(Found::Unknown) };
        self.prepare(shard, key, transport).await?;
        Ok(match shard.contents.read().get(key) {
            Some(entry) => Found::Present(entry.clone()),
            None if self.settings.filter.is_empty() => Found::Absent,
            None => Found::Unknown,
        })
    }

    /// What is cached now, without waiting or catching up.
    pub(crate) fn peek(&self, key: &ObjectKey) -> Option<Arc<Entry>> {
        self.shards_in(key.namespace()).next()?.contents.read().get(key).cloned()
    }

    /// Whether the cache holds everything that `query` selects, and can evaluate it.
    pub(crate) fn can_answer(&self, query: &Query) -> bool {
        let filter = &self.settings.filter;
        // With no namespace named, an operator limited to some namespaces means those.
        self.shards_in(query.namespace.as_deref()).next().is_some()
            && query.selection.is_within(filter)
            && (self.is_exact() || query.selection.fields.iter().all(|term| filter.fields.contains(term)))
    }

    /// The namespaces that are cached, with `None` for all.
    pub(crate) fn namespaces(&self) -> impl Iterator<Item = Option<&str>> {
        self.shards.iter().map(|shard| shard.namespace.as_deref())
    }

    pub(crate) async fn list(&self, query: &Query, transport: &Transport) -> Result<Vec<Arc<Entry>>, Error> {
        let range = ObjectKey::new(query.namespace.as_deref().unwrap_or(""), "");
        for shard in self.shards_in(query.namespace.as_deref()) {
            self.prepare(shard, &range, transport).await?;
        }
        Ok(self.select(query.clone()))
    }

    /// What is cached now and matches, without waiting or catching up.
    pub(crate) fn select(&self, mut query: Query) -> Vec<Arc<Entry>> {
        query.selection.fields.retain(|term| !self.settings.filter.fields.contains(term));
        let terms = query.indexable();
        let mut found = Vec::new();
        for shard in self.shards_in(query.namespace.as_deref()) {
            if terms.iter().any(|(indexer, _)| shard.contents.read().lacks_index(indexer)) {
                terms.iter().for_each(|(indexer, _)| shard.contents.write().add_index(indexer));
            }
            found.append(&mut shard.contents.read().candidates(&query, &terms));
        }
        found.retain(|entry| is_selected(&query.selection, entry));
        found
    }

    /// Makes a write's reply readable. `whole` is `skim` as an entry.
    pub(crate) fn record(&self, skim: &Skim<'_>, whole: &Entry) {
        let Some(shard) = self.shards_in(whole.key.namespace()).next() else { return };
        match whole.revision.number() {
            Some(revision) if shard.contents.read().is_news(&whole.key, revision) => {
                let entry = is_selected(&self.settings.filter, whole).then(|| self.admit(skim));
                shard.contents.write().overlay(&whole.key, entry, revision);
            }
            Some(_) => {}
            None => self.doubt(&Doubt(whole.key.clone())),
        }
    }

    pub(crate) fn record_removal(&self, key: &ObjectKey, uid: &str) {
        if self.shards_in(key.namespace()).any(|shard| !shard.contents.write().mark_deleted(key, uid)) {
            self.doubt(&Doubt(key.clone()));
        }
    }

    /// Makes the next read of these objects ask the server first.
    pub(crate) fn doubt(&self, doubt: &Doubt) {
        self.shards_in(doubt.0.namespace()).for_each(|shard| shard.doubts.lock().add(doubt));
    }

    /// Turns an object from the server into an entry of this store.
    pub(super) fn admit(&self, skim: &Skim<'_>) -> Arc<Entry> {
        let mut text =
            self.origin.latest.try_lock().map(|mut latest| std::mem::take(&mut *latest).1).unwrap_or_default();
        text.clear();
        skim.write(self.kind(), false, &mut text);
        if let Some(transform) = &self.settings.transform {
            let describe = || self.kind().describe(&skim.key());
            // An object that does not decode is kept as it is, and reported when it is read.
            text = contained("cache transform", describe, || transform(&text)).flatten().unwrap_or(text);
        }
        let object_end = text.len();
        self.append_ownership(skim, &mut text);

        let mut packer = self.packer.lock();
        let entry = Entry::skimmed(self.origin.clone(), skim, |json| packer.share(json));
        // A base or a spare copy would outlive its object, and a deleted Secret should not linger.
        if self.kind().is_secret() && !self.kind().metadata_only {
            return entry.with_body(object_end, |_| Body::Plain(text.as_str().into()));
        }
        let entry =
            entry.with_body(object_end, |entry| packer.pack(&text, [&entry.owners, &entry.labels].map(Option::as_ref)));
        if let Some(mut latest) = self.origin.latest.try_lock().filter(|_| text.capacity() <= MAX_SPARE) {
            *latest = (Arc::downgrade(&entry), text);
        }
        entry
    }

    /// Appends the managedFields entries of this operator's own managers.
    fn append_ownership(&self, skim: &Skim<'_>, text: &mut String) {
        let managers = &self.settings.managers;
        if managers.is_empty() {
            return;
        }
        let is_ours = |entry: &&str| {
            let is_named = |entry: &Skim<'_>| managers.iter().any(|name| entry.text("manager") == *name);
            Skim::parse(entry).is_ok_and(|entry| is_named(&entry) && entry.member("subresource").is_none())
        };
        let ours: Vec<_> = skim.managed_fields().into_iter().filter(is_ours).collect();
        if !ours.is_empty() {
            text.extend(["[", &ours.join(","), "]"]);
        }
    }
}
