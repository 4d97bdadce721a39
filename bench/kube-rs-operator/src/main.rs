//! The example's operator as the kube-rs guide teaches it: the finalizer helper and server-side apply, with the
//! optimization chapter's metadata watches, pruned managedFields and predicates.

mod api;
mod children;

use std::{error::Error, future::ready, sync::Arc, time::Duration};

use futures::{Stream, StreamExt};
use k8s_openapi::{
    api::{
        apps::v1::{StatefulSet, StatefulSetStatus},
        core::v1::Service,
    },
    apimachinery::pkg::apis::meta::v1::{Condition, Time},
    jiff::Timestamp,
};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{PartialObjectMeta, Patch, PatchParams},
    config::Kubeconfig,
};
use kube_runtime::{
    Controller, Predicate, WatchStreamExt,
    controller::{Action, Config},
    finalizer::{self, Event, finalizer},
    predicates, reflector, watcher,
};
use serde_json::json;

use crate::api::{DatabaseSet, DatabaseSetStatus};

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();
    let path = std::env::args_os().nth(1).ok_or("usage: kube-rs-operator KUBECONFIG")?;
    let config = kube::Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &Default::default()).await?;
    let client = Client::try_from(config)?;

    let (store, writer) = reflector::store();
    let sets = watcher(Api::<DatabaseSet>::all(client.clone()), watcher::Config::default())
        .default_backoff()
        .modify(|db| db.metadata.managed_fields = None)
        .reflect(writer)
        .applied_objects()
        .predicate_filter(predicates::generation.combine(predicates::finalizers), Default::default());
    Controller::for_stream(sets, store)
        .owns_stream(metadata_of::<StatefulSet>(&client))
        .owns_stream(metadata_of::<Service>(&client))
        .with_config(Config::default().concurrency(8))
        .shutdown_on_signal()
        .run(reconcile, retry, Arc::new(client))
        .for_each(|_| ready(()))
        .await;
    Ok(())
}

fn metadata_of<K>(client: &Client) -> impl Stream<Item = watcher::Result<PartialObjectMeta<K>>> + use<K>
where
    K: Resource<DynamicType = ()> + Clone + std::fmt::Debug + serde::de::DeserializeOwned + Send + 'static,
{
    watcher(Api::all(client.clone()), watcher::Config::default()).default_backoff().touched_objects()
}

async fn reconcile(db: Arc<DatabaseSet>, client: Arc<Client>) -> Result<Action, finalizer::Error<kube::Error>> {
    let sets = Api::namespaced(Client::clone(&client), &db.namespace().unwrap_or_default());
    finalizer(&sets, "demo.example.com/cleanup", db, async |event| {
        match event {
            Event::Apply(db) => apply(&db, &sets, &client).await?,
            Event::Cleanup(db) => tracing::info!(endpoint = endpoint(&db), "database retired"),
        }
        Ok(Action::await_change())
    })
    .await
}

fn retry(db: Arc<DatabaseSet>, error: &finalizer::Error<kube::Error>, _: Arc<Client>) -> Action {
    tracing::warn!(name = db.name_any(), %error, "reconcile failed");
    Action::requeue(Duration::from_millis(100))
}

async fn apply(db: &DatabaseSet, sets: &Api<DatabaseSet>, client: &Client) -> kube::Result<()> {
    let (name, namespace) = (db.name_any(), db.namespace().unwrap_or_default());
    let params = PatchParams::apply("kube-rs-operator").force();
    let services = Api::<Service>::namespaced(client.clone(), &namespace);
    services.patch(&name, &params, &Patch::Apply(children::service(db))).await?;
    let stateful_sets = Api::<StatefulSet>::namespaced(client.clone(), &namespace);
    let set = stateful_sets.patch(&name, &params, &Patch::Apply(children::stateful_set(db))).await?;

    let status = status(db, &set.status.unwrap_or_default());
    if db.status.as_ref() != Some(&status) {
        let body = json!({"apiVersion": DatabaseSet::api_version(&()), "kind": "DatabaseSet", "status": status});
        sets.patch_status(&name, &params, &Patch::Apply(body)).await?;
    }
    Ok(())
}

fn status(db: &DatabaseSet, observed: &StatefulSetStatus) -> DatabaseSetStatus {
    let (ready, wanted) = (observed.ready_replicas.unwrap_or(0), db.spec.replicas);
    let (status, reason) = if ready >= wanted { ("True", "ReplicasReady") } else { ("False", "WaitingForReplicas") };
    let mut earlier = db.status.iter().flat_map(|status| &status.conditions);
    let unchanged = earlier.find(|condition| condition.type_ == "Ready" && condition.status == status);
    DatabaseSetStatus {
        observed_generation: db.metadata.generation,
        replicas: observed.replicas,
        ready_replicas: ready,
        selector: format!("{}={}", children::INSTANCE_LABEL, db.name_any()),
        endpoint: endpoint(db),
        conditions: vec![Condition {
            type_: "Ready".into(),
            status: status.into(),
            reason: reason.into(),
            message: format!("{ready} of {wanted} replicas are ready"),
            observed_generation: db.metadata.generation,
            last_transition_time: unchanged.map_or_else(|| Time(Timestamp::now()), |c| c.last_transition_time.clone()),
        }],
    }
}

fn endpoint(db: &DatabaseSet) -> String {
    format!("{}.{}.svc:{}", db.name_any(), db.namespace().unwrap_or_default(), db.spec.port)
}
