//! Loading the observed objects, changing them, and knowing what the server holds.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use bench_observers::{Kind, Subject, Widget, glance};
use http::Method;
use k8s_openapi::{
    api::core::v1::{Pod, Secret},
    apimachinery::pkg::apis::meta::v1::ListMeta,
};
use kube::ResourceExt;
use serde::Deserialize;
use serde_json::{json, value::RawValue};

use super::{Cluster, Collection};
use crate::objects;

/// The objects of one kind, in the server's order.
pub(crate) struct Inventory {
    pub(crate) kind: Kind,
    pub(crate) items: Vec<Item>,
}

/// One object as the server returned it.
pub(crate) struct Item {
    pub(crate) namespace: String,
    pub(crate) name: String,
    pub(crate) uid: String,
    pub(crate) owner_uid: Option<String>,
    pub(crate) slot: usize,
    /// What reading it from a cache adds to the sum, if it is a Pod.
    pub(crate) glance: u64,
    revision: u32,
    digest: u32,
}

impl Inventory {
    /// What an observer's tally must come to.
    pub(crate) fn checksum(&self) -> u64 {
        self.items.iter().map(|item| u64::from(item.digest)).sum()
    }
}

impl Item {
    fn parse(kind: Kind, json: &str) -> Result<Self> {
        match kind {
            Kind::Pods => Self::typed::<Pod>(json, glance),
            Kind::Widgets => Self::typed::<Widget>(json, |_| 0),
            Kind::Secrets => Self::typed::<Secret>(json, |_| 0),
        }
    }

    fn typed<K: Subject>(json: &str, glance: fn(&K) -> u64) -> Result<Self> {
        let object: K = serde_json::from_str(json)?;
        let describe = || {
            Some(Self {
                namespace: object.namespace()?,
                name: object.name_any(),
                uid: object.uid()?,
                owner_uid: object.owner_references().first().map(|owner| owner.uid.clone()),
                slot: object.slot()?,
                glance: glance(&object),
                revision: object.resource_version()?.parse().ok()?,
                digest: object.digest()?,
            })
        };
        describe().with_context(|| format!("{} is not as it was generated", object.name_any()))
    }
}

#[derive(Deserialize)]
pub(super) struct JsonList<'a> {
    pub(super) metadata: ListMeta,
    #[serde(borrow)]
    pub(super) items: Vec<&'a RawValue>,
}

impl Cluster {
    /// Lists a kind, after loading it if this is its first use.
    pub(crate) async fn inventory(&self, kind: Kind) -> Result<Inventory> {
        let (count, plural) = (self.objects(), kind.plural());
        let mut items = self.list(kind).await?;
        if items.is_empty() {
            eprintln!("  loading {count} {plural}");
            let start = Instant::now();
            let all = (0..count).map(|slot| objects::generate(kind, slot, self.description.variety));
            self.create_all(Collection::of(kind), all).await?;
            items = self.list(kind).await?;
            eprintln!("  loaded in {:.0?}", start.elapsed());
        }
        ensure!(items.len() == count, "the server has {} {plural}, and {count} were loaded", items.len());
        Ok(Inventory { kind, items })
    }

    async fn list(&self, kind: Kind) -> Result<Vec<Item>> {
        let text = self.get(&Collection::of(kind).everywhere()).await?;
        serde_json::from_str::<JsonList<'_>>(&text)?.items.iter().map(|item| Item::parse(kind, item.get())).collect()
    }

    /// Changes a field that the digest covers: a Pod's restart count, or a Widget's replicas.
    pub(crate) async fn change(&self, kind: Kind, item: &mut Item) -> Result<()> {
        let (suffix, field) = match kind {
            Kind::Pods => ("/status?fieldManager=kubelet", "/status/containerStatuses/0/restartCount"),
            _ => ("?fieldManager=autoscaler", "/spec/replicas"),
        };
        let path = format!("{}/{}{suffix}", Collection::of(kind).within(&item.namespace), item.name);
        // The revision is a number that the field has never held.
        let patch = json!([{"op": "replace", "path": field, "value": item.revision}]);
        let changed =
            Item::parse(kind, &self.write(Method::PATCH, &path, "application/json-patch+json", &patch).await?)?;
        ensure!(changed.digest != item.digest, "a patch left {} as it was", item.name);
        *item = changed;
        Ok(())
    }
}
