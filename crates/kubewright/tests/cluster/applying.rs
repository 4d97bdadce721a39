//! Server-side apply, its shortcut, and who owns what.

use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{ConfigMap, Namespace, Secret, Service},
};
use kube::ResourceExt;

use crate::support::*;

fn deployment() -> Deployment {
    let container = json!({
        "name": "web", "image": "web:1", "ports": [{"containerPort": 80}], "resources": {"limits": {"cpu": "1000m"}},
        "env": [{"name": "EMPTY", "value": ""}, {"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}],
    });
    typed(json!({"metadata": {"name": "web"}, "spec": {
        "selector": {"matchLabels": {"app": "web"}},
        "template": {"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [container], "volumes": []}},
    }}))
}

#[tokio::test]
async fn defaults_and_normalised_values_cause_no_write_but_an_outside_edit_is_repaired() -> TestResult {
    let world = World::new().await?;
    let controller = || {
        let reconcile = async |_, cx: Context<Widget>| Ok(cx.apply(deployment()).await.map(|_| Action::done())?);
        world.controller("web", reconcile).owns::<Deployment>()
    };
    let running = world.run(controller()).await?;
    world.user.create(widget("a")).await?;
    world.settle().await?;
    assert_eq!(world.tap.writes(), ["PATCH deployments/web", "PATCH widgets/a/status"]);
    assert_eq!(world.passes("a"), 2, "own writes merge into one follow-up pass");

    world.tap.forget();
    drop(running);
    let _running = world.run(controller()).await?;
    world.user.patch(deployment(), Patch::Merge(json!({"metadata": {"labels": {"foreign": "1"}}}))).await?;
    world.settle().await?;
    assert_eq!(world.tap.writes(), [""; 0]);
    assert_eq!(world.tap.requests(&["GET deployments/"]), [""; 0], "the cache should suffice");

    let edit = json!({"spec": {"template": {"spec": {"containers": [{"name": "web", "image": "web:evil"}]}}}});
    world.user.patch(deployment(), Patch::Strategic(edit)).await?;
    let image = "/spec/template/spec/containers/0/image";
    let repaired = world.when::<Deployment>("web", |web| web.pointer(image) == Some(&json!("web:1"))).await;
    assert_eq!(repaired["metadata"]["labels"], json!({"foreign": "1"}));
    Ok(())
}

#[tokio::test]
async fn removed_fields_and_additions_to_atomic_maps_are_seen_before_and_after_a_restart() -> TestResult {
    let world = World::new().await?;
    let service = |selector: Value| -> Service {
        typed(json!({"metadata": {"name": "db"}, "spec": {"clusterIP": "None", "selector": selector}}))
    };
    let lasting = world.client();
    for restart in [false, true] {
        let apply = async |desired| (if restart { world.client() } else { lasting.clone() }).apply(desired).await;
        apply(labelled(service(json!({"a": "1", "b": "2"})), "old", "1")).await?;
        let shrunk = apply(service(json!({"a": "1"}))).await?;
        assert_eq!((shrunk.outcome(), shrunk.labels().len()), (Outcome::Updated, 0));

        world.user.patch(&shrunk, Patch::Merge(json!({"spec": {"selector": {"stray": "1"}}}))).await?;
        assert_eq!(apply(service(json!({"a": "1"}))).await?.outcome(), Outcome::Updated);
        assert_eq!(world.stored::<Service>("db").await["spec"]["selector"], json!({"a": "1"}));

        world.tap.forget();
        assert_eq!(apply(service(json!({"a": "1"}))).await?.outcome(), Outcome::Unchanged);
        assert_eq!(world.tap.writes(), [""; 0]);
    }
    Ok(())
}

#[tokio::test]
async fn a_secret_is_compared_by_value_and_gets_no_digest() -> TestResult {
    let world = World::new().await?;
    let apply = async |data: Value| {
        world.client().apply(typed::<Secret>(json!({"metadata": {"name": "a"}, "stringData": data}))).await
    };
    assert_eq!(apply(json!({"user": "admin", "password": "1"})).await?.metadata.annotations, None);
    assert_eq!(apply(json!({"user": "admin", "password": "1"})).await?.outcome(), Outcome::Unchanged);
    assert_eq!(world.tap.writes().len(), 1);
    assert_eq!(apply(json!({"user": "admin", "password": "2"})).await?.outcome(), Outcome::Updated);
    assert_eq!(json!(apply(json!({"password": "2"})).await?.data), json!({"password": "Mg=="}));
    Ok(())
}

#[tokio::test]
async fn the_first_apply_takes_over_what_an_earlier_release_wrote() -> TestResult {
    let world = World::new().await?;
    let owner = world.user.create(widget("a")).await?;
    for (name, manager) in [("ours", "test/maps"), ("from-go", "manager")] {
        let mut child = labelled(config_map(name, json!({"k": "v"})), "obsolete", "1");
        owners::set_controller_reference(&owner, &mut child)?;
        finalizers::add(&mut child, "example.com/hold");
        let child = world.user.field_manager(manager).create(child).await?;
        world.user.edit(&child, |child| drop(child.labels_mut().insert("foreign".into(), "1".into()))).await?;
    }
    let reconcile = async |widget: std::sync::Arc<Widget>, cx: Context<Widget>| {
        for name in ["ours", "from-go"] {
            let child = cx.apply(config_map(name, json!({"k": widget.spec.size.to_string()}))).await?;
            if widget.spec.size == 1 {
                cx.patch(&child, Patch::Merge(json!({"data": {"patched": "later"}}))).await?;
            }
        }
        Ok(Action::done())
    };
    let _running =
        world.run(world.controller("maps", reconcile).owns::<ConfigMap>().takes_over_from("manager")).await?;
    world.settle().await?;
    world.merge("a", json!({"spec": {"size": 2}})).await?;
    for name in ["ours", "from-go"] {
        let child = world.when::<ConfigMap>(name, |child| child["data"]["k"] == "2").await;
        assert_eq!(
            (&child["metadata"]["labels"], &child["data"]["patched"]),
            (&json!({"foreign": "1"}), &json!("later"))
        );
        assert_eq!(child["metadata"]["finalizers"], json!(["example.com/hold"]));
    }
    Ok(())
}

#[tokio::test]
async fn an_unforced_apply_reports_a_field_conflict_as_an_ordinary_error() -> TestResult {
    let world = World::new().await?;
    world.user.apply(config_map("a", json!({"k": "theirs"}))).await?;
    let error = world.client().without_force().apply(config_map("a", json!({"k": "ours"}))).await.unwrap_err();
    assert!(!error.is_conflict() && error.status().is_some_and(|status| status.code == 409), "{error}");
    assert!(world.client().apply(config_map("a", json!({"k": "ours"}))).await?.changed());
    Ok(())
}

/// Runs `body` once, inside a pass over a widget that owns ConfigMaps, with the watches held.
pub(crate) async fn in_a_pass(world: &World, body: impl AsyncFnOnce(Context<Widget>) -> TestResult) -> TestResult {
    let (sender, mut contexts) = tokio::sync::mpsc::unbounded_channel();
    let reconcile = move |_, cx| {
        let _ = sender.send(cx);
        std::future::pending()
    };
    let controller = world.controller("held", reconcile).owns::<ConfigMap>().writes::<Namespace>().reads::<Secret>();
    let _running = world.run(controller).await?;
    world.user.create(widget("owner")).await?;
    let cx = contexts.recv().await.ok_or("no pass")?;
    world.tap.hold_watches(true);
    world.tap.forget();
    body(cx).await
}

#[tokio::test]
async fn somebody_elses_object_is_never_taken_even_before_the_cache_knows_it() -> TestResult {
    let world = World::new().await?;
    in_a_pass(&world, async |cx| {
        let mut theirs = config_map("theirs", json!({"k": "theirs"}));
        owners::set_controller_reference(world.user.create(widget("rival")).await?, &mut theirs)?;
        world.user.create(theirs).await?;
        world.user.create(config_map("free", json!({"k": "theirs"}))).await?;
        let ours = |name| config_map(name, json!({"k": "ours"}));

        let Err(Error::AlreadyOwned(error)) = cx.adopting().apply(ours("theirs")).await else { panic!("taken") };
        assert_eq!(error.controller.name, "rival");
        assert!(matches!(cx.apply(ours("free")).await, Err(Error::NotOwned { .. })));
        assert!(matches!(cx.create_or_update(ours("free"), |_| {}).await, Err(Error::NotOwned { .. })));
        assert_eq!(world.stored::<ConfigMap>("free").await["data"]["k"], "theirs");

        let owner = cx.get::<Widget>("owner").await?;
        assert!(owners::is_controlled_by(&owner, cx.adopting().apply(ours("free")).await?));
        assert!(!owners::has_controller_reference(cx.unowned().apply(ours("loose")).await?));
        world.tap.forget();
        assert_eq!(cx.apply(ours("new")).await?.outcome(), Outcome::Created);
        assert_eq!(world.tap.requests(&[]).len(), 1, "the ownership check should cost no request");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn an_owner_in_another_namespace_or_scope_is_refused_before_any_request() -> TestResult {
    let world = World::new().await?;
    in_a_pass(&world, async |cx| {
        let mut elsewhere = config_map("far", json!({}));
        elsewhere.metadata.namespace = Some("default".into());
        assert_says(
            cx.apply(elsewhere).await.unwrap_err(),
            &["ConfigMap default/far", "Widget", "/owner", "cx.unowned()"],
        );
        let cluster_scoped = Namespace { metadata: named("far"), ..Default::default() };
        assert_says(cx.create(cluster_scoped).await.unwrap_err(), &["Namespace far", "/owner", "finalizer"]);
        assert_eq!(world.tap.requests(&[]), [""; 0]);
        Ok(())
    })
    .await
}

#[tokio::test]
async fn pruning_deletes_only_unwanted_children_of_this_owner() -> TestResult {
    let world = World::new().await?;
    world.user.create(config_map("foreign", json!({}))).await?;
    in_a_pass(&world, async |cx| {
        for (name, group) in [("a", "1"), ("b", "1"), ("c", "2"), ("d", "2")] {
            cx.apply(labelled(config_map(name, json!({})), "group", group)).await?;
        }
        let pruned = cx.children::<ConfigMap>().label("group", "1").prune(["a"]).await?;
        assert_eq!(pruned, [ObjectKey::new(&world.namespace, "b")]);
        assert_eq!(cx.prune::<ConfigMap>(["a", "c"]).await?.len(), 1);
        assert_eq!(names_of(&cx.children::<ConfigMap>().await?), ["a", "c"]);
        assert!(cx.list::<ConfigMap>().prune(["a"]).await.is_err());
        assert_eq!(names_of(&world.user.list::<ConfigMap>().await?), ["a", "c", "foreign"]);
        Ok(())
    })
    .await
}

#[tokio::test]
async fn text_that_yaml_treats_specially_is_applied_exactly() -> TestResult {
    let world = World::new().await?;
    let text: String = ('\0'..='\u{ff}').chain("\u{2028} \u{2029} \u{feff}\u{fffe}\u{ffff}\u{1F980}".chars()).collect();
    let data = json!({"text": text, "yes": "no", "spaced": "a \u{85} b"});
    world.client().apply(config_map("a", data.clone())).await?;
    assert_eq!(world.stored::<ConfigMap>("a").await["data"], data);
    Ok(())
}

#[tokio::test]
async fn the_reconciled_object_is_not_brought_back_by_its_name() -> TestResult {
    let world = World::new().await?;
    in_a_pass(&world, async |cx| {
        let read = cx.get::<Widget>("owner").await?;
        world.user.delete(&read).await?;
        assert!(cx.apply(labelled(widget("owner"), "a", "b")).await.is_err());
        assert!(cx.unowned().create_or_update(widget("owner"), |widget| widget.spec.size = 2).await.is_err());
        assert!(world.client().create_or_update(&read, |widget| widget.spec.size = 2).await.is_err());
        assert_eq!(world.stored::<Widget>("owner").await, Value::Null);
        Ok(())
    })
    .await
}

#[tokio::test]
async fn an_outside_edit_that_makes_the_merge_invalid_is_undone_and_nothing_else_is() -> TestResult {
    let world = World::new().await?;
    let (client, mut desired) = (world.client(), json!(deployment()));
    let container = "/spec/template/spec/containers/0";
    desired["spec"]["template"]["spec"]["containers"][0]["ports"][0]["name"] = json!("http");
    let applied = client.apply(typed::<Deployment>(desired.clone())).await?;
    let theirs = json!([
        {"op": "replace", "path": format!("{container}/ports/0/containerPort"), "value": 81},
        {"op": "add", "path": format!("{container}/ports/-"), "value": {"name": "debug", "containerPort": 9}},
        {"op": "replace", "path": format!("{container}/env/1"), "value": {"name": "POD", "value": "fixed"}},
        {"op": "add", "path": format!("{container}/env/-"), "value": {"name": "THEIRS", "value": "1"}},
    ]);
    world.user.patch(&applied, Patch::Json(theirs)).await?;

    let mut invalid = desired.clone();
    invalid["spec"]["replicas"] = json!(-1);
    invalid["spec"]["template"]["spec"]["containers"][0]["env"][1]["value"] = json!("both");
    let edited = world.stored::<Deployment>("web").await;
    assert!(client.apply(typed::<Deployment>(invalid)).await.is_err());
    assert_eq!(world.stored::<Deployment>("web").await, edited);

    desired["spec"]["strategy"] = json!({"type": "Recreate"});
    assert_eq!(client.apply(typed::<Deployment>(desired.clone())).await?.outcome(), Outcome::Updated);
    let stored = world.stored::<Deployment>("web").await;
    let at = |path: &str| stored.pointer(&format!("{container}/{path}")).cloned().unwrap_or_default();
    let found = ["ports/0/containerPort", "ports/1/name", "ports/2", "env/1/value", "env/2/name"].map(at);
    assert_eq!(json!(found), json!([80, "debug", null, null, "THEIRS"]));
    assert_eq!(stored["spec"]["strategy"], json!({"type": "Recreate"}));
    assert!(!stored.to_string().contains("kubewright-repair"));
    assert_says(logs(), &["WARN", "reset", "env[1].value"]);
    Ok(())
}

#[tokio::test]
async fn a_service_account_that_is_no_longer_wanted_is_removed() -> TestResult {
    let world = World::new().await?;
    let mut privileged = json!(deployment());
    privileged["spec"]["template"]["spec"]["serviceAccountName"] = json!("admin");
    world.client().apply(typed::<Deployment>(privileged)).await?;
    assert!(!json!(*world.client().apply(deployment()).await?).to_string().contains("admin"));
    Ok(())
}

#[tokio::test]
async fn values_that_the_server_fills_in_rounds_or_extends_cause_no_write_after_a_restart() -> TestResult {
    let world = World::new().await?;
    let container = json!({
        "name": "a", "image": "a", "imagePullPolicy": "", "resources": {"requests": {"cpu": "0.0001", "memory": "1e9"}},
        "livenessProbe": {"exec": {"command": ["true"]}, "timeoutSeconds": 0},
    });
    let role = json!({"apiGroup": "", "kind": "Role", "name": "a"});
    let objects = [
        json!({"apiVersion": "v1", "kind": "Pod", "spec": {"containers": [container], "tolerations": [{"key": "a"}]}}),
        json!({"apiVersion": "v1", "kind": "Service", "spec": {"clusterIP": "", "ports": [{"port": 80}]}}),
        json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding", "roleRef": role}),
    ];
    for mut object in objects {
        object["metadata"] = json!({"name": "a"});
        for _restart in 0..2 {
            world.client().apply(typed::<kube::core::DynamicObject>(object.clone())).await?;
        }
    }
    assert_eq!(world.tap.writes(), ["PATCH pods/a", "PATCH services/a", "PATCH rolebindings/a"]);
    Ok(())
}

#[tokio::test]
async fn an_object_that_the_server_cannot_read_is_a_terminal_failure() -> TestResult {
    let world = World::new().await?;
    let mistakes =
        [json!({"resources": {"limits": {"memory": "1GB"}}}), json!({"env": [{"name": "A"}, {"name": "A"}]})];
    for mistake in mistakes {
        let mut desired = json!(deployment());
        json_patch::merge(&mut desired["spec"]["template"]["spec"]["containers"][0], &mistake);
        let failure = Failure::from(world.client().apply(typed::<Deployment>(desired)).await.unwrap_err());
        assert!(failure.is_terminal(), "{failure}");
    }
    Ok(())
}

#[tokio::test]
async fn a_repair_that_cannot_finish_or_would_drop_a_setting_changes_nothing() -> TestResult {
    let container = "/spec/template/spec/containers/0";
    let with = |patch: Value| -> TestResult<Deployment> {
        let mut desired = json!(deployment());
        json_patch::patch(&mut desired, &typed::<json_patch::Patch>(patch))?;
        Ok(typed(desired))
    };
    let add = |path: &str, value: Value| json!({"op": "add", "path": path, "value": value});
    let probe = |handler| add(&format!("{container}/livenessProbe"), handler);
    let hotfix = json!({"op": "replace", "path": format!("{container}/env/1"), "value": {"name": "POD", "value": "x"}});
    let cases = [
        (json!([hotfix, probe(json!({"exec": {"command": ["true"]}}))]), probe(json!({"httpGet": {"port": 80}}))),
        (
            json!([add("/spec/strategy/rollingUpdate/maxUnavailable", json!(0))]),
            add("/spec/strategy", json!({"rollingUpdate": {"maxSurge": 0}})),
        ),
    ];
    for (theirs, ours) in cases {
        let world = World::new().await?;
        world.user.patch(world.client().apply(deployment()).await?, Patch::Json(theirs)).await?;
        let edited = world.stored::<Deployment>("web").await;
        assert!(world.client().apply(with(json!([ours]))?).await.is_err());
        assert_eq!(world.stored::<Deployment>("web").await, edited);
    }
    Ok(())
}

#[tokio::test]
async fn repairing_one_port_leaves_the_others_alone() -> TestResult {
    let world = World::new().await?;
    let service = |target: i32| -> Service {
        let ports = json!([{"name": "http", "port": 80}, {"name": "grpc", "port": 90, "targetPort": target}]);
        typed(json!({"metadata": {"name": "a"}, "spec": {"ports": ports}}))
    };
    let add = |path, value: Value| json!({"op": "add", "path": format!("/spec/ports/{path}"), "value": value});
    let theirs = json!([add("0/port", json!(81)), add("1/appProtocol", json!("grpc"))]);
    world.user.patch(world.client().apply(service(1)).await?, Patch::Json(theirs)).await?;
    for _ in 0..2 {
        world.client().apply(service(2)).await?;
    }
    let ports = &world.stored::<Service>("a").await["spec"]["ports"];
    let found = [&ports[0]["port"], &ports[1]["targetPort"], &ports[1]["appProtocol"], &ports[2]];
    assert_eq!(json!(found), json!([80, 2, "grpc", null]));
    Ok(())
}
