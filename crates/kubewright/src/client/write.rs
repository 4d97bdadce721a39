//! The path that every write takes: send it strictly, tell the cache, and check the reply.

use std::{sync::Arc, time::Duration};

use json_patch::PatchOperation;
use serde_json::Value;

use super::{Client, Outcome, journal::content, read::replaced, written::Stored};
use crate::{
    Error, Kind,
    cache::{Doubt, Entry},
    json::{self, missing},
    support::{Backoff, fingerprint},
    wire::{Request, Response, Skim, Verb},
};

/// What the reply must hold.
pub(super) enum Sent<'a> {
    /// An object or a merge patch.
    Fields(&'a Value),
    Operations(&'a [PatchOperation]),
}

impl Client {
    /// Sends a write whose reply is the object. `before` is the revision that it is based on.
    pub(super) async fn write(
        &self,
        request: Request,
        before: Option<&Arc<Entry>>,
        sent: Sent<'_>,
    ) -> Result<Stored, Error> {
        let attempt = before.filter(|_| !self.dry_run).map(|before| {
            let what = (request.verb, &request.subresource, &request.body, &self.manager.name);
            (before, fingerprint((before.stamp(false), what)))
        });
        if let Some((before, attempt)) = attempt
            && let Some(dropped) = self.shared.futile.lock().get(attempt)
        {
            return Ok(Stored::unchanged(before.clone(), dropped.clone()));
        }
        // A dry run's reply has the old resourceVersion, so only its content can show a change.
        let unwritten = match before {
            Some(before) if self.dry_run => Some(content(&*self.read_whole(before).await?)),
            _ => None,
        };

        let (response, in_flight) = self.send(&request).await?;
        let skim = Skim::parse(&response.text).map_err(|error| request.failed(error))?;
        let entry = Entry::loose(&request.kind.with_metadata_only(false), &skim, false);
        let created = response.code == http::StatusCode::CREATED;
        let gone = entry.terminating && is_released(&request.kind, &skim);
        let changed = match unwritten {
            Some(unwritten) => unwritten != content(&entry),
            None => gone || before.is_none_or(|before| before.revision != entry.revision),
        };
        self.publish(&skim, &entry, gone);
        in_flight.settle();
        if let Some(journal) = self.journal.as_ref().filter(|_| changed && !self.dry_run) {
            journal.record(entry.stamp(gone));
            journal.record_fields(before.map(|before| &**before), &entry);
        }

        let reply: Value = entry.parse()?;
        let missing = match sent {
            Sent::Fields(fields) => missing::missing_paths(fields, &reply),
            Sent::Operations(operations) => missing::missing_operations(operations, &reply),
        };
        let dropped = self.account_for(&entry, missing).await?;
        let outcome = match request.subresource {
            _ if created => Outcome::Created,
            _ if !changed => Outcome::Unchanged,
            Some(_) => Outcome::UpdatedStatusOnly,
            None => Outcome::Updated,
        };
        if let Some((_, attempt)) = attempt.filter(|_| !changed) {
            self.shared.futile.lock().insert(attempt, dropped.clone());
        }
        Ok(Stored { entry, outcome, dropped, gone })
    }

    /// Sends any write. Unless the guard is settled, the cache doubts the object from then on.
    pub(super) async fn send<'a>(&'a self, request: &'a Request) -> Result<(Response, InFlight<'a>), Error> {
        let mut strict = request.clone();
        if !matches!(request.verb, Verb::Delete | Verb::DeleteAll) {
            strict = strict
                .param("fieldManager", &self.manager.name)
                .param("fieldValidation", "Strict")
                .param("force", if request.verb == Verb::Apply && self.force { "true" } else { "" })
                .param("dryRun", if self.dry_run { "All" } else { "" });
        }
        tracing::debug!("sending a request to {} {}", request.verb.name(), request.describe());
        let in_flight = InFlight { client: self, request };
        let error = match self.transport().fetch(&strict).await {
            Ok(response) => return Ok((response, in_flight)),
            Err(error) => error,
        };
        if error.is_not_found() && request.subresource.is_some() {
            self.shared.discovery.forget(&request.kind);
        }
        let names_other_uid = error.causes().iter().any(|cause| cause.field == "metadata.uid");
        let cache_is_right = match error.status().map(|status| status.code) {
            _ if request.verb == Verb::DeleteAll => false,
            Some(404) => self.stores_of(&request.kind).all(|store| store.peek(&request.key).is_none()),
            Some(409) => false,
            Some(400..500) => !names_other_uid,
            _ => matches!(error, Error::Invalid { .. }),
        };
        if cache_is_right {
            in_flight.settle()
        } else {
            drop(in_flight)
        }
        Err(if names_other_uid { replaced(&request.kind, &request.key) } else { self.explain(request, error).await })
    }

    pub(super) fn journal_stamp(&self, stamp: u64) {
        self.journal.iter().filter(|_| !self.dry_run).for_each(|journal| journal.record(stamp));
    }

    /// Hands a reply to every cache of its kind.
    pub(super) fn publish(&self, skim: &Skim<'_>, entry: &Entry, gone: bool) {
        for store in self.stores_of(entry.kind()) {
            if gone {
                store.record_removal(&entry.key, &entry.uid);
            } else if store.kind().same_version(entry.kind()) {
                store.record(skim, entry);
            } else {
                store.doubt(&Doubt(entry.key.clone()));
            }
        }
    }

    /// Refuses a status that the server would ignore without a word.
    pub(super) async fn refuse_status(&self, request: &Request, status: &Value, remedy: &str) -> Result<(), Error> {
        if !json::is_hollow(status) && self.has_status_subresource(&request.kind).await? {
            let problem = format!("the server would drop `status` from this {}; {remedy}", request.verb.name());
            return Err(Error::invalid(request.describe(), problem));
        }
        Ok(())
    }
}

/// Whether nothing holds back the removal of an object whose deletion was asked for.
pub(super) fn is_released(kind: &Kind, object: &Skim<'_>) -> bool {
    let namespace_waits =
        || kind.is("", "Namespace") && object.member("spec").is_some_and(|spec| spec.contains("finalizers"));
    object.meta("finalizers").is_none_or(|list| !list.contains('"'))
        && object.meta("deletionGracePeriodSeconds").is_none_or(|seconds| seconds == "0")
        && !namespace_waits()
}

/// A write whose effect the cache does not know. Being a guard, it also covers a cancelled pass.
pub(super) struct InFlight<'a> {
    client: &'a Client,
    request: &'a Request,
}

impl InFlight<'_> {
    pub(super) fn settle(self) {
        std::mem::forget(self);
    }
}

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        self.client.doubt(&self.request.kind, &self.request.key);
    }
}

impl Client {
    pub(super) fn doubt(&self, kind: &Kind, key: &crate::ObjectKey) {
        self.stores_of(kind).for_each(|store| store.doubt(&Doubt(key.clone())));
    }
}

/// Paces the attempts of a write that lost a race.
#[derive(Default)]
pub(super) struct Retries(u32);

impl Retries {
    const MAX: u32 = 20;
    const PAUSE: Backoff = Backoff::new(Duration::from_millis(2), Duration::from_millis(100));

    /// Returns when the next attempt is due, or gives `error` back if there is to be none.
    pub(super) async fn after(&mut self, error: Error) -> Result<(), Error> {
        // After a failed second request the first has been stored, and must not be repeated.
        let lost_race = matches!(error, Error::Api { .. }) && (error.is_conflict() || error.is_already_exists());
        if !lost_race || self.0 == Self::MAX {
            return Err(error);
        }
        if self.0 > 0 {
            // Full jitter, or rivals would keep colliding.
            tokio::time::sleep(Self::PAUSE.delay(self.0).mul_f32(fastrand::f32())).await;
        }
        self.0 += 1;
        Ok(())
    }
}
