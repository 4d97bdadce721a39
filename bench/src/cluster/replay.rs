//! Lists far larger than is practical to load: a recorded list, repeated in other namespaces.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use bench_observers::Kind;
use http::{Request, header::ACCEPT};
use http_body_util::BodyExt;
use serde_json::json;

use super::{Cluster, Collection, Inventory, Item, JSON, inventory::JsonList, protobuf};
use crate::objects::slot_value;

pub(crate) struct Replay {
    kind: Kind,
    resource_version: String,
    json: Vec<Vec<u8>>,
    /// The server has none for custom resources.
    protobuf: Option<Vec<Vec<u8>>>,
}

impl Replay {
    /// How many times each recorded object is served.
    pub(crate) const COPIES: usize = 10;

    pub(crate) async fn record(cluster: &Cluster, inventory: &Inventory) -> Result<Self> {
        let path = Collection::of(inventory.kind).everywhere();
        let text = cluster.get(&path).await?;
        let list: JsonList<'_> = serde_json::from_str(&text)?;
        let json = multiply(&list.items.iter().map(|item| item.get().as_bytes()).collect::<Vec<_>>(), inventory)?;
        let protobuf = if inventory.kind == Kind::Pods {
            let request = Request::get(&path).header(ACCEPT, protobuf::MEDIA_TYPE).body(Vec::new().into())?;
            let body = cluster.client.send(request).await?.into_body().collect().await?.to_bytes();
            Some(multiply(&protobuf::items(&body).context("the server's protobuf list is malformed")?, inventory)?)
        } else {
            None
        };
        let resource_version = list.metadata.resource_version.context("the list has no resourceVersion")?;
        Ok(Self { kind: inventory.kind, resource_version, json, protobuf })
    }

    /// The content type and body of the reply to a list request.
    pub(super) fn page(&self, query: &BTreeMap<&str, &str>, accept: &str) -> Result<(&'static str, Vec<u8>)> {
        let number = |name| query.get(name).filter(|value| !value.is_empty()).map(|value| value.parse()).transpose();
        let (start, total) = (number("continue")?.unwrap_or(0).min(self.json.len()), self.json.len());
        // The real server also ignores the limit at resourceVersion 0.
        let limit = number("limit")?.filter(|_| query.get("resourceVersion") != Some(&"0"));
        let end = limit.map_or(total, |limit: usize| start.saturating_add(limit).min(total));
        let next = if end < total { end.to_string() } else { String::new() };

        let (api_version, kind) = match self.kind {
            Kind::Pods => ("v1", "PodList"),
            Kind::Widgets => ("bench.example.com/v1", "WidgetList"),
            Kind::Secrets => ("v1", "SecretList"),
        };
        if let Some(items) = self.protobuf.as_ref().filter(|_| accept.starts_with(protobuf::MEDIA_TYPE)) {
            let body = protobuf::list(api_version, kind, &self.resource_version, &next, &items[start..end]);
            return Ok((protobuf::MEDIA_TYPE, body));
        }
        let metadata = json!({"resourceVersion": self.resource_version, "continue": next});
        let head = format!(r#"{{"kind":"{kind}","apiVersion":"{api_version}","metadata":{metadata},"items":["#);
        Ok((JSON, [head.as_bytes(), &self.json[start..end].join(&b','), b"]}"].concat()))
    }
}

fn multiply(recorded: &[&[u8]], inventory: &Inventory) -> Result<Vec<Vec<u8>>> {
    ensure!(recorded.len() == inventory.items.len(), "the objects changed while they were recorded");
    let copies = (0..Replay::COPIES).flat_map(|copy| {
        recorded.iter().zip(&inventory.items).map(move |(bytes, item)| disguise(bytes, item, copy, recorded.len()))
    });
    copies.collect()
}

/// Gives an encoded object another namespace, UID, owner and slot. No length changes, so either encoding stays valid.
fn disguise(encoded: &[u8], item: &Item, copy: usize, objects: usize) -> Result<Vec<u8>> {
    let other_uid = |uid: &String| (uid.clone(), format!("{copy:02}{}", &uid[2..]));
    let replacements = [
        (item.namespace.clone(), item.namespace.replacen("00", &format!("{copy:02}"), 1)),
        (slot_value(item.slot), slot_value(copy * objects + item.slot)),
        other_uid(&item.uid),
    ];
    let mut disguised = encoded.to_vec();
    for (old, new) in replacements.into_iter().chain(item.owner_uid.as_ref().map(other_uid)) {
        let places: Vec<_> = memchr::memmem::find_iter(encoded, &old).collect();
        ensure!(!places.is_empty(), "the recording of {} does not contain {old}", item.name);
        places.into_iter().for_each(|at| disguised[at..at + old.len()].copy_from_slice(new.as_bytes()));
    }
    Ok(disguised)
}
