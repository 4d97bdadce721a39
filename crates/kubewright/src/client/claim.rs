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

#[derive(Clone)]
pub(crate) struct Claim {
    pub(crate) owner: Arc<Entry>,
    /// Whether an object without a controller may be taken.
    pub(crate) adopt: bool,
}

impl Client {
    /// The claim on an object, unless it is the owner itself.
    fn claim_on(&self, kind: &Kind, key: &ObjectKey) -> Option<&Claim> {
        self.claim.as_ref().filter(|claim| claim.owner.key != *key || !claim.owner.kind().same_objects(kind))
    }

    /// Refuses an existing object that is not the owner's. The UID decides, whoever wrote the reference.
    pub(super) fn check_claim(&self, child: &Entry) -> Result<(), Error> {
        let Some(claim) = self.claim_on(child.kind(), &child.key) else { return Ok(()) };
        match child.controller() {
            Some(controller) if *controller.uid == *claim.owner.uid => Ok(()),
            Some(other) => Err(AlreadyOwnedError { object: child.describe(), controller: other.to_reference() }.into()),
            None if claim.adopt => Ok(()),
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
