//! Runs a database as a StatefulSet behind a headless Service, for each `DatabaseSet`.

mod api;
mod children;

use std::{process::ExitCode, sync::Arc};

use k8s_openapi::api::{apps::v1::StatefulSet, core::v1::Service};
use kubewright::{Action, Cleanup, Context, Controller, Crd, Failure, Operator};

use crate::api::DatabaseSet;

fn main() -> ExitCode {
    operator().main()
}

fn operator() -> Operator {
    Operator::new("databaseset-operator").crd(Crd::<DatabaseSet>::new()).controller(
        Controller::new("databaseset", reconcile)
            .owns::<StatefulSet>()
            .owns::<Service>()
            .finalizer("demo.example.com/cleanup", cleanup),
    )
}

async fn reconcile(db: Arc<DatabaseSet>, cx: Context<DatabaseSet>) -> Result<Action, Failure> {
    cx.apply(children::service(&db)).await?;
    let set = cx.apply(children::stateful_set(&db)).await?;

    let observed = set.status.clone().unwrap_or_default();
    let (ready, wanted) = (observed.ready_replicas.unwrap_or(0), db.spec.replicas);
    cx.status(|status| {
        status.endpoint = Some(children::endpoint(&db));
        status.selector = Some(children::selector(&db));
        status.replicas = Some(observed.replicas);
        status.ready_replicas = Some(ready);
    });
    let reason = if ready >= wanted { "ReplicasReady" } else { "WaitingForReplicas" };
    cx.condition("Ready", ready >= wanted, reason, format!("{ready} of {wanted} replicas are ready"));
    Ok(Action::done())
}

/// The place to release what lives outside the cluster. Garbage collection removes the children.
async fn cleanup(db: Arc<DatabaseSet>, _: Context<DatabaseSet>) -> Result<Cleanup, Failure> {
    tracing::info!(endpoint = children::endpoint(&db), "database retired");
    Ok(Cleanup::done())
}
