//! Finds the samples and everything they own, with the server's printer columns.

use std::{collections::HashMap, fmt};

use futures::{StreamExt, TryStreamExt, stream};
use http::{Request, header::ACCEPT};
use kube::{
    Discovery, Resource,
    api::{DynamicObject, ObjectMeta},
    discovery::{ApiResource, verbs},
};
use serde::Deserialize;
use serde_json::Value;

use super::{Cluster, Crd, explain};
use crate::Failure;

/// A sample, or something that one owns, directly or not.
pub(crate) struct Object {
    pub(crate) api_version: String,
    pub(crate) kind: String,
    pub(crate) metadata: ObjectMeta,
    /// Printer columns, without the name and the age.
    pub(crate) columns: Vec<(String, Value)>,
    /// `None` for a sample.
    pub(crate) owner: Option<String>,
    /// Null, except for the operator's own kinds.
    pub(super) status: Value,
    /// Whether the schema has `status.observedGeneration`.
    pub(super) reports_generation: bool,
}

/// Like `statefulset/shop`, with the namespace in front unless it is `default`.
impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(namespace) = self.metadata.namespace.as_ref().filter(|it| *it != "default") {
            write!(f, "{namespace}/")?;
        }
        write!(f, "{}/{}", self.kind.to_lowercase(), self.metadata.name.as_deref().unwrap_or_default())
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Table {
    column_definitions: Option<Vec<Column>>,
    rows: Option<Vec<Row>>,
}

#[derive(Deserialize)]
struct Column {
    name: String,
    priority: i32,
}

#[derive(Deserialize)]
struct Row {
    cells: Vec<Value>,
    object: RowObject,
}

#[derive(Deserialize)]
struct RowObject {
    metadata: ObjectMeta,
    #[serde(default)]
    status: Value,
}

impl Cluster {
    /// Every kind that an operator could create. Events come and go, and are left out.
    pub(super) async fn kinds(&self) -> Result<Vec<ApiResource>, Failure> {
        let discovery = Discovery::new(self.client.clone()).run().await;
        let discovery =
            discovery.map_err(|error| Failure::new(format!("cannot discover the API: {}", explain(error))))?;
        let mut kinds: Vec<_> = discovery
            .groups()
            .flat_map(|group| group.resources_by_stability())
            .filter(|(kind, can)| can.supports_operation(verbs::WATCH) && kind.kind != "Event")
            .map(|(kind, _)| kind)
            .collect();
        kinds.sort_by(|a, b| (&a.kind, &a.group).cmp(&(&b.kind, &b.group)));
        Ok(kinds)
    }

    /// The samples that exist, then their children, then theirs.
    pub(super) async fn survey(&self, kinds: &[ApiResource]) -> Result<Vec<Object>, Failure> {
        let all: Vec<Object> = stream::iter(kinds).map(|kind| self.list(kind)).buffered(8).try_concat().await?;
        let uid = |object: &Object| object.metadata.uid.clone().unwrap_or_default();
        let (mut found, mut rest): (Vec<_>, Vec<_>) = all
            .into_iter()
            .partition(|object| self.applied.values().any(|sample| Some(&sample.uid) == object.metadata.uid.as_ref()));
        loop {
            let names: HashMap<_, _> = found.iter().map(|object| (uid(object), object.to_string())).collect();
            found.extend(rest.extract_if(.., |object| {
                let mut owners = object.metadata.owner_references.iter().flatten();
                object.owner = owners.find_map(|owner| names.get(&owner.uid)).cloned();
                object.owner.is_some()
            }));
            if found.len() <= names.len() {
                return Ok(found);
            }
        }
    }

    async fn list(&self, kind: &ApiResource) -> Result<Vec<Object>, Failure> {
        let failed = |cause| Failure::new(format!("cannot list {}: {cause}", kind.plural));
        let crd = self.crds.iter().find(|crd| crd.spec.group == kind.group && crd.spec.names.kind == kind.kind);
        let include = if crd.is_some() { "Object" } else { "Metadata" };
        let request = Request::get(format!("{}?includeObject={include}", DynamicObject::url_path(kind, None)))
            .header(ACCEPT, "application/json;as=Table;v=v1;g=meta.k8s.io")
            .body(Vec::new())
            .map_err(|error| failed(error.to_string()))?;
        let table: Table = self.client.request(request).await.map_err(|error| failed(explain(error)))?;

        let columns = table.column_definitions.unwrap_or_default();
        let shown = |column: &Column| column.priority == 0 && !matches!(&*column.name, "Name" | "Age" | "Created At");
        let objects = table.rows.into_iter().flatten().map(|row| Object {
            api_version: kind.api_version.clone(),
            kind: kind.kind.clone(),
            metadata: row.object.metadata,
            columns: columns
                .iter()
                .zip(row.cells)
                .filter(|(column, _)| shown(column))
                .map(|(column, cell)| (column.name.clone(), cell))
                .collect(),
            owner: None,
            status: row.object.status,
            reports_generation: crd.and_then(|crd| reports_generation(crd, &kind.version)).unwrap_or(false),
        });
        Ok(objects.collect())
    }
}

fn reports_generation(crd: &Crd, version: &str) -> Option<bool> {
    let version = crd.spec.versions.iter().find(|it| it.name == version)?;
    let root = version.schema.as_ref()?.open_api_v3_schema.as_ref()?;
    let status = root.properties.as_ref()?.get("status")?;
    Some(status.properties.as_ref()?.contains_key("observedGeneration"))
}
