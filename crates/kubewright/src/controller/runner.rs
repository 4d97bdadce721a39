//! A running controller: its workers, its timers, and its sources of keys.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use futures::{StreamExt, stream::BoxStream};
use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    task::JoinSet,
    time::{Instant, sleep, timeout_at},
};
use tracing::Instrument;

use super::{
    Plan, State, StatusRules,
    builder::{Behaviour, Source},
    crd_wait::CrdWaits,
    predicate::Test,
    queue::{Cause, Ending, HOT_LOOP, QUIET_CONFLICTS, Queue, Trigger},
};
use crate::{
    Client, Kind, ObjectKey,
    cache::{Store, watch::Subscriber},
    client::Journal,
};

pub(crate) struct Runner {
    pub(super) name: String,
    pub(super) behaviour: Behaviour,
    pub(super) filter: Option<Test>,
    pub(super) client: Client,
    pub(super) store: Arc<Store>,
    pub(super) strays: Option<Arc<Store>>,
    pub(super) rules: Arc<StatusRules>,
    pub(super) crd_waits: CrdWaits,
    needed: Vec<Arc<Store>>,
    sources: Mutex<Vec<Source>>,
    queue: Mutex<Queue>,
    work_arrived: Notify,
    timers_changed: Notify,
    is_started: AtomicBool,
    closed: AtomicBool,
}

/// What the manager gives a controller.
pub(crate) struct Wiring {
    pub(crate) client: Client,
    pub(crate) store: Arc<Store>,
    /// The objects outside `store` that are being deleted.
    pub(crate) strays: Option<Arc<Store>>,
    /// The caches that must be filled before the first pass.
    pub(crate) needed: Vec<Arc<Store>>,
    pub(crate) rules: StatusRules,
}

impl Runner {
    /// The controller, and what it wants to hear of each kind.
    pub(crate) fn new(plan: Plan, wiring: Wiring) -> (Arc<Self>, Vec<(Kind, Subscriber)>) {
        let runner = Arc::new(Self {
            name: plan.name,
            queue: Mutex::new(Queue::new(plan.behaviour.backoff)),
            behaviour: plan.behaviour,
            filter: plan.filter,
            client: wiring.client,
            store: wiring.store,
            strays: wiring.strays,
            rules: Arc::new(wiring.rules),
            crd_waits: CrdWaits::default(),
            needed: wiring.needed,
            sources: Mutex::new(plan.sources),
            work_arrived: Notify::new(),
            timers_changed: Notify::new(),
            is_started: AtomicBool::new(false),
            closed: AtomicBool::new(false),
        });
        let routes = plan.routes.into_iter().map(|(kind, route)| (kind, runner.route_subscriber(route)));
        let subscribers = routes.chain([(runner.store.kind().clone(), runner.primary_subscriber())]).collect();
        (runner, subscribers)
    }

    /// Adds the workers, which end after [`close`](Self::close), and the tasks that serve them, which never do.
    pub(crate) fn spawn(self: &Arc<Self>, state: &State, workers: &mut JoinSet<()>, background: &mut JoinSet<()>) {
        for _ in 0..self.behaviour.workers {
            workers.spawn(self.clone().work(state.clone()));
        }
        let sources = std::mem::take(&mut *self.sources.lock());
        for keys in sources.into_iter().filter_map(|make| make(state.clone())) {
            background.spawn(self.clone().forward(keys));
        }
        background.spawn(self.clone().keep_time());
        background.spawn(self.clone().keep_resyncing());
    }

    /// Starts no further pass.
    pub(crate) fn close(&self) {
        self.closed.store(true, Ordering::Relaxed);
        self.work_arrived.notify_one();
    }

    pub(super) fn enqueue(&self, key: &ObjectKey, trigger: Trigger) {
        self.with_queue(|queue| queue.push(key, trigger, Instant::now()));
    }

    /// Changes the queue, and wakes whoever that gives something to do.
    fn with_queue<T>(&self, change: impl FnOnce(&mut Queue) -> T) -> T {
        let mut queue = self.queue.lock();
        let due = queue.next_due();
        let result = change(&mut queue);
        let (has_ready, is_sooner) =
            (queue.has_ready(), queue.next_due().is_some_and(|next| due.is_none_or(|due| next < due)));
        drop(queue);
        if has_ready && self.is_started.load(Ordering::Relaxed) {
            self.work_arrived.notify_one();
        }
        if is_sooner {
            self.timers_changed.notify_one();
        }
        result
    }

    async fn work(self: Arc<Self>, state: State) {
        while !self.closed.load(Ordering::Relaxed) {
            let next = self.is_started.load(Ordering::Relaxed).then(|| self.with_queue(Queue::pop)).flatten();
            let Some((key, streaks)) = next else {
                self.work_arrived.notified().await;
                continue;
            };

            // At the error level, so that every line keeps these fields whatever the log level.
            let span = tracing::error_span!("reconcile", controller = self.name, object = %key);
            let journal = Arc::new(Journal::new(streaks.self_caused + 1 >= HOT_LOOP));
            let ending = self.pass(&key, &journal, &state).instrument(span.clone()).await;

            let (streaks, is_busy) = self.with_queue(|queue| {
                (queue.finish(&key, ending, &journal.take_stamps(), Instant::now()), queue.has_ready())
            });
            if ending == Ending::Conflicted && streaks.conflicts > QUIET_CONFLICTS {
                tracing::warn!(parent: &span, "{} passes in a row met a conflict; backing off", streaks.conflicts);
            }
            if streaks.self_caused >= HOT_LOOP {
                let (count, fields) = (streaks.self_caused, journal.fields());
                tracing::warn!(parent: &span, "slowing down: {count} passes in a row caused themselves by changing {fields}");
            }
            // A pass that never waits must still let the watches run.
            if is_busy {
                tokio::task::yield_now().await;
            }
        }
        self.work_arrived.notify_one();
    }

    async fn keep_time(self: Arc<Self>) {
        loop {
            let due = self.with_queue(|queue| {
                queue.advance(Instant::now());
                queue.next_due()
            });
            match due {
                Some(due) => drop(timeout_at(due, self.timers_changed.notified()).await),
                None => self.timers_changed.notified().await,
            }
        }
    }

    /// Lets the workers start once the caches are filled, and resyncs from then on.
    async fn keep_resyncing(self: Arc<Self>) {
        for store in &self.needed {
            store.synced().await;
        }
        tracing::info!(controller = self.name, workers = self.behaviour.workers, "controller started");
        self.is_started.store(true, Ordering::Relaxed);
        self.work_arrived.notify_one();
        loop {
            let tenth: Duration = self.behaviour.resync / 10;
            sleep((tenth * 9).saturating_add(tenth.mul_f64(2.0 * fastrand::f64()))).await;
            self.resync();
        }
    }

    async fn forward(self: Arc<Self>, mut keys: BoxStream<'static, ObjectKey>) {
        while let Some(key) = keys.next().await {
            match self.client.complete(self.store.kind(), key) {
                Ok(key) => self.enqueue(&key, Cause::Change.into()),
                Err(error) => tracing::error!(controller = self.name, "{error}"),
            }
            tokio::task::coop::consume_budget().await;
        }
    }
}
