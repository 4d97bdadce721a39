//! Keeps recently read objects decoded, within a budget of bytes.

use std::{
    any::Any,
    collections::VecDeque,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;

use super::Entry;

/// A decoded object takes about this many times the bytes of its JSON.
const EXPANSION: usize = 6;

/// The decoded forms of one entry, one per Rust type that has read it.
#[derive(Default)]
pub(super) struct Forms(Mutex<Option<Box<Form>>>);

struct Form {
    value: Arc<dyn Any + Send + Sync>,
    read_again: bool,
    next: Option<Box<Form>>,
}

impl Forms {
    pub(super) fn get<T: Send + Sync + 'static>(&self) -> Option<Arc<T>> {
        let mut forms = self.0.lock();
        let first = forms.as_mut()?;
        first.read_again = true;
        let mut all = std::iter::successors(Some(&**first), |form| form.next.as_deref());
        all.find(|form| form.value.is::<T>())?.value.clone().downcast().ok()
    }

    fn add(&self, value: Arc<dyn Any + Send + Sync>) {
        let mut forms = self.0.lock();
        *forms = Some(Box::new(Form { value, read_again: false, next: forms.take() }));
    }

    /// Drops the forms unless they were read since the last call, and says whether they stay.
    fn survives(&self) -> bool {
        let mut forms = self.0.lock();
        let _evicted = forms.take_if(|form| !std::mem::take(&mut form.read_again));
        forms.is_some()
    }
}

/// Evicts by the clock algorithm: oldest first, with a second chance for what was read again.
pub(super) struct Budget {
    limit: Option<usize>,
    ring: Mutex<Ring>,
}

#[derive(Default)]
struct Ring {
    entries: VecDeque<(Weak<Entry>, usize)>,
    bytes: usize,
}

impl Budget {
    pub(super) fn new(limit: Option<usize>) -> Self {
        Self { limit, ring: Mutex::default() }
    }

    pub(super) fn keep<T: Send + Sync + 'static>(&self, entry: &Arc<Entry>, value: &Arc<T>, json_bytes: usize) {
        self.keep_any(entry, value.clone(), size_of::<T>() + json_bytes * EXPANSION);
    }

    fn keep_any(&self, entry: &Arc<Entry>, value: Arc<dyn Any + Send + Sync>, weight: usize) {
        let Some(limit) = self.limit else { return entry.forms.add(value) };
        if weight > limit {
            return;
        }
        let mut ring = self.ring.lock();
        while ring.bytes + weight > limit
            && let Some((oldest, its_weight)) = ring.entries.pop_front()
        {
            if oldest.upgrade().is_some_and(|entry| entry.forms.survives()) {
                ring.entries.push_back((oldest, its_weight));
            } else {
                ring.bytes -= its_weight;
            }
        }
        entry.forms.add(value);
        ring.entries.push_back((Arc::downgrade(entry), weight));
        ring.bytes += weight;
    }
}
