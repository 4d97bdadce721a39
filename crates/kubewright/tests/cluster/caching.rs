//! Reading one's own writes, and recovering from broken watches.

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::core::PartialObjectMeta;
use parking_lot::Mutex;

use crate::support::*;

#[tokio::test]
async fn a_late_watch_never_brings_back_a_status_that_is_over() -> TestResult {
    let world = World::new().await?;
    let (job, seen) = (Gate::closed(), Arc::new(Mutex::new(Vec::new())));
    let (trigger, keys) = tokio::sync::mpsc::channel(1);
    let reconcile = {
        let (job, seen) = (job.clone(), seen.clone());
        move |widget: Arc<Widget>, cx: Context<Widget>| {
            let (job, phase) = (job.clone(), widget.status.clone().and_then(|status| status.phase));
            seen.lock().push(phase.clone().unwrap_or_default());
            async move {
                if phase.as_deref() != Some("Done") {
                    cx.status(|status| status.phase = Some("Working".into()));
                    cx.flush_status().await?;
                    job.pass().await;
                    cx.status(|status| status.phase = Some("Done".into()));
                }
                Ok(Action::done())
            }
        }
    };
    let running = world.run(world.controller("job", reconcile).channel(keys)).await?;
    let created = world.user.create(widget("a")).await?;
    job.reached(1).await;
    assert_eq!(world.stored::<Widget>("a").await["status"]["phase"], "Working");
    world.tap.hold_watches(true);
    job.open();
    trigger.send(ObjectKey::of(&created)).await?;
    until("a second pass runs", async || world.passes("a") >= 2).await;
    world.tap.hold_watches(false);
    world.settle().await?;
    assert!(seen.lock()[1..].iter().all(|phase| phase == "Done"), "{seen:?}");
    assert_eq!((job.arrivals(), running.shutdown().await), (1, true));
    Ok(())
}

async fn three_children(_: Arc<Widget>, cx: Context<Widget>) -> Result<Action, Failure> {
    for _ in cx.children::<ConfigMap>().await?.len()..3 {
        cx.create(typed::<ConfigMap>(json!({"metadata": {"generateName": "child-"}}))).await?;
    }
    Ok(Action::requeue_after(Duration::from_millis(1)))
}

#[tokio::test]
async fn generated_children_are_created_once_however_late_the_watch_and_whatever_reply_is_lost() -> TestResult {
    let world = World::new().await?;
    world.user.create(widget("a")).await?;
    let gate = Gate::closed();
    world.tap.fail(&["POST configmaps"], Fault::Wait(gate.clone()));
    world.tap.fail(&["POST configmaps"], Fault::LoseReply);
    let _running = world.run(world.controller("parent", three_children).owns::<ConfigMap>()).await?;
    world.tap.hold_watches(true);
    gate.open();
    until("many passes have run", async || world.passes("a") > 10).await;
    assert_eq!(world.tap.requests(&["POST configmaps"]).len(), 3);
    assert_eq!(world.user.list::<ConfigMap>().await?.len(), 3);
    Ok(())
}

#[tokio::test]
async fn every_kind_of_write_is_read_back_while_the_watch_is_held() -> TestResult {
    let world = World::new().await?;
    for name in ["deleted", "finalized", "scaled", "swept"] {
        world.user.create(labelled(widget(name), "name", name)).await?;
    }
    let (_running, client) = world.cached(Cache::<Widget>::new()).await?;
    world.tap.hold_watches(true);
    let shown = async || names_of(&client.list::<Widget>().await.unwrap()).join(" ");

    assert_eq!(client.delete_named::<Widget>("deleted").await?, Deleted::Gone);
    let held = client.edit(widget("finalized"), |widget| finalizers::add(widget, "example.com/hold")).await?;
    assert_eq!(client.delete(&held).await?, Deleted::Terminating);
    assert!(client.get::<Widget>("finalized").await?.metadata.deletion_timestamp.is_some());
    let released = client.edit(&held, |widget| finalizers::remove(widget, "example.com/hold")).await?;
    assert_eq!(released.outcome(), Outcome::Updated);
    client.list::<Widget>().label("name", "swept").delete_all().await?;
    client.scale(widget("scaled"), 5).await?;
    assert_eq!((shown().await, client.get::<Widget>("scaled").await?.spec.size), ("scaled".into(), 5));

    // The cache has never heard of this one, and the watch has yet to announce it.
    world.user.create(widget("unseen")).await?;
    client.delete_named::<Widget>("unseen").await?;
    client.create(widget("deleted")).await?;
    assert_eq!(shown().await, "deleted scaled");

    world.user.create(widget("witness")).await?;
    world.tap.hold_watches(false);
    until("the watch has caught up", async || {
        let now = shown().await;
        assert!(now.starts_with("deleted scaled") && !now.contains("unseen"), "{now}");
        now.ends_with("witness")
    })
    .await;
    Ok(())
}

#[tokio::test]
async fn a_metadata_only_cache_holds_no_data_and_shows_own_writes() -> TestResult {
    let world = World::new().await?;
    let (_running, client) = world.cached(Cache::<PartialObjectMeta<ConfigMap>>::new()).await?;
    world.tap.hold_watches(true);
    client.create(labelled(config_map("a", json!({"k": "v"})), "tier", "web")).await?;
    world.tap.forget();
    assert_eq!(client.list::<PartialObjectMeta<ConfigMap>>().label("tier", "web").await?.len(), 1);
    assert_eq!(json!(client.get::<ConfigMap>("a").await?.data), json!({"k": "v"}));
    assert_eq!(world.tap.requests(&[]), ["GET configmaps/a"]);
    Ok(())
}

#[tokio::test]
async fn a_silent_watch_is_reconnected() -> TestResult {
    let world = World::new().await?;
    let controller = world.controller("idle", async |_, _| Ok(Action::done()));
    let _running = world.start(operator().controller(controller).watch_silence(Duration::from_secs(1))).await?;
    world.settle().await?;
    world.tap.stall_watches();
    world.user.create(widget("a")).await?;
    until("the change is reconciled", async || world.passes("a") > 0).await;
    Ok(())
}

#[tokio::test]
async fn an_expired_watch_or_page_leads_to_a_fresh_list_and_readers_never_see_half_a_cache() -> TestResult {
    const COUNT: usize = 520;
    let world = World::new().await?;
    let creations = (0..COUNT).map(|number| world.user.create(config_map(&format!("map-{number:03}"), json!({}))));
    futures::stream::iter(creations).buffer_unordered(8).try_collect::<Vec<_>>().await?;

    let second_page = Gate::closed();
    world.tap.fail(&["continue="], Fault::Refuse(410));
    world.tap.fail(&["continue="], Fault::Wait(second_page.clone()));
    world.tap.fail(&["sendInitialEvents"], Fault::ErrorEvent(500));
    world.tap.fail(&["sendInitialEvents"], Fault::ErrorEvent(500));
    let running = operator()
        .cache(Cache::<ConfigMap>::new())
        .namespaces([&world.namespace])
        .start_with(world.tap.client())
        .await?;
    let count = async || running.client().list::<ConfigMap>().await.map(|maps| maps.len());
    let (first, ()) = tokio::join!(count(), async {
        second_page.reached(1).await;
        second_page.open();
    });
    assert_eq!(first?, COUNT);

    for (round, fault) in [Fault::ErrorEvent(410), Fault::Refuse(410)].into_iter().enumerate() {
        let second_page = Gate::closed();
        until("the watch is open", async || !world.tap.requests(&["watch=true", "resourceVersion="]).is_empty()).await;
        world.tap.hold_watches(true);
        world.user.delete_named::<ConfigMap>(format!("map-00{round}")).await?;
        world.tap.fail(&["watch=true"], fault);
        world.tap.fail(&["continue="], Fault::Wait(second_page.clone()));
        world.tap.cut_watches();
        second_page.reached(1).await;
        assert_eq!(count().await?, COUNT - round);
        assert_eq!(world.tap.requests(&["sendInitialEvents"]).len(), if round == 0 { 2 } else { 0 });
        world.tap.forget();
        second_page.open();
        until("the list has replaced the contents", async || count().await.unwrap() == COUNT - round - 1).await;
    }
    Ok(())
}

#[tokio::test]
async fn a_child_deleted_while_the_watch_is_down_is_noticed_by_every_controller() -> TestResult {
    let world = World::new().await?;
    let owning = |name: &'static str| {
        let reconcile = move |_, cx: Context<Widget>| async move {
            cx.apply(config_map(name, json!({}))).await?;
            Ok(Action::done())
        };
        world.controller(name, reconcile).owns::<ConfigMap>()
    };
    let _running = world.start(operator().controller(owning("first")).controller(owning("second"))).await?;
    world.user.create(widget("a")).await?;
    world.settle().await?;
    assert_eq!(world.tap.requests(&["configmaps?watch=true", "resourceVersion="]).len(), 1, "one watch for both");

    world.tap.hold_watches(true);
    assert_eq!(world.user.list::<ConfigMap>().delete_all().await?, 2);
    world.tap.fail(&["configmaps?watch=true"], Fault::ErrorEvent(410));
    world.tap.cut_watches();
    for name in ["first", "second"] {
        world.when::<ConfigMap>(name, Value::is_object).await;
    }
    assert!(!world.tap.has_unused_faults());
    Ok(())
}

#[tokio::test]
async fn an_object_that_does_not_decode_stops_only_itself_and_recovers() -> TestResult {
    let world = World::new().await?;
    let names: Vec<_> = (0..100).map(|number| format!("w{number:02}")).collect();
    for name in &names {
        world.user.create(widget(name)).await?;
    }
    let too_large = undecodable();
    world.merge("w07", too_large.clone()).await?;
    let running = world.run(world.controller("idle", async |_, _| Ok(Action::done()))).await?;
    world.merge("w08", too_large).await?;

    for name in ["w07", "w08"] {
        let shown = world.when::<Widget>(name, |widget| condition(widget, "Ready")["status"] == "False").await;
        assert_says(&condition(&shown, "Ready")["message"], &[name, "spec.steps[0].count"]);
        until("it is logged", async || logs().contains(&format!("/{name} does not decode at `spec.steps[0].count`")))
            .await;
    }
    let others = || names.iter().filter(|name| !["w07", "w08"].contains(&name.as_str()));
    until("the others are reconciled", async || others().all(|name| world.passes(name) > 0)).await;

    let client = running.client().in_namespace(&world.namespace);
    assert!(matches!(client.get_opt::<Widget>("w07").await, Err(Error::Decode { .. })));
    let listed = client.list::<Widget>().await?;
    assert_eq!((listed.len(), listed.undecodable().len(), world.passes("w07")), (98, 2, 0));
    world.merge("w07", json!({"spec": {"steps": null}})).await?;
    world.when::<Widget>("w07", |widget| condition(widget, "Ready").is_null()).await;
    assert!(world.passes("w07") > 0);
    Ok(())
}

#[tokio::test]
async fn a_missing_crd_stops_only_its_own_controller() -> TestResult {
    let world = World::new().await?;
    let gvk = kube::core::GroupVersionKind::gvk("absent.example.com", "v1", "Ghost");
    let ghosts = Controller::new("ghosts", async |_: Arc<kube::core::DynamicObject>, _| Ok(Action::done()));
    let operator = operator()
        .controller(ghosts.of_kind(Kind::namespaced(kube::core::ApiResource::from_gvk(&gvk))))
        .controller(world.controller("idle", async |_, _| Ok(Action::done())));
    let _running = operator.namespaces([&world.namespace]).start_with(world.tap.client()).await?;
    world.user.create(widget("a")).await?;
    until("widgets are reconciled", async || world.passes("a") > 0).await;
    until("the CRD is named", async || logs().contains("waiting for CRD ghosts.absent.example.com")).await;
    Ok(())
}
