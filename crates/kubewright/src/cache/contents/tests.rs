//! Checks the contents against a model server, under random writes, watch delays and relists.

use std::collections::VecDeque;

use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::json;

use super::*;
use crate::Kind;

const NAMES: [&str; 3] = ["a", "b", "c"];

#[derive(Clone)]
struct Write {
    key: ObjectKey,
    revision: u64,
    entry: Arc<Entry>,
    removes: bool,
}

#[derive(Default)]
struct Model {
    server: BTreeMap<ObjectKey, Arc<Entry>>,
    history: Vec<Write>,
    contents: Contents,
    undelivered: VecDeque<Write>,
    /// Own writes whose replies are on their way.
    replies: Vec<Write>,
    /// The revision of the latest answered own write to each object.
    floors: BTreeMap<ObjectKey, u64>,
    /// What is left of a list under way, and its revision.
    listing: Option<(Vec<Arc<Entry>>, u64)>,
    /// What a subscriber believes from the changes alone.
    mirror: BTreeMap<ObjectKey, Arc<Entry>>,
}

impl Model {
    fn revision(&self) -> u64 {
        self.history.len() as u64 + 1
    }

    fn write(&mut self, random: &mut fastrand::Rng) -> Write {
        let (key, revision) = (ObjectKey::new("shop", NAMES[random.usize(..3)]), self.revision() + 1);
        let present = self.server.remove(&key);
        let metadata = json!({
            "namespace": "shop", "name": key.name(), "resourceVersion": revision.to_string(),
            "uid": present.as_ref().map_or(format!("uid-{revision}"), |entry| entry.uid.to_string()),
            "labels": {"colour": if random.bool() { "red" } else { "blue" }},
        });
        let entry = Entry::from_value(&Kind::of::<ConfigMap>(None).unwrap(), &json!({"metadata": metadata})).unwrap();
        let removes = present.is_some() && random.u8(..3) == 0;
        if !removes {
            self.server.insert(key.clone(), entry.clone());
        }
        let write = Write { key, revision, entry, removes };
        self.history.push(write.clone());
        self.undelivered.push_back(write.clone());
        write
    }

    fn answer(&mut self, Write { key, revision, entry, removes }: Write) {
        if !removes {
            self.contents.overlay(&key, Some(entry), revision);
        } else if !self.contents.mark_deleted(&key, &entry.uid) {
            // What catching up does.
            let (now, latest) = (self.server.get(&key).cloned(), self.revision());
            let revision = now.as_ref().map_or(latest, |entry| number(entry));
            self.contents.overlay(&key, now, revision);
        }
        let floor = self.floors.entry(key).or_default();
        *floor = revision.max(*floor);
    }

    fn begin_list(&mut self) {
        self.contents.begin_list();
        self.undelivered.clear();
        self.listing = Some((self.server.values().cloned().collect(), self.revision()));
    }

    /// Delivers one item of the list, its end, or one event. Returns false if there is nothing.
    fn deliver(&mut self) -> bool {
        let mut changes = Vec::new();
        if let Some((items, revision)) = &mut self.listing {
            match items.pop() {
                Some(entry) if self.contents.confirm(&entry.key, entry.revision) => {}
                Some(entry) => self.contents.upsert(entry, &mut changes),
                None => {
                    self.contents.end_list(Revision::Ordered(*revision), &mut changes);
                    self.listing = None;
                }
            }
        } else {
            let Some(write) = self.undelivered.pop_front() else { return false };
            match write.removes {
                true => self.contents.remove(&write.key, &write.entry.uid, &mut changes),
                false => self.contents.upsert(write.entry, &mut changes),
            }
            self.contents.advance(Revision::Ordered(write.revision), &mut changes);
        }
        for change in changes {
            match (change.old, change.new) {
                (_, Some(new)) => drop(self.mirror.insert(new.key.clone(), new)),
                (Some(old), None) => self.mirror.retain(|_, known| known.uid != old.uid),
                (None, None) => unreachable!(),
            }
        }
        true
    }

    fn check(&self, seed: u64) {
        for (key, &floor) in &self.floors {
            let mut since = self.history.iter().filter(|write| write.key == *key && write.revision >= floor);
            match self.contents.get(key) {
                Some(entry) => assert!(number(entry) >= floor, "seed {seed}: {key} is older than an own write"),
                None => assert!(since.any(|write| write.removes), "seed {seed}: {key} is missing"),
            }
        }
        let mut query = Query::default();
        query.selection.add_labels("colour=red");
        let is_red = |entry: &&Arc<Entry>| entry.label("colour") == Some("red");
        let listed = self.contents.candidates(&query, &query.indexable());
        let one_by_one = NAMES.iter().filter_map(|name| self.contents.get(&ObjectKey::new("shop", name)));
        assert!(
            listed.iter().filter(is_red).map(Arc::as_ptr).eq(one_by_one.filter(is_red).map(Arc::as_ptr)),
            "seed {seed}"
        );
    }
}

#[test]
fn reads_never_precede_an_own_write_and_all_ends_as_on_the_server() {
    for seed in 0..1_500 {
        let (mut random, mut model) = (fastrand::Rng::with_seed(seed), Model::default());
        model.contents.add_index(&Indexer::Label("colour".into()));
        model.begin_list();
        for _ in 0..80 {
            match random.u8(..20) {
                0..3 => drop(model.write(&mut random)),
                3..7 => {
                    let write = model.write(&mut random);
                    model.replies.push(write);
                }
                7..12 if !model.replies.is_empty() => {
                    let reply = model.replies.remove(random.usize(..model.replies.len()));
                    model.answer(reply);
                }
                12 => model.begin_list(),
                _ => drop(model.deliver()),
            }
            model.check(seed);
        }
        std::mem::take(&mut model.replies).into_iter().for_each(|reply| model.answer(reply));
        while model.deliver() {
            model.check(seed);
        }
        let stamps =
            |objects: &BTreeMap<_, Arc<Entry>>| objects.values().map(|entry| entry.stamp(false)).collect::<Vec<_>>();
        let visible =
            model.contents.candidates(&Query::default(), &[]).into_iter().map(|entry| (entry.key.clone(), entry));
        assert_eq!(stamps(&visible.collect()), stamps(&model.server), "seed {seed}");
        assert_eq!(stamps(&model.mirror), stamps(&model.server), "seed {seed}");
        assert!(model.contents.overlays.is_empty() && model.contents.expiries.is_empty(), "seed {seed}");
    }
}
