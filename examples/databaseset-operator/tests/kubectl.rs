//! The operator's binary, driven with kubectl against a real API server.

use std::{
    fs::{self, File},
    io::Write,
    path::PathBuf,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use kubewright::Failure;
use kubewright_testenv::{
    ControlPlane,
    process::{Scratch, Supervised},
};
use serde_json::{Value, json};

const OPERATOR: &str = env!("CARGO_BIN_EXE_databaseset-operator");
const SAMPLE: &str = include_str!("../samples/orders.yaml");

type Result<T = ()> = std::result::Result<T, Failure>;

fn crds(format: &str) -> Result<String> {
    let output = Command::new(OPERATOR).args(["crds", "--output", format]).env("KUBECONFIG", "/dev/null").output()?;
    assert!(output.status.success(), "{output:?}");
    Ok(String::from_utf8(output.stdout)?)
}

fn crd() -> Result<Value> {
    Ok(serde_json::from_str::<Value>(&crds("json")?)?["items"][0].take())
}

/// A control plane whose audit log counts the operator's writes.
struct Cluster {
    plane: ControlPlane,
    folder: Scratch,
}

impl Cluster {
    async fn start(crd: Value) -> Result<Self> {
        let folder = Scratch::new()?;
        let rule = json!({"level": "Metadata", "verbs": ["create", "update", "patch", "delete"]});
        let policy = json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [rule]});
        fs::write(folder.path().join("policy.json"), policy.to_string())?;
        let builder = ControlPlane::builder()
            .crds([serde_json::from_value(crd)?])
            .api_server_arg(format!("--audit-policy-file={}", folder.path().join("policy.json").display()))
            .api_server_arg(format!("--audit-log-path={}", folder.path().join("audit.log").display()));
        Ok(Self { plane: builder.start().await?, folder })
    }

    fn log(&self) -> PathBuf {
        self.folder.path().join("operator.log")
    }

    fn run_operator(&self) -> Result<Supervised> {
        let mut command = Command::new(OPERATOR);
        command.arg("run").env("KUBECONFIG", self.plane.kubeconfig_path()).env_remove("RUST_LOG");
        Ok(Supervised::spawn(command.env_remove("HTTPS_PROXY").stderr(File::create(self.log())?))?)
    }

    /// Runs kubectl with `words` and then `last`, which may hold spaces.
    fn kubectl(&self, words: &str, last: &str) -> Result<String> {
        let arguments = words.split(' ').chain([last]).filter(|argument| !argument.is_empty());
        let output = self.plane.kubectl()?.args(arguments).output()?;
        assert!(output.status.success(), "kubectl {words}: {}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?)
    }

    fn apply(&self, manifest: &str) -> Result {
        let mut kubectl =
            self.plane.kubectl()?.args(["apply", "-f", "-"]).stdin(Stdio::piped()).stdout(Stdio::null()).spawn()?;
        kubectl.stdin.take().ok_or("no stdin")?.write_all(manifest.as_bytes())?;
        assert!(kubectl.wait()?.success());
        Ok(())
    }

    /// Waits until `object`, which is null while absent, satisfies `condition`.
    fn when(&self, object: &str, condition: impl Fn(&Value) -> bool) -> Result<Value> {
        let start = Instant::now();
        loop {
            let found =
                serde_json::from_str(&self.kubectl("get --ignore-not-found -o json", object)?).unwrap_or_default();
            if condition(&found) {
                return Ok(found);
            }
            assert!(
                start.elapsed() < Duration::from_secs(60),
                "{object} stayed {found:#}\n{}",
                fs::read_to_string(self.log())?
            );
        }
    }

    /// Creates another DatabaseSet and waits for it, so that earlier work has had its turn.
    fn barrier(&self, name: &str) -> Result {
        self.apply(&SAMPLE.replace("name: orders", &format!("name: {name}")))?;
        self.when(&format!("dbs/{name}"), |db| db["status"]["observedGeneration"] == 1).map(drop)
    }

    /// The writes that the operator has sent for objects of this name.
    fn writes(&self, name: &str) -> Result<Vec<String>> {
        let log = fs::read_to_string(self.folder.path().join("audit.log"))?;
        let events = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let sent = events.filter(|event| event["stage"] == "RequestReceived" && event["objectRef"]["name"] == name);
        let paths = sent.filter_map(|event| {
            let (path, query) = event["requestURI"].as_str()?.split_once("/default/")?.1.split_once('?')?;
            query.contains("fieldManager=databaseset-operator").then(|| path.to_owned())
        });
        Ok(paths.collect())
    }
}

#[tokio::test]
async fn a_database_converges_is_repaired_survives_a_restart_and_is_deleted() -> Result {
    let cluster = Cluster::start(crd()?).await?;
    let operator = cluster.run_operator()?;
    cluster.apply(SAMPLE)?;
    let db = cluster.when("dbs/orders", |db| db["status"]["observedGeneration"] == 1)?;
    assert_eq!((&db["spec"]["port"], &db["status"]["endpoint"]), (&json!(5432), &json!("orders.default.svc:5432")));
    let set = cluster.when("statefulset/orders", Value::is_object)?;
    let claim = &set["spec"]["volumeClaimTemplates"][0]["metadata"];
    assert_eq!((&claim["name"], &claim["labels"]), (&json!("data"), &json!({"backup": "nightly"})));
    let service = cluster.when("service/orders", |service| service["spec"]["clusterIP"] == "None")?;
    cluster.barrier("first")?;
    let converged = ["databasesets/orders", "services/orders", "statefulsets/orders", "databasesets/orders/status"];
    assert_eq!(cluster.writes("orders")?, converged);

    drop(operator);
    let mut operator = cluster.run_operator()?;
    cluster.barrier("second")?;
    assert_eq!(cluster.writes("orders")?, converged, "a settled object was written after a restart");

    let edit = json!({"metadata": {"labels": {"team": "theirs"}}, "spec": {"selector": {"stray": "key"}}});
    cluster.kubectl("patch service/orders -p", &edit.to_string())?;
    let repaired = cluster.when("service/orders", |now| now["spec"]["selector"] == service["spec"]["selector"])?;
    assert_eq!(repaired["metadata"]["labels"]["team"], "theirs");
    cluster.kubectl(
        "patch service/orders --type=json -p",
        r#"[{"op":"replace","path":"/spec/ports/0/port","value":1}]"#,
    )?;
    cluster.when("service/orders", |now| now["spec"]["ports"] == service["spec"]["ports"])?;
    cluster.kubectl("scale statefulset/orders --replicas=9", "")?;
    cluster.when("statefulset/orders", |set| set["spec"]["replicas"] == 3)?;
    cluster.kubectl("delete service/orders --wait=false", "")?;
    cluster.when("service/orders", |now| now.is_object() && now["metadata"]["uid"] != service["metadata"]["uid"])?;

    cluster.kubectl("scale dbs/orders --replicas=2", "")?;
    cluster.when("statefulset/orders", |set| set["spec"]["replicas"] == 2)?;
    let ready = json!({"status": {"replicas": 2, "readyReplicas": 2}});
    cluster.kubectl("patch statefulset/orders --subresource=status -p", &ready.to_string())?;
    cluster.kubectl("wait dbs/orders --for=condition=Ready --timeout=60s", "")?;
    let row = cluster.kubectl("get dbs/orders --no-headers", "")?;
    assert_eq!(row.split_whitespace().take(4).collect::<Vec<_>>(), ["orders", "2", "2", "orders.default.svc:5432"]);

    cluster.kubectl("delete dbs/orders --timeout=60s", "")?;
    cluster.when("statefulset/orders", Value::is_null)?;
    cluster.when("service/orders", Value::is_null)?;
    operator.terminate()?;
    assert!(operator.wait().await?.success());
    let log = fs::read_to_string(cluster.log())?;
    assert!(log.contains("database retired") && !log.contains("ERROR"), "{log}");
    Ok(())
}

#[tokio::test]
async fn under_a_newer_crd_unknown_fields_survive_and_a_bad_object_blocks_nothing() -> Result {
    let mut newer = crd()?;
    let schema = &mut newer["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"];
    for part in ["spec", "status"] {
        schema[part]["properties"]["future"] = json!({"type": "string"});
    }
    schema["spec"]["properties"]["port"] = json!({"x-kubernetes-int-or-string": true});
    let cluster = Cluster::start(newer).await?;
    cluster.apply(&format!("{}  port: http\n", SAMPLE.replace("name: orders", "name: bad")))?;
    cluster.apply(&format!("{SAMPLE}  future: in spec\n"))?;
    cluster.kubectl("patch dbs/orders --subresource=status --type=merge -p", r#"{"status":{"future":"in status"}}"#)?;

    let _operator = cluster.run_operator()?;
    let db = cluster.when("dbs/orders", |db| db["status"]["endpoint"].is_string())?;
    assert_eq!((&db["spec"]["future"], &db["status"]["future"]), (&json!("in spec"), &json!("in status")));
    let is_logged = |line: &str| {
        let line: Value = serde_json::from_str(line).unwrap_or_default();
        line["span"]["object"] == "default/bad"
            && line["message"].to_string().contains("default/bad does not decode at `spec.port`")
    };
    cluster.when("dbs/bad", |_| fs::read_to_string(cluster.log()).is_ok_and(|log| log.lines().any(is_logged)))?;
    Ok(())
}

#[test]
fn crds_needs_no_cluster_and_always_prints_the_same_yaml() -> Result {
    let yaml = crds("yaml")?;
    assert_eq!(yaml, crds("yaml")?);
    assert_eq!(serde_saphyr::from_str::<Value>(&yaml)?, crd()?);
    Ok(())
}

#[test]
fn an_unusable_kubeconfig_is_named_without_quoting_it() -> Result {
    let folder = Scratch::new()?;
    let (flag, variable) = (folder.path().join("from-flag"), folder.path().join("from-variable"));
    fs::write(&flag, "users:\n- name: a\n  user: {token: hunter2, [}\n")?;
    let run = |command: &mut Command| -> Result<String> {
        let output = command.env("KUBECONFIG", &variable).output()?;
        assert_eq!(output.status.code(), Some(2), "{output:?}");
        Ok(String::from_utf8(output.stderr)?)
    };
    let message = run(Command::new(OPERATOR).arg("run").arg("--kubeconfig").arg(&flag))?;
    assert!(message.contains("from-flag") && !message.contains("hunter2"), "{message}");
    assert!(run(Command::new(OPERATOR).arg("run"))?.contains("from-variable"));
    Ok(())
}
