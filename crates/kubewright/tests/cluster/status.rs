//! The buffered status, conditions and `observedGeneration`.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::support::*;

#[tokio::test]
async fn two_controllers_keep_their_own_conditions_when_they_write_at_once() -> TestResult {
    let world = World::new().await?;
    let gate = Gate::closed();
    let keeping = |type_: &'static str, typed: bool| {
        let gate = gate.clone();
        world.controller(type_, move |widget: Arc<Widget>, cx: Context<Widget>| {
            let (gate, message) = (gate.clone(), widget.spec.size.to_string());
            async move {
                match typed {
                    true => drop(cx.status(|status| {
                        conditions::set(&mut status.conditions, conditions::new(type_, true, "Seen", &message))
                    })),
                    false => cx.condition(type_, true, "Seen", message),
                }
                gate.pass().await;
                Ok(Action::done())
            }
        })
    };
    let operator =
        operator().controller(keeping("A", true)).controller(keeping("B", true)).controller(keeping("C", false));
    let _running = world.start(operator).await?;
    world.user.create(widget("a")).await?;
    gate.reached(3).await;
    gate.open();
    for size in 2..10 {
        world.merge("a", json!({"spec": {"size": size}})).await?;
    }
    let all_latest = |widget: &Value| ["A", "B", "C"].iter().all(|type_| condition(widget, type_)["message"] == "9");
    world.when::<Widget>("a", all_latest).await;
    world.settle().await?;
    let stored = world.stored::<Widget>("a").await;
    assert!(all_latest(&stored) && stored["status"]["conditions"].as_array().map(Vec::len) == Some(3), "{stored}");
    assert!(!logs().contains("ERROR"), "{}", logs());
    Ok(())
}

#[tokio::test]
async fn observed_generation_is_the_one_that_the_pass_read() -> TestResult {
    let world = World::new().await?;
    let gates = [Gate::closed(), Gate::closed()];
    let held = gates.clone();
    let reconcile = move |widget: Arc<Widget>, cx: Context<Widget>| {
        let gate = held[widget.spec.size as usize - 1].clone();
        async move {
            gate.pass().await;
            cx.status(|status| status.count = Some(widget.spec.size));
            Ok(Action::done())
        }
    };
    let _running = world.run(world.controller("slow", reconcile)).await?;
    world.user.create(widget("a")).await?;
    gates[0].reached(1).await;
    world.tap.hold_watches(true);
    world.merge("a", json!({"spec": {"size": 2}})).await?;
    world.merge("a", json!({"status": {"phase": "Theirs"}})).await?;
    gates[0].open();
    let first = world.when::<Widget>("a", |widget| widget["status"]["count"] == 1).await;
    assert_eq!(first["status"], json!({"count": 1, "observedGeneration": 1, "phase": "Theirs"}));
    world.tap.hold_watches(false);
    gates[1].open();
    world.when::<Widget>("a", |widget| widget["status"]["observedGeneration"] == 2).await;
    assert!(!logs().contains("ERROR") && !logs().contains("WARN"), "{}", logs());
    Ok(())
}

#[tokio::test]
async fn a_status_field_set_to_none_is_removed_and_unknown_ones_stay() -> TestResult {
    let world = World::new().await?;
    world.user.create(Widget { status: phase("Old"), ..widget("a") }).await?;
    world.merge("a", json!({"status": {"count": 3, "extra": "unknown"}})).await?;
    let reconcile = async |_, cx: Context<Widget>| {
        cx.status(|outer| {
            outer.phase = None;
            cx.status(|inner| inner.count = None);
        });
        Ok(Action::done())
    };
    let _running = world.run(world.controller("clearing", reconcile)).await?;
    world.settle().await?;
    assert_eq!(world.stored::<Widget>("a").await["status"], json!({"extra": "unknown", "observedGeneration": 1}));
    assert_eq!(world.tap.writes(), ["PATCH widgets/a/status"]);
    Ok(())
}

#[tokio::test]
async fn a_huge_error_and_a_free_text_reason_still_show_on_the_object() -> TestResult {
    let world = World::new().await?;
    let reconcile = async |_, cx: Context<Widget>| {
        let mut raw = conditions::new("Disk", false, "", "");
        (raw.reason, raw.message) = ("disk is full!".into(), "ü".repeat(50_000));
        cx.status(|status| (status.phase, status.conditions) = (Some("Failing".into()), vec![raw]));
        Err(Failure::terminal("é".repeat(50_000)))
    };
    let _running = world.run(world.controller("failing", reconcile)).await?;
    world.user.create(widget("a")).await?;
    let stored = world.when::<Widget>("a", |widget| widget["status"]["observedGeneration"] == 1).await;
    let (ready, disk) = (condition(&stored, "Ready"), condition(&stored, "Disk"));
    assert_eq!((&ready["status"], &disk["reason"]), (&json!("False"), &json!("DiskIsFull")));
    assert!(ready["message"].as_str().is_some_and(|text| text.len() > 32_000 && text.ends_with("é...")));
    assert_eq!(stored["status"]["phase"], "Failing");
    Ok(())
}

#[tokio::test]
async fn a_status_that_the_server_refuses_is_shown_as_the_failure() -> TestResult {
    let world = World::new().await?;
    let reconcile = async |_, cx: Context<Widget>| {
        cx.status(|status| status.count = Some(-1));
        Ok(Action::done())
    };
    let _running = world.run(world.controller("invalid", reconcile)).await?;
    world.user.create(widget("a")).await?;
    let stored = world.when::<Widget>("a", |widget| condition(widget, "Ready")["status"] == "False").await;
    assert_says(&condition(&stored, "Ready")["message"], &["status.count"]);
    Ok(())
}

#[tokio::test]
async fn transition_times_move_only_with_the_status_so_a_settled_object_is_silent() -> TestResult {
    let world = World::new().await?;
    let long_ago = "2001-01-01T00:00:00Z";
    let old = |type_| json!({"type": type_, "status": "True", "reason": "Fine", "message": "", "lastTransitionTime": long_ago});
    world.user.create(widget("a")).await?;
    world.merge("a", json!({"status": {"conditions": [old("Stamped"), old("Flipped")]}})).await?;
    let reconcile = async |widget: Arc<Widget>, cx: Context<Widget>| {
        cx.status(|status| status.conditions[0] = conditions::new("Stamped", true, "Fine", ""));
        cx.condition("Flipped", false, "Checking", "");
        cx.condition("Flipped", widget.spec.size == 1, "Fine", "");
        Ok(Action::done())
    };
    let _running = world.run(world.controller("stamping", reconcile)).await?;
    world.settle().await?;
    let times =
        |widget: &Value| ["Stamped", "Flipped"].map(|type_| condition(widget, type_)["lastTransitionTime"] == long_ago);
    assert_eq!(times(&world.stored::<Widget>("a").await), [true, true]);
    assert_eq!((world.tap.writes().len(), world.passes("a")), (1, 2));

    world.merge("a", json!({"spec": {"size": 2}})).await?;
    assert_eq!(
        times(&world.when::<Widget>("a", |widget| widget["status"]["observedGeneration"] == 2).await),
        [true, false]
    );
    Ok(())
}

#[tokio::test]
async fn a_kind_that_the_operator_does_not_define_gets_no_status_from_the_sdk() -> TestResult {
    let world = World::new().await?;
    let controller = world.controller("guest", async |_, _| Err(Failure::terminal("broken")));
    let _running = world.start(Operator::new("test").controller(controller)).await?;
    world.user.create(widget("a")).await?;
    world.settle().await?;
    assert_eq!((world.passes("a"), world.tap.writes().len()), (1, 0));
    Ok(())
}

#[tokio::test]
async fn a_conflicting_write_keeps_the_other_writers_condition_without_a_second_pass() -> TestResult {
    let world = World::new().await?;
    let status = |list: &[(&str, &str)]| json!({"status": {"conditions": list.iter().map(|(type_, reason)| conditions::new(type_, true, reason, "")).collect::<Vec<_>>()}});
    world.user.create(widget("a")).await?;
    world.merge("a", status(&[("Ours", "Old"), ("Theirs", "Old")])).await?;
    let writing = Gate::closed();
    world.tap.fail(&["PATCH widgets/a/status"], Fault::Wait(writing.clone()));
    let reconcile = async |_, cx: Context<Widget>| {
        cx.status(|status| conditions::set(&mut status.conditions, conditions::new("Ours", true, "New", "")));
        Ok(Action::done())
    };
    let _running = world.run(world.controller("once", reconcile).when(Predicate::generation_changed())).await?;
    writing.reached(1).await;
    world.merge("a", status(&[("Third", "New"), ("Theirs", "New"), ("Ours", "Changed")])).await?;
    writing.open();
    let stored = world.when::<Widget>("a", |widget| widget["status"]["observedGeneration"] == 1).await;
    assert!(["Ours", "Theirs", "Third"].iter().all(|type_| condition(&stored, type_)["reason"] == "New"), "{stored}");
    assert_eq!((stored["status"]["conditions"].as_array().map(Vec::len), world.passes("a")), (Some(3), 1));
    Ok(())
}

#[tokio::test]
async fn the_authors_own_ready_condition_stays_whatever_its_reason() -> TestResult {
    let world = World::new().await?;
    let reconcile = async |_, cx: Context<Widget>| {
        cx.condition("Ready", false, "TimedOut", "the backup took too long");
        Ok(Action::done())
    };
    let _running = world.run(world.controller("own", reconcile)).await?;
    world.user.create(widget("a")).await?;
    world.settle().await?;
    assert_eq!(condition(&world.stored::<Widget>("a").await, "Ready")["reason"], "TimedOut");
    Ok(())
}

#[derive(Clone, Debug, kube::CustomResource, Deserialize, JsonSchema, Serialize)]
#[kube(group = "test.example.com", version = "v1", kind = "Tally", namespaced, status = "TallyStatus")]
struct TallySpec {}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
struct TallyStatus {
    observed_generation: Option<i64>,
    ours: i32,
    theirs: i32,
}

#[tokio::test]
async fn required_status_fields_neither_stop_a_pass_nor_overwrite_another_writer_with_defaults() -> TestResult {
    let world = World::new().await?;
    let (idle_passes, gate) = (Gate::closed(), Gate::closed());
    idle_passes.open();
    let held = gate.clone();
    let reconcile = move |_: Arc<Tally>, cx: Context<Tally>| async move {
        idle_passes.pass().await;
        if idle_passes.arrivals() < 3 {
            return Ok(Action::requeue_after(std::time::Duration::from_millis(1)));
        }
        cx.status(|status| status.ours = 9);
        held.pass().await;
        Ok(Action::done())
    };
    let operator = Operator::new("test").crd(Crd::<Tally>::new()).controller(Controller::new("tally", reconcile));
    world.cluster.install_crds(operator.crds()?).await?;
    let _running = world.start(operator).await?;
    let tally = world.user.create(Tally::new("a", TallySpec {})).await?;
    gate.reached(1).await;
    world.user.patch_status(&tally, Patch::Merge(json!({"status": {"ours": 0, "theirs": 7}}))).await?;
    gate.open();
    let stored = world.when::<Tally>("a", |tally| tally["status"]["ours"] == 9).await;
    assert_eq!(stored["status"], json!({"observedGeneration": 1, "ours": 9, "theirs": 7}));
    Ok(())
}

#[derive(Clone, Debug, kube::CustomResource, Deserialize, JsonSchema, Serialize)]
#[kube(group = "plain.example.com", version = "v1", kind = "Sprocket", namespaced, status = "WidgetStatus")]
struct SprocketSpec {}

#[tokio::test]
async fn a_crd_that_loses_its_status_subresource_is_named_and_the_status_follows_its_return() -> TestResult {
    let world = World::new().await?;
    let controller = Controller::new("sprocket", async |_: Arc<Sprocket>, _| Ok(Action::done()));
    let operator = Operator::new("test").crd(Crd::<Sprocket>::new()).controller(controller);
    let (right, mut outdated) = (operator.crds()?, operator.crds()?);
    outdated[0].spec.versions[0].subresources = None;
    world.cluster.install_crds(right.clone()).await?;
    let _running = world.start(operator).await?;
    world.user.create(Sprocket::new("early", SprocketSpec {})).await?;
    world.when::<Sprocket>("early", |sprocket| sprocket["status"]["observedGeneration"] == 1).await;

    world.cluster.install_crds(outdated).await?;
    world.user.create(Sprocket::new("late", SprocketSpec {})).await?;
    until("it is logged", async || logs().contains("the installed CRD has no status subresource")).await;
    world.cluster.install_crds(right).await?;
    world.when::<Sprocket>("late", |sprocket| sprocket["status"]["observedGeneration"] == 1).await;
    Ok(())
}
