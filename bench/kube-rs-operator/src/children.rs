//! The objects that a `DatabaseSet` should have, as bodies for server-side apply.

use kube::{Resource, ResourceExt};
use serde_json::{Value, json};

use crate::api::DatabaseSet;

pub(crate) const INSTANCE_LABEL: &str = "demo.example.com/databaseset";

pub(crate) fn service(db: &DatabaseSet) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": metadata(db),
        "spec": {"clusterIP": "None", "selector": labels(db), "ports": [{"name": "database", "port": db.spec.port}]},
    })
}

pub(crate) fn stateful_set(db: &DatabaseSet) -> Value {
    let claims = db.spec.volume_claim_templates.iter().flatten().map(ResourceExt::name_any);
    let mounts: Vec<_> = claims.map(|name| json!({"name": name, "mountPath": format!("/data/{name}")})).collect();
    let container = json!({
        "name": "database",
        "image": db.spec.image,
        "ports": [{"containerPort": db.spec.port}],
        "resources": db.spec.resources,
        "volumeMounts": mounts,
    });
    json!({
        "apiVersion": "apps/v1",
        "kind": "StatefulSet",
        "metadata": metadata(db),
        "spec": {
            "replicas": db.spec.replicas,
            "serviceName": db.name_any(),
            "selector": {"matchLabels": labels(db)},
            "template": {"metadata": {"labels": labels(db)}, "spec": {"containers": [container]}},
            "volumeClaimTemplates": db.spec.volume_claim_templates,
        },
    })
}

fn labels(db: &DatabaseSet) -> Value {
    json!({INSTANCE_LABEL: db.name_any()})
}

fn metadata(db: &DatabaseSet) -> Value {
    json!({"name": db.name_any(), "labels": labels(db), "ownerReferences": [db.controller_owner_ref(&())]})
}
