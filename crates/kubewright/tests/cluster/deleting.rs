//! Deletion, successors and finalizers.

use std::sync::Arc;

use k8s_openapi::api::{
    batch::v1::Job,
    core::v1::{ConfigMap, Namespace, Pod, Secret},
};
use kube::{ResourceExt, core::params::PropagationPolicy};

use crate::support::*;

const OURS: &str = "test.example.com/cleanup";

async fn idle(_: Arc<Widget>, _: Context<Widget>) -> Result<Action, Failure> {
    Ok(Action::done())
}

/// A cleanup that waits at `gate` and is then done.
fn cleanup_at(
    gate: &Gate,
) -> impl Fn(Arc<Widget>, Context<Widget>) -> futures::future::BoxFuture<'static, TestResult<Cleanup>> + Clone + use<> {
    let gate = gate.clone();
    move |_, _| {
        let gate = gate.clone();
        Box::pin(async move {
            gate.pass().await;
            Ok(Cleanup::done())
        })
    }
}

#[tokio::test]
async fn writes_to_a_deleted_object_neither_bring_it_back_nor_touch_its_successor() -> TestResult {
    let world = World::new().await?;
    let old = world.user.create(widget("a")).await?;
    let (_running, cached) = world.cached(Cache::<Widget>::new()).await?;
    world.tap.hold_watches(true);
    world.user.delete(&old).await?;
    let mut desired = labelled(widget("a"), "x", "y");
    desired.metadata.uid = old.uid();

    assert!(world.client().apply(&desired).await.unwrap_err().is_conflict());
    assert_eq!(world.client().delete(&old).await?, Deleted::AlreadyGone);
    assert_eq!(world.stored::<Widget>("a").await, Value::Null);

    world.user.create(widget("a")).await?;
    let successor = world.stored::<Widget>("a").await;
    let status = || Patch::Merge(json!({"status": {"phase": "Late"}}));
    // The first is sent on a cache that still shows the old object, so the server has to refuse it.
    for client in [cached, world.client()] {
        let errors = [
            client.patch_status(&old, status()).await.unwrap_err(),
            client.patch(&old, Patch::Merge(json!({"spec": {"size": 2}}))).await.unwrap_err(),
            client
                .patch(&old, Patch::Json(json!([{"op": "add", "path": "/spec/size", "value": 2}])))
                .await
                .unwrap_err(),
            client.apply(&desired).await.unwrap_err(),
            client.apply_status(Widget { status: phase("Late"), ..desired.clone() }).await.unwrap_err(),
            client.update(&old, labelled(Widget::clone(&old), "x", "y")).await.unwrap_err(),
            client.edit(&old, |widget| widget.spec.size = 2).await.unwrap_err(),
            client.scale(&old, 2).await.unwrap_err(),
            client.delete(&old).await.unwrap_err(),
        ];
        assert!(errors.iter().all(Error::is_conflict), "{errors:#?}");
    }
    assert_eq!(world.stored::<Widget>("a").await, successor);
    Ok(())
}

#[tokio::test]
async fn preconditions_and_propagation_are_honoured() -> TestResult {
    let world = World::new().await?;
    let client = world.client();
    for (name, policy) in [("orphaning", PropagationPolicy::Orphan), ("foreground", PropagationPolicy::Foreground)] {
        let owner = client.create(widget(name)).await?;
        let mut child = config_map(name, json!({}));
        owners::set_controller_reference(&owner, &mut child)?;
        client.create(child).await?;
        world.merge(name, json!({"spec": {"size": 2}})).await?;
        assert!(client.delete(&owner).if_unchanged().await.unwrap_err().is_conflict());
        assert!(client.delete_named::<Widget>(name).if_uid("another").await.unwrap_err().is_conflict());
        assert_eq!(client.delete(&owner).propagation(policy).await?, Deleted::Terminating);
        world.when::<Widget>(name, Value::is_null).await;
    }
    assert_eq!(names_of(&client.list::<ConfigMap>().await?), ["orphaning"]);

    let pod = json!({"spec": {"restartPolicy": "Never", "containers": [{"name": "a", "image": "a"}]}});
    let job = client.create(typed::<Job>(json!({"metadata": {"name": "a"}, "spec": {"template": pod}}))).await?;
    assert_eq!(client.delete(&job).await?, Deleted::Gone, "a Job's Pods would have been orphaned");
    let everywhere = Client::new(world.tap.client(), "tested").list::<ConfigMap>().delete_all().await;
    assert_says(everywhere.unwrap_err(), &["in_namespace"]);
    Ok(())
}

#[tokio::test]
async fn rival_controllers_each_keep_their_finalizer_exactly_once() -> TestResult {
    let world = World::new().await?;
    let gates = [Gate::closed(), Gate::closed()];
    let mut running = Vec::new();
    for (name, gate) in ["first", "second"].into_iter().zip(&gates) {
        let controller = world.controller(name, idle).finalizer(&format!("example.com/{name}"), cleanup_at(gate));
        running.push(world.start(Operator::new(name).controller(controller)).await?);
    }
    let names = ["a", "b", "c", "d", "e", "f"];
    futures::future::try_join_all(names.map(|name| world.user.create(widget(name)))).await?;
    let has = |count| move |widget: &Value| widget["metadata"]["finalizers"].as_array().map(Vec::len) == Some(count);
    for name in names {
        let stored: Widget = typed(world.when::<Widget>(name, has(2)).await);
        assert!(
            finalizers::contains(&stored, "example.com/first") && finalizers::contains(&stored, "example.com/second")
        );
    }
    world.user.list::<Widget>().delete_all().await?;
    gates[0].open();
    for name in names {
        assert_eq!(world.when::<Widget>(name, has(1)).await["metadata"]["finalizers"][0], "example.com/second");
    }
    gates[1].open();
    until("all are gone", async || world.user.list::<Widget>().await.unwrap().is_empty()).await;
    assert!(!logs().contains("ERROR"), "{}", logs());
    Ok(())
}

#[tokio::test]
async fn the_reconciler_starts_only_after_the_finalizer_is_stored() -> TestResult {
    let world = World::new().await?;
    let (storing, working, cleaning) = (Gate::closed(), Gate::closed(), Gate::closed());
    let held = working.clone();
    let reconcile = move |_, _| {
        let gate = held.clone();
        async move {
            gate.pass().await;
            Ok(Action::done())
        }
    };
    world.tap.fail(&["PATCH widgets/early"], Fault::Wait(storing.clone()));
    let _running = world.run(world.controller("careful", reconcile).finalizer(OURS, cleanup_at(&cleaning))).await?;

    let early = world.user.create(widget("early")).await?;
    storing.reached(1).await;
    assert_eq!(world.user.delete(&early).await?, Deleted::Gone);
    storing.open();

    let late = world.user.create(widget("late")).await?;
    working.reached(1).await;
    assert_eq!(world.user.delete(&late).await?, Deleted::Terminating);
    working.open();
    cleaning.open();
    world.when::<Widget>("late", Value::is_null).await;
    world.settle().await?;
    assert_eq!((world.passes("early"), world.passes("late"), cleaning.arrivals()), (0, 1, 1));
    Ok(())
}

#[tokio::test]
async fn an_object_held_by_a_foreign_finalizer_never_enters_the_normal_path_again() -> TestResult {
    let world = World::new().await?;
    let cleaning = Gate::closed();
    cleaning.open();
    let _running = world.run(world.controller("tidy", idle).finalizer(OURS, cleanup_at(&cleaning))).await?;
    let mut held = widget("a");
    finalizers::add(&mut held, "example.com/foreign");
    let held = world.user.create(held).await?;
    world.settle().await?;
    let passes = world.passes("a");
    world.user.delete(&held).await?;
    world.when::<Widget>("a", |widget| widget["metadata"]["finalizers"] == json!(["example.com/foreign"])).await;
    world.merge("a", json!({"spec": {"size": 2}})).await?;
    world.settle().await?;
    assert_eq!((world.passes("a"), cleaning.arrivals()), (passes, 1));
    assert_eq!(world.stored::<Widget>("a").await["metadata"]["finalizers"], json!(["example.com/foreign"]));
    Ok(())
}

#[tokio::test]
async fn a_terminating_namespace_is_recognised_and_cleanup_can_give_up() -> TestResult {
    let world = World::new().await?;
    let (refused, giving_up) = (Gate::closed(), Gate::closed());
    refused.open();
    let (counted, held) = (refused.clone(), giving_up.clone());
    let cleanup = move |widget: Arc<Widget>, cx: Context<Widget>| async move {
        if widget.name_any() == "backs-up" && widget.spec.size == 1 {
            counted.pass().await;
            cx.unowned().create(config_map("backup", json!({}))).await?;
        }
        Ok(match cx.get_opt::<Secret>("credentials").await? {
            Some(_) => Cleanup::pending_for("draining the outside service", std::time::Duration::from_millis(50)),
            None => {
                held.pass().await;
                Cleanup::abandon("the credentials are gone")
            }
        })
    };
    world.user.create(Secret { metadata: named("credentials"), ..Default::default() }).await?;
    let controller = world.controller("outside", idle).reads::<Secret>().writes::<ConfigMap>().finalizer(OURS, cleanup);
    let _running = world.run(controller).await?;
    for name in ["drains", "backs-up"] {
        world.user.create(widget(name)).await?;
        world.when::<Widget>(name, |widget| widget["status"].is_object()).await;
    }
    world.user.delete_named::<Widget>("drains").await?;
    let pending =
        world.when::<Widget>("drains", |widget| condition(widget, "Ready")["reason"] == "CleanupPending").await;
    assert_eq!(condition(&pending, "Ready")["message"], "draining the outside service");

    world.user.delete_named::<Namespace>(&world.namespace).await?;
    let blocked = world.when::<Widget>("backs-up", |widget| condition(widget, "Ready")["status"] == "False").await;
    assert_says(&condition(&blocked, "Ready")["message"], &["being terminated"]);
    giving_up.open();
    world.when::<Widget>("drains", Value::is_null).await;
    assert_eq!(refused.arrivals(), 1, "the refusal was retried");
    assert!(logs().contains("abandoned: the credentials are gone") && !logs().contains("ERROR"), "{}", logs());
    Ok(())
}

#[tokio::test]
async fn an_object_that_leaves_the_cache_is_still_cleaned_up_even_after_a_restart() -> TestResult {
    let world = World::new().await?;
    let (ours, theirs) = (Gate::closed(), Gate::closed());
    let instance = |selector: &str, gate: &Gate| {
        gate.open();
        let controller = world.controller("scoped", idle).finalizer(OURS, cleanup_at(gate));
        world.start(
            operator()
                .cache(Cache::<Widget>::new().labels(selector).transform(|widget| widget.metadata.annotations = None))
                .controller(controller),
        )
    };
    let (running, _other) = (instance("watched=true", &ours).await?, instance("watched=elsewhere", &theirs).await?);
    for name in ["now", "later"] {
        world.user.create(labelled(widget(name), "watched", "true")).await?;
    }
    world.settle().await?;
    assert_eq!(world.tap.requests(&["PATCH widgets/now?"]).len(), 1);
    for name in ["now", "later"] {
        world.merge(name, json!({"metadata": {"labels": null}})).await?;
    }
    world.settle().await?;
    assert_eq!(ours.arrivals(), 0, "leaving the scope is not deletion");
    world.user.delete_named::<Widget>("now").await?;
    world.when::<Widget>("now", Value::is_null).await;

    assert!(running.shutdown().await);
    assert_eq!(world.user.delete_named::<Widget>("later").await?, Deleted::Terminating);
    let _running = instance("watched=true", &ours).await?;
    world.when::<Widget>("later", Value::is_null).await;
    assert_eq!((ours.arrivals(), theirs.arrivals()), (2, 0));
    Ok(())
}

#[tokio::test]
async fn an_undecodable_object_is_reported_as_blocking_its_deletion() -> TestResult {
    let world = World::new().await?;
    let _running = world.run(world.controller("tidy", idle).finalizer(OURS, async |_, _| Ok(Cleanup::done()))).await?;
    world.user.create(widget("a")).await?;
    world.settle().await?;
    world.merge("a", undecodable()).await?;
    world.user.delete_named::<Widget>("a").await?;
    until("it is logged", async || logs().contains("is blocking deletion")).await;
    assert_says(
        &condition(&world.stored::<Widget>("a").await, "Ready")["message"],
        &[OURS, "blocking deletion", "spec.steps[0].count"],
    );
    world.merge("a", json!({"spec": {"steps": null}})).await?;
    world.when::<Widget>("a", Value::is_null).await;
    Ok(())
}

#[tokio::test]
async fn a_finalizer_patch_built_on_a_stale_list_does_not_drop_a_rivals_entry() -> TestResult {
    let world = World::new().await?;
    let (adding, removing) = (Gate::closed(), Gate::closed());
    world.tap.fail(&["PATCH widgets/a?"], Fault::Wait(adding.clone()));
    let _running = world.run(world.controller("tidy", idle).finalizer(OURS, async |_, _| Ok(Cleanup::done()))).await?;
    let created = world.user.create(widget("a")).await?;
    adding.reached(1).await;
    world.merge("a", json!({"metadata": {"finalizers": ["example.com/first", "example.com/second"]}})).await?;
    adding.open();
    let stored = world.when::<Widget>("a", |widget| widget["status"].is_object()).await;
    assert_eq!(stored["metadata"]["finalizers"], json!(["example.com/first", "example.com/second", OURS]));

    world.tap.fail(&["PATCH widgets/a?"], Fault::Wait(removing.clone()));
    world.user.delete(&created).await?;
    removing.reached(1).await;
    world.user.edit(&created, |widget| finalizers::remove(widget, "example.com/first")).await?;
    removing.open();
    world.when::<Widget>("a", |widget| widget["metadata"]["finalizers"] == json!(["example.com/second"])).await;
    assert!(!logs().contains("ERROR"), "{}", logs());
    Ok(())
}

#[tokio::test]
async fn a_swept_child_that_lingers_causes_a_pass_when_it_finally_goes() -> TestResult {
    let world = World::new().await?;
    let mut child = config_map("held", json!({}));
    owners::set_controller_reference(world.user.create(widget("a")).await?, &mut child)?;
    finalizers::add(&mut child, "example.com/hold");
    let child = world.user.create(child).await?;
    let reconcile = async |widget: Arc<Widget>, cx: Context<Widget>| {
        if widget.status.is_none() {
            cx.list::<ConfigMap>().delete_all().await?;
        }
        let count = cx.children::<ConfigMap>().await?.len() as i32;
        cx.status(|status| status.count = Some(count));
        Ok(Action::done())
    };
    let _running = world.run(world.controller("sweeping", reconcile).owns::<ConfigMap>()).await?;
    world.settle().await?;
    world.user.edit(&child, |child| finalizers::remove(child, "example.com/hold")).await?;
    world.when::<Widget>("a", |widget| widget["status"]["count"] == 0).await;
    Ok(())
}

#[tokio::test]
async fn delete_all_honours_its_preconditions_and_propagation() -> TestResult {
    let world = World::new().await?;
    let client = world.client();
    let owner = client.create(widget("a")).await?;
    let mut child = config_map("kept", json!({}));
    owners::set_controller_reference(&owner, &mut child)?;
    client.create(child).await?;
    let sweep = |uid| {
        let preconditions = kube::core::params::Preconditions { uid, resource_version: None };
        client.list::<Widget>().delete_all().preconditions(preconditions).propagation(PropagationPolicy::Orphan)
    };
    assert!(sweep(Some("another".into())).await.unwrap_err().is_conflict());
    assert_eq!(sweep(owner.uid()).await?, 1);
    world.when::<Widget>("a", Value::is_null).await;
    assert!(!owners::has_controller_reference(client.get::<ConfigMap>("kept").await?));
    Ok(())
}

#[tokio::test]
async fn a_pod_gets_the_grace_period_that_was_asked_for() -> TestResult {
    let world = World::new().await?;
    let (_running, client) = world.cached(Cache::<Pod>::new()).await?;
    world.tap.hold_watches(true);
    let spec = json!({"nodeName": "somewhere", "containers": [{"name": "a", "image": "a"}]});
    let pod = client.create(typed::<Pod>(json!({"metadata": {"name": "a"}, "spec": spec}))).await?;
    assert_eq!(client.delete(&pod).grace_period_seconds(7).await?, Deleted::Terminating);
    assert_eq!(client.get::<Pod>("a").await?.metadata.deletion_grace_period_seconds, Some(7));
    assert_eq!(client.delete(&pod).grace_period_seconds(0).await?, Deleted::Gone);
    assert!(client.get_opt::<Pod>("a").await?.is_none());
    Ok(())
}
