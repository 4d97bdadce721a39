//! The stored format: JSON compressed against an earlier, similar object, and shared metadata text.
//!
//! Bodies form a tree at most three deep. The root is the kind's first object. The first object of
//! a family (the same owners, or else the same labels) is compressed against the root, and the rest
//! of the family against that one. A base lives for as long as a body needs it.

use std::{
    borrow::{Borrow, Cow},
    hash::{Hash, Hasher},
    sync::{Arc, Weak},
};

use foldhash::HashSet;
use lz4_flex::block;
use parking_lot::Mutex;

/// Below this, compression saves less than its bookkeeping costs.
const MIN_COMPRESSED: usize = 768;
/// LZ4 looks no further back.
const MAX_BASE: usize = 64 << 10;

pub(super) enum Body {
    Plain(Box<str>),
    Packed(Arc<Packed>),
}

pub(super) struct Packed {
    base: Base,
    length: usize,
    bytes: Box<[u8]>,
}

#[derive(Clone)]
enum Base {
    Root(Arc<str>),
    Family(Arc<Packed>),
}

impl Body {
    pub(super) fn text(&self) -> Cow<'_, str> {
        match self {
            Self::Plain(text) => Cow::Borrowed(text),
            // These bytes were text when they were packed. Were they not, decoding would report it.
            Self::Packed(packed) => String::from_utf8(packed.unpack()).unwrap_or_default().into(),
        }
    }
}

impl Base {
    fn bytes(&self) -> Cow<'_, [u8]> {
        match self {
            Self::Root(text) => text.as_bytes().into(),
            Self::Family(packed) => packed.unpack().into(),
        }
    }
}

impl Packed {
    fn new(text: &str, base: Base, scratch: &mut Vec<u8>) -> Option<Self> {
        scratch.resize(scratch.len().max(block::get_maximum_output_size(text.len())), 0);
        let size = block::compress_into_with_dict(text.as_bytes(), scratch, &base.bytes()).ok()?;
        Some(Self { base, length: text.len(), bytes: scratch[..size].into() })
    }

    fn unpack(&self) -> Vec<u8> {
        block::decompress_with_dict(&self.bytes, self.length, &self.base.bytes()).unwrap_or_default()
    }
}

/// The JSON of a metadata member, stored once for all the objects that have it.
#[derive(Clone)]
pub(super) struct Shared(Arc<SharedText>);

struct SharedText {
    json: Box<str>,
    family: Mutex<Weak<Packed>>,
}

impl Shared {
    pub(super) fn new(json: &str) -> Self {
        Self(Arc::new(SharedText { json: json.into(), family: Mutex::default() }))
    }

    pub(super) fn json(&self) -> &str {
        &self.0.json
    }
}

impl Borrow<str> for Shared {
    fn borrow(&self) -> &str {
        self.json()
    }
}

impl PartialEq for Shared {
    fn eq(&self, other: &Self) -> bool {
        self.json() == other.json()
    }
}

impl Eq for Shared {}

impl Hash for Shared {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.json().hash(state);
    }
}

/// Packs the objects of one kind.
#[derive(Default)]
pub(super) struct Packer {
    root: Option<Arc<str>>,
    shared: HashSet<Shared>,
    sweep_at: usize,
    scratch: Vec<u8>,
}

impl Packer {
    pub(super) fn share(&mut self, json: &str) -> Shared {
        if let Some(known) = self.shared.get(json) {
            return known.clone();
        }
        if self.shared.len() >= self.sweep_at {
            self.shared.retain(|text| Arc::strong_count(&text.0) > 1);
            self.sweep_at = 2 * self.shared.len() + 64;
        }
        let text = Shared::new(json);
        self.shared.insert(text.clone());
        text
    }

    /// Packs `text`, whose object belongs to `families`, the closest first.
    pub(super) fn pack(&mut self, text: &str, families: [Option<&Shared>; 2]) -> Body {
        let packed = (text.len() >= MIN_COMPRESSED).then(|| self.compress(text, families)).flatten();
        if self.scratch.len() > 2 * MAX_BASE {
            self.scratch = Vec::new();
        }
        packed.map_or_else(|| Body::Plain(text.into()), Body::Packed)
    }

    fn compress(&mut self, text: &str, families: [Option<&Shared>; 2]) -> Option<Arc<Packed>> {
        let lead = |base: &Arc<Packed>| {
            families.iter().flatten().for_each(|family| *family.0.family.lock() = Arc::downgrade(base))
        };
        if let Some(base) = families.iter().flatten().find_map(|family| family.0.family.lock().upgrade()) {
            let packed = Packed::new(text, Base::Family(base.clone()), &mut self.scratch)?;
            // Otherwise the family has drifted from its base, and this object becomes the next.
            if packed.bytes.len() <= text.len() / 6 || packed.bytes.len() < base.bytes.len() * 3 / 4 {
                lead(&base);
                return Some(Arc::new(packed));
            }
        }
        if self.root.is_none() && text.len() <= MAX_BASE {
            self.root = Some(text.into());
        }
        let packed = Packed::new(text, Base::Root(self.root.clone().unwrap_or_default()), &mut self.scratch)?;
        let packed = (packed.bytes.len() < text.len() * 7 / 8).then(|| Arc::new(packed))?;
        if text.len() <= MAX_BASE {
            lead(&packed);
        }
        Some(packed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn noise(random: &mut fastrand::Rng, length: usize) -> String {
        std::iter::repeat_with(|| random.alphanumeric()).take(length).collect()
    }

    #[test]
    fn every_body_reads_back_exactly_whichever_of_its_relatives_are_gone() {
        let (mut random, mut packer) = (fastrand::Rng::with_seed(7), Packer::default());
        let templates: Vec<_> =
            [10, 700, 900, 5_000, 70_000].map(|length| noise(&mut random, length / 2).repeat(2)).into();
        let mut held = Vec::new();
        for _ in 0..1_000 {
            let family = random.usize(..templates.len());
            let text = format!("{}é{}", noise(&mut random, 40), templates[(family + random.usize(..5) / 4) % 5]);
            let labels = packer.share(&family.to_string());
            held.push((packer.pack(&text, [None, Some(&labels)]), text, labels));
            if random.bool() {
                held.swap_remove(random.usize(..held.len()));
            }
        }
        assert!(held.iter().all(|(body, text, _)| body.text() == *text));
    }

    #[test]
    fn a_sibling_costs_little_more_than_its_difference() {
        let (mut random, mut packer) = (fastrand::Rng::with_seed(8), Packer::default());
        let common = noise(&mut random, 2_000);
        let _root = packer.pack(&common, [None; 2]);
        let (template, owner) = (common + &noise(&mut random, 3_000), packer.share("owner"));
        let _first = packer.pack(&template, [Some(&owner), None]);
        let sibling = packer.pack(&(noise(&mut random, 50) + &template), [Some(&owner), None]);
        assert!(matches!(sibling, Body::Packed(packed) if packed.bytes.len() < 200));
    }

    #[test]
    fn shared_text_is_released_with_its_last_user() {
        let mut packer = Packer::default();
        (0..10_000).for_each(|number| drop(packer.share(&number.to_string())));
        assert!(packer.shared.len() <= 64);
    }
}
