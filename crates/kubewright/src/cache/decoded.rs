//! Keeps objects decoded that are read repeatedly, within a budget of bytes.
//!
//! An object that is read once, as in most passes, is not kept: its memory is then reused while the
//! processor still has it cached, and a scan does not push out what is really in use.

use std::{
    any::Any,
    collections::VecDeque,
    sync::{
        Arc, Weak,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
};

use parking_lot::Mutex;

use super::Entry;

/// A decoded object takes about this many times the bytes of its JSON.
const EXPANSION: usize = 6;

/// The decoded forms of one entry, one per Rust type that has read it.
#[derive(Default)]
pub(super) struct Forms {
    kept: Mutex<Option<Box<Form>>>,
    /// The budget's clock when the entry was last decoded, or 0.
    decoded_at: AtomicU32,
}

struct Form {
    value: Arc<dyn Any + Send + Sync>,
    read_again: bool,
    next: Option<Box<Form>>,
}

impl Forms {
    pub(super) fn get<T: Send + Sync + 'static>(&self) -> Option<Arc<T>> {
        let mut forms = self.kept.lock();
        let first = forms.as_mut()?;
        first.read_again = true;
        let mut all = std::iter::successors(Some(&**first), |form| form.next.as_deref());
        all.find(|form| form.value.is::<T>())?.value.clone().downcast().ok()
    }

    fn add(&self, value: Arc<dyn Any + Send + Sync>) {
        let mut forms = self.kept.lock();
        *forms = Some(Box::new(Form { value, read_again: false, next: forms.take() }));
    }

    /// Drops the forms unless they were read since the last call, and says whether they stay.
    fn survives(&self) -> bool {
        let mut forms = self.kept.lock();
        let _evicted = forms.take_if(|form| !std::mem::take(&mut form.read_again));
        forms.is_some()
    }
}

/// Evicts by the clock algorithm: oldest first, with a second chance for what was read again.
pub(super) struct Budget {
    limit: Option<usize>,
    /// Counts the kilobytes decoded, and may wrap.
    clock: AtomicU32,
    ring: Mutex<Ring>,
}

#[derive(Default)]
struct Ring {
    entries: VecDeque<(Weak<Entry>, usize)>,
    bytes: usize,
}

impl Budget {
    pub(super) fn new(limit: Option<usize>) -> Self {
        Self { limit, clock: AtomicU32::new(1), ring: Mutex::default() }
    }

    /// Keeps `value` if the entry was decoded so recently that it would still have been here.
    pub(super) fn offer(&self, entry: &Arc<Entry>, value: Arc<dyn Any + Send + Sync>, json_bytes: usize) {
        let Some(limit) = self.limit else { return entry.forms.add(value) };
        let weight = size_of_val(&*value) + json_bytes * EXPANSION;
        let now = self.clock.fetch_add(weight.div_ceil(1024) as u32, Relaxed);
        let before = entry.forms.decoded_at.swap(now, Relaxed);
        if before == 0 || now.wrapping_sub(before) as usize > limit / 1024 || weight > limit {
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
