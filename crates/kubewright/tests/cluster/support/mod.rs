//! A namespace on the shared control plane, with everything a test needs around it.

mod logs;
mod tap;
mod widget;

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
pub(crate) use kubewright::*;
use kubewright_testenv::{ControlPlane, Shared};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
pub(crate) use serde_json::{Value, json};

pub(crate) use self::{
    logs::logs,
    tap::{Fault, Tap},
    widget::*,
};

pub(crate) type TestResult<T = ()> = Result<T, Failure>;

static CLUSTER: Shared = Shared::new(|| ControlPlane::builder().crds([installed_widget_crd()]));

const SENTINEL: &str = "sentinel";

pub(crate) struct World {
    pub(crate) cluster: &'static ControlPlane,
    pub(crate) namespace: String,
    /// Another party: it has no cache, and its requests do not pass the tap.
    pub(crate) user: Client,
    pub(crate) tap: Tap,
    passes: Passes,
}

/// When each object's passes started.
type Passes = Arc<Mutex<HashMap<String, Vec<Instant>>>>;

impl World {
    pub(crate) async fn new() -> TestResult<Self> {
        logs::capture();
        let cluster = CLUSTER.get().await?;
        let namespace = cluster.namespace().await?;
        let user = Client::from_config(cluster.config(), "user")?.in_namespace(&namespace);
        Ok(Self { cluster, namespace, tap: Tap::new(user.kube()), user, passes: Passes::default() })
    }

    /// A client without a cache, behind the tap.
    pub(crate) fn client(&self) -> Client {
        Client::new(self.tap.client(), "tested").in_namespace(&self.namespace)
    }

    /// Starts `operator` on this namespace, behind the tap.
    pub(crate) async fn start<S: Send + Sync + 'static>(&self, operator: Operator<S>) -> TestResult<Running> {
        let running = operator.namespaces([&self.namespace]).start_with(self.tap.client()).await?;
        tokio::time::timeout(PATIENCE, running.synced()).await?;
        Ok(running)
    }

    /// Starts an operator that defines `Widget` and has this controller.
    pub(crate) async fn run(&self, controller: Controller<Widget>) -> TestResult<Running> {
        self.start(operator().controller(controller)).await
    }

    /// Starts an operator that only caches, and gives its client for this namespace.
    pub(crate) async fn cached<K: Object>(&self, cache: Cache<K>) -> TestResult<(Running, Client)> {
        let running = self.start(operator().cache(cache)).await?;
        let client = running.client().in_namespace(&self.namespace);
        Ok((running, client))
    }

    /// A controller of widgets whose passes are counted.
    pub(crate) fn controller<Fut>(
        &self,
        name: &str,
        reconcile: impl Fn(Arc<Widget>, Context<Widget>) -> Fut + Clone + Send + Sync + 'static,
    ) -> Controller<Widget>
    where
        Fut: Future<Output = Result<Action, Failure>> + Send + 'static,
    {
        let passes = self.passes.clone();
        Controller::new(name, move |widget: Arc<Widget>, cx| async move {
            let name = widget.name_any();
            passes.lock().entry(name.clone()).or_default().push(Instant::now());
            if name.starts_with(SENTINEL) { Ok(Action::done()) } else { reconcile(widget, cx).await }
        })
    }

    pub(crate) fn pass_times(&self, name: &str) -> Vec<Instant> {
        self.passes.lock().get(name).cloned().unwrap_or_default()
    }

    pub(crate) fn passes(&self, name: &str) -> usize {
        self.pass_times(name).len()
    }

    /// Waits until two sentinel objects in a row go through the operator while it does nothing else.
    pub(crate) async fn settle(&self) -> TestResult {
        let activity = || {
            let passes = self.passes.lock();
            let real = passes.iter().filter(|(name, _)| !name.starts_with(SENTINEL));
            (real.map(|(_, times)| times.len()).sum::<usize>(), self.tap.finished_requests())
        };
        let (mut quiet_rounds, start) = (0, Instant::now());
        while quiet_rounds < 2 {
            assert!(start.elapsed() < PATIENCE, "the operator does not settle: {:?}", self.tap.writes());
            let (before, name) = (activity(), format!("{SENTINEL}-{}", fastrand::u64(..)));
            self.user.create(labelled(widget(&name), "watched", "true")).await?;
            until("the sentinel is reconciled", async || self.passes(&name) > 0).await;
            quiet_rounds = if activity() == before && !self.tap.is_busy() { quiet_rounds + 1 } else { 0 };
        }
        Ok(())
    }

    /// The object as the server has it, unknown fields included; null if there is none.
    pub(crate) async fn stored<K: Object<DynamicType = ()>>(&self, name: &str) -> Value {
        let path = format!("{}/{name}", K::url_path(&(), Some(&self.namespace)));
        match self.user.kube().request(http::Request::get(path).body(Vec::new()).unwrap()).await {
            Err(kube::Error::Api(status)) if status.is_not_found() => Value::Null,
            other => other.unwrap(),
        }
    }

    /// Waits until the stored object satisfies `condition`, and returns it.
    pub(crate) async fn when<K: Object<DynamicType = ()>>(
        &self,
        name: &str,
        condition: impl Fn(&Value) -> bool,
    ) -> Value {
        let start = Instant::now();
        loop {
            let object = self.stored::<K>(name).await;
            if condition(&object) {
                return object;
            }
            assert!(start.elapsed() < PATIENCE, "{name} stayed {object:#}\n{}", logs());
            tokio::time::sleep(POLL).await;
        }
    }

    /// Another party's merge patch to a widget, which need not decode.
    pub(crate) async fn merge(&self, name: &str, patch: Value) -> TestResult {
        let target = kube::core::PartialObjectMeta::<Widget> {
            metadata: named(name),
            types: None,
            _phantom: Default::default(),
        };
        match patch.get("status") {
            Some(_) => self.user.patch_status(target, Patch::Merge(patch)).await?,
            None => self.user.patch(target, Patch::Merge(patch)).await?,
        };
        Ok(())
    }
}

const PATIENCE: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(10);

pub(crate) async fn until(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    let start = Instant::now();
    while !condition().await {
        assert!(start.elapsed() < PATIENCE, "waited in vain until {what}\n{}", logs());
        tokio::time::sleep(POLL).await;
    }
}

pub(crate) fn operator() -> Operator {
    Operator::new("test").crd(Crd::<Widget>::new())
}

pub(crate) fn typed<K: DeserializeOwned>(object: Value) -> K {
    serde_json::from_value(object).unwrap()
}

pub(crate) fn config_map(name: &str, data: Value) -> ConfigMap {
    typed(json!({"metadata": {"name": name}, "data": data}))
}

pub(crate) fn labelled<K: Object>(mut object: K, key: &str, value: &str) -> K {
    object.labels_mut().insert(key.into(), value.into());
    object
}

pub(crate) fn names_of<K: Object>(objects: &[Arc<K>]) -> Vec<String> {
    objects.iter().map(|object| object.name_any()).collect()
}

pub(crate) fn condition<'a>(object: &'a Value, type_: &str) -> &'a Value {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions.find(|condition| condition["type"] == type_).unwrap_or(&Value::Null)
}

#[track_caller]
pub(crate) fn assert_says(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    assert!(parts.iter().all(|part| text.contains(part)), "expected all of {parts:?} in: {text}");
}

/// Holds passes at a point until the test lets them on.
#[derive(Clone)]
pub(crate) struct Gate(Arc<tokio::sync::watch::Sender<(usize, bool)>>);

impl Gate {
    pub(crate) fn closed() -> Self {
        Self(Arc::new(tokio::sync::watch::Sender::new((0, false))))
    }

    pub(crate) async fn pass(&self) {
        self.0.send_modify(|(arrived, _)| *arrived += 1);
        let _ = self.0.subscribe().wait_for(|(_, is_open)| *is_open).await;
    }

    pub(crate) fn arrivals(&self) -> usize {
        self.0.borrow().0
    }

    pub(crate) async fn reached(&self, times: usize) {
        let mut state = self.0.subscribe();
        let is_reached = tokio::time::timeout(PATIENCE, state.wait_for(|(arrived, _)| *arrived >= times)).await.is_ok();
        assert!(is_reached, "the gate was not reached {times} times\n{}", logs());
    }

    pub(crate) fn open(&self) {
        self.0.send_modify(|(_, is_open)| *is_open = true);
    }
}
