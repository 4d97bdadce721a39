use std::{marker::PhantomData, sync::Arc, time::Duration};

use futures::future::BoxFuture;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;

use super::Running;
use crate::{
    Cache, Client, Controller, Crd, Error, Failure, Kind, Object,
    cache::{Settings, watch::DEFAULT_SILENCE},
    controller::{Plan, State},
    manifests::DeclaredCrd,
};

type MakeState = Box<dyn FnOnce(Client) -> BoxFuture<'static, Result<State, Failure>> + Send>;

/// An operator: its CRDs, caches and controllers. Building one does no I/O, so the same value serves
/// to run, to print manifests and to test. `S` is the state that its controllers share.
///
/// ```no_run
/// # use std::{process::ExitCode, sync::Arc};
/// # use k8s_openapi::api::core::v1::ConfigMap;
/// use kubewright::{Action, Context, Controller, Failure, Operator};
///
/// async fn reconcile(settings: Arc<ConfigMap>, _: Context<ConfigMap>) -> Result<Action, Failure> {
///     tracing::info!(keys = settings.data.iter().flatten().count(), "seen");
///     Ok(Action::done())
/// }
///
/// fn main() -> ExitCode {
///     Operator::new("settings-operator").controller(Controller::new("settings", reconcile)).main()
/// }
/// ```
#[must_use]
pub struct Operator<S = ()> {
    pub(super) parts: Parts,
    marker: PhantomData<fn() -> S>,
}

/// [`Operator`] without its type.
pub(super) struct Parts {
    pub(super) name: String,
    pub(super) make_state: MakeState,
    pub(super) crds: Vec<DeclaredCrd>,
    pub(super) caches: Vec<(Kind, Settings)>,
    pub(super) controllers: Vec<(Kind, Plan)>,
    pub(super) namespaces: Vec<String>,
    pub(super) shutdown_grace: Duration,
    pub(super) watch_silence: Duration,
    /// Mistakes in the declaration, reported when it is used.
    problems: Vec<String>,
}

impl Operator {
    /// An operator without shared state.
    pub fn new(name: &str) -> Self {
        Self::with_state(name, |_| async { Ok(()) })
    }
}

impl<S: Send + Sync + 'static> Operator<S> {
    /// An operator whose handlers share what `make` returns. It is called when the operator starts,
    /// and never to print manifests.
    pub fn with_state<F, Fut>(name: &str, make: F) -> Self
    where
        F: FnOnce(Client) -> Fut + Send + 'static,
        Fut: Future<Output = Result<S, Failure>> + Send + 'static,
    {
        let parts = Parts {
            name: name.into(),
            make_state: Box::new(|client| Box::pin(async { Ok(Arc::new(make(client).await?) as State) })),
            crds: Vec::new(),
            caches: Vec::new(),
            controllers: Vec::new(),
            namespaces: Vec::new(),
            shutdown_grace: Duration::from_secs(30),
            watch_silence: DEFAULT_SILENCE,
            problems: Vec::new(),
        };
        Self { parts, marker: PhantomData }
    }

    /// Declares a custom resource. The first controller of its kind then keeps its
    /// `status.observedGeneration`, and shows failures as a `Ready=False` condition.
    pub fn crd<K: Object + CustomResourceExt>(mut self, crd: Crd<K>) -> Self {
        self.parts.add_crd(crd.declare());
        self
    }

    /// Caches a kind with these settings, in place of the defaults.
    pub fn cache<K: Object>(mut self, cache: Cache<K>) -> Self {
        self.parts.add_cache(Kind::of::<K>(cache.kind.as_ref()), cache.settings);
        self
    }

    /// Adds a controller.
    pub fn controller<K: Object>(mut self, controller: Controller<K, S>) -> Self {
        self.parts.add_controller(controller.into_plan());
        self
    }

    /// Watches only these namespaces, for kinds whose [`Cache`] names none. The default is all.
    pub fn namespaces(mut self, namespaces: impl IntoIterator<Item: Into<String>>) -> Self {
        self.parts.namespaces = namespaces.into_iter().map(Into::into).collect();
        self
    }

    /// How long running passes get to finish at shutdown. The default is 30 seconds.
    pub fn shutdown_grace(mut self, grace: Duration) -> Self {
        self.parts.shutdown_grace = grace;
        self
    }

    /// How long a watch may be silent before it is reconnected. The default is 90 seconds; the API
    /// server sends a bookmark about every 60.
    pub fn watch_silence(mut self, silence: Duration) -> Self {
        self.parts.watch_silence = silence;
        self
    }

    /// The declared CRDs, sorted by name.
    pub fn crds(&self) -> Result<Vec<CustomResourceDefinition>, Error> {
        self.parts.definitions()
    }

    /// Starts the watches and controllers on the present tokio runtime. They run until the result is
    /// shut down or dropped.
    pub async fn start(self, config: kube::Config) -> Result<Running, Error> {
        self.parts.start(Client::from_config(config, "")?.kube()).await
    }

    /// [`start`](Self::start), over your own transport. See [`Client::new`].
    pub async fn start_with(self, client: kube::Client) -> Result<Running, Error> {
        self.parts.start(client).await
    }
}

impl Parts {
    fn accept<T>(&mut self, declaration: Result<T, Error>) -> Option<T> {
        declaration.map_err(|error| self.problems.push(error.to_string())).ok()
    }

    fn add_crd(&mut self, crd: Result<DeclaredCrd, Error>) {
        let Some(crd) = self.accept(crd) else { return };
        if self.crds.iter().any(|other| other.kind.same_objects(&crd.kind)) {
            self.problems.push(format!("CRD {} is declared twice; keep one", crd.kind.crd_name()));
        }
        self.crds.push(crd);
    }

    fn add_cache(&mut self, kind: Result<Kind, Error>, settings: Settings) {
        let Some(kind) = self.accept(kind) else { return };
        if self.caches.iter().any(|(other, _)| other.same_version(&kind)) {
            self.problems.push(format!("{kind} has two `Cache` declarations; join them"));
        }
        if !kind.is_namespaced() && settings.namespaces.is_some() {
            self.problems.push(format!("{kind} is cluster-scoped; remove `namespaces` from its `Cache`"));
        }
        self.problems.extend(settings.filter.problem.iter().map(|problem| format!("the `Cache` of {kind}: {problem}")));
        self.caches.push((kind, settings));
    }

    fn add_controller(&mut self, controller: Result<(Kind, Plan), Error>) {
        let Some((kind, mut plan)) = self.accept(controller) else { return };
        if self.controllers.iter().any(|(_, other)| other.name == plan.name) {
            self.problems.push(format!("two controllers are named `{}`; rename one", plan.name));
        }
        let manager = plan.field_manager.get_or_insert_with(|| format!("{}/{}", self.name, plan.name));
        if manager.is_empty() || manager.len() > 128 || manager.contains(char::is_control) {
            self.problems
                .push(format!("field manager {manager:?} is not 1 to 128 printable bytes; set `field_manager`"));
        }
        self.controllers.push((kind, plan));
    }

    pub(super) fn check(&self) -> Result<(), Error> {
        let named = self.caches.iter().flat_map(|(_, settings)| settings.namespaces.iter().flatten());
        let misnamed = named.chain(&self.namespaces).filter(|name| !crate::names::is_namespace(name));
        let misnamed = misnamed.map(|name| format!("{name:?} is not the name of a namespace"));
        let problems: Vec<_> = self.problems.iter().cloned().chain(misnamed).collect();
        if problems.is_empty() {
            Ok(())
        } else {
            Err(Error::invalid(format!("operator `{}`", self.name), problems.join("; ")))
        }
    }

    pub(super) fn definitions(&self) -> Result<Vec<CustomResourceDefinition>, Error> {
        self.check()?;
        let mut crds = self.crds.iter().map(DeclaredCrd::definition).collect::<Result<Vec<_>, _>>()?;
        crds.sort_by(|a, b| a.metadata.name.cmp(&b.metadata.name));
        Ok(crds)
    }
}
