//! Fills a store and keeps it current: list, watch, and recover from whatever ends either.

use std::{
    error::Error as StdError,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use kube::core::Status;
use serde::Deserialize;
use tokio::time::{Instant, sleep, timeout};

use super::{Change, Revision, Store, contents::Contents, store::Shard};
use crate::{
    Error,
    support::Backoff,
    wire::{
        Request, Skim, Transport, Verb,
        frames::{Action, Event, LineReader},
    },
};

/// The server sends a bookmark about once a minute, so a longer silence means a dead connection.
pub(crate) const DEFAULT_SILENCE: Duration = Duration::from_secs(90);
/// A server that ignores the request to stream a list never sends the closing bookmark.
const STREAMING_SILENCE: Duration = Duration::from_secs(10);
const RETRY: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(30));
/// A watch that lasted this long was healthy, and resets the backoff.
const HEALTHY: Duration = Duration::from_secs(10);

pub(crate) type Subscriber = Arc<dyn Fn(&Change) + Send + Sync>;

/// One task for each of the store's shards. They run until they are dropped.
pub(crate) fn tasks(
    store: &Arc<Store>,
    transport: &Transport,
    subscribers: Vec<Subscriber>,
    silence: Duration,
) -> Vec<impl Future<Output = ()> + Send + use<>> {
    let task = |index: usize| {
        let (store, transport, subscribers) = (store.clone(), transport.clone(), subscribers.clone());
        async move {
            let (shard, changes) = (&store.shards[index], Vec::new());
            Watcher { store: &store, shard, transport, subscribers, silence, position: None, listing: None, changes }
                .run()
                .await;
        }
    };
    (0..store.shards.len()).map(task).collect()
}

struct Watcher<'a> {
    store: &'a Store,
    shard: &'a Shard,
    transport: Transport,
    subscribers: Vec<Subscriber>,
    silence: Duration,
    /// The resourceVersion to resume from; `None` if a list is needed.
    position: Option<String>,
    /// While a list is under way, the doubts' clock at its start.
    listing: Option<u64>,
    changes: Vec<Change>,
}

impl Watcher<'_> {
    async fn run(mut self) {
        let (mut failures, mut last_problem) = (0, String::new());
        loop {
            let start = Instant::now();
            let Some(result) = self.step().await.transpose() else { continue };
            if start.elapsed() >= HEALTHY.min(self.silence) {
                (failures, last_problem) = (0, String::new());
            }
            if let Err(error) = result {
                self.recover(&error, &mut last_problem);
            }
            sleep(RETRY.delay(failures)).await;
            failures += 1;
        }
    }

    /// Lists or watches. `Some` means that a watch ended, `None` that one can start.
    async fn step(&mut self) -> Result<Option<()>, Error> {
        if let Some(position) = &self.position {
            let request = self.watch_request().param("resourceVersion", position);
            return self.follow(&request).await.map(Some);
        }
        if self.store.try_streaming.load(Ordering::Relaxed) {
            self.begin_list();
            let request = self.watch_request().param("sendInitialEvents", "true");
            let result = self.follow(&request.param("resourceVersionMatch", "NotOlderThan")).await;
            if self.position.is_some() {
                return result.map(Some);
            }
        }
        self.begin_list();
        let (transport, request) = (self.transport.clone(), self.request(Verb::List));
        let version = transport.list(&request, &mut |item| self.upsert(&item)).await?;
        self.end_list(&version);
        // Only now is it clear that streaming was at fault, and not the kind or our rights.
        self.store.try_streaming.store(false, Ordering::Relaxed);
        Ok(None)
    }

    fn recover(&mut self, error: &Error, last_problem: &mut String) {
        let code = error.status().map(|status| status.code);
        let is_ahead = error.causes().iter().any(|cause| cause.reason == "ResourceVersionTooLarge");
        if matches!(code, Some(404 | 410)) || is_ahead {
            self.position = None;
        }
        let problem = match code {
            Some(403) => format!("{error}; grant list and watch on it"),
            Some(404) => format!("{error}; waiting for CRD {} to be installed", self.store.kind().crd_name()),
            _ => error.to_string(),
        };
        if code == Some(410) || problem == *last_problem {
            tracing::debug!("{problem}");
        } else {
            tracing::warn!("{problem}");
        }
        self.shard
            .readiness
            .send_if_modified(|state| state.as_mut().map_err(|cause| cause.clone_from(&problem)).is_err());
        *last_problem = problem;
    }

    fn request(&self, verb: Verb) -> Request {
        Request::collection(verb, self.store.kind(), self.shard.namespace.as_deref(), &self.store.settings.filter)
    }

    fn watch_request(&self) -> Request {
        let seconds = fastrand::u32(300..600).to_string();
        self.request(Verb::Watch)
            .param("watch", "true")
            .param("allowWatchBookmarks", "true")
            .param("timeoutSeconds", &seconds)
    }

    /// Reads a watch until it ends or falls silent.
    async fn follow(&mut self, request: &Request) -> Result<(), Error> {
        let mut body = self.transport.watch(request).await?;
        let mut lines = LineReader::default();
        loop {
            let next = match self.listing {
                Some(_) => timeout(self.silence.min(STREAMING_SILENCE), body.next_of_many()).await,
                None => timeout(self.silence, body.next()).await,
            };
            let Some(chunk) = next.unwrap_or(Ok(None)).map_err(|error| request.failed(error))? else { return Ok(()) };
            lines.feed(&chunk, |line| self.handle(line)).map_err(|fault| match fault.downcast::<Status>() {
                Ok(status) => Error::Api { verb: "watch", object: request.describe(), status },
                Err(fault) => {
                    // Resuming would meet the same unreadable event again.
                    self.position = None;
                    request.failed(fault)
                }
            })?;
        }
    }

    fn handle(&mut self, line: &[u8]) -> Result<(), Box<dyn StdError + Send + Sync>> {
        #[derive(Deserialize)]
        struct Failed {
            object: Status,
        }
        let Event { action, object } = Event::parse(line)?;
        let version = object.meta_text("resourceVersion");
        match action {
            Action::Error => return Err(serde_json::from_slice::<Failed>(line)?.object.into()),
            Action::Added | Action::Modified => self.upsert(&object),
            Action::Deleted => self.remove(&object),
            Action::Bookmark => {
                if object.meta("annotations").is_some_and(|json| json.contains("k8s.io/initial-events-end")) {
                    self.end_list(&version);
                }
            }
        }
        if self.listing.is_some() {
            return if matches!(action, Action::Added) { Ok(()) } else { Err("the list was not streamed".into()) };
        }
        self.update(|contents, changes| contents.advance(Revision::parse(&version), changes));
        version.as_ref().clone_into(self.position.get_or_insert_default());
        Ok(())
    }

    fn begin_list(&mut self) {
        self.listing = Some(self.shard.doubts.lock().now());
        self.shard.contents.write().begin_list();
    }

    fn end_list(&mut self, version: &str) {
        let Some(began) = self.listing.take() else { return };
        self.update(|contents, changes| contents.end_list(Revision::parse(version), changes));
        self.changes.shrink_to(4);
        self.position = Some(version.into());
        self.shard.doubts.lock().settle_all(began);
        self.shard.readiness.send_modify(|state| *state = Ok(()));
    }

    fn upsert(&mut self, object: &Skim<'_>) {
        if self.store.settings.terminating_only && object.meta("deletionTimestamp").is_none() {
            return;
        }
        if self.listing.is_some() {
            let mut contents = self.shard.contents.write();
            if contents.is_synced()
                && contents.confirm(&object.key(), Revision::parse(&object.meta_text("resourceVersion")))
            {
                return;
            }
        }
        // The reply to an own write has been packed already, and perhaps decoded.
        let revision = Revision::parse(&object.meta_text("resourceVersion"));
        let known = self.shard.contents.read().overlaid(revision);
        let entry = known.filter(|entry| entry.key == object.key()).unwrap_or_else(|| self.store.admit(object));
        self.update(|contents, changes| contents.upsert(entry, changes));
    }

    fn remove(&mut self, object: &Skim<'_>) {
        self.update(|contents, changes| contents.remove(&object.key(), &object.meta_text("uid"), changes));
    }

    /// Changes the contents, and then tells subscribers, who may read them.
    fn update(&mut self, change: impl FnOnce(&mut Contents, &mut Vec<Change>)) {
        change(&mut self.shard.contents.write(), &mut self.changes);
        if !self.changes.is_empty() {
            self.shard.progressed.notify_waiters();
        }
        for change in self.changes.drain(..) {
            self.subscribers.iter().for_each(|subscriber| subscriber(&change));
        }
    }
}

#[cfg(test)]
mod tests;
