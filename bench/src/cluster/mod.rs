//! A control plane that the benchmark started, and plain requests to it.

mod held;
mod inventory;
mod protobuf;
mod proxy;
mod replay;

use std::{
    path::{Path, PathBuf},
    pin::pin,
};

use anyhow::{Context, Result};
use bench_observers::{Kind, Widget};
use futures::{AsyncBufReadExt, StreamExt, TryStreamExt, stream};
use http::{Method, Request, header::CONTENT_TYPE};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{Client, CustomResourceExt};
use kubewright_testenv::ControlPlane;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub(crate) use self::{
    held::{attach, hold},
    inventory::{Inventory, Item},
    proxy::Proxy,
    replay::Replay,
};
use crate::{
    gauge::Gauge,
    objects::{self, Variety},
    observer::Assignment,
};

/// Holds nothing. An observer of it shows the size of an empty process.
pub(crate) const EMPTY_NAMESPACE: &str = "empty";
/// For objects that are added during a run, and removed after it.
pub(crate) const LATE_NAMESPACE: &str = "late";

/// A collection in the API.
#[derive(Clone, Copy)]
pub(crate) struct Collection {
    pub(crate) root: &'static str,
    pub(crate) plural: &'static str,
}

impl Collection {
    pub(crate) fn of(kind: Kind) -> Self {
        Self {
            root: if kind == Kind::Widgets { "/apis/bench.example.com/v1" } else { "/api/v1" },
            plural: kind.plural(),
        }
    }

    pub(crate) fn everywhere(self) -> String {
        format!("{}/{}", self.root, self.plural)
    }

    pub(crate) fn within(self, namespace: &str) -> String {
        format!("{}/namespaces/{namespace}/{}", self.root, self.plural)
    }
}

/// All that another process needs to use a cluster.
#[derive(Deserialize, Serialize)]
struct Description {
    kubeconfig: PathBuf,
    api_server_pid: u32,
    can_stream: bool,
    objects: usize,
    variety: Variety,
}

pub(crate) struct Cluster {
    pub(crate) client: Client,
    description: Description,
    /// `None` if another process holds it.
    _control_plane: Option<ControlPlane>,
}

impl Cluster {
    /// A cluster in which each observed kind gets `objects` objects when it is first needed.
    pub(crate) async fn for_observers(objects: usize, variety: Variety) -> Result<Self> {
        Self::start(vec![Widget::crd()], objects, variety).await
    }

    pub(crate) async fn start(crds: Vec<CustomResourceDefinition>, objects: usize, variety: Variety) -> Result<Self> {
        // The garbage collector would delete the Pods, whose owners are made up, and would compete for the CPU.
        let control_plane = ControlPlane::builder().without_controller_manager().crds(crds).start().await?;
        let client = control_plane.client()?;
        let description = Description {
            kubeconfig: control_plane.kubeconfig_path().into(),
            api_server_pid: control_plane.pids().api_server,
            can_stream: streams_lists(&client).await?,
            objects,
            variety,
        };
        let cluster = Self { client, description, _control_plane: Some(control_plane) };
        let teams = (0..objects::NAMESPACES).map(objects::namespace);
        for name in teams.chain([EMPTY_NAMESPACE, LATE_NAMESPACE].map(String::from)) {
            cluster.write(Method::POST, "/api/v1/namespaces", JSON, &json!({"metadata": {"name": name}})).await?;
        }
        Ok(cluster)
    }

    pub(crate) fn objects(&self) -> usize {
        self.description.objects
    }

    pub(crate) fn kubeconfig(&self) -> &Path {
        &self.description.kubeconfig
    }

    pub(crate) fn api_server(&self) -> Gauge {
        Gauge { pid: self.description.api_server_pid }
    }

    pub(crate) fn assignment(&self, kind: Kind) -> Assignment<'_> {
        let can_stream = self.description.can_stream;
        Assignment { kubeconfig: self.kubeconfig(), kind, objects: self.objects(), can_stream }
    }

    pub(crate) async fn get(&self, path: &str) -> Result<String> {
        let request = Request::get(path).body(Vec::new())?;
        self.client.request_text(request).await.with_context(|| format!("GET {path}"))
    }

    pub(crate) async fn delete(&self, path: &str) -> Result<()> {
        self.write(Method::DELETE, path, JSON, &json!({})).await.map(drop)
    }

    pub(crate) async fn remove_late_widgets(&self) -> Result<()> {
        self.delete(&Collection::of(Kind::Widgets).within(LATE_NAMESPACE)).await
    }

    /// Creates an object, and gives it its status as a kubelet would.
    pub(crate) async fn create(&self, collection: Collection, mut object: Value) -> Result<()> {
        let status = object.as_object_mut().and_then(|fields| fields.remove("status"));
        let path = collection.within(text_at(&object, "/metadata/namespace")?);
        self.write(Method::POST, &format!("{path}?fieldManager=kube-controller-manager"), JSON, &object).await?;
        if let Some(status) = status {
            let path = format!("{path}/{}/status?fieldManager=kubelet", text_at(&object, "/metadata/name")?);
            self.write(Method::PATCH, &path, "application/merge-patch+json", &json!({"status": status})).await?;
        }
        Ok(())
    }

    pub(crate) async fn create_all(&self, collection: Collection, all: impl Iterator<Item = Value>) -> Result<()> {
        stream::iter(all).map(|object| self.create(collection, object)).buffer_unordered(16).try_collect().await
    }

    async fn write(&self, method: Method, path: &str, content_type: &str, body: &Value) -> Result<String> {
        let request = Request::builder().method(&method).uri(path).header(CONTENT_TYPE, content_type);
        let reply = self.client.request_text(request.body(serde_json::to_vec(body)?)?).await;
        reply.with_context(|| format!("{method} {path}"))
    }
}

const JSON: &str = "application/json";

pub(crate) fn text_at<'a>(object: &'a Value, pointer: &str) -> Result<&'a str> {
    object.pointer(pointer).and_then(Value::as_str).with_context(|| format!("an object has no {pointer}"))
}

/// That depends on etcd's version. A server that cannot refuses the watch, or starts it with an error.
async fn streams_lists(client: &Client) -> Result<bool> {
    let path = "/api/v1/pods?watch=1&sendInitialEvents=true&resourceVersionMatch=NotOlderThan\
        &allowWatchBookmarks=true&timeoutSeconds=3";
    let Ok(events) = client.request_stream(Request::get(path).body(Vec::new())?).await else { return Ok(false) };
    let mut first = String::new();
    pin!(events).read_line(&mut first).await?;
    Ok(first.contains("k8s.io/initial-events-end"))
}
