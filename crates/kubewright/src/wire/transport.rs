use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::{
    HeaderMap, StatusCode,
    header::{RETRY_AFTER, WARNING},
};
use http_body_util::{BodyExt, Limited};
use kube::{client::Body, core::Status};
use parking_lot::Mutex;

use super::{
    Request, Skim,
    chunks::Chunks,
    frames::{MAX_FRAME, Page, PageReader},
};
use crate::{
    Error,
    support::{Backoff, Recent, fingerprint},
};

/// The time allowed for any request but a watch, retries included.
pub(crate) const REQUEST_DEADLINE: Duration = Duration::from_secs(60);
const MAX_THROTTLED: u32 = 10;
const MAX_READ_RETRIES: u32 = 3;
const RETRY: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(5));
const PAGE_SIZE: &str = "500";

#[derive(Clone)]
pub(crate) struct Transport {
    pub(crate) kube: kube::Client,
    warned: Arc<Mutex<Recent<()>>>,
}

pub(crate) struct Response {
    pub(crate) code: StatusCode,
    pub(crate) text: String,
}

impl Transport {
    pub(crate) fn new(kube: kube::Client) -> Self {
        Self { kube, warned: Arc::new(Mutex::new(Recent::new(256))) }
    }

    /// Whether `topic` has not been warned about lately. Asking counts as warning.
    pub(crate) fn is_news(&self, topic: impl std::hash::Hash) -> bool {
        self.warned.lock().insert(fingerprint(topic), ())
    }

    pub(crate) async fn fetch(&self, request: &Request) -> Result<Response, Error> {
        in_time(request, async {
            let response = self.open(request).await?;
            Ok(Response { code: response.status(), text: text_of(request, response.into_body()).await? })
        })
        .await
    }

    /// Starts a watch. The deadline covers only the wait for the response's head.
    pub(crate) async fn watch(&self, request: &Request) -> Result<Chunks, Error> {
        Ok(Chunks::new(in_time(request, self.open(request)).await?.into_body()))
    }

    /// Reads one page of a list as it arrives, so that the page is never held whole.
    pub(crate) async fn page(
        &self,
        request: &Request,
        on_item: &mut (dyn FnMut(Skim<'_>) + Send),
    ) -> Result<Page, Error> {
        in_time(request, async {
            let (mut body, mut reader) = (Chunks::new(self.open(request).await?.into_body()), PageReader::default());
            while let Some(chunk) = body.next_of_many().await.map_err(|error| request.failed(error))? {
                reader.feed(&chunk, on_item).map_err(|error| request.failed(error))?;
            }
            reader.finish(on_item).map_err(|error| request.failed(error))
        })
        .await
    }

    /// Reads every page of a list, and returns the list's resourceVersion.
    pub(crate) async fn list(
        &self,
        request: &Request,
        on_item: &mut (dyn FnMut(Skim<'_>) + Send),
    ) -> Result<String, Error> {
        let mut next = String::new();
        loop {
            let page = self.page(&request.clone().param("limit", PAGE_SIZE).param("continue", &next), on_item).await?;
            if page.next.is_empty() {
                return Ok(page.resource_version);
            }
            next = page.next;
        }
    }

    /// Sends `request` until it succeeds or may not be repeated. A write is repeated only after a
    /// 429, the one answer that proves it was not carried out.
    async fn open(&self, request: &Request) -> Result<http::Response<Body>, Error> {
        let mut attempt = 0;
        loop {
            let may_reread = request.verb.is_read() && attempt < MAX_READ_RETRIES;
            let mut delay = RETRY.delay(attempt);
            match self.kube.send(request.to_http()?).await {
                Err(error) if !may_reread => return Err(request.failed(error)),
                Err(_) => {}
                Ok(response) if response.status().is_success() => {
                    self.log_warnings(request, response.headers());
                    return Ok(response);
                }
                Ok(response) => {
                    let (head, body) = response.into_parts();
                    self.log_warnings(request, &head.headers);
                    let status = failure_status(head.status, &text_of(request, body).await?);
                    // An eviction that a disruption budget forbids is a 429 too, and is the caller's answer.
                    let is_budget = request.subresource.as_deref() == Some("eviction");
                    let again = match head.status {
                        StatusCode::TOO_MANY_REQUESTS => attempt < MAX_THROTTLED && !is_budget,
                        StatusCode::BAD_GATEWAY | StatusCode::SERVICE_UNAVAILABLE => may_reread,
                        _ => false,
                    };
                    if !again {
                        return Err(refusal(request, status));
                    }
                    delay = retry_after(&head.headers).unwrap_or(delay);
                }
            }
            tokio::time::sleep(delay).await;
            attempt += 1;
        }
    }

    fn log_warnings(&self, request: &Request, headers: &HeaderMap) {
        for header in headers.get_all(WARNING) {
            let header = String::from_utf8_lossy(header.as_bytes());
            let quoted = header.split_once('"').and_then(|(_, rest)| rest.strip_suffix('"'));
            let warning = quoted.unwrap_or(&header).replace("\\\"", "\"");
            if self.is_news((&request.kind, &warning)) {
                tracing::warn!(object = request.describe(), "the API server warns: {warning}");
            }
        }
    }
}

async fn in_time<T>(request: &Request, work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    tokio::time::timeout(REQUEST_DEADLINE, work).await.unwrap_or_else(|_| {
        Err(Error::Timeout { verb: request.verb.name(), object: request.describe(), after: REQUEST_DEADLINE })
    })
}

async fn text_of(request: &Request, body: Body) -> Result<String, Error> {
    let bytes: Bytes = Limited::new(body, MAX_FRAME).collect().await.map_err(|error| request.failed(error))?.to_bytes();
    String::from_utf8(bytes.into()).map_err(|error| request.failed(error.utf8_error()))
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let seconds = headers.get(RETRY_AFTER)?.to_str().ok()?.parse().ok()?;
    Some(Duration::from_secs(seconds).min(REQUEST_DEADLINE))
}

/// Proxies, and the server itself for unknown paths, answer in plain text.
fn failure_status(code: StatusCode, text: &str) -> Status {
    let status = serde_json::from_str::<Status>(text).ok().filter(Status::is_failure);
    let status = status.unwrap_or_else(|| Status::failure(text[..text.floor_char_boundary(500)].trim(), ""));
    status.with_code(code.as_u16())
}

/// The error for a refusal. The server quotes bad values and whole patches, so for a Secret only
/// the names of the fields are kept.
fn refusal(request: &Request, mut status: Status) -> Error {
    if request.kind.is_secret() && !request.verb.is_read() && matches!(status.code, 400 | 422 | 500) {
        let causes = status.details.iter_mut().flat_map(|details| &mut details.causes);
        let fields: Vec<_> = causes
            .map(|cause| {
                cause.message = cause.reason.clone();
                format!("`{}`: {}", cause.field, cause.reason)
            })
            .collect();
        let unknown = status.message.rfind("strict decoding error: ").map_or("", |at| &status.message[at..]);
        status.message = format!("the server's words are withheld for a Secret [{}] {unknown}", fields.join(", "));
    }
    Error::Api { verb: request.verb.name(), object: request.describe(), status: status.boxed() }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering};

    use k8s_openapi::api::core::v1::Pod;

    use super::*;
    use crate::{Kind, wire::Verb};

    /// Sends `verb` to a server that answers with `codes` in turn and then hangs.
    async fn exchange(verb: Verb, codes: &'static [u16]) -> (Result<Response, Error>, u32, Duration) {
        let count = Arc::new(AtomicU32::new(0));
        let seen = count.clone();
        let server = tower::service_fn(move |_| {
            let code = codes.get(seen.fetch_add(1, Ordering::Relaxed) as usize);
            async move {
                let Some(&code) = code else { return std::future::pending().await };
                http::Response::builder().status(code).header(RETRY_AFTER, "2").body(Body::empty())
            }
        });
        let request = Request::new(verb, &Kind::of::<Pod>(None).unwrap(), ("shop", "web").into());
        let start = tokio::time::Instant::now();
        let result = Transport::new(kube::Client::new(server, "default")).fetch(&request).await;
        (result, count.load(Ordering::Relaxed), start.elapsed())
    }

    #[tokio::test(start_paused = true)]
    async fn a_throttled_write_waits_as_told_and_is_repeated() {
        let (result, requests, took) = exchange(Verb::Create, &[429, 429, 201]).await;
        assert_eq!((result.unwrap().code.as_u16(), requests, took.as_secs()), (201, 3, 4));
    }

    #[tokio::test(start_paused = true)]
    async fn a_write_that_may_have_happened_is_never_repeated() {
        for codes in [&[500, 201], &[503, 201], &[504, 201]] {
            let (result, requests, _) = exchange(Verb::Create, codes).await;
            assert_eq!((result.err().unwrap().status().unwrap().code, requests), (codes[0], 1));
        }
        assert!(exchange(Verb::Get, &[503, 200]).await.0.is_ok());
    }

    #[tokio::test(start_paused = true)]
    async fn a_hung_request_ends_at_the_deadline() {
        let (result, _, took) = exchange(Verb::Get, &[]).await;
        assert!(matches!(result, Err(Error::Timeout { .. })));
        assert_eq!(took, REQUEST_DEADLINE);
    }
}
