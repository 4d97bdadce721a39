//! The ways in which Go operators lose data or never settle.

use std::sync::Arc;

use k8s_openapi::api::{apps::v1::Deployment, core::v1::PersistentVolumeClaim};
use kube::{CustomResource, CustomResourceExt, core::crd::merge_crds};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::support::*;

#[tokio::test]
async fn create_stores_the_status_and_leaves_the_argument_alone() -> TestResult {
    let world = World::new().await?;
    let original = Widget { status: phase("Pending"), ..widget("a") };
    let created = world.client().create(&original).await?;
    assert_eq!((created.outcome(), &created.status), (Outcome::Created, &phase("Pending")));
    assert_eq!(original, Widget { status: phase("Pending"), ..widget("a") });
    assert_eq!(world.stored::<Widget>("a").await["status"], json!({"phase": "Pending"}));

    let updated =
        world.client().update(&created, Widget { status: phase("Running"), ..Widget::clone(&created) }).await?;
    assert_eq!(updated.outcome(), Outcome::UpdatedStatusOnly);
    assert_eq!(world.stored::<Widget>("a").await["status"], json!({"phase": "Running"}));
    Ok(())
}

#[derive(Clone, Debug, CustomResource, Deserialize, JsonSchema, Serialize)]
#[kube(group = "test.example.com", version = "v1", kind = "Gadget", namespaced, status = "GadgetStatus")]
struct GadgetSpec {}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
struct GadgetStatus {
    new_field: Option<String>,
    conditions: Option<Vec<k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition>>,
}

fn lost_paths<T: std::fmt::Debug>(result: Result<T, Error>) -> Vec<String> {
    match result {
        Err(Error::FieldLoss(loss)) => loss.paths,
        other => panic!("expected a loss, got {other:?}"),
    }
}

#[tokio::test]
async fn a_status_field_that_the_installed_crd_lacks_fails_every_write_until_the_crd_is_upgraded() -> TestResult {
    let world = World::new().await?;
    let old_crd = crd_with::<Gadget>(json!({"properties": {"status": {"properties": {"newField": null}}}}));
    world.cluster.install_crds([old_crd]).await?;
    let client = world.client();
    let status = Some(GadgetStatus { new_field: Some("x".into()), conditions: None });
    let with_status = Gadget { status: status.clone(), ..Gadget::new("a", GadgetSpec {}) };

    assert_eq!(lost_paths(client.create(&with_status).await), ["status.newField"]);
    let gadget = client.create(Gadget::new("a", GadgetSpec {})).await?;
    assert_eq!(lost_paths(client.edit(&gadget, |gadget| gadget.status = status.clone()).await), ["status.newField"]);
    assert_eq!(lost_paths(client.apply_status(&with_status).await), ["status.newField"]);
    let error = client.patch_status(&gadget, Patch::Merge(json!({"status": {"newField": "x"}}))).await.unwrap_err();
    assert_says(error, &["Gadget", "/a", "`status.newField`", "gadgets.test.example.com", "`crds`"]);

    let passes = Gate::closed();
    passes.open();
    let counted = passes.clone();
    let reconcile = move |_: Arc<Gadget>, cx: Context<Gadget>| async move {
        counted.pass().await;
        cx.status(|status| status.new_field = Some("x".into()));
        Ok(Action::done())
    };
    let operator = Operator::new("test").crd(Crd::<Gadget>::new()).controller(Controller::new("gadget", reconcile));
    let _running = world.start(operator).await?;
    let shown = world.when::<Gadget>("a", |gadget| condition(gadget, "Ready")["status"] == "False").await;
    assert_says(&condition(&shown, "Ready")["message"], &["status.newField"]);
    until("the CRD is watched", async || {
        !world.tap.requests(&["customresourcedefinitions?", "resourceVersion="]).is_empty()
    })
    .await;
    assert_eq!(passes.arrivals(), 1, "a loss was retried");

    world.cluster.install_crds([Gadget::crd()]).await?;
    let healed = world.when::<Gadget>("a", |gadget| gadget["status"]["newField"] == "x").await;
    assert_eq!(condition(&healed, "Ready"), &Value::Null);
    Ok(())
}

#[derive(Clone, Debug, CustomResource, Deserialize, JsonSchema, Serialize)]
#[kube(group = "test.example.com", version = "v1", kind = "Vault", namespaced)]
#[serde(rename_all = "camelCase")]
struct VaultSpec {
    volume_claim_templates: Vec<PersistentVolumeClaim>,
}

#[tokio::test]
async fn nested_metadata_is_stored_with_no_option() -> TestResult {
    let world = World::new().await?;
    world.cluster.install_crds(Operator::new("test").crd(Crd::<Vault>::new()).crds()?).await?;
    let metadata = json!({"name": "data", "labels": {"backup": "nightly"}, "annotations": {"note": "x"}});
    let volume_claim_templates = vec![typed(json!({"metadata": metadata}))];
    world.client().create(Vault::new("a", VaultSpec { volume_claim_templates })).await?;
    assert_eq!(world.stored::<Vault>("a").await["spec"]["volumeClaimTemplates"][0]["metadata"], metadata);
    Ok(())
}

#[tokio::test]
async fn the_create_or_update_example_of_the_go_docs_settles_after_one_pass() -> TestResult {
    let world = World::new().await?;
    let client = world.client();
    let pass = async |image: &str| {
        let initial = Deployment { metadata: named("web"), ..Default::default() };
        let written = client.create_or_update(initial, |deployment| {
            let spec = deployment.spec.get_or_insert_default();
            spec.selector = typed(json!({"matchLabels": {"app": "web"}}));
            spec.template = typed(json!({
                "metadata": {"labels": {"app": "web"}},
                "spec": {"containers": [{"name": "web", "image": image}]},
            }));
        });
        written.await.map(|written| written.outcome())
    };
    assert_eq!(pass("web:1").await?, Outcome::Created);
    assert_eq!(pass("web:1").await?, Outcome::Unchanged);
    world.tap.forget();
    assert_eq!(pass("web:1").await?, Outcome::Unchanged);
    assert_eq!(world.tap.writes(), [""; 0]);
    assert_eq!(pass("web:2").await?, Outcome::Updated);
    Ok(())
}

#[tokio::test]
async fn create_or_patch_reports_each_of_the_five_results() -> TestResult {
    let world = World::new().await?;
    let steps = [
        (1, "A", Outcome::Created),
        (1, "A", Outcome::Unchanged),
        (2, "A", Outcome::Updated),
        (2, "B", Outcome::UpdatedStatusOnly),
        (3, "C", Outcome::UpdatedStatus),
    ];
    for (size, text, outcome) in steps {
        let change = |widget: &mut Widget| (widget.spec.size, widget.status) = (size, phase(text));
        assert_eq!(world.client().create_or_patch(widget("a"), change).await?.outcome(), outcome);
        let stored = world.stored::<Widget>("a").await;
        assert_eq!((&stored["spec"]["size"], &stored["status"]["phase"]), (&json!(size), &json!(text)));
    }
    Ok(())
}

mod v1 {
    use super::*;

    #[derive(Clone, Debug, CustomResource, Deserialize, JsonSchema, Serialize)]
    #[kube(group = "test.example.com", version = "v1", kind = "Gizmo", namespaced)]
    pub(super) struct GizmoSpec {
        pub size: i32,
    }
}

#[derive(Clone, Debug, CustomResource, Deserialize, JsonSchema, Serialize)]
#[kube(group = "test.example.com", version = "v2", kind = "Gizmo", namespaced)]
struct GizmoSpec {
    size: i32,
    enable_pod: Option<bool>,
}

#[tokio::test]
async fn a_field_that_the_storage_version_lacks_fails_the_write_by_name() -> TestResult {
    let world = World::new().await?;
    world.cluster.install_crds([merge_crds(vec![v1::Gizmo::crd(), Gizmo::crd()], "v1")?]).await?;
    let client = world.client();
    let gizmo = |name, enable_pod| Gizmo::new(name, GizmoSpec { size: 1, enable_pod });

    let Err(Error::FieldLoss(loss)) = client.create(gizmo("created", Some(true))).await else { panic!("no loss") };
    assert_says(&loss, &["`spec.enable_pod`", "v1, the storage version"]);
    assert_eq!(
        loss.stored.as_ref().map(StoredObject::decode::<Gizmo>).transpose()?.map(|gizmo| gizmo.spec.size),
        Some(1)
    );
    // `false` is a value too, and a second apply must not be skipped as if the first had worked.
    for _ in 0..2 {
        assert_eq!(lost_paths(client.apply(gizmo("applied", Some(false))).await), ["spec.enable_pod"]);
    }
    let plain = client.create(gizmo("edited", None)).await?;
    assert_eq!(lost_paths(client.edit(&plain, |gizmo| gizmo.spec.enable_pod = Some(true)).await), ["spec.enable_pod"]);
    let add = json!([{"op": "add", "path": "/spec/enable_pod", "value": true}]);
    assert_eq!(lost_paths(client.patch(&plain, Patch::Json(add)).await), ["spec.enable_pod"]);

    world.tap.fail(&["customresourcedefinitions"], Fault::Refuse(403));
    assert_eq!(lost_paths(client.create(gizmo("unreadable", Some(true))).await), ["spec.enable_pod"]);

    // A write in one version is read back from the cache of another.
    let (_running, cached) = world.cached(Cache::<v1::Gizmo>::new()).await?;
    world.tap.hold_watches(true);
    cached.edit(&plain, |gizmo| gizmo.spec.size = 7).await?;
    assert_eq!(cached.get::<v1::Gizmo>("edited").await?.spec.size, 7);
    Ok(())
}
