//! Create, update, edit, patch and subresources.

use futures::future::try_join_all;
use k8s_openapi::api::{
    apps::v1::Deployment,
    authentication::v1::TokenRequest,
    autoscaling::v1::Scale,
    core::v1::{ConfigMap, Pod, Secret, ServiceAccount},
};
use kube::{
    ResourceExt,
    core::{DynamicObject, PartialObjectMeta},
};

use crate::support::*;

fn part(id: &str, count: i32) -> Part {
    Part { id: id.into(), count }
}

/// A widget with a field that its type lacks at every level.
async fn widget_with_unknown_fields(world: &World) -> TestResult {
    world.user.create(widget("a")).await?;
    let items = json!([{"id": "x", "count": 1, "extra": "of x"}, {"id": "y", "count": 2, "extra": "of y"}]);
    world.merge("a", json!({"spec": {"extra": "spec", "parts": items, "steps": items}})).await?;
    let mut theirs = json!(conditions::new("Theirs", true, "Fine", ""));
    theirs["extra"] = json!("condition");
    world.merge("a", json!({"status": {"extra": "status", "conditions": [theirs]}})).await
}

async fn rewrite_everything(world: &World, client: &Client) -> TestResult {
    let read = client.get::<Widget>("a").await?;
    let mut changed = Widget::clone(&read);
    changed.spec.parts = vec![part("new", 0), part("y", 20)];
    changed.spec.steps = vec![part("y", 2), part("new", 0), part("x", 1)];
    changed.status.get_or_insert_default().conditions[0].message = "edited".into();
    finalizers::add(&mut changed, "example.com/hold");
    assert_eq!(client.update(&read, labelled(changed, "a", "b")).await?.outcome(), Outcome::UpdatedStatus);
    client.edit(&read, |widget| widget.spec.steps[2].count = 10).await?;
    client.create_or_update(widget("a"), |widget| widget.status.get_or_insert_default().count = Some(0)).await?;
    client.patch(&read, Patch::Merge(json!({"spec": {"size": 2}}))).await?;
    client.scale(&read, 3).await?;

    let stored = world.stored::<Widget>("a").await;
    let (new, y) = (json!({"id": "new", "count": 0}), |count| json!({"id": "y", "count": count, "extra": "of y"}));
    let steps = json!([y(2), new, {"id": "x", "count": 10, "extra": "of x"}]);
    assert_eq!(stored["spec"], json!({"size": 3, "extra": "spec", "parts": [new, y(20)], "steps": steps}));
    assert_eq!((&stored["status"]["extra"], &stored["status"]["count"]), (&json!("status"), &json!(0)));
    let theirs = condition(&stored, "Theirs");
    assert_eq!((&theirs["extra"], &theirs["message"]), (&json!("condition"), &json!("edited")));
    assert_eq!(stored["metadata"]["finalizers"], json!(["example.com/hold"]));
    Ok(())
}

#[tokio::test]
async fn unknown_fields_survive_every_write_without_a_cache() -> TestResult {
    let world = World::new().await?;
    widget_with_unknown_fields(&world).await?;
    rewrite_everything(&world, &world.client()).await
}

#[tokio::test]
async fn unknown_fields_survive_every_write_from_the_cache() -> TestResult {
    let world = World::new().await?;
    widget_with_unknown_fields(&world).await?;
    let (_running, client) = world.cached(Cache::<Widget>::new()).await?;
    rewrite_everything(&world, &client).await
}

#[tokio::test]
async fn unknown_fields_survive_every_write_from_a_transformed_cache() -> TestResult {
    let world = World::new().await?;
    widget_with_unknown_fields(&world).await?;
    let (_running, client) = world.cached(Cache::<Widget>::new().transform(|_| {})).await?;
    rewrite_everything(&world, &client).await
}

#[tokio::test]
async fn what_a_transform_hides_is_not_erased() -> TestResult {
    let world = World::new().await?;
    let mut original = labelled(labelled(widget("a"), "hidden", "1"), "shown", "1");
    (original.spec.note, original.spec.steps) = (Some("hidden".into()), vec![part("hidden", 1)]);
    world.user.create(original).await?;
    let hide = |widget: &mut Widget| {
        (widget.spec.note, widget.spec.steps) = (None, Vec::new());
        widget.labels_mut().remove("hidden");
    };
    let (_running, client) = world.cached(Cache::<Widget>::new().transform(hide)).await?;
    let read = client.get::<Widget>("a").await?;
    assert_eq!((&read.spec.note, read.labels().len()), (&None, 1));

    client.edit(&read, |widget| (widget.metadata.labels, widget.spec.steps) = (None, vec![part("new", 2)])).await?;
    let stored: Widget = typed(world.stored::<Widget>("a").await);
    assert_eq!(json!(stored.labels()), json!({"hidden": "1"}));
    assert_eq!(
        (stored.spec.note.as_deref(), &stored.spec.steps[..]),
        (Some("hidden"), &[part("hidden", 1), part("new", 2)][..])
    );
    Ok(())
}

#[tokio::test]
async fn none_removes_a_field_and_a_null_in_free_form_data_is_stored() -> TestResult {
    let world = World::new().await?;
    let client = world.client();
    let mut original = widget("a");
    original.spec.note = Some("note".into());
    let created = client.create(original).await?;
    let values = json!({"probe": null, "on": false});
    client.edit(&created, |widget| (widget.spec.note, widget.spec.values) = (None, Some(values.clone()))).await?;
    assert_eq!(world.stored::<Widget>("a").await["spec"], json!({"size": 1, "values": values}));
    Ok(())
}

#[tokio::test]
async fn a_stale_update_conflicts_and_closures_retry_on_fresh_data() -> TestResult {
    let world = World::new().await?;
    let client = world.client();
    let stale = client.create(widget("a")).await?;
    try_join_all((0..8).map(|_| client.edit(&stale, |widget| widget.spec.size += 1))).await?;
    assert_eq!(world.stored::<Widget>("a").await["spec"]["size"], 9);
    assert!(client.update(&stale, labelled(Widget::clone(&stale), "a", "b")).await.unwrap_err().is_conflict());
    // The stale copy already has this value, and the server does not.
    assert_eq!(client.edit(&stale, |widget| widget.spec.size = 1).await?.outcome(), Outcome::Updated);

    let taken = client.create(widget("a")).await.unwrap_err();
    assert!(taken.is_already_exists() && !taken.is_conflict());
    Ok(())
}

#[tokio::test]
async fn a_closure_that_fails_or_renames_sends_nothing() -> TestResult {
    let world = World::new().await?;
    let (client, created) = (world.client(), world.user.create(widget("a")).await?);
    let failing = |widget: &mut Widget| {
        widget.spec.size = "many".parse().map_err(Failure::terminal)?;
        Ok(())
    };
    assert!(Failure::from(client.edit(&created, failing).await.unwrap_err()).is_terminal());
    assert!(client.create_or_update(widget("absent"), failing).await.is_err());
    for name in ["a", "absent"] {
        let renamed = client.create_or_update(widget(name), |widget| widget.metadata.name = Some("b".into())).await;
        assert_says(renamed.unwrap_err(), &["name or namespace was changed"]);
    }
    assert_eq!(world.tap.writes(), [""; 0]);
    Ok(())
}

#[tokio::test]
async fn a_failed_status_request_says_so_and_carries_the_created_object() -> TestResult {
    let world = World::new().await?;
    world.tap.fail(&["PATCH", "/status"], Fault::Refuse(500));
    let result = world.client().create(Widget { status: phase("Pending"), ..widget("a") }).await;
    let Err(Error::StatusNotStored { stored, .. }) = result else { panic!("{result:?}") };
    assert_eq!(json!(stored.decode::<Widget>()?.uid()), world.stored::<Widget>("a").await["metadata"]["uid"]);
    Ok(())
}

#[tokio::test]
async fn the_status_of_a_creation_yields_to_what_another_writer_set_meanwhile() -> TestResult {
    let world = World::new().await?;
    let (gate, client) = (Gate::closed(), world.client());
    world.tap.fail(&["PATCH", "/status"], Fault::Wait(gate.clone()));
    let status = Some(WidgetStatus { phase: Some("Ours".into()), count: Some(1), ..Default::default() });
    let meanwhile = async {
        gate.reached(1).await;
        world.merge("a", json!({"status": {"phase": "Theirs"}})).await.map(|()| gate.open())
    };
    let (created, merged) = tokio::join!(client.create(Widget { status, ..widget("a") }), meanwhile);
    assert_eq!((created?.outcome(), merged?), (Outcome::Created, ()));
    assert_eq!(world.stored::<Widget>("a").await["status"], json!({"phase": "Theirs", "count": 1}));
    Ok(())
}

fn pod(name: &str) -> Value {
    let spec = json!({"containers": [{"name": "main", "image": "app"}]});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec})
}

#[tokio::test]
async fn what_the_server_would_ignore_is_refused_before_any_write() -> TestResult {
    let world = World::new().await?;
    let (client, existing) = (world.client(), world.user.create(widget("a")).await?);
    let running = Pod { status: typed(json!({"phase": "Running"})), ..typed(pod("a")) };
    assert_says(client.create(&running).await.unwrap_err(), &["Pod", "`status`"]);
    assert_says(client.apply(&running).await.unwrap_err(), &["`status`"]);
    assert_says(client.apply(Widget { status: phase("A"), ..widget("a") }).await.unwrap_err(), &["apply_status"]);
    let both = Patch::Merge(json!({"spec": {"size": 2}, "status": {"phase": "A"}}));
    assert_says(client.patch(&existing, both.clone()).await.unwrap_err(), &["patch_status"]);
    assert_says(client.patch_status(&existing, both).await.unwrap_err(), &["`spec`"]);
    let label = Patch::Merge(json!({"metadata": {"labels": {"a": "b"}}}));
    assert_says(client.patch_status(&existing, label).await.unwrap_err(), &["`metadata`"]);
    assert_eq!(world.tap.writes(), [""; 0]);
    Ok(())
}

#[tokio::test]
async fn a_field_behind_a_closed_feature_gate_is_listed_and_logged_once() -> TestResult {
    let world = World::new().await?;
    let client = world.client();
    for name in ["a", "b"] {
        let mut gated = pod(name);
        gated["spec"]["hostnameOverride"] = json!("other");
        assert_eq!(client.create(typed::<DynamicObject>(gated)).await?.dropped(), ["spec.hostnameOverride"]);
    }
    assert_eq!(logs().matches("dropped `spec.hostnameOverride`").count(), 1);

    let mut misspelt = pod("c");
    misspelt["spec"]["hostnmae"] = json!("x");
    assert_says(client.create(typed::<DynamicObject>(misspelt)).await.unwrap_err(), &["`spec.hostnmae`"]);
    Ok(())
}

#[tokio::test]
async fn the_servers_warnings_are_logged() -> TestResult {
    let world = World::new().await?;
    let mut warned = pod("a");
    warned["spec"]["nodeSelector"] = json!({"beta.kubernetes.io/os": "linux"});
    world.client().create(typed::<Pod>(warned)).await?;
    assert_says(logs(), &["WARN", "beta.kubernetes.io/os", "deprecated"]);
    Ok(())
}

#[tokio::test]
async fn every_kind_of_patch_reports_truthfully() -> TestResult {
    let world = World::new().await?;
    let client = world.client();
    let created = client.create(typed::<Pod>(pod("a"))).await?;
    let patches = [
        Patch::Merge(json!({"metadata": {"labels": {"a": "1"}}})),
        Patch::Json(json!([{"op": "add", "path": "/metadata/labels/b", "value": "2"}])),
        Patch::Strategic(json!({"spec": {"containers": [{"name": "main", "image": "app:2"}]}})),
    ];
    for patch in patches {
        assert_eq!(client.patch(&created, patch.clone()).await?.outcome(), Outcome::Updated);
        assert_eq!(client.patch(&created, patch).await?.outcome(), Outcome::Unchanged);
    }
    let running = client.patch_status(&created, Patch::Merge(json!({"status": {"phase": "Running"}}))).await?;
    assert_eq!((running.outcome(), running.labels().len()), (Outcome::UpdatedStatusOnly, 2));
    assert_eq!(running.spec.as_ref().and_then(|spec| spec.containers[0].image.as_deref()), Some("app:2"));
    assert!(matches!(client.patch(&created, Patch::Json(json!({}))).await, Err(Error::Invalid { .. })));
    Ok(())
}

#[tokio::test]
async fn a_dry_run_reports_what_would_happen_and_touches_neither_server_nor_cache() -> TestResult {
    let world = World::new().await?;
    let existing = world.user.create(widget("a")).await?;
    let before = world.stored::<Widget>("a").await;
    let (_running, client) = world.cached(Cache::<Widget>::new()).await?;
    let dry = client.dry_run();

    let created = dry.create(Widget { status: phase("A"), ..widget("b") }).await?;
    assert_eq!((created.outcome(), &created.status), (Outcome::Created, &phase("A")));
    assert_eq!(dry.apply(widget("b")).await?.outcome(), Outcome::Created);
    let edited = dry.edit(&existing, |widget| (widget.spec.size, widget.status) = (2, phase("A"))).await?;
    assert_eq!((edited.outcome(), edited.spec.size, &edited.status), (Outcome::UpdatedStatus, 2, &phase("A")));
    assert_eq!(dry.patch(&existing, Patch::Merge(json!({"spec": {"size": 1}}))).await?.outcome(), Outcome::Unchanged);
    assert_eq!(dry.scale(&existing, 5).await?, Outcome::Updated);
    assert_eq!(dry.delete(&existing).await?, Deleted::Gone);
    assert_eq!(dry.list::<Widget>().delete_all().await?, 1);

    assert_eq!((world.stored::<Widget>("a").await, world.stored::<Widget>("b").await), (before, Value::Null));
    assert_eq!(*client.list::<Widget>().await?, [existing.into_object()]);
    Ok(())
}

#[tokio::test]
async fn scale_token_and_eviction_subresources_work() -> TestResult {
    let world = World::new().await?;
    let client = world.client();
    let web: Deployment = typed(json!({"metadata": {"name": "web"}, "spec": {
        "selector": {"matchLabels": {"app": "web"}},
        "template": {"metadata": {"labels": {"app": "web"}}, "spec": pod("")["spec"]},
    }}));
    let web = client.create(web).await?;
    assert_eq!(client.scale(&web, 4).await?, Outcome::Updated);
    assert_eq!(client.scale(&web, 4).await?, Outcome::Unchanged);
    let mut scale: Scale = client.subresource(&web, "scale").get().await?;
    scale.spec.get_or_insert_default().replicas = Some(2);
    client.subresource(&web, "scale").replace::<Scale>(&scale).await?;
    assert_eq!(world.stored::<Deployment>("web").await["spec"]["replicas"], 2);

    let account = client.create(ServiceAccount { metadata: named("robot"), ..Default::default() }).await?;
    let token: TokenRequest = client.subresource(&account, "token").create(&TokenRequest::default()).await?;
    assert!(token.status.is_some());

    let victim = client.create(typed::<Pod>(pod("victim"))).await?;
    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction"});
    client.subresource(&victim, "eviction").create::<Value>(&eviction).await?;
    assert_eq!(world.stored::<Pod>("victim").await, Value::Null);
    Ok(())
}

#[tokio::test]
async fn dynamic_and_metadata_only_objects_are_written_like_typed_ones() -> TestResult {
    let world = World::new().await?;
    let client = world.client();
    let manifest = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": {"k": "1"}});
    let applied = client.apply(typed::<DynamicObject>(manifest)).await?;
    client.edit(&applied, |object| object.data["data"]["k"] = json!("2")).await?;
    assert_says(client.get::<DynamicObject>("a").await.unwrap_err(), &["of_kind"]);
    let dynamic = client.of_kind(client.discover("v1", "ConfigMap").await?);
    assert_eq!(dynamic.get::<DynamicObject>("a").await?.data["data"]["k"], "2");

    let metadata = client.get::<PartialObjectMeta<ConfigMap>>("a").await?;
    client.edit(&metadata, |object| finalizers::add(object, "example.com/hold")).await?;
    assert_eq!(client.delete(&metadata).await?, Deleted::Terminating);
    assert_eq!(world.stored::<ConfigMap>("a").await["data"], json!({"k": "2"}));
    assert!(client.discover("v1", "Nothing").await.unwrap_err().is_not_found());
    Ok(())
}

#[tokio::test]
async fn secret_data_reaches_no_error_log_or_debug_text() -> TestResult {
    let world = World::new().await?;
    let client = world.client();
    let secret: Secret = typed(json!({"metadata": {"name": "a"}, "stringData": {"password": "hunter2"}}));
    let created = client.create(&secret).await?;
    assert_eq!(created.dropped(), [""; 0]);

    #[derive(Clone, Debug, kube::Resource, serde::Deserialize, serde::Serialize)]
    #[resource(inherit = Secret)]
    struct Numeric {
        metadata: kube::core::ObjectMeta,
        data: std::collections::BTreeMap<String, u8>,
    }
    let errors = [
        client.patch(&created, Patch::Merge(json!({"misspelt": 1}))).await.unwrap_err(),
        client.patch(&created, Patch::Merge(json!({"data": {"password": ["hunter2"]}}))).await.unwrap_err(),
        client.get::<Numeric>("a").await.unwrap_err(),
    ];
    assert_says(&errors[0], &["misspelt"]);
    assert_says(&errors[2], &["data.password"]);
    let text = format!("{errors:?} {created:?} {:?} {}", client.list::<Secret>().await?, logs());
    assert!(!text.contains("hunter2") && !text.contains("aHVudGVyMg") && !text.contains("104, 117"), "{text}");
    Ok(())
}
