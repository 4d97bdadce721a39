//! Workers, shutdown and mistakes in the declaration.

use std::time::Duration;

use k8s_openapi::api::core::v1::{Namespace, Secret};

use crate::support::*;

fn held_at(world: &World, gate: &Gate) -> Controller<Widget> {
    let gate = gate.clone();
    world.controller("held", move |_, cx: Context<Widget>| {
        let gate = gate.clone();
        async move {
            gate.pass().await;
            cx.status(|status| status.phase = Some("Finished".into()));
            Ok(Action::done())
        }
    })
}

#[tokio::test]
async fn eight_objects_run_at_once_and_none_twice() -> TestResult {
    let world = World::new().await?;
    let gate = Gate::closed();
    let running = world.run(held_at(&world, &gate)).await?;
    world.user.create(widget("w0")).await?;
    gate.reached(1).await;
    world.merge("w0", json!({"spec": {"size": 2}})).await?;
    for number in 1..10 {
        world.user.create(widget(&format!("w{number}"))).await?;
    }
    gate.reached(8).await;
    until("all are cached", async || running.client().list::<Widget>().await.unwrap().len() == 10).await;
    assert_eq!((gate.arrivals(), world.passes("w0")), (8, 1));
    gate.open();
    world.when::<Widget>("w0", |widget| widget["status"]["observedGeneration"] == 2).await;
    Ok(())
}

#[tokio::test]
async fn shutdown_lets_a_running_pass_finish_and_starts_no_other() -> TestResult {
    let world = World::new().await?;
    let gate = Gate::closed();
    for name in ["a", "b"] {
        world.user.create(widget(name)).await?;
    }
    let running = world.run(held_at(&world, &gate).workers(1)).await?;
    gate.reached(1).await;
    let (is_drained, ()) = futures::join!(running.shutdown(), async { gate.open() });
    assert_eq!((is_drained, world.passes("b")), (true, 0));
    assert_eq!(world.stored::<Widget>("a").await["status"]["phase"], "Finished");
    Ok(())
}

#[tokio::test]
async fn shutdown_gives_up_on_a_pass_after_the_grace_period() -> TestResult {
    let world = World::new().await?;
    let gate = Gate::closed();
    world.user.create(widget("a")).await?;
    let running =
        world.start(operator().controller(held_at(&world, &gate)).shutdown_grace(Duration::from_millis(50))).await?;
    gate.reached(1).await;
    assert!(!running.shutdown().await);
    Ok(())
}

#[tokio::test]
async fn a_kind_is_cached_for_its_own_namespaces() -> TestResult {
    let world = World::new().await?;
    let namespaces = [world.cluster.namespace().await?, world.cluster.namespace().await?, world.namespace.clone()];
    let everywhere = Client::new(world.user.kube(), "user");
    for namespace in &namespaces {
        everywhere.in_namespace(namespace).create(Secret { metadata: named("a"), ..Default::default() }).await?;
    }
    let (running, _) = world.cached(Cache::<Secret>::new().namespaces(&namespaces[..2])).await?;
    assert_eq!(running.client().list::<Secret>().await?.len(), 2);
    for namespace in &namespaces {
        running.client().get::<Secret>((namespace, "a")).await?;
    }
    assert_eq!(world.tap.requests(&["secrets/a"]).len(), 1);
    Ok(())
}

#[test]
fn every_mistake_in_the_declaration_is_reported_at_once() {
    let idle = |name| Controller::new(name, async |_, _: Context<Widget>| Ok(Action::done()));
    let operator = operator()
        .crd(Crd::<Widget>::new())
        .cache(Cache::<Namespace>::new().namespaces(["Bad"]).labels("a in b"))
        .controller(idle("twice"))
        .controller(idle("twice"))
        .controller(idle("lazy").workers(0))
        .controller(idle("untidy").finalizer("cleanup", async |_, _| Ok(Cleanup::done())));
    let expected =
        ["declared twice", "cluster-scoped", "\"Bad\"", "\"a in b\"", "named `twice`", "one worker", "qualified name"];
    assert_says(operator.crds().unwrap_err(), &expected);
}
