//! Failures, backoff and hot loops.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicI32, Ordering::Relaxed},
    },
    time::Duration,
};

use k8s_openapi::api::core::v1::Service;
use kube::ResourceExt;

use crate::support::*;

const HOUR: Duration = Duration::from_secs(3600);

#[tokio::test]
async fn a_conflict_reruns_the_pass_quietly_on_fresh_data() -> TestResult {
    let world = World::new().await?;
    let gate = Gate::closed();
    let held = gate.clone();
    let reconcile = move |widget: Arc<Widget>, cx: Context<Widget>| {
        let gate = held.clone();
        async move {
            gate.pass().await;
            cx.update(&widget, labelled(Widget::clone(&widget), "size", &widget.spec.size.to_string())).await?;
            Ok(Action::done())
        }
    };
    let _running = world.run(world.controller("labelling", reconcile).backoff(HOUR, HOUR)).await?;
    world.user.create(widget("a")).await?;
    gate.reached(1).await;
    world.tap.hold_watches(true);
    world.merge("a", json!({"spec": {"size": 2}})).await?;
    gate.open();
    let stored = world.when::<Widget>("a", |widget| widget["status"].is_object()).await;
    assert_eq!(
        (&stored["metadata"]["labels"]["size"], &stored["status"]),
        (&json!("2"), &json!({"observedGeneration": 2}))
    );
    assert!(!logs().contains("ERROR") && !logs().contains("WARN"), "{}", logs());
    Ok(())
}

#[tokio::test]
async fn conflicts_are_warned_about_from_the_fifth_in_a_row() -> TestResult {
    let world = World::new().await?;
    let stale = world.user.create(widget("a")).await?.into_object();
    world.merge("a", json!({"spec": {"size": 2}})).await?;
    let reconcile = move |_, cx: Context<Widget>| {
        let stale = stale.clone();
        async move { Ok(cx.update(&stale, labelled(Widget::clone(&stale), "a", "b")).await.map(|_| Action::done())?) }
    };
    let _running = world.run(world.controller("stale", reconcile).backoff(HOUR, HOUR)).await?;
    until("it is warned about", async || logs().contains("5 passes in a row met a conflict")).await;
    assert_eq!((world.passes("a"), logs().matches("WARN").count()), (5, 1));
    Ok(())
}

#[tokio::test]
async fn a_reconciler_that_always_writes_something_new_is_slowed_and_the_field_is_named() -> TestResult {
    let world = World::new().await?;
    let reconcile = async |_, cx: Context<Widget>| {
        cx.status(|status| *status.count.get_or_insert(0) += 1);
        Ok(Action::done())
    };
    let _running = world.run(world.controller("restless", reconcile)).await?;
    world.user.create(widget("a")).await?;
    until("twelve passes have run", async || world.passes("a") >= 12).await;
    assert_says(logs(), &["WARN", "10 passes in a row", "`status.count` of Widget"]);
    let times = world.pass_times("a");
    assert!(times[11] - times[10] >= Duration::from_millis(800), "{times:?}");
    Ok(())
}

#[tokio::test]
async fn own_status_writes_do_not_bypass_backoff_but_a_spec_change_does() -> TestResult {
    let world = World::new().await?;
    let attempts = Arc::new(AtomicI32::new(0));
    let reconcile = move |_, _| std::future::ready(Err(format!("attempt {}", attempts.fetch_add(1, Relaxed)).into()));
    let _running = world.run(world.controller("failing", reconcile).backoff(HOUR, HOUR)).await?;
    world.user.create(widget("a")).await?;
    world.settle().await?;
    assert_eq!((world.passes("a"), world.tap.writes().len()), (1, 1));
    world.merge("a", json!({"spec": {"size": 2}})).await?;
    let stored = world.when::<Widget>("a", |widget| widget["status"]["observedGeneration"] == 2).await;
    assert_eq!(condition(&stored, "Ready")["message"], "the last pass failed: attempt 1");
    Ok(())
}

#[tokio::test]
async fn backoff_grows_to_its_cap_and_a_recovery_without_any_event_is_noticed() -> TestResult {
    let world = World::new().await?;
    let is_up = Arc::new(AtomicBool::new(false));
    let dependency = is_up.clone();
    let reconcile = move |_, _| {
        let is_up = dependency.load(Relaxed);
        async move {
            if is_up { Ok(Action::requeue_after(HOUR)) } else { Err(format!("down {}", fastrand::u64(..)).into()) }
        }
    };
    let (first, cap) = (Duration::from_millis(10), Duration::from_millis(80));
    let _running = world.run(world.controller("waiting", reconcile).backoff(first, cap)).await?;
    world.user.create(widget("a")).await?;
    // Without the cap, this many attempts would take hours.
    until("many attempts have been made", async || world.passes("a") >= 22).await;
    let times = world.pass_times("a");
    for (earlier, pair) in times.windows(2).enumerate().take(20) {
        assert!(pair[1] - pair[0] >= (first * (1 << earlier)).min(cap) * 4 / 5, "{times:?}");
    }
    is_up.store(true, Relaxed);
    world.when::<Widget>("a", |widget| condition(widget, "Ready").is_null()).await;
    Ok(())
}

#[tokio::test]
async fn a_panic_or_a_hang_fails_only_its_own_pass() -> TestResult {
    let world = World::new().await?;
    let reconcile = async |widget: Arc<Widget>, cx: Context<Widget>| {
        cx.status(|status| status.phase = Some("Started".into()));
        match widget.name_any().as_str() {
            "panics" => panic!("no such size"),
            "hangs" => std::future::pending().await,
            _ => Ok(Action::done()),
        }
    };
    let _running =
        world.run(world.controller("fragile", reconcile).workers(1).timeout(Duration::from_millis(200))).await?;
    for name in ["panics", "hangs", "works"] {
        world.user.create(widget(name)).await?;
    }
    for (name, reason) in [("panics", json!("Panicked")), ("hangs", json!("TimedOut")), ("works", Value::Null)] {
        let stored = world.when::<Widget>(name, |widget| widget["status"]["phase"] == "Started").await;
        assert_eq!(condition(&stored, "Ready")["reason"], reason);
    }
    until("both are retried", async || world.passes("panics") > 1 && world.passes("hangs") > 1).await;
    let logged = |parts: [&str; 2]| {
        logs().lines().any(|line| line.contains("ERROR") && parts.iter().all(|part| line.contains(part)))
    };
    assert!(logged(["/panics}", "no such size"]) && logged(["/hangs}", "cancelled after 200ms"]), "{}", logs());
    Ok(())
}

#[tokio::test]
async fn an_invalid_child_is_shown_and_not_retried_and_derived_names_are_valid() -> TestResult {
    let world = World::new().await?;
    let reconcile = async |widget: Arc<Widget>, cx: Context<Widget>| {
        let (owner, derive) = (widget.name_any(), widget.spec.size == 2);
        let (name, value) =
            if derive { (names::dns_label(&owner), names::label_value(&owner)) } else { (owner.clone(), owner) };
        let service: Service = typed(json!({"metadata": {"name": name}, "spec": {"clusterIP": "None"}}));
        cx.apply(labelled(service, "owner", &value)).await?;
        Ok(Action::done())
    };
    let _running = world.run(world.controller("naming", reconcile).owns::<Service>()).await?;
    let long_names = ["1", "2"].map(|last| format!("{}{last}", "a".repeat(99)));
    for name in &long_names {
        world.user.create(widget(name)).await?;
        let stored = world.when::<Widget>(name, |widget| condition(widget, "Ready")["reason"] == "TerminalError").await;
        assert_says(&condition(&stored, "Ready")["message"], &["metadata.name", "63"]);
        world.settle().await?;
        assert_eq!(world.passes(name), 1);
        world.merge(name, json!({"spec": {"size": 2}})).await?;
        world.when::<Widget>(name, |widget| condition(widget, "Ready").is_null()).await;
    }
    assert_eq!(world.user.list::<Service>().await?.len(), 2);
    Ok(())
}

#[tokio::test]
async fn someone_elses_edit_is_never_taken_for_an_own_write() -> TestResult {
    for relist in [false, true] {
        let (world, gate) = (World::new().await?, Gate::closed());
        let held = gate.clone();
        let reconcile = move |widget: Arc<Widget>, cx: Context<Widget>| {
            let gate = held.clone();
            async move {
                gate.pass().await;
                cx.patch(&widget, Patch::Merge(json!({"spec": {"note": null}}))).await?;
                if widget.spec.size == 1 { Err(Failure::terminal("too small")) } else { Ok(Action::done()) }
            }
        };
        let _running = world.run(world.controller("strict", reconcile)).await?;
        world.user.create(widget("a")).await?;
        gate.reached(1).await;
        world.tap.hold_watches(true);
        world.merge("a", json!({"spec": {"size": 2}})).await?;
        gate.open();
        world.when::<Widget>("a", |widget| condition(widget, "Ready")["reason"] == "TerminalError").await;
        if relist {
            world.tap.fail(&["watch=true"], Fault::Refuse(410));
        }
        world.tap.cut_watches();
        world.when::<Widget>("a", |widget| widget["status"]["observedGeneration"] == 2).await;
    }
    Ok(())
}

#[tokio::test]
async fn a_type_that_panics_while_decoding_stops_only_that_object() -> TestResult {
    #[derive(Clone, kube::Resource, serde::Deserialize, serde::Serialize)]
    #[resource(inherit = Widget)]
    struct Fragile {
        #[serde(deserialize_with = "unless_poison")]
        metadata: kube::core::ObjectMeta,
    }
    fn unless_poison<'de, D: serde::Deserializer<'de>>(input: D) -> Result<kube::core::ObjectMeta, D::Error> {
        serde::Deserialize::deserialize(input)
            .inspect(|meta: &kube::core::ObjectMeta| assert_ne!(meta.name.as_deref(), Some("poison")))
    }
    let (world, gate) = (World::new().await?, Gate::closed());
    let held = gate.clone();
    let reconcile = move |_: Arc<Fragile>, _| async move {
        held.pass().await;
        Ok(Action::done())
    };
    let controller = Controller::new("fragile", reconcile).workers(1).when(Predicate::new(|_, _| true));
    let _running = world.start(Operator::new("test").controller(controller)).await?;
    for name in ["poison", "fine"] {
        world.user.create(widget(name)).await?;
    }
    gate.reached(1).await;
    assert_says(logs(), &["/poison does not decode", "its type panicked"]);
    Ok(())
}
