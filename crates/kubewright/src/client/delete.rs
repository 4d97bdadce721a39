//! Deleting one object, or a selection.

use std::future::IntoFuture;

use futures::future::BoxFuture;
use kube::core::params::{DeleteParams, Preconditions, PropagationPolicy};

use serde_json::{Value, json};

use super::{Client, access::Need, list::Selecting, target::Target, write::is_released};
use crate::{
    AsObject, Error, Kind, Object, ObjectKey,
    cache::Entry,
    wire::{Request, Skim, Verb},
};

/// What became of a deleted object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deleted {
    /// It has been removed.
    Gone,
    /// It is waiting for its finalizers or its grace period.
    Terminating,
    /// It did not exist.
    AlreadyGone,
}

/// The deletion of one object. Await it to send it.
#[must_use = "nothing is deleted until this is awaited"]
pub struct Delete {
    client: Client,
    target: Target,
    params: DeleteParams,
    if_unchanged: bool,
}

/// The deletion of a selection. Await it to send it, and to learn how many objects it reached.
#[must_use = "nothing is deleted until this is awaited"]
pub struct DeleteAll {
    selection: Selecting,
    params: DeleteParams,
}

impl Client {
    /// Deletes `object`. A successor of the same name is left alone, and is a [conflict](Error::is_conflict).
    pub fn delete<K: Object>(&self, object: impl AsObject<K>) -> Delete {
        self.delete_target(self.target(object.as_object()))
    }

    /// Deletes whichever object has this name.
    pub fn delete_named<K: Object>(&self, key: impl Into<ObjectKey>) -> Delete {
        self.delete_target(Target::named(self.kind::<K>(), key.into()))
    }

    /// Deletes exactly this revision: in a later one the object may have been orphaned or adopted.
    pub(super) fn delete_entry(&self, entry: &Entry) -> Result<Delete, Error> {
        let target = Target::named(Ok(entry.kind().clone()), entry.key.clone());
        Ok(self.delete_target(target).if_uid(&entry.uid).if_resource_version(&entry.resource_version()?))
    }

    fn delete_target(&self, target: Target) -> Delete {
        Delete { client: self.clone(), target, params: DeleteParams::default(), if_unchanged: false }
    }

    fn delete_options(&self, kind: &Kind, mut params: DeleteParams) -> Value {
        // For these two the server's default is to leave the Pods running.
        if params.propagation_policy.is_none() && (kind.is("batch", "Job") || kind.is("", "ReplicationController")) {
            params.propagation_policy = Some(PropagationPolicy::Background);
        }
        json!(DeleteParams { dry_run: self.dry_run, ..params })
    }
}

impl Delete {
    /// How dependents are deleted. The default is in the background.
    pub fn propagation(mut self, policy: PropagationPolicy) -> Self {
        self.params.propagation_policy = Some(policy);
        self
    }

    /// The time that a Pod gets to stop.
    pub fn grace_period_seconds(mut self, seconds: u32) -> Self {
        self.params.grace_period_seconds = Some(seconds);
        self
    }

    /// Deletes only if the object has not changed since it was read.
    pub fn if_unchanged(mut self) -> Self {
        self.if_unchanged = true;
        self
    }

    /// Deletes only the object with this UID.
    pub fn if_uid(mut self, uid: &str) -> Self {
        self.target.uid = Some(uid.into());
        self
    }

    /// Deletes only this revision of the object.
    pub fn if_resource_version(mut self, version: &str) -> Self {
        self.target.resource_version = Some(version.into());
        self.if_unchanged()
    }

    async fn send(self) -> Result<Deleted, Error> {
        let Self { client, mut target, mut params, if_unchanged } = self;
        let resource_version = target.resource_version.take().filter(|_| if_unchanged);
        let (kind, key, uid) = client.resolve(target, Need::Write).await?;
        if if_unchanged && resource_version.is_none() {
            return Err(Error::invalid(kind.describe(&key), "`if_unchanged` needs an object that was read"));
        }
        params.preconditions = Some(Preconditions { resource_version, uid });
        let kind = kind.with_metadata_only(false);
        let request = Request::new(Verb::Delete, &kind, key.clone()).json(&client.delete_options(&kind, params));
        let (response, in_flight) = match client.send(&request).await {
            Err(error) if error.is_not_found() => return Ok(Deleted::AlreadyGone),
            other => other?,
        };
        let reply = Skim::parse(&response.text).map_err(|error| request.failed(error))?;
        let gone = if reply.meta("name").is_some() {
            let entry = Entry::loose(&kind, &reply, false);
            let gone = !entry.terminating || is_released(&kind, &reply);
            client.publish(&reply, &entry, gone);
            // The revision of an object that was already terminating is someone else's.
            if gone {
                client.journal_stamp(entry.stamp(true));
            }
            gone
        } else {
            // Most kinds answer with a Status, which names the UID.
            let details: Value = serde_json::from_str(reply.member("details").unwrap_or("null")).unwrap_or_default();
            let uid = details["uid"].as_str().unwrap_or("");
            client.stores_of(&kind).for_each(|store| store.record_removal(&key, uid));
            client.journal_stamp(Entry::removal_stamp(uid));
            true
        };
        in_flight.settle();
        Ok(if gone { Deleted::Gone } else { Deleted::Terminating })
    }
}

impl IntoFuture for Delete {
    type Output = Result<Deleted, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.send())
    }
}

impl DeleteAll {
    pub(super) fn new(selection: Selecting) -> Self {
        Self { selection, params: DeleteParams::default() }
    }

    /// How dependents are deleted. The default is in the background.
    pub fn propagation(mut self, policy: PropagationPolicy) -> Self {
        self.params.propagation_policy = Some(policy);
        self
    }

    /// The time that each Pod gets to stop.
    pub fn grace_period_seconds(mut self, seconds: u32) -> Self {
        self.params.grace_period_seconds = Some(seconds);
        self
    }

    /// Conditions that every selected object must meet. The first that does not is a conflict.
    pub fn preconditions(mut self, preconditions: Preconditions) -> Self {
        self.params.preconditions = Some(preconditions);
        self
    }

    async fn send(self) -> Result<usize, Error> {
        let (client, request) = self.selection.into_request(Verb::DeleteAll, Need::Write)?;
        if request.kind.is_namespaced() && request.key.namespace().is_none() {
            return Err(Error::invalid(
                &request.kind,
                "`delete_all` works on one namespace; name it with `in_namespace`",
            ));
        }
        let lingers = request.kind.is("", "Pod")
            || !matches!(self.params.propagation_policy, None | Some(PropagationPolicy::Background));
        let options = client.delete_options(&request.kind, self.params);
        let request = request.json(&options);
        // The reply shows the objects as they were before, so the guard is left to raise a doubt.
        let (response, _in_flight) = client.send(&request).await?;
        let items =
            Skim::parse(&response.text).and_then(|reply| reply.items()).map_err(|error| request.failed(error))?;
        // The later removal of an object that lingers is news, and must cause a pass.
        let gone = items.iter().filter(|item| !lingers && is_released(&request.kind, item));
        gone.for_each(|item| client.journal_stamp(Entry::removal_stamp(&item.meta_text("uid"))));
        Ok(items.len())
    }
}

impl IntoFuture for DeleteAll {
    type Output = Result<usize, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.send())
    }
}
