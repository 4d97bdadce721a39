//! One revision of one object.

use std::{
    borrow::Cow,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering},
    },
};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use parking_lot::Mutex;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use super::{
    decoded::{Budget, Forms},
    packing::{Body, Shared},
};
use crate::{
    Error, Kind, ObjectKey,
    json::{Mismatch, codec},
    support::fingerprint,
    wire::Skim,
};

const MAX_OBJECT: usize = 16 << 20;

/// A resourceVersion. kube-apiserver's are numbers that grow; other servers' may be any text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Revision {
    Ordered(u64),
    Opaque(u64),
}

impl Revision {
    pub(crate) fn parse(text: &str) -> Self {
        // Only the plain spelling of a number can be written back from it.
        let number = text.parse().ok().filter(|_| !text.starts_with(['0', '+']));
        number.map_or_else(|| Self::Opaque(fingerprint(text)), Self::Ordered)
    }

    pub(crate) fn number(self) -> Option<u64> {
        match self {
            Self::Ordered(number) => Some(number),
            Self::Opaque(_) => None,
        }
    }
}

/// What the entries of one cache, or of one response, have in common.
pub(super) struct Origin {
    pub(super) kind: Kind,
    pub(super) budget: Option<Budget>,
    /// The JSON of the entry that was packed last, since that is the one a pass is about to read.
    pub(super) latest: Mutex<(Weak<Entry>, String)>,
}

impl Origin {
    pub(super) fn new(kind: Kind, budget: Option<Budget>) -> Arc<Self> {
        Arc::new(Self { kind, budget, latest: Mutex::default() })
    }
}

pub(crate) struct Entry {
    pub(crate) key: ObjectKey,
    pub(crate) uid: Box<str>,
    pub(crate) revision: Revision,
    /// 0 for kinds that have none.
    pub(crate) generation: i64,
    pub(crate) terminating: bool,
    pub(super) labels: Option<Shared>,
    pub(super) owners: Option<Shared>,
    finalizers: Option<Shared>,
    /// The object's JSON, followed by a list of managedFields entries if any are kept.
    pub(super) body: Body,
    /// Where the object ends in the body; 0 if it is past the size limit and was not kept.
    object_end: u32,
    reported: AtomicBool,
    origin: Arc<Origin>,
    pub(super) forms: Forms,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Owner<'a> {
    #[serde(borrow)]
    api_version: Cow<'a, str>,
    #[serde(borrow)]
    kind: Cow<'a, str>,
    #[serde(borrow)]
    pub(crate) name: Cow<'a, str>,
    #[serde(borrow)]
    pub(crate) uid: Cow<'a, str>,
    pub(crate) controller: Option<bool>,
    block_owner_deletion: Option<bool>,
}

impl Owner<'_> {
    pub(crate) fn is_a(&self, kind: &Kind) -> bool {
        kind.is(crate::helpers::owners::group_of(&self.api_version), &self.kind)
    }

    pub(crate) fn to_reference(&self) -> Box<OwnerReference> {
        Box::new(OwnerReference {
            api_version: self.api_version.to_string(),
            kind: self.kind.to_string(),
            name: self.name.to_string(),
            uid: self.uid.to_string(),
            controller: self.controller,
            block_owner_deletion: self.block_owner_deletion,
        })
    }
}

impl Entry {
    /// The metadata of `skim`. The caller adds the body.
    pub(super) fn skimmed(origin: Arc<Origin>, skim: &Skim<'_>, mut share: impl FnMut(&str) -> Shared) -> Self {
        Self {
            key: skim.key(),
            uid: skim.meta_text("uid").into(),
            revision: Revision::parse(&skim.meta_text("resourceVersion")),
            generation: skim.meta("generation").and_then(|number| number.parse().ok()).unwrap_or(0),
            terminating: skim.meta("deletionTimestamp").is_some(),
            labels: skim.meta("labels").map(&mut share),
            owners: skim.meta("ownerReferences").map(&mut share),
            finalizers: skim.meta("finalizers").map(&mut share),
            body: Body::Plain(Box::default()),
            object_end: 0,
            reported: AtomicBool::new(false),
            origin,
            forms: Forms::default(),
        }
    }

    pub(super) fn with_body(mut self, object_end: usize, body: impl FnOnce(&Self) -> Body) -> Arc<Self> {
        if object_end <= MAX_OBJECT {
            (self.body, self.object_end) = (body(&self), object_end as u32);
        }
        Arc::new(self)
    }

    /// An entry for a response, outside any cache. It has all its managedFields, and shows them in
    /// the decoded object if asked to.
    pub(crate) fn loose(kind: &Kind, skim: &Skim<'_>, show_managed_fields: bool) -> Arc<Self> {
        let mut text = String::with_capacity(skim.size() + 128);
        skim.write(kind, show_managed_fields, &mut text);
        let object_end = text.len();
        text.push_str(skim.meta("managedFields").unwrap_or(""));
        let origin = Origin::new(kind.clone(), None);
        Self::skimmed(origin, skim, Shared::new).with_body(object_end, |_| Body::Plain(text.into()))
    }

    pub(crate) fn from_value(kind: &Kind, object: &Value) -> Result<Arc<Self>, Error> {
        let text = object.to_string();
        let skim = Skim::parse(&text).map_err(|error| Error::invalid(kind, error))?;
        Ok(Self::loose(kind, &skim, false))
    }

    pub(crate) fn kind(&self) -> &Kind {
        &self.origin.kind
    }

    pub(crate) fn describe(&self) -> String {
        self.kind().describe(&self.key)
    }

    pub(crate) fn is_cached(&self) -> bool {
        self.origin.budget.is_some()
    }

    /// Identifies this revision, or with `gone` the object's removal, in replies and events alike.
    pub(crate) fn stamp(&self, gone: bool) -> u64 {
        if gone { Self::removal_stamp(&self.uid) } else { fingerprint((&self.uid, self.revision)) }
    }

    pub(crate) fn removal_stamp(uid: &str) -> u64 {
        fingerprint(uid)
    }

    pub(crate) fn decode<T: DeserializeOwned + Send + Sync + 'static>(self: &Arc<Self>) -> Result<Arc<T>, Error> {
        if let Some(known) = self.forms.get() {
            return Ok(known);
        }
        let value = Arc::<T>::new(self.parse()?);
        if let Some(budget) = &self.origin.budget {
            budget.offer(self, value.clone(), self.object_end as usize);
        }
        Ok(value)
    }

    /// Decodes for a caller that goes on without the object.
    pub(crate) fn decode_or_report<T: DeserializeOwned + Send + Sync + 'static>(self: &Arc<Self>) -> Option<Arc<T>> {
        self.decode().inspect_err(|error| self.report(error)).ok()
    }

    /// Logs `error`, once for this revision.
    pub(crate) fn report(&self, error: &Error) {
        if !self.reported.swap(true, Ordering::Relaxed) {
            tracing::error!("{error}");
        }
    }

    /// Decodes afresh, bypassing the decoded cache.
    pub(crate) fn parse<T: DeserializeOwned>(&self) -> Result<T, Error> {
        let latest = self.origin.latest.try_lock().filter(|latest| std::ptr::eq(latest.0.as_ptr(), self));
        let text = latest.as_ref().map_or_else(|| self.body.text(), |latest| latest.1.as_str().into());
        let result = match text.get(..self.object_end as usize) {
            Some(json) if !json.is_empty() => codec::decode(json),
            _ => Err(Mismatch::whole(format!("it is larger than {} MiB", MAX_OBJECT >> 20))),
        };
        result.map_err(|Mismatch { path, cause }| {
            // serde quotes the value that it could not use.
            let quotes_secret = self.kind().is_secret() && self.object_end > 0;
            let cause = if quotes_secret { "the value does not fit the type".into() } else { cause };
            Error::Decode { object: self.describe(), path, cause }
        })
    }

    pub(crate) fn resource_version(&self) -> Result<String, Error> {
        match self.revision {
            Revision::Ordered(number) => Ok(number.to_string()),
            Revision::Opaque(_) => Ok(crate::json::meta_text(&self.parse()?, "resourceVersion").into()),
        }
    }

    pub(crate) fn managed_fields(&self) -> Vec<Value> {
        let text = self.body.text();
        let json = text.get(self.object_end as usize..).filter(|json| !json.is_empty());
        json.and_then(|json| codec::decode(json).ok()).unwrap_or_default()
    }

    pub(crate) fn label(&self, key: &str) -> Option<&str> {
        // Valid label keys and values hold no quotes or escapes, so quotes alone delimit them.
        let mut texts = self.labels.as_ref()?.json().split('"').skip(1).step_by(2);
        std::iter::from_fn(|| texts.next().zip(texts.next())).find(|label| label.0 == key).map(|label| label.1)
    }

    pub(crate) fn has_same_labels(&self, other: &Entry) -> bool {
        self.labels == other.labels
    }

    pub(crate) fn owners(&self) -> Vec<Owner<'_>> {
        parsed(&self.owners)
    }

    pub(crate) fn controller(&self) -> Option<Owner<'_>> {
        self.owners().into_iter().find(|owner| owner.controller == Some(true))
    }

    pub(crate) fn finalizers(&self) -> Vec<Cow<'_, str>> {
        parsed(&self.finalizers)
    }

    pub(crate) fn has_finalizer(&self, name: &str) -> bool {
        self.finalizers().iter().any(|finalizer| finalizer == name)
    }
}

fn parsed<'a, T: Deserialize<'a> + Default>(text: &'a Option<Shared>) -> T {
    text.as_ref().and_then(|text| serde_json::from_str(text.json()).ok()).unwrap_or_default()
}
