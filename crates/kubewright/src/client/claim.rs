//! Makes what a pass creates a child of the object that it reconciles.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Client;
use crate::{
    AlreadyOwnedError, Error, Kind, ObjectKey,
    cache::Entry,
    helpers::owners::{Party, attach},
    json,
};

/// The reconciled object, and what it lays claim to.
#[derive(Clone)]
pub(crate) struct Claim {
    pub(crate) owner: Arc<Entry>,
    pub(crate) reach: Reach,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reach {
    Nothing,
    /// New objects, and those that it controls.
    Children,
    /// Also objects without a controller.
    Orphans,
}

impl Client {
    /// The reconciled object, if that is what `key` names.
    pub(super) fn subject(&self, kind: &Kind, key: &ObjectKey) -> Option<&Entry> {
        let owner = &*self.claim.as_ref()?.owner;
        (owner.key == *key && owner.kind().same_objects(kind)).then_some(owner)
    }

    fn claim_on(&self, kind: &Kind, key: &ObjectKey) -> Option<&Claim> {
        self.claim.as_ref().filter(|claim| claim.reach != Reach::Nothing && self.subject(kind, key).is_none())
    }

    /// Refuses an existing object that is not the owner's. The UID decides, whoever wrote the reference.
    pub(super) fn check_claim(&self, child: &Entry) -> Result<(), Error> {
        let Some(claim) = self.claim_on(child.kind(), &child.key) else { return Ok(()) };
        match child.controller() {
            Some(controller) if *controller.uid == *claim.owner.uid => Ok(()),
            Some(other) => Err(AlreadyOwnedError { object: child.describe(), controller: other.to_reference() }.into()),
            None if claim.reach == Reach::Orphans => Ok(()),
            None => Err(Error::NotOwned { object: child.describe(), owner: claim.owner.describe() }),
        }
    }

    pub(super) fn add_owner(&self, kind: &Kind, key: &ObjectKey, object: &mut Value) -> Result<(), Error> {
        let Some(Claim { owner, .. }) = self.claim_on(kind, key) else { return Ok(()) };
        let (child, parent) =
            (Party::new(kind, key.clone(), ""), Party::new(owner.kind(), owner.key.clone(), &owner.uid));
        let metadata = json::member_mut(object, "metadata");
        let references = Option::<Vec<OwnerReference>>::deserialize(&metadata["ownerReferences"]);
        let mut references = references.map_err(|error| Error::invalid(kind.describe(key), error))?.unwrap_or_default();
        let is_set = |reference: &OwnerReference| reference.controller == Some(true) && *reference.uid == *owner.uid;
        // The author's own spelling of the reference stands, such as one without `blockOwnerDeletion`.
        if !references.iter().any(is_set) {
            attach(&parent, &child, &mut references, true)?;
            json::put(metadata, "ownerReferences", json!(references));
        }
        Ok(())
    }
}
