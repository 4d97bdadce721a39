//! A transport that records requests, and can delay watches and fail requests.

use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, stream::BoxStream};
use http::{Method, Request, Response};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use kube::client::Body;
use parking_lot::Mutex;
use tokio::sync::watch;
use tower::BoxError;

type Frames = StreamBody<BoxStream<'static, Result<Frame<Bytes>, BoxError>>>;

#[derive(Clone)]
pub(crate) struct Tap(Arc<Inner>);

struct Inner {
    server: kube::Client,
    state: Mutex<State>,
    flow: watch::Sender<Flow>,
}

#[derive(Default)]
struct State {
    /// Such as `PATCH widgets/a/status?fieldManager=..`.
    requests: Vec<String>,
    faults: Vec<(Vec<&'static str>, Fault)>,
    in_flight: usize,
    finished: usize,
}

#[derive(Clone, Copy, Default)]
struct Flow {
    held: bool,
    /// Watches opened before the latest cut end, and those before the latest stall say no more.
    cuts: u32,
    stalls: u32,
}

#[derive(Clone)]
pub(crate) enum Fault {
    /// Answers with this code, without asking the server.
    Refuse(u16),
    /// Answers 200, and then an ERROR event with this code.
    ErrorEvent(u16),
    /// Lets the server carry it out, and loses the answer.
    LoseReply,
    /// Waits at the gate before going on to the server.
    Wait(super::Gate),
}

impl Tap {
    pub(crate) fn new(server: kube::Client) -> Self {
        Self(Arc::new(Inner { server, state: Mutex::default(), flow: watch::Sender::default() }))
    }

    pub(crate) fn client(&self) -> kube::Client {
        let tap = self.clone();
        kube::Client::new(tower::service_fn(move |request| tap.clone().forward(request)), "default")
    }

    /// Applies `fault` to the next request whose line has all of `parts`.
    pub(crate) fn fail(&self, parts: &[&'static str], fault: Fault) {
        self.0.state.lock().faults.push((parts.to_vec(), fault));
    }

    pub(crate) fn has_unused_faults(&self) -> bool {
        !self.0.state.lock().faults.is_empty()
    }

    /// Keeps watch events back, or lets them flow again.
    pub(crate) fn hold_watches(&self, held: bool) {
        self.0.flow.send_modify(|flow| flow.held = held);
    }

    /// Ends the open watches, losing what they hold back, and lets new ones flow.
    pub(crate) fn cut_watches(&self) {
        self.0.flow.send_modify(|flow| (flow.cuts, flow.held) = (flow.cuts + 1, false));
    }

    /// Leaves the open watches open and silent for good.
    pub(crate) fn stall_watches(&self) {
        self.0.flow.send_modify(|flow| flow.stalls += 1);
    }

    /// The requests whose line has all of `parts`.
    pub(crate) fn requests(&self, parts: &[&str]) -> Vec<String> {
        let state = self.0.state.lock();
        state.requests.iter().filter(|line| parts.iter().all(|part| line.contains(part))).cloned().collect()
    }

    /// The writes, without their queries.
    pub(crate) fn writes(&self) -> Vec<String> {
        let writes = self.requests(&[]).into_iter().filter(|line| !line.starts_with("GET"));
        writes.filter_map(|line| line.split('?').next().map(String::from)).collect()
    }

    pub(crate) fn forget(&self) {
        self.0.state.lock().requests.clear();
    }

    pub(super) fn finished_requests(&self) -> usize {
        self.0.state.lock().finished
    }

    pub(super) fn is_busy(&self) -> bool {
        self.0.state.lock().in_flight > 0
    }

    async fn forward(self, request: Request<Body>) -> Result<Response<Frames>, BoxError> {
        let uri = request.uri().to_string();
        let tail =
            uri.split_once("/namespaces/").and_then(|(_, rest)| rest.split_once('/')).map_or(&*uri, |(_, tail)| tail);
        let line = format!("{} {tail}", request.method());
        if line.contains(super::SENTINEL) {
            return Ok(self.0.server.send(request).await?.map(frames));
        }
        let is_watch = request.method() == Method::GET && line.contains("watch=true");
        let fault = {
            let mut state = self.0.state.lock();
            let at = state.faults.iter().position(|(parts, _)| parts.iter().all(|part| line.contains(part)));
            state.requests.push(line);
            state.in_flight += 1;
            at.map(|at| state.faults.remove(at).1)
        };
        let _busy = Busy(&self.0);
        let status = |code| format!(r#"{{"kind":"Status","status":"Failure","message":"injected","code":{code}}}"#);
        match &fault {
            Some(Fault::Refuse(code)) => return Ok(Response::builder().status(*code).body(text(status(code)))?),
            Some(Fault::ErrorEvent(code)) => {
                return Ok(Response::new(text(format!("{{\"type\":\"ERROR\",\"object\":{}}}\n", status(code)))));
            }
            Some(Fault::Wait(gate)) => gate.pass().await,
            _ => {}
        }
        let flow = self.0.flow.subscribe();
        let opened = *flow.borrow();
        let response = self.0.server.send(request).await?;
        match fault {
            Some(Fault::LoseReply) => Err("the connection was reset".into()),
            _ if is_watch => Ok(response.map(|body| controlled(body, flow, opened))),
            _ => Ok(response.map(frames)),
        }
    }
}

struct Busy<'a>(&'a Inner);

impl Drop for Busy<'_> {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        (state.in_flight, state.finished) = (state.in_flight - 1, state.finished + 1);
    }
}

fn frames(body: Body) -> Frames {
    StreamBody::new(body.into_data_stream().map(|chunk| Ok(Frame::data(chunk?))).boxed())
}

fn text(text: String) -> Frames {
    frames(Body::from(text.into_bytes()))
}

fn controlled(body: Body, flow: watch::Receiver<Flow>, opened: Flow) -> Frames {
    let mut watched = flow.clone();
    let cut = async move { drop(watched.wait_for(|flow| flow.cuts != opened.cuts).await) };
    let gated = frames(body).then(move |frame| {
        let mut flow = flow.clone();
        async move {
            drop(flow.wait_for(|flow| !flow.held && (flow.stalls, flow.cuts) == (opened.stalls, opened.cuts)).await);
            frame
        }
    });
    StreamBody::new(gated.take_until(cut).boxed())
}
