//! The observer on kube-runtime, tuned as its optimization guide advises.

use std::{any::Any, convert::Infallible, future::ready, sync::Arc};

use anyhow::{Context, Result};
use bench_observers::{Key, Kind, Options, PodReads, Subject, Tally, WORKERS, Widget, connect, glance, serve};
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::{Pod, Secret};
use kube::{Api, Client, ResourceExt};
use kube_runtime::{
    Controller, WatchStreamExt,
    controller::{Action, Config},
    reflector::{self, ObjectRef, Store},
    watcher,
};
use tokio::sync::Notify;

#[cfg(feature = "mimalloc")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> Result<()> {
    bench_observers::run(async |options| match options.kind {
        Kind::Pods => observe::<Pod>(options).await,
        Kind::Widgets => observe::<Widget>(options).await,
        Kind::Secrets => observe::<Secret>(options).await,
    })
}

async fn observe<K: Subject>(options: Options) -> Result<()> {
    let tally = Tally::leak(&options);
    let client = Client::try_from(connect(&options.kubeconfig).await?)?;
    let api = match &options.namespace {
        Some(namespace) => Api::<K>::namespaced(client, namespace),
        None => Api::all(client),
    };
    let watch = watcher::Config::default();
    let watch = if options.streaming { watch.streaming_lists() } else { watch };

    let (store, writer) = reflector::store();
    let synced = Arc::new(Notify::new());
    let announce = synced.clone();
    let objects = watcher(api, watch)
        .default_backoff()
        .modify(|object| object.meta_mut().managed_fields = None)
        .reflect(writer)
        .inspect_ok(move |event| {
            if matches!(event, watcher::Event::InitDone) {
                announce.notify_one();
            }
        })
        .applied_objects();
    let reconcile = move |object: Arc<K>, _| async move {
        tally.reconcile(&*object).await;
        Ok::<_, Infallible>(Action::await_change())
    };
    let controller = Controller::for_stream(objects, store.clone())
        .with_config(Config::default().concurrency(WORKERS))
        .run(reconcile, |_, never, _| match *never {}, Arc::new(()));
    tokio::spawn(controller.for_each(|result| {
        if let Err(error) = result {
            eprintln!("{error:?}");
        }
        ready(())
    }));

    synced.notified().await;
    serve(tally, (&store as &dyn Any).downcast_ref().cloned().map(CachedPods)).await
}

struct CachedPods(Store<Pod>);

impl PodReads for CachedPods {
    type Prepared = ObjectRef<Pod>;

    fn prepare((namespace, name): Key) -> Self::Prepared {
        ObjectRef::new(&name).within(&namespace)
    }

    async fn get(&self, pod: &Self::Prepared) -> Result<u64> {
        Ok(glance(&*self.0.get(pod).context("the Pod is not cached")?))
    }

    /// The store has no indexes.
    async fn children(&self, owner: &Self::Prepared) -> Result<u64> {
        let pods = self.0.state_filter(|pod| pod.owner_references().iter().any(|other| other.uid == owner.name));
        Ok(pods.iter().map(|pod| glance(pod)).sum())
    }

    async fn scan(&self) -> Result<u64> {
        Ok(self.0.state().iter().map(|pod| glance(pod)).sum())
    }
}
