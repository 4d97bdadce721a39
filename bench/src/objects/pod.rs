//! Running Pods of Deployments. The server adds defaults and managedFields.

use serde_json::{Value, json};

use super::{Text, Variety, namespace};

const TEMPLATES: usize = 50;
const PODS_PER_OWNER: usize = 10;

pub(super) fn generate(slot: usize, variety: Variety) -> Value {
    let (owner, template) = match variety {
        Variety::Fleet => (slot / PODS_PER_OWNER, slot / PODS_PER_OWNER % TEMPLATES),
        Variety::Dissimilar => (slot, slot),
    };
    let namespace = namespace(template);
    let template = &mut Text::seeded("template", template).inventing_words(variety == Variety::Dissimilar);
    let (owner, own) = (&mut Text::seeded("owner", owner), &mut Text::seeded("pod", slot));

    let app = format!("{}-{}", template.word(), template.word());
    let version = format!("{}.{}.{}", template.number(1..5), owner.number(0..40), owner.number(0..10));
    let hash = owner.suffix(10);
    let token_volume = format!("kube-api-access-{}", own.suffix(5));
    let mut containers = vec![container(template, &app, &version, &token_volume)];
    for sidecar in 0..template.pick(&[0, 1, 1, 1, 2]) {
        let (name, version) = (format!("{}-{sidecar}", template.word()), format!("1.{}.0", template.number(0..30)));
        containers.push(container(template, &name, &version, &token_volume));
    }
    let node = own.number(0..500);
    let host = format!("10.1.{}.{}", node / 250, node % 250 + 1);

    let mut pod = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": format!("{app}-{hash}-{}", own.suffix(5)),
            "generateName": format!("{app}-{hash}-"),
            "namespace": namespace,
            "labels": {
                "app.kubernetes.io/name": app,
                "app.kubernetes.io/part-of": template.word(),
                "app.kubernetes.io/version": version,
                "app.kubernetes.io/managed-by": template.pick(&["Helm", "kustomize", "argocd"]),
                "pod-template-hash": hash,
            },
            "annotations": {"checksum/config": owner.hex(64)},
            "ownerReferences": [{
                "apiVersion": "apps/v1",
                "kind": "ReplicaSet",
                "name": format!("{app}-{hash}"),
                "uid": owner.uid(),
                "controller": true,
                "blockOwnerDeletion": true,
            }],
        },
        "spec": {
            "containers": containers,
            "volumes": volumes(&app, &token_volume),
            "nodeName": format!("ip-{}.compute.internal", host.replace('.', "-")),
            "serviceAccountName": app,
            "securityContext": {"fsGroup": template.number(1..4) * 1000},
        },
        "status": status(&containers, &host, owner, own),
    });
    for _ in 0..template.number(0..4) {
        pod["metadata"]["annotations"][format!("{}.example.com/{}", template.word(), template.word())] =
            setting(template).into();
    }
    if template.one_in(3) {
        pod["spec"]["topologySpreadConstraints"] = json!([{
            "maxSkew": 1,
            "topologyKey": "topology.kubernetes.io/zone",
            "whenUnsatisfiable": "ScheduleAnyway",
            "labelSelector": {"matchLabels": {"app.kubernetes.io/name": app}},
        }]);
    }
    if template.one_in(4) {
        pod["spec"]["nodeSelector"] = json!({"pool": template.word()});
    }
    pod
}

fn container(text: &mut Text, name: &str, version: &str, token_volume: &str) -> Value {
    let port = text.number(3000..10_000);
    let mut env = text.several(2..10, |text, index| {
        json!({"name": format!("{}_{}_{index}", text.word(), text.word()).to_uppercase(), "value": setting(text)})
    });
    env.push(json!({"name": "POD_NAME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}));
    if text.one_in(2) {
        env.push(json!({"name": "API_TOKEN", "valueFrom": {"secretKeyRef": {"name": name, "key": text.word()}}}));
    }
    let mut container = json!({
        "name": name,
        "image": format!("registry.example.com/{}/{name}:v{version}", text.word()),
        "args": text.several(1..4, |text, _| format!("--{}-{}={}", text.word(), text.word(), text.number(0..1000))),
        "ports": [{"name": text.pick(&["http", "grpc", "metrics"]), "containerPort": port}],
        "env": env,
        "resources": {
            "requests": {
                "cpu": format!("{}m", text.number(1..19) * 50),
                "memory": format!("{}Mi", text.number(1..15) * 64),
            },
            "limits": {"memory": format!("{}Gi", text.number(1..5))},
        },
        "volumeMounts": [
            {"name": "config", "mountPath": format!("/etc/{name}"), "readOnly": true},
            {"name": "scratch", "mountPath": "/tmp"},
            {"name": token_volume, "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount", "readOnly": true},
        ],
        "readinessProbe": {"httpGet": {"path": "/readyz", "port": port}},
    });
    if text.one_in(2) {
        container["livenessProbe"] =
            json!({"httpGet": {"path": "/healthz", "port": port}, "initialDelaySeconds": text.number(5..60)});
    }
    if !text.one_in(4) {
        container["securityContext"] =
            json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}, "runAsNonRoot": true});
    }
    container
}

fn setting(text: &mut Text) -> String {
    match text.number(0..4) {
        0 => format!("https://{}.{}.svc.cluster.local:{}", text.word(), text.word(), text.number(1024..10_000)),
        1 => text.hex(16),
        2 => text.number(0..10_000).to_string(),
        _ => text.word(),
    }
}

fn volumes(app: &str, token_volume: &str) -> Value {
    json!([
        {"name": "config", "configMap": {"name": format!("{app}-config")}},
        {"name": "scratch", "emptyDir": {}},
        {"name": token_volume, "projected": {"sources": [
            {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
            {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
            {"downwardAPI": {"items": [{"path": "namespace", "fieldRef": {"fieldPath": "metadata.namespace"}}]}},
        ]}},
    ])
}

/// As a kubelet reports it.
fn status(containers: &[Value], host: &str, owner: &mut Text, own: &mut Text) -> Value {
    let minute = format!(
        "2026-{:02}-{:02}T{:02}:{:02}",
        own.number(1..13),
        own.number(1..29),
        own.number(0..24),
        own.number(0..60)
    );
    let moment = |own: &mut Text| format!("{minute}:{:02}Z", own.number(0..60));
    let conditions = ["PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"]
        .map(|type_| json!({"type": type_, "status": "True", "lastTransitionTime": moment(own)}));
    let running = containers.iter().map(|container| {
        let repository = container["image"].as_str().and_then(|image| image.split(':').next()).unwrap_or_default();
        let mut mounts = container["volumeMounts"].clone();
        for mount in mounts.as_array_mut().into_iter().flatten().filter(|mount| mount["readOnly"] == true) {
            mount["recursiveReadOnly"] = "Disabled".into();
        }
        json!({
            "name": container["name"],
            "image": container["image"],
            "imageID": format!("{repository}@sha256:{}", owner.hex(64)),
            "containerID": format!("containerd://{}", own.hex(64)),
            "state": {"running": {"startedAt": moment(own)}},
            "ready": true,
            "started": true,
            "restartCount": own.pick(&[0, 0, 0, 0, 1, 2]),
            "volumeMounts": mounts,
        })
    });
    let running: Vec<_> = running.collect();
    let address = format!("10.{}.{}.{}", own.number(100..128), own.number(0..256), own.number(1..255));
    json!({
        "phase": "Running",
        "conditions": conditions,
        "containerStatuses": running,
        "hostIP": host,
        "hostIPs": [{"ip": host}],
        "podIP": address,
        "podIPs": [{"ip": address}],
        "startTime": moment(own),
    })
}
