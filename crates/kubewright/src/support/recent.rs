use foldhash::HashMap;

/// A map by fingerprint that forgets its oldest entries, for facts that only save work.
pub(crate) struct Recent<V> {
    young: HashMap<u64, V>,
    old: HashMap<u64, V>,
    capacity: usize,
}

impl<V> Recent<V> {
    /// Remembers at least the last `capacity` entries, and at most twice as many.
    pub(crate) fn new(capacity: usize) -> Self {
        Self { young: HashMap::default(), old: HashMap::default(), capacity }
    }

    pub(crate) fn get(&self, key: u64) -> Option<&V> {
        self.young.get(&key).or_else(|| self.old.get(&key))
    }

    /// Returns whether the key is new.
    pub(crate) fn insert(&mut self, key: u64, value: V) -> bool {
        let is_new = self.get(key).is_none();
        if self.young.len() >= self.capacity {
            self.old = std::mem::take(&mut self.young);
        }
        self.young.insert(key, value);
        is_new
    }
}
