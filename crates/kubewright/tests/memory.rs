//! Resident memory of a large cache. It has a process to itself, and its Pods come from a canned list.

#![cfg(target_os = "linux")]

use std::convert::Infallible;

use bytes::Bytes;
use futures::{StreamExt, stream};
use http_body::Frame;
use http_body_util::StreamBody;
use k8s_openapi::api::core::v1::Pod;
use kubewright::{Cache, Failure, Operator};
use serde_json::{Value, json};

const PODS: u64 = 10_000;

fn words(random: &mut fastrand::Rng, length: usize) -> String {
    std::iter::repeat_with(|| random.lowercase()).take(length).collect()
}

/// About 7 KB of JSON, of which the settings are shared by one in 50 Pods, and the owner by ten.
fn pod(number: u64) -> Value {
    let (mut template, mut own) = (fastrand::Rng::with_seed(number / 10 % 50), fastrand::Rng::with_seed(PODS + number));
    let app = words(&mut template, 12);
    let mut container = |name| {
        let env: Value =
            (0..50).map(|_| json!({"name": words(&mut template, 14), "value": words(&mut template, 24)})).collect();
        json!({"name": name, "image": format!("registry.example.com/{app}:1"), "env": env})
    };
    let mut status = |name| json!({"name": name, "containerID": words(&mut own, 64), "ready": true});
    let owner =
        json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": app, "uid": format!("{:036}", number / 10)});
    json!({
        "status": {"containerStatuses": [status("main"), status("proxy")]},
        "spec": {"containers": [container("main"), container("proxy")], "nodeName": words(&mut own, 20)},
        "metadata": {
            "namespace": "shop", "name": format!("{app}-{number}"), "uid": words(&mut own, 36),
            "resourceVersion": (number + 1).to_string(), "labels": {"app": app}, "ownerReferences": [owner],
        },
    })
}

fn resident_bytes() -> Result<u64, Failure> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let kilobytes = status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.split_whitespace().next());
    Ok(kilobytes.ok_or("no RssAnon")?.parse::<u64>()? * 1024)
}

#[tokio::test]
async fn a_cached_pod_takes_under_four_kilobytes() -> Result<(), Failure> {
    assert!(pod(0).to_string().len() > 6_500);
    let server = tower::service_fn(|_| async {
        let end =
            json!({"metadata": {"resourceVersion": "99999", "annotations": {"k8s.io/initial-events-end": "true"}}});
        let events = (0..PODS).map(|number| ("ADDED", pod(number))).chain([("BOOKMARK", end)]);
        let lines =
            events.map(|(action, object)| Bytes::from(format!("{{\"type\":\"{action}\",\"object\":{object}}}\n")));
        let frames = stream::iter(lines.map(|line| Ok::<_, Infallible>(Frame::data(line)))).chain(stream::pending());
        Ok::<_, Infallible>(http::Response::new(StreamBody::new(frames)))
    });
    let before = resident_bytes()?;
    let running =
        Operator::new("test").cache(Cache::<Pod>::new()).start_with(kube::Client::new(server, "shop")).await?;
    running.synced().await;
    for number in (0..PODS).step_by(20) {
        let expected: Pod = serde_json::from_value(pod(number))?;
        assert_eq!(*running.client().get::<Pod>(kubewright::ObjectKey::of(&expected)).await?, expected);
    }
    let each = (resident_bytes()? - before) / PODS;
    assert!(each < 4_000, "{each} bytes per Pod");
    Ok(())
}
