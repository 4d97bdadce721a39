//! What the server says about DatabaseSets: when they are settled, whether they are right, and how many writes it took.

use std::{collections::HashSet, pin::pin, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use futures::{AsyncBufReadExt, TryStreamExt};
use http::Request;
use serde_json::{Value, json};

use crate::cluster::{Cluster, Collection, text_at};

pub(super) const SETS: Collection = Collection { root: "/apis/demo.example.com/v1alpha1", plural: "databasesets" };
pub(super) const SERVICES: Collection = Collection { root: "/api/v1", plural: "services" };
const STATEFUL_SETS: Collection = Collection { root: "/apis/apps/v1", plural: "statefulsets" };
const INSTANCE_LABEL: &str = "demo.example.com/databaseset";

/// Starts to watch. The future that it returns ends when every set has a status, the last thing that a pass writes.
pub(super) async fn watch_until_reported(cluster: &Cluster) -> Result<impl Future<Output = Result<()>>> {
    let path = format!("{}?watch=1&resourceVersion={}", SETS.everywhere(), latest_revision(cluster).await?);
    let events = cluster.client.request_stream(Request::get(path).body(Vec::new())?).await?;
    Ok(async move {
        let (mut lines, mut reported) = (pin!(events.lines()), HashSet::new());
        while reported.len() < cluster.objects() {
            let event: Value = serde_json::from_str(&lines.try_next().await?.context("the driver's watch ended")?)?;
            if event.pointer("/object/status/endpoint").is_some() {
                reported.insert(text_at(&event, "/object/metadata/uid")?.to_owned());
            }
        }
        Ok(())
    })
}

async fn latest_revision(cluster: &Cluster) -> Result<String> {
    let page: Value = serde_json::from_str(&cluster.get(&SETS.everywhere()).await?)?;
    Ok(text_at(&page, "/metadata/resourceVersion")?.into())
}

/// Checks every set's finalizer, status and children.
pub(super) async fn verify(cluster: &Cluster) -> Result<()> {
    let sets = list(cluster, SETS, "").await?;
    let services = list(cluster, SERVICES, INSTANCE_LABEL).await?;
    let stateful_sets = list(cluster, STATEFUL_SETS, INSTANCE_LABEL).await?;
    let counts = [sets.len(), services.len(), stateful_sets.len()];
    ensure!(counts == [cluster.objects(); 3], "the numbers of DatabaseSets, Services and StatefulSets are {counts:?}");
    // Children have their owner's name, so the three lists are in the same order.
    for ((set, service), stateful_set) in sets.iter().zip(&services).zip(&stateful_sets) {
        for (found, wanted) in [set, service, stateful_set].into_iter().zip(wanted(set)?) {
            if !contains(found, &wanted) {
                bail!("expected {wanted}, and found {found}");
            }
        }
    }
    Ok(())
}

/// The set itself, its Service and its StatefulSet.
fn wanted(set: &Value) -> Result<[Value; 3]> {
    let (name, namespace) = (text_at(set, "/metadata/name")?, text_at(set, "/metadata/namespace")?);
    let (spec, generation, labels) = (&set["spec"], &set["metadata"]["generation"], json!({INSTANCE_LABEL: name}));
    let owner = json!({"uid": set["metadata"]["uid"], "controller": true});
    let metadata = json!({"name": name, "labels": labels, "ownerReferences": [owner]});
    let claims = spec["volumeClaimTemplates"].as_array().into_iter().flatten();
    let mounts: Vec<_> = claims.map(|claim| json!({"name": claim["metadata"]["name"]})).collect();
    let container = json!({
        "image": spec["image"],
        "resources": spec["resources"],
        "ports": [{"containerPort": spec["port"]}],
        "volumeMounts": mounts,
    });
    Ok([
        json!({
            "metadata": {"finalizers": ["demo.example.com/cleanup"]},
            "status": {
                "observedGeneration": generation,
                "replicas": 0,
                "readyReplicas": 0,
                "selector": format!("{INSTANCE_LABEL}={name}"),
                "endpoint": format!("{name}.{namespace}.svc:{}", spec["port"]),
                "conditions": [{"type": "Ready", "status": "False", "reason": "WaitingForReplicas"}],
            },
        }),
        json!({"metadata": metadata, "spec": {
            "clusterIP": "None",
            "selector": labels,
            "ports": [{"port": spec["port"]}],
        }}),
        json!({"metadata": metadata, "spec": {
            "replicas": spec["replicas"],
            "serviceName": name,
            "template": {"metadata": {"labels": labels}, "spec": {"containers": [container]}},
            "volumeClaimTemplates": spec["volumeClaimTemplates"],
        }}),
    ])
}

fn contains(found: &Value, wanted: &Value) -> bool {
    match (found, wanted) {
        (Value::Object(_), Value::Object(wanted)) => wanted.iter().all(|(key, value)| contains(&found[key], value)),
        (Value::Array(found), Value::Array(wanted)) => {
            found.len() == wanted.len() && found.iter().zip(wanted).all(|(found, wanted)| contains(found, wanted))
        }
        _ => found == wanted,
    }
}

pub(super) async fn list(cluster: &Cluster, collection: Collection, labels: &str) -> Result<Vec<Value>> {
    let text = cluster.get(&format!("{}?labelSelector={labels}", collection.everywhere())).await?;
    Ok(serde_json::from_value(serde_json::from_str::<Value>(&text)?["items"].take())?)
}

/// The server's count of write requests, refused ones and those that changed nothing included.
pub(super) async fn writes(cluster: &Cluster) -> Result<f64> {
    count_writes(&cluster.get("/metrics").await?)
}

/// [`writes`], once a second has passed without one.
pub(super) async fn writes_when_silent(cluster: &Cluster) -> Result<f64> {
    let mut before = writes(cluster).await?;
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let after = writes(cluster).await?;
        if after == before {
            return Ok(after);
        }
        before = after;
    }
}

fn count_writes(metrics: &str) -> Result<f64> {
    // The server also writes by itself, to leases for instance.
    let resources = [SETS.plural, SERVICES.plural, STATEFUL_SETS.plural, "events"];
    let has =
        |line: &str, label, values: &[&str]| values.iter().any(|value| line.contains(&format!(",{label}=\"{value}\"")));
    let counters = metrics.lines().filter(|line| {
        line.starts_with("apiserver_request_total{")
            && has(line, "resource", &resources)
            && !has(line, "verb", &["GET", "LIST", "WATCH"])
    });
    counters.map(|line| Ok(line.rsplit(' ').next().unwrap_or_default().parse::<f64>()?)).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_writes_to_the_operators_kinds_count() {
        let metrics = r#"
apiserver_request_total{code="200",resource="databasesets",subresource="status",verb="APPLY"} 3
apiserver_request_total{code="409",resource="services",subresource="",verb="POST"} 40
apiserver_request_total{code="200",resource="services",subresource="",verb="LIST"} 500
apiserver_request_total{code="200",resource="leases",subresource="",verb="PUT"} 6000
apiserver_request_duration_seconds_count{group="",resource="services",verb="POST"} 70000"#;
        assert_eq!(count_writes(metrics).unwrap(), 43.0);
    }

    #[test]
    fn defaults_are_allowed_but_nothing_may_be_missing() {
        let wanted = json!({"ports": [{"port": 1}]});
        assert!(contains(&json!({"ports": [{"port": 1, "protocol": "TCP"}]}), &wanted));
        for found in [json!({}), json!({"ports": []}), json!({"ports": [{"port": 2}]})] {
            assert!(!contains(&found, &wanted));
        }
    }
}
