//! What a running control plane does. These tests share one.

use std::{fs, os::unix::fs::PermissionsExt, thread};

use k8s_openapi::{
    api::core::v1::{ConfigMap, Namespace, ServiceAccount},
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{
    Api, Resource,
    api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams},
};
use kubewright_testenv::{ControlPlane, Shared};
use serde_json::{Value, json};

use crate::support::{TestResult, eventually};

static CLUSTER: Shared = Shared::new(|| {
    ControlPlane::builder().crds([crd("Early", json!({}))]).api_server_arg("--service-cluster-ip-range=10.7.0.0/16")
});

fn crd(kind: &str, spec_properties: Value) -> CustomResourceDefinition {
    let plural = format!("{}s", kind.to_lowercase());
    let spec = json!({"type": "object", "properties": spec_properties});
    serde_json::from_value(json!({
        "metadata": {"name": format!("{plural}.{plural}.example.com")},
        "spec": {
            "group": format!("{plural}.example.com"),
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{
                "name": "v1", "served": true, "storage": true,
                "schema": {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}},
            }],
        },
    }))
    .expect("a valid CRD")
}

async fn apply(kind: &str, namespace: &str, spec: Value) -> TestResult<(Api<DynamicObject>, DynamicObject)> {
    let plural = format!("{}s", kind.to_lowercase());
    let gvk = GroupVersionKind::gvk(&format!("{plural}.example.com"), "v1", kind);
    let resource = ApiResource::from_gvk_with_plural(&gvk, &plural);
    let api = Api::namespaced_with(CLUSTER.get().await?.client()?, namespace, &resource);
    let object = DynamicObject::new("one", &resource).data(json!({"spec": spec}));
    let stored = api.patch("one", &PatchParams::apply("test"), &Patch::Apply(object)).await?;
    Ok((api, stored))
}

fn kubectl(cluster: &ControlPlane, args: &str) -> TestResult<String> {
    let output = cluster.kubectl()?.args(args.split(' ')).output()?;
    Ok(String::from_utf8([output.stdout, output.stderr].concat())?.trim().to_owned())
}

#[test]
fn it_outlives_the_thread_and_runtime_that_used_it_first() -> TestResult {
    let namespace_from_a_new_runtime = || {
        let runtime = tokio::runtime::Runtime::new().expect("a runtime");
        runtime.block_on(async { CLUSTER.get().await?.namespace().await })
    };
    let first = thread::spawn(namespace_from_a_new_runtime).join().expect("no panic")?;
    let second = thread::spawn(namespace_from_a_new_runtime).join().expect("no panic")?;
    assert_ne!(first, second);
    Ok(())
}

#[tokio::test]
async fn deleting_a_custom_resource_cascades() -> TestResult {
    let cluster = CLUSTER.get().await?;
    let namespace = cluster.namespace().await?;
    let (owners, owner) = apply("Early", &namespace, json!({})).await?;
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("earlys.example.com", "v1", "Early"));
    let mut child = ConfigMap::default();
    child.metadata.name = Some("child".into());
    child.metadata.owner_references = Some(owner.owner_ref(&resource).into_iter().collect());
    let children = Api::namespaced(cluster.client()?, &namespace);
    children.create(&Default::default(), &child).await?;

    owners.delete("one", &Default::default()).await?;

    eventually("the child is collected", async || Ok(children.get_opt("child").await?.is_none())).await
}

#[tokio::test]
async fn a_namespace_gets_a_service_account_and_can_be_deleted() -> TestResult {
    let cluster = CLUSTER.get().await?;
    let name = cluster.namespace().await?;
    let accounts = Api::<ServiceAccount>::namespaced(cluster.client()?, &name);
    eventually("the account exists", async || Ok(accounts.get_opt("default").await?.is_some())).await?;

    let namespaces = Api::<Namespace>::all(cluster.client()?);
    namespaces.delete(&name, &Default::default()).await?;
    eventually("the namespace is gone", async || Ok(namespaces.get_opt(&name).await?.is_none())).await
}

#[tokio::test]
async fn a_service_account_token_is_held_to_rbac() -> TestResult {
    let cluster = CLUSTER.get().await?;
    let token = kubectl(cluster, "create token default")?;
    let refusal = kubectl(cluster, &format!("--token {token} get secrets"))?;
    assert!(refusal.contains(r#"User "system:serviceaccount:default:default" cannot list"#), "{refusal}");
    Ok(())
}

#[tokio::test]
async fn an_argument_replaces_the_default_for_its_flag() -> TestResult {
    let address = kubectl(CLUSTER.get().await?, "get service kubernetes -o jsonpath={.spec.clusterIP}")?;
    assert_eq!(address, "10.7.0.1");
    Ok(())
}

#[tokio::test]
async fn credentials_are_private() -> TestResult {
    let kubeconfig = CLUSTER.get().await?.kubeconfig_path();
    assert_eq!(fs::metadata(kubeconfig)?.permissions().mode() & 0o777, 0o600);
    assert_eq!(fs::metadata(kubeconfig.with_file_name(""))?.permissions().mode() & 0o777, 0o700);
    Ok(())
}

#[tokio::test]
async fn a_large_crd_is_served_as_soon_as_it_is_installed() -> TestResult {
    let cluster = CLUSTER.get().await?;
    // Twice what client-side apply's annotation could hold.
    let field = json!({"type": "string", "description": "x".repeat(512 * 1024)});
    cluster.install_crds([crd("Large", json!({"field": field}))]).await?;

    let (_, stored) = apply("Large", &cluster.namespace().await?, json!({"field": "set"})).await?;
    assert_eq!(stored.data["spec"], json!({"field": "set"}));
    Ok(())
}

#[tokio::test]
async fn reinstalling_replaces_the_whole_spec_and_takes_effect_at_once() -> TestResult {
    let cluster = CLUSTER.get().await?;
    let namespace = cluster.namespace().await?;
    let crds = Api::all(cluster.client()?);
    let mut foreign = crd("Moving", json!({}));
    foreign.spec.names.short_names = Some(vec!["mv".into()]);
    crds.create(&Default::default(), &foreign).await?;

    for field in ["a", "b", "c", "d"] {
        cluster.install_crds([crd("Moving", json!({field: {"type": "string"}}))]).await?;
        let (api, stored) = apply("Moving", &namespace, json!({field: "set"})).await?;
        assert_eq!(stored.data["spec"], json!({field: "set"}));
        api.delete("one", &Default::default()).await?;
    }
    assert_eq!(crds.get("movings.movings.example.com").await?.spec.names.short_names, None);
    Ok(())
}

#[tokio::test]
async fn a_refused_crd_is_named_with_the_reason() -> TestResult {
    let cluster = CLUSTER.get().await?;
    let error = cluster.install_crds([crd("Broken", json!({"size": {}}))]).await.unwrap_err().to_string();
    assert!(error.contains("CRD brokens.brokens.example.com") && error.contains("[size].type"), "{error}");

    let mut clash = crd("Early", json!({}));
    clash.spec.names.plural = "others".into();
    clash.metadata.name = Some("others.earlys.example.com".into());
    let error = cluster.install_crds([clash]).await.unwrap_err().to_string();
    assert!(error.contains("already in use"), "{error}");
    Ok(())
}
