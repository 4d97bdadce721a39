//! What causes a pass: predicates, mappings and sources.

use std::{sync::Arc, time::Duration};

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::{
    ResourceExt,
    core::{DynamicObject, PartialObjectMeta},
};

use crate::support::*;

#[tokio::test]
async fn a_generation_filter_lets_through_a_successor_and_the_start_of_deletion() -> TestResult {
    let world = World::new().await?;
    let hour = Duration::from_secs(3600);
    let controller = world.controller("filtered", async |_, _| Err("always".into())).backoff(hour, hour);
    let controller =
        controller.when(Predicate::changed(|widget: &Widget| widget.spec.size).and(Predicate::generation_changed()));
    let running = world.run(controller).await?;
    world.user.create(widget("a")).await?;
    world.merge("a", json!({"metadata": {"labels": {"a": "b"}}})).await?;
    world.settle().await?;
    assert_eq!(world.passes("a"), 1);

    // Seen only through a list, the successor is an update with the same name and generation.
    world.tap.hold_watches(true);
    world.user.delete_named::<Widget>("a").await?;
    world.user.create(widget("a")).await?;
    world.tap.fail(&["watch=true"], Fault::Refuse(410));
    world.tap.cut_watches();
    until("the successor is reconciled", async || world.passes("a") >= 2).await;
    drop(running);

    let only_creations = Predicate::new(|old: Option<&Widget>, _| old.is_none());
    let controller = world.controller("tidy", async |_, _| Ok(Action::done())).when(only_creations);
    let _running = world.run(controller.finalizer("example.com/tidy", async |_, _| Ok(Cleanup::done()))).await?;
    world.settle().await?;
    assert_eq!(world.user.delete_named::<Widget>("a").await?, Deleted::Terminating);
    world.when::<Widget>("a", Value::is_null).await;
    Ok(())
}

#[tokio::test]
async fn predicates_compose() -> TestResult {
    let world = World::new().await?;
    let edited = Predicate::labels_changed().or(Predicate::annotations_changed());
    let controller =
        world.controller("picky", async |_, _| Ok(Action::done())).when(edited).when(!Predicate::labels("paused"));
    let _running = world.run(controller).await?;
    world.user.create(widget("a")).await?;
    let steps = [
        (json!({"spec": {"size": 2}}), 1),
        (json!({"metadata": {"labels": {"a": "b"}}}), 2),
        (json!({"metadata": {"annotations": {"a": "b"}}}), 3),
        (json!({"metadata": {"labels": {"paused": "true"}}}), 3),
    ];
    for (patch, passes) in steps {
        world.settle().await?;
        world.merge("a", patch.clone()).await?;
        world.settle().await?;
        assert_eq!(world.passes("a"), passes, "after {patch}");
    }
    Ok(())
}

#[tokio::test]
async fn a_mapping_finds_the_objects_that_refer_to_a_change_and_its_panic_is_contained() -> TestResult {
    let world = World::new().await?;
    let reconcile = async |widget: Arc<Widget>, cx: Context<Widget>| {
        let secret = cx.get_opt::<PartialObjectMeta<Secret>>(widget.spec.note.clone().unwrap_or_default()).await?;
        assert!(matches!(cx.get::<Secret>("any").await, Err(Error::Undeclared { .. })));
        cx.status(|status| status.count = Some(secret.iter().count() as i32));
        Ok(Action::done())
    };
    let controller =
        world.controller("referring", reconcile).watches::<PartialObjectMeta<Secret>>(|secret, widgets| {
            assert_ne!(secret.name_any(), "poison");
            widgets.index("secret", &secret.name_any())
        });
    let by_secret = Cache::<Widget>::new().index("secret", |widget| widget.spec.note.clone());
    let _running = world.start(operator().cache(by_secret).controller(controller)).await?;
    for (name, secret) in [("a", "wanted"), ("b", "other")] {
        world.user.create(Widget::new(name, WidgetSpec { note: Some(secret.into()), ..Default::default() })).await?;
    }
    world.settle().await?;
    let unrelated = world.passes("b");
    for name in ["poison", "wanted"] {
        world.user.create(Secret { metadata: named(name), ..Default::default() }).await?;
    }
    world.when::<Widget>("a", |widget| widget["status"]["count"] == 1).await;
    world.user.delete_named::<Secret>("wanted").await?;
    world.when::<Widget>("a", |widget| widget["status"]["count"] == 0).await;
    assert_eq!(world.passes("b"), unrelated);
    assert_says(logs(), &["mapping function panicked", "/poison"]);
    Ok(())
}

#[tokio::test]
async fn owned_watches_follow_the_controller_and_any_owner_follows_all() -> TestResult {
    let world = World::new().await?;
    let controller = world.controller("owning", async |_, _| Ok(Action::done()));
    let _running = world.run(controller.owns::<Secret>().watch(Watch::<ConfigMap>::any_owner())).await?;
    let owner = world.user.create(widget("a")).await?;
    world.settle().await?;
    let before = world.passes("a");
    let (mut secret, mut map) = (Secret { metadata: named("a"), ..Default::default() }, config_map("a", json!({})));
    owners::set_owner_reference(&owner, &mut secret)?;
    owners::set_owner_reference(&owner, &mut map)?;
    world.user.create(secret).await?;
    world.settle().await?;
    assert_eq!(world.passes("a"), before);
    world.user.create(map).await?;
    until("the plain owner is reconciled", async || world.passes("a") > before).await;
    Ok(())
}

#[tokio::test]
async fn streams_and_resyncs_cause_passes_and_state_reaches_both() -> TestResult {
    let world = World::new().await?;
    let key = ObjectKey::of(world.user.create(widget("a")).await?);
    for resync in [false, true] {
        let gate = Gate::closed();
        let state = (gate.clone(), key.clone());
        let reconcile = async |_: Arc<DynamicObject>, cx: Context<DynamicObject, (Gate, ObjectKey)>| {
            cx.state().0.pass().await;
            Ok(Action::done())
        };
        let controller =
            Controller::new("dynamic", reconcile).of_kind(world.user.discover("test.example.com/v1", "Widget").await?);
        let controller = match resync {
            true => controller.resync(Duration::from_millis(50)),
            false => controller.stream(|state| {
                futures::stream::once(async move {
                    state.0.reached(1).await;
                    state.1.clone()
                })
            }),
        };
        let _running = world.start(Operator::with_state("test", async |_| Ok(state)).controller(controller)).await?;
        gate.open();
        gate.reached(2).await;
    }
    Ok(())
}

#[tokio::test]
async fn dynamic_kinds_can_be_owned_read_and_written() -> TestResult {
    let world = World::new().await?;
    let (maps, secrets) = (world.user.discover("v1", "ConfigMap").await?, world.user.discover("v1", "Secret").await?);
    let listed = secrets.clone();
    let reconcile = move |_, cx: Context<Widget>| {
        let secrets = listed.clone();
        async move {
            for kind in ["ConfigMap", "Secret"] {
                cx.apply(typed::<DynamicObject>(json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "a"}})))
                    .await?;
            }
            let count = cx.children::<DynamicObject>().of_kind(secrets).await?.len() as i32;
            cx.status(|status| status.count = Some(count));
            Ok(Action::done())
        }
    };
    let controller = world.controller("dynamic", reconcile).watch(Watch::<DynamicObject>::owned().of_kind(maps));
    let _running = world.run(controller.reads_kind(secrets.clone()).writes_kind(secrets)).await?;
    world.user.create(widget("a")).await?;
    world.when::<Widget>("a", |widget| widget["status"]["count"] == 1).await;
    world.settle().await?;
    world.user.delete_named::<ConfigMap>("a").await?;
    world.when::<ConfigMap>("a", Value::is_object).await;
    assert_eq!(world.tap.requests(&["PATCH secrets"]).len(), 1);
    Ok(())
}
