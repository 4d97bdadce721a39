//! A loopback proxy in front of the API server, which can force a relist and answer lists from a replay.

use std::{
    collections::BTreeMap,
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use anyhow::Result;
use bytes::Bytes;
use futures::StreamExt;
use http::{
    Method, Request, Response, StatusCode,
    header::{ACCEPT, CONTENT_TYPE},
};
use http_body_util::{BodyExt, BodyStream, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use kubewright_testenv::process::Scratch;
use serde_json::{Value, json};
use tokio::{net::TcpListener, sync::watch, task::JoinSet};

use super::{Cluster, Collection, JSON, Replay};

type Body = UnsyncBoxBody<Bytes, kube::Error>;

/// It stops when it is dropped.
pub(crate) struct Proxy {
    pub(crate) kubeconfig: PathBuf,
    shared: Arc<Shared>,
    _listener: JoinSet<()>,
    _folder: Scratch,
}

struct Shared {
    upstream: kube::Client,
    /// The path of the observed collection.
    observed: String,
    replay: Option<Arc<Replay>>,
    /// While this is false, open watches end and new requests wait.
    is_open: watch::Sender<bool>,
    progress: Mutex<Progress>,
    served_protobuf: Mutex<bool>,
}

/// Where the client is in listing and watching the observed collection.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Progress {
    /// It must list before it may watch.
    Expired,
    Listing,
    Watching,
}

impl Proxy {
    pub(crate) async fn start(cluster: &Cluster, observed: Collection, replay: Option<Arc<Replay>>) -> Result<Self> {
        let socket = TcpListener::bind("127.0.0.1:0").await?;
        let folder = Scratch::new()?;
        let kubeconfig = folder.path().join("kubeconfig");
        let settings = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "proxy",
            "clusters": [{"name": "proxy", "cluster": {"server": format!("http://{}", socket.local_addr()?)}}],
            "users": [{"name": "proxy", "user": {}}],
            "contexts": [{"name": "proxy", "context": {"cluster": "proxy", "user": "proxy"}}],
        });
        std::fs::write(&kubeconfig, settings.to_string())?;

        let shared = Arc::new(Shared {
            upstream: cluster.client.clone(),
            observed: observed.everywhere(),
            replay,
            is_open: watch::Sender::new(true),
            progress: Mutex::new(Progress::Expired),
            served_protobuf: Mutex::new(false),
        });
        let mut listener = JoinSet::new();
        listener.spawn(accept(socket, shared.clone()));
        Ok(Self { kubeconfig, shared, _listener: listener, _folder: folder })
    }

    /// Cuts the client off while `meanwhile` runs. When it resumes its watch, the answer is 410 Gone.
    pub(crate) async fn expire_watch(&self, meanwhile: impl Future<Output = Result<()>>) -> Result<()> {
        self.shared.is_open.send_replace(false);
        *lock(&self.shared.progress) = Progress::Expired;
        meanwhile.await?;
        self.shared.is_open.send_replace(true);
        Ok(())
    }

    /// Whether the client has listed since it started or was cut off, and now watches.
    pub(crate) fn is_watching(&self) -> bool {
        *lock(&self.shared.progress) == Progress::Watching
    }

    pub(crate) fn served_protobuf(&self) -> bool {
        *lock(&self.shared.served_protobuf)
    }
}

async fn accept(socket: TcpListener, shared: Arc<Shared>) {
    let mut connections = JoinSet::new();
    while let Ok((stream, _)) = socket.accept().await {
        let shared = shared.clone();
        let service = service_fn(move |request| shared.clone().answer(request));
        let _ = stream.set_nodelay(true);
        connections.spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    }
}

impl Shared {
    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Result<Response<Body>> {
        // The proxy asks for no credentials, so it lends the administrator's only for reading.
        if request.method() != Method::GET {
            return refusal(StatusCode::METHOD_NOT_ALLOWED, "the proxy only reads");
        }
        self.is_open.subscribe().wait_for(|is_open| *is_open).await?;
        let (path, accept) = (request.uri().path(), request.headers().get(ACCEPT).map_or(Ok(JSON), |v| v.to_str())?);
        let pairs = request.uri().query().unwrap_or_default().split('&');
        let query: BTreeMap<_, _> = pairs.filter_map(|pair| pair.split_once('=')).collect();
        if path != self.observed {
            return self.forward(path, &query, accept).await;
        }

        let response = match (query.contains_key("watch"), query.contains_key("sendInitialEvents"), &self.replay) {
            (true, true, Some(_)) => return refusal(StatusCode::BAD_REQUEST, "a replay does not stream lists"),
            (true, true, None) => {
                // A streamed list goes on as the watch. If the server refuses it, a plain list follows.
                *lock(&self.progress) = Progress::Watching;
                self.forward(path, &query, accept).await?
            }
            (true, false, _) if self.resume_is_expired() => return gone(),
            (true, false, _) => self.forward(path, &query, accept).await?,
            (false, _, replay) => {
                *lock(&self.progress) = Progress::Listing;
                match replay {
                    Some(replay) => {
                        let (content_type, page) = replay.page(&query, accept)?;
                        complete(StatusCode::OK, content_type, page)?
                    }
                    None => self.forward(path, &query, accept).await?,
                }
            }
        };
        let content_type = response.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
        *lock(&self.served_protobuf) |= content_type.is_some_and(|name| name.contains("protobuf"));
        Ok(response)
    }

    fn resume_is_expired(&self) -> bool {
        let mut progress = lock(&self.progress);
        if *progress == Progress::Listing {
            *progress = Progress::Watching;
        }
        *progress == Progress::Expired
    }

    async fn forward(&self, path: &str, query: &BTreeMap<&str, &str>, accept: &str) -> Result<Response<Body>> {
        let query: Vec<_> = query.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let request = Request::get(format!("{path}?{}", query.join("&"))).header(ACCEPT, accept);
        let mut is_open = self.is_open.subscribe();
        let closed = async move { drop(is_open.changed().await) };
        let response = self.upstream.send(request.body(Vec::new().into())?).await?;
        Ok(response.map(|body| StreamBody::new(BodyStream::new(body).take_until(closed)).boxed_unsync()))
    }
}

/// As the API server says it: a watch that succeeds, and whose only event is the error.
fn gone() -> Result<Response<Body>> {
    let mut status = failure(StatusCode::GONE, "too old resource version");
    status["reason"] = "Expired".into();
    complete(StatusCode::OK, JSON, format!("{{\"type\":\"ERROR\",\"object\":{status}}}\n").into())
}

fn refusal(code: StatusCode, message: &str) -> Result<Response<Body>> {
    complete(code, JSON, failure(code, message).to_string().into())
}

fn failure(code: StatusCode, message: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code.as_u16(), "message": message})
}

fn complete(code: StatusCode, content_type: &str, body: Vec<u8>) -> Result<Response<Body>> {
    let body = Full::new(Bytes::from(body)).map_err(|never| match never {}).boxed_unsync();
    Ok(Response::builder().status(code).header(CONTENT_TYPE, content_type).body(body)?)
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
