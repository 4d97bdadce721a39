//! Get and list, from the server and from the cache.

use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Secret, Service};
use kube::{
    ResourceExt,
    core::{ObjectMeta, PartialObjectMeta},
};

use crate::{applying::in_a_pass, support::*};

fn secret(name: &str, type_: &str) -> Secret {
    Secret { metadata: named(name), type_: Some(type_.into()), ..Default::default() }
}

#[tokio::test]
async fn the_cache_selects_exactly_what_the_server_does() -> TestResult {
    let world = World::new().await?;
    for (name, tier, type_) in [("a", "web", "x"), ("b", "web", "y,z=1"), ("c", "db", "x")] {
        world.user.create(labelled(secret(name, type_), "tier", tier)).await?;
    }
    let (_running, client) = world.cached(Cache::<Secret>::new()).await?;
    world.tap.hold_watches(true);
    client.create(secret("d", "x")).await?;
    world.tap.forget();
    let cases = [
        ("", "", "abcd"),
        ("tier=web", "", "ab"),
        ("tier!=web", "", "cd"),
        ("tier in (db, cache)", "", "c"),
        ("tier notin (db),tier", "", "ab"),
        ("!tier", "type=x", "d"),
        ("tier=web", "type!=x", "b"),
        ("", r"type=y\,z\=1", "b"),
        ("", "metadata.name==c", "c"),
    ];
    for (labels, fields, expected) in cases {
        for client in [&client, &world.user] {
            assert_eq!(names_of(&client.list::<Secret>().labels(labels).fields(fields).await?).concat(), expected);
        }
    }
    assert_says(client.list::<Secret>().label("tier", "web,x=y").await.unwrap_err(), &["web,x=y", "label_value"]);
    assert_eq!(world.tap.requests(&[]), [""; 0]);
    Ok(())
}

#[tokio::test]
async fn pages_cover_a_list_once() -> TestResult {
    let world = World::new().await?;
    for name in ["a", "b", "c", "d", "e"] {
        world.user.create(widget(name)).await?;
    }
    let (mut pages, mut next) = (Vec::new(), None);
    while pages.is_empty() || next.is_some() {
        let page = world.client().list::<Widget>().page(2, next.as_deref()).await?;
        pages.push(names_of(&page.objects).concat());
        next = page.next;
    }
    assert_eq!(pages, ["ab", "cd", "e"]);
    Ok(())
}

#[tokio::test]
async fn indexes_follow_own_writes_and_the_watch() -> TestResult {
    let world = World::new().await?;
    let noted = |name, note: &str| Widget::new(name, WidgetSpec { note: Some(note.into()), ..Default::default() });
    let first = world.user.create(noted("a", "red")).await?;
    let (_running, client) =
        world.cached(Cache::<Widget>::new().index("note", |widget| widget.spec.note.clone())).await?;
    let red = async || names_of(&client.list::<Widget>().index("note", "red").await.unwrap()).concat();
    assert_eq!(red().await, "a");

    world.tap.hold_watches(true);
    let mut owned = noted("b", "red");
    owners::set_owner_reference(&first, &mut owned)?;
    client.create(owned).await?;
    client.edit(&first, |widget| widget.spec.note = Some("blue".into())).await?;
    assert_eq!(red().await, "b");
    for client in [&client, &world.user] {
        assert_eq!(names_of(&client.list::<Widget>().owned_by(&first).await?), ["b"]);
    }

    world.tap.hold_watches(false);
    world.user.create(noted("c", "red")).await?;
    until("the index has the other writer's object", async || red().await == "bc").await;
    assert_says(client.list::<Widget>().index("colour", "red").await.unwrap_err(), &["colour", ".index("]);
    assert!(client.list::<Widget>().index("note", "red").delete_all().await.is_err());
    Ok(())
}

#[tokio::test]
async fn an_object_outside_a_filtered_cache_is_never_reported_absent() -> TestResult {
    let world = World::new().await?;
    world.user.create(secret("outside", "x")).await?;
    let inside = world.user.create(labelled(secret("inside", "x"), "watched", "true")).await?;
    let (running, client) = world.cached(Cache::<Secret>::new().labels("watched=true")).await?;
    world.tap.hold_watches(true);

    assert_eq!(client.get::<Secret>("outside").await?.name_any(), "outside");
    assert!(client.get_opt::<Secret>("absent").await?.is_none());
    assert_eq!(names_of(&client.list::<Secret>().await?), ["inside", "outside"]);
    let other = world.cluster.namespace().await?;
    running.client().in_namespace(&other).create(secret("far", "x")).await?;
    assert!(running.client().get_opt::<Secret>((&other, "far")).await?.is_some());

    // A write that takes an object out of scope hides the cached copy, and is no deletion.
    client.edit(&inside, |secret| secret.metadata.labels = None).await?;
    world.tap.forget();
    assert!(client.list::<Secret>().label("watched", "true").await?.is_empty());
    assert_eq!(world.tap.requests(&[]), [""; 0]);
    assert!(client.get::<Secret>("inside").await?.labels().is_empty());
    Ok(())
}

#[tokio::test]
async fn a_read_starts_no_watch_and_an_undeclared_one_names_the_line_to_add() -> TestResult {
    let world = World::new().await?;
    world.user.create(secret("a", "x")).await?;
    in_a_pass(&world, async |cx| {
        cx.get::<Secret>("a").await?;
        assert_says(cx.get::<Service>("a").await.unwrap_err(), &["`held`", ".reads::<Service>()"]);
        assert_says(cx.create(secret("b", "x")).await.unwrap_err(), &[".owns::<Secret>()", ".writes::<Secret>()"]);
        assert_says(cx.list::<Namespace>().await.unwrap_err(), &[".reads::<Namespace>()"]);
        assert_eq!(world.tap.requests(&[]), ["GET secrets/a"]);
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_namespaced_view_fills_in_its_namespace_and_refuses_others() -> TestResult {
    let world = World::new().await?;
    let client = world.client();
    assert_eq!(client.create(widget("a")).await?.namespace(), Some(world.namespace.clone()));
    assert_says(client.get::<Widget>(("default", "a")).await.unwrap_err(), &["confined", &world.namespace]);
    assert!(client.list::<Widget>().in_namespace("default").await.is_err());
    assert_eq!(client.list::<Widget>().all_namespaces().await?.len(), 1);
    assert_eq!(client.get::<Namespace>("default").await?.name_any(), "default");
    assert!(client.get::<Widget>("b").await.unwrap_err().is_not_found());
    Ok(())
}

#[tokio::test]
async fn partial_views_share_one_cache_and_live_reads_bypass_it() -> TestResult {
    #[derive(Clone, kube::Resource, serde::Deserialize, serde::Serialize)]
    #[resource(inherit = ConfigMap)]
    struct Immutability {
        metadata: ObjectMeta,
        immutable: Option<bool>,
    }
    let world = World::new().await?;
    let created = world.user.create(config_map("a", json!({"k": "1"}))).await?;
    let (_running, client) = world.cached(Cache::<ConfigMap>::new().keep_decoded()).await?;
    world.tap.hold_watches(true);
    world.tap.forget();
    let whole = client.get::<ConfigMap>("a").await?;
    assert!(std::sync::Arc::ptr_eq(&whole, &client.get::<ConfigMap>("a").await?) && whole.managed_fields().is_empty());
    assert_eq!(client.list::<PartialObjectMeta<ConfigMap>>().await?[0].uid(), created.uid());
    let view = client.get::<Immutability>("a").await?;
    assert_eq!(world.tap.requests(&[]), [""; 0]);

    world.user.patch(&created, Patch::Merge(json!({"data": {"k": "2"}}))).await?;
    let live = client.live().get::<ConfigMap>("a").await?;
    assert_eq!((json!(live.data), live.managed_fields().len()), (json!({"k": "2"}), 1));
    client.edit(&view, |view| view.immutable = Some(true)).await?;
    assert_eq!(json!(client.get::<ConfigMap>("a").await?.data), json!({"k": "2"}));
    Ok(())
}

#[tokio::test]
async fn a_cache_filtered_by_field_shows_own_writes_only_within_its_scope() -> TestResult {
    let world = World::new().await?;
    world.user.create(secret("listed", "wanted")).await?;
    world.user.create(secret("outside", "other")).await?;
    let (_running, client) = world.cached(Cache::<Secret>::new().fields("type=wanted")).await?;
    world.tap.hold_watches(true);
    client.create(secret("written", "wanted")).await?;
    client.create(secret("written-outside", "other")).await?;
    world.tap.forget();
    assert_eq!(names_of(&client.list::<Secret>().field("type", "wanted").await?), ["listed", "written"]);
    assert_eq!(world.tap.requests(&[]), [""; 0]);
    assert_eq!(client.list::<Secret>().await?.len(), 4);
    assert!(client.get_opt::<Secret>("outside").await?.is_some());
    Ok(())
}
