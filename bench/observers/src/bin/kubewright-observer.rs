//! The observer on Kubewright, with its default settings.

use anyhow::Result;
use bench_observers::{Key, Kind, Options, PodReads, Subject, Tally, Widget, connect, glance, serve};
use k8s_openapi::api::{
    apps::v1::ReplicaSet,
    core::v1::{Pod, Secret},
};
use kube::{Resource, core::ObjectMeta};
use kubewright::{Action, Cache, Client, Controller, ObjectKey, Operator};
use serde::{Deserialize, Serialize};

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
    let controller = Controller::<K>::new("observer", move |object, _| async move {
        tally.reconcile(&*object).await;
        Ok(Action::done())
    });
    let mut operator = Operator::new("observer").namespaces(options.namespace).controller(controller);
    if options.keep_decoded {
        operator = operator.cache(Cache::<K>::new().keep_decoded());
    }
    let running = operator.start(connect(&options.kubeconfig).await?).await?;
    running.synced().await;
    serve(tally, (options.kind == Kind::Pods).then(|| CachedPods(running.client().clone()))).await
}

struct CachedPods(Client);

impl PodReads for CachedPods {
    type Prepared = (ObjectKey, Box<ReplicaSet>);

    fn prepare((namespace, name): Key) -> Self::Prepared {
        let key = ObjectKey::new(&namespace, &name);
        let metadata = ObjectMeta { uid: Some(name), ..Default::default() };
        (key, Box::new(ReplicaSet { metadata, ..Default::default() }))
    }

    async fn get(&self, (key, _): &Self::Prepared) -> Result<u64> {
        Ok(glance(&*self.0.get(key).await?))
    }

    async fn children(&self, (key, owner): &Self::Prepared) -> Result<u64> {
        let pods = self.0.list::<Pod>().in_namespace(key.namespace().unwrap_or_default()).owned_by(&**owner).await?;
        Ok(pods.iter().map(|pod| glance(pod)).sum())
    }

    async fn scan(&self) -> Result<u64> {
        Ok(self.0.list::<Pod>().await?.iter().map(|pod| glance(pod)).sum())
    }

    async fn scan_view(&self) -> Result<u64> {
        Ok(self.0.list::<PodView>().await?.iter().map(|pod| pod.glance()).sum())
    }
}

/// The part of a Pod that a scan reads.
#[derive(Clone, Deserialize, Resource, Serialize)]
#[resource(inherit = Pod)]
struct PodView {
    metadata: ObjectMeta,
    spec: SpecView,
    status: StatusView,
}

#[derive(Clone, Deserialize, Serialize)]
struct SpecView {
    containers: Vec<ContainerView>,
}

#[derive(Clone, Deserialize, Serialize)]
struct ContainerView {
    image: String,
}

#[derive(Clone, Deserialize, Serialize)]
struct StatusView {
    #[serde(rename = "podIP")]
    pod_ip: String,
}

impl PodView {
    fn glance(&self) -> u64 {
        (self.spec.containers.first().map_or(0, |container| container.image.len()) + self.status.pod_ip.len()) as u64
    }
}
