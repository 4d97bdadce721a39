//! Declaring a controller. Handlers are boxed here, so that nothing after this is generic.

use std::{any::Any, marker::PhantomData, sync::Arc, time::Duration};

use futures::{Stream, StreamExt, future::BoxFuture, stream::BoxStream};
use tokio::sync::mpsc;

use super::{Action, Cleanup, Context, Lookup, Predicate, Watch, context::Pass, predicate::Test, watch::Route};
use crate::{Error, Failure, Kind, Object, ObjectKey, client::Use, helpers::names::is_label_key, support::Backoff};

/// The operator's shared state. Its type is checked where controllers are added.
pub(crate) type State = Arc<dyn Any + Send + Sync>;
/// Fails before running anything if the object does not decode.
pub(super) type Handler<T> =
    Box<dyn Fn(Arc<Pass>) -> Result<BoxFuture<'static, Result<T, Failure>>, Error> + Send + Sync>;
pub(super) type Source = Box<dyn FnOnce(State) -> Option<BoxStream<'static, ObjectKey>> + Send>;

/// A reconciler of `K`, with everything it watches, reads and writes. `S` is the operator's state.
///
/// ```
/// use std::sync::Arc;
///
/// use k8s_openapi::api::core::v1::{ConfigMap, Secret};
/// use kubewright::{Action, Context, Controller, Failure, Predicate};
///
/// async fn reconcile(settings: Arc<ConfigMap>, cx: Context<ConfigMap>) -> Result<Action, Failure> {
///     let name = settings.metadata.name.clone().unwrap_or_default();
///     cx.apply(Secret { metadata: kubewright::named(name), ..Default::default() }).await?;
///     Ok(Action::done())
/// }
///
/// let controller = Controller::new("settings", reconcile).when(Predicate::labels("sealed=true")).owns::<Secret>();
/// ```
#[must_use]
pub struct Controller<K, S = ()> {
    plan: Plan,
    given_kind: Option<Kind>,
    marker: PhantomData<fn() -> (K, S)>,
}

pub(crate) struct Plan {
    pub(crate) name: String,
    pub(crate) uses: Vec<(Kind, Use)>,
    pub(crate) field_manager: Option<String>,
    pub(crate) former_managers: Vec<String>,
    pub(super) behaviour: Behaviour,
    pub(super) filter: Option<Test>,
    pub(super) routes: Vec<(Kind, Route)>,
    pub(super) sources: Vec<Source>,
    problem: Option<Error>,
}

pub(super) struct Behaviour {
    pub(super) reconcile: Handler<Action>,
    pub(super) finalizer: Option<(String, Handler<Cleanup>)>,
    pub(super) workers: usize,
    pub(super) timeout: Duration,
    pub(super) backoff: Backoff,
    pub(super) resync: Duration,
}

impl Plan {
    pub(crate) fn has_finalizer(&self) -> bool {
        self.behaviour.finalizer.is_some()
    }

    fn declare(&mut self, kind: Result<Kind, Error>, how: Use) -> Option<Kind> {
        let kind = kind.map_err(|error| self.problem = Some(error)).ok()?;
        self.uses.push((kind.clone(), how));
        Some(kind)
    }

    fn require(&mut self, holds: bool, problem: &str) {
        if !holds {
            self.problem = Some(Error::invalid(format!("controller `{}`", self.name), problem));
        }
    }
}

impl<K: Object, S: Send + Sync + 'static> Controller<K, S> {
    /// A controller that calls `reconcile` for each object of kind `K` that is not being deleted.
    pub fn new<F, Fut>(name: &str, reconcile: F) -> Self
    where
        F: FnOnce(Arc<K>, Context<K, S>) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<Action, Failure>> + Send + 'static,
    {
        let behaviour = Behaviour {
            reconcile: boxed(reconcile),
            finalizer: None,
            workers: 8,
            timeout: Duration::from_secs(10 * 60),
            backoff: Backoff::new(Duration::from_millis(5), Duration::from_secs(5 * 60)),
            resync: Duration::from_secs(10 * 60 * 60),
        };
        let plan = Plan {
            name: name.into(),
            uses: Vec::new(),
            field_manager: None,
            former_managers: Vec::new(),
            behaviour,
            filter: None,
            routes: Vec::new(),
            sources: Vec::new(),
            problem: None,
        };
        Self { plan, given_kind: None, marker: PhantomData }
    }

    /// Names the reconciled kind, when `K` is dynamic.
    pub fn of_kind(mut self, kind: Kind) -> Self {
        self.given_kind = Some(kind);
        self
    }

    /// Ignores the changes to `K` that `predicate` rejects. The start of deletion always counts, and
    /// other kinds' events are not affected. Calling this again adds a further condition.
    pub fn when(mut self, predicate: Predicate<K>) -> Self {
        self.plan.problem = self.plan.problem.or(predicate.problem());
        self.plan.filter = Some(predicate.after(self.plan.filter.take()));
        self
    }

    /// Caches and may write `C`. A change to a child reconciles its controlling owner.
    pub fn owns<C: Object>(self) -> Self {
        self.watch(Watch::<C>::owned())
    }

    /// Caches `W`. A change reconciles the keys that `map` gives, for its old and its new state.
    pub fn watches<W: Object>(self, map: impl Fn(&W, Lookup<'_>) -> Vec<ObjectKey> + Send + Sync + 'static) -> Self {
        self.watch(Watch::mapped(map))
    }

    /// The general form of [`owns`](Self::owns) and [`watches`](Self::watches), for predicates and dynamic kinds.
    pub fn watch<W: Object>(mut self, watch: Watch<W>) -> Self {
        let (kind, how, route) = watch.into_parts();
        if let Some(kind) = self.plan.declare(kind, how) {
            self.plan.routes.push((kind, route));
        }
        self
    }

    /// May read `R` from the server. Nothing is watched or cached.
    pub fn reads<R: Object>(mut self) -> Self {
        self.plan.declare(Kind::of::<R>(None), Use::Reads);
        self
    }

    /// May write `W`, and read single objects of it. Nothing is watched or cached.
    pub fn writes<W: Object>(mut self) -> Self {
        self.plan.declare(Kind::of::<W>(None), Use::Writes);
        self
    }

    /// [`reads`](Self::reads), for a dynamic kind.
    pub fn reads_kind(mut self, kind: Kind) -> Self {
        self.plan.declare(Ok(kind), Use::Reads);
        self
    }

    /// [`writes`](Self::writes), for a dynamic kind.
    pub fn writes_kind(mut self, kind: Kind) -> Self {
        self.plan.declare(Ok(kind), Use::Writes);
        self
    }

    /// Stores the finalizer `name` on each object before its first pass, and calls `cleanup` in place
    /// of the reconciler once the object is being deleted.
    pub fn finalizer<F, Fut>(mut self, name: &str, cleanup: F) -> Self
    where
        F: FnOnce(Arc<K>, Context<K, S>) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<Cleanup, Failure>> + Send + 'static,
    {
        let problem = format!("finalizer {name:?} is not a qualified name such as `example.com/cleanup`");
        self.plan.require(name.contains('/') && is_label_key(name), &problem);
        self.plan.require(!self.plan.has_finalizer(), "it has two finalizers; join them, or add a second controller");
        self.plan.behaviour.finalizer = Some((name.into(), boxed(cleanup)));
        self
    }

    /// Reconciles each key that a stream yields. `make` is called when the operator starts.
    pub fn stream<T>(mut self, make: impl FnOnce(Arc<S>) -> T + Send + 'static) -> Self
    where
        T: Stream<Item: Into<ObjectKey>> + Send + 'static,
    {
        self.plan.sources.push(Box::new(|state| Some(make(state.downcast().ok()?).map(Into::into).boxed())));
        self
    }

    /// Reconciles each key that is sent to a channel.
    pub fn channel(self, mut receiver: mpsc::Receiver<ObjectKey>) -> Self {
        self.stream(|_| futures::stream::poll_fn(move |cx| receiver.poll_recv(cx)))
    }

    /// How many objects are reconciled at once. The default is 8; one object never has two passes at once.
    pub fn workers(mut self, count: usize) -> Self {
        self.plan.require(count > 0, "it needs at least one worker");
        self.plan.behaviour.workers = count;
        self
    }

    /// How long a pass may take before it is cancelled and backed off. The default is ten minutes.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.plan.behaviour.timeout = timeout;
        self
    }

    /// The first delay after a failure, and the longest. The defaults are 5 ms and five minutes.
    pub fn backoff(mut self, first: Duration, cap: Duration) -> Self {
        self.plan.require(!first.is_zero() && first <= cap, "its backoff must start above zero, and not above its cap");
        self.plan.behaviour.backoff = Backoff::new(first, cap);
        self
    }

    /// How often every object is reconciled without a change. The default is ten hours.
    pub fn resync(mut self, period: Duration) -> Self {
        self.plan.require(!period.is_zero(), "its resync period must be above zero");
        self.plan.behaviour.resync = period;
        self
    }

    /// The name under which its writes are recorded. The default is `<operator>/<controller>`.
    pub fn field_manager(mut self, name: &str) -> Self {
        self.plan.field_manager = Some(name.into());
        self
    }

    /// Names a field manager that wrote the children before, such as a Go operator's `manager`. The
    /// first apply to a child takes over its fields, so that those no longer wanted are removed.
    pub fn takes_over_from(mut self, field_manager: &str) -> Self {
        self.plan.former_managers.push(field_manager.into());
        self
    }

    pub(crate) fn into_plan(mut self) -> Result<(Kind, Plan), Error> {
        let kind = Kind::of::<K>(self.given_kind.as_ref())?;
        self.plan.declare(Ok(kind.clone()), Use::Reconciles);
        self.plan.problem.take().map_or(Ok((kind, self.plan)), Err)
    }
}

fn boxed<K, S, T, F, Fut>(handler: F) -> Handler<T>
where
    K: Object,
    S: Send + Sync + 'static,
    F: FnOnce(Arc<K>, Context<K, S>) -> Fut + Clone + Send + Sync + 'static,
    Fut: Future<Output = Result<T, Failure>> + Send + 'static,
{
    Box::new(move |pass| {
        let (handler, cx) = (handler.clone(), Context::new(pass)?);
        Ok(Box::pin(async move { handler(cx.object(), cx).await }))
    })
}
