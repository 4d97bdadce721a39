//! What the local control plane cannot show: streamed lists, opaque revisions and huge objects.

use std::convert::Infallible;

use bytes::Bytes;
use http_body_util::StreamBody;
use k8s_openapi::api::core::v1::ConfigMap;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::{Cache, Error, Operator, Running};

use super::*;

/// A server whose every response is written by the test, line by line.
struct Script {
    requests: mpsc::UnboundedReceiver<(String, Reply)>,
}

struct Reply(mpsc::UnboundedSender<Bytes>);

impl Script {
    async fn start() -> (Self, Running) {
        let (sender, requests) = mpsc::unbounded_channel();
        let server = tower::service_fn(move |request: http::Request<_>| {
            let (lines, body) = mpsc::unbounded_channel();
            let _ = sender.send((format!("{} {}", request.method(), request.uri()), Reply(lines)));
            let body = Mutex::new(body);
            let frames = futures::stream::poll_fn(move |cx| body.lock().poll_recv(cx));
            let frames = futures::StreamExt::map(frames, |line| Ok::<_, Infallible>(http_body::Frame::data(line)));
            async { Ok::<_, Infallible>(http::Response::new(StreamBody::new(frames))) }
        });
        let operator = Operator::new("test").cache(Cache::<ConfigMap>::new());
        (Self { requests }, operator.start_with(kube::Client::new(server, "shop")).await.unwrap())
    }

    async fn expect(&mut self, part: &str) -> Reply {
        let (line, reply) = self.requests.recv().await.unwrap();
        assert!(line.contains(part), "expected {part} in {line}");
        reply
    }
}

impl Reply {
    fn send(&self, line: Value) -> &Self {
        self.0.send(format!("{line}\n").into()).unwrap();
        self
    }

    fn event(&self, action: &str, object: Value) -> &Self {
        self.send(json!({"type": action, "object": object}))
    }

    fn list(self, version: &str, items: &[Value]) {
        self.send(json!({"metadata": {"resourceVersion": version}, "items": items}));
    }
}

fn map(name: &str, version: &str) -> Value {
    json!({"metadata": {"namespace": "shop", "name": name, "uid": name, "resourceVersion": version}})
}

fn closing_bookmark(version: &str) -> Value {
    json!({"metadata": {"resourceVersion": version, "annotations": {"k8s.io/initial-events-end": "true"}}})
}

async fn names(running: &Running) -> String {
    let maps = running.client().list::<ConfigMap>().await.unwrap();
    maps.iter().filter_map(|map| map.metadata.name.as_deref()).collect()
}

#[tokio::test(start_paused = true)]
async fn a_streamed_list_is_readable_from_its_closing_bookmark_and_goes_on_as_the_watch() {
    let (mut script, running) = Script::start().await;
    let stream = script.expect("sendInitialEvents=true").await;
    stream.event("ADDED", map("a", "5"));
    assert!(timeout(Duration::from_secs(1), names(&running)).await.is_err());
    stream.event("ADDED", map("b", "3")).event("BOOKMARK", closing_bookmark("7"));
    assert_eq!(names(&running).await, "ab");

    stream.event("DELETED", map("a", "8")).event("BOOKMARK", json!({"metadata": {"resourceVersion": "9"}}));
    drop(stream);
    let resumed = script.expect("resourceVersion=9").await;
    assert_eq!(names(&running).await, "b");

    resumed.event("ERROR", json!({"kind": "Status", "metadata": {}, "code": 410, "reason": "Expired"}));
    let again = script.expect("sendInitialEvents=true").await;
    again.event("ADDED", map("c", "11")).event("BOOKMARK", closing_bookmark("12"));
    drop(again);
    script.expect("resourceVersion=12").await;
    assert_eq!(names(&running).await, "c");
}

#[tokio::test(start_paused = true)]
async fn a_server_that_ignores_the_request_to_stream_is_listed_in_pages() {
    let (mut script, running) = Script::start().await;
    let stream = script.expect("sendInitialEvents=true").await;
    stream.event("ADDED", map("gone", "5"));
    script.expect("limit=").await.list("7", &[map("a", "6")]);
    assert_eq!(names(&running).await, "a");
}

#[tokio::test(start_paused = true)]
async fn a_silent_watch_is_resumed_at_the_deadline_and_a_failing_list_backs_off() {
    let (mut script, running) = Script::start().await;
    let mut gaps = Vec::new();
    for _ in 0..12 {
        let start = Instant::now();
        drop(script.expect("sendInitialEvents").await);
        drop(script.expect("limit=").await);
        gaps.push(start.elapsed());
    }
    assert!(gaps[..9].is_sorted() && gaps[11] > RETRY.cap / 2 && gaps[11] <= RETRY.cap, "{gaps:?}");

    let stream = script.expect("sendInitialEvents").await;
    stream.event("BOOKMARK", closing_bookmark("7"));
    running.synced().await;
    let start = Instant::now();
    script.expect("resourceVersion=7").await;
    assert_eq!(start.elapsed().as_secs(), DEFAULT_SILENCE.as_secs());
}

#[tokio::test(start_paused = true)]
async fn with_opaque_revisions_a_read_waits_for_the_watch_to_deliver_the_write() {
    let (mut script, running) = Script::start().await;
    let stream = script.expect("sendInitialEvents").await;
    stream.event("BOOKMARK", closing_bookmark("x"));
    let created = ConfigMap { metadata: crate::named("a"), ..Default::default() };
    let (written, ()) = tokio::join!(running.client().create(created), async {
        script.expect("POST").await.send(map("a", "y"));
    });
    written.unwrap();
    let (read, ()) = tokio::join!(names(&running), async {
        script.expect("fieldSelector=metadata.name%3Da").await.list("y", &[map("a", "y")]);
        sleep(Duration::from_millis(500)).await;
        stream.event("ADDED", map("a", "y"));
    });
    assert_eq!(read, "a");
}

#[tokio::test(start_paused = true)]
async fn an_object_past_the_size_limit_is_refused_alone() {
    let (mut script, running) = Script::start().await;
    let mut huge = map("huge", "5");
    huge["data"] = json!({"text": "x".repeat(17 << 20)});
    let stream = script.expect("sendInitialEvents").await;
    stream.event("ADDED", huge).event("ADDED", map("a", "6")).event("BOOKMARK", closing_bookmark("7"));
    assert_eq!(names(&running).await, "a");
    let error = running.client().get::<ConfigMap>("huge").await.unwrap_err();
    assert!(matches!(error, Error::Decode { .. }) && error.to_string().contains("16 MiB"), "{error}");
}

#[tokio::test(start_paused = true)]
async fn only_objects_that_are_read_again_stay_decoded_and_only_within_the_budget() {
    let (mut script, running) = Script::start().await;
    let stream = script.expect("sendInitialEvents").await;
    for number in 0..200 {
        let mut object = map(&number.to_string(), "5");
        object["data"] = json!({"text": "x".repeat(10_000)});
        stream.event("ADDED", object);
    }
    stream.event("BOOKMARK", closing_bookmark("7"));
    let is_kept = |map: &Arc<ConfigMap>| Arc::strong_count(map) > 1;
    for _scan in 0..2 {
        assert!(!running.client().list::<ConfigMap>().await.unwrap().iter().any(is_kept));
    }
    let mut maps = Vec::new();
    for number in 0..200 {
        running.client().get::<ConfigMap>(number.to_string()).await.unwrap();
        maps.push(running.client().get::<ConfigMap>(number.to_string()).await.unwrap());
    }
    let kept = maps.iter().filter(|map| is_kept(map)).count();
    assert!((10..20).contains(&kept) && is_kept(&maps[199]), "{kept}");
}
