//! Queries, and the indexes that answer them without a scan.

use std::{collections::BTreeSet, sync::Arc};

use foldhash::HashMap;
use kube::core::Expression;
use serde_json::Value;

use super::Entry;
use crate::{
    ObjectKey,
    object::selector::{Selection, field_values},
    support::{contained, fingerprint},
};

/// Something to look objects up by.
#[derive(Clone, PartialEq)]
pub(crate) enum Indexer {
    /// The UID of any owner.
    Owner,
    /// The UID of the controller.
    Controller,
    Label(String),
    Field(String),
    User(UserIndex),
}

type Values = dyn Fn(&Arc<Entry>) -> Vec<String> + Send + Sync;

#[derive(Clone)]
pub(crate) struct UserIndex {
    pub(super) name: String,
    pub(super) values: Arc<Values>,
}

impl PartialEq for UserIndex {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Indexer {
    /// The fingerprints of the values under which `entry` is found.
    fn values(&self, entry: &Arc<Entry>) -> Vec<u64> {
        let all = |values: Vec<String>| values.iter().map(|value| print(value)).collect();
        match self {
            Self::Owner => entry.owners().iter().map(|owner| print(&owner.uid)).collect(),
            Self::Controller => entry.controller().iter().map(|owner| print(&owner.uid)).collect(),
            Self::Label(key) => entry.label(key).into_iter().map(print).collect(),
            Self::Field(path) => all(entry.parse().map(|object| field_values(&object, path)).unwrap_or_default()),
            Self::User(index) => {
                all(contained("index function", || entry.describe(), || (index.values)(entry)).unwrap_or_default())
            }
        }
    }
}

fn print(value: &str) -> u64 {
    fingerprint(value)
}

#[derive(Clone, Default)]
pub(crate) struct Query {
    pub(crate) namespace: Option<String>,
    pub(crate) selection: Selection,
    /// Conditions that the API server cannot evaluate.
    pub(crate) lookups: Vec<(Indexer, String)>,
}

impl Query {
    /// Every condition that an index could answer.
    pub(super) fn indexable(&self) -> Vec<(Indexer, u64)> {
        let lookups = self.lookups.iter().map(|(indexer, value)| (indexer.clone(), print(value)));
        let labels = self.selection.labels.iter().filter_map(|expression| match expression {
            Expression::Equal(key, value) => Some((Indexer::Label(key.clone()), print(value))),
            _ => None,
        });
        let fields = self.selection.fields.iter().filter(|term| term.equal);
        let fields = fields.map(|term| (Indexer::Field(term.path.clone()), print(&term.value)));
        lookups.chain(labels).chain(fields).collect()
    }

    pub(super) fn covers(&self, key: &ObjectKey) -> bool {
        self.namespace.is_none() || self.namespace.as_deref() == key.namespace()
    }

    pub(crate) fn matches_lookups(&self, entry: &Arc<Entry>) -> bool {
        self.lookups.iter().all(|(indexer, value)| indexer.values(entry).contains(&print(value)))
    }
}

pub(super) fn is_selected(selection: &Selection, entry: &Entry) -> bool {
    selection.matches_labels(|key| entry.label(key))
        && (selection.fields.is_empty() || entry.parse::<Value>().is_ok_and(|object| selection.matches_fields(&object)))
}

pub(super) struct Index {
    pub(super) indexer: Indexer,
    by_value: BTreeSet<(u64, ObjectKey)>,
    /// Remembered because an author's function need not give the same answer twice.
    by_key: HashMap<ObjectKey, Box<[u64]>>,
}

impl Index {
    pub(super) fn new(indexer: Indexer) -> Self {
        Self { indexer, by_value: BTreeSet::new(), by_key: HashMap::default() }
    }

    pub(super) fn set(&mut self, key: &ObjectKey, entry: Option<&Arc<Entry>>) {
        let values = entry.map(|entry| self.indexer.values(entry)).unwrap_or_default();
        if self.by_key.get(key).is_some_and(|known| **known == *values) {
            return;
        }
        for value in self.by_key.remove(key).into_iter().flatten() {
            self.by_value.remove(&(value, key.clone()));
        }
        if !values.is_empty() {
            self.by_value.extend(values.iter().map(|&value| (value, key.clone())));
            self.by_key.insert(key.clone(), values.into());
        }
    }

    pub(super) fn has(&self, key: &ObjectKey, value: u64) -> bool {
        self.by_key.get(key).is_some_and(|values| values.contains(&value))
    }

    /// The keys under `value`, in order, from `first` on.
    pub(super) fn keys(&self, value: u64, first: &ObjectKey) -> impl Iterator<Item = &ObjectKey> + use<'_> {
        self.by_value.range((value, first.clone())..).take_while(move |pair| pair.0 == value).map(|pair| &pair.1)
    }
}
