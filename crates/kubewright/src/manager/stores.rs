//! Derives the caches from the declarations: one for each kind, however many controllers use it.

use std::sync::Arc;

use super::operator::Parts;
use crate::{
    Error, Kind,
    cache::{Settings, Store},
    client::Use,
};

pub(super) fn build(parts: &Parts) -> Result<Vec<Arc<Store>>, Error> {
    let uses =
        || parts.controllers.iter().flat_map(|(_, plan)| plan.uses.iter().map(move |(kind, how)| (plan, kind, *how)));
    let watched = || uses().filter(|(_, _, how)| how.is_cached()).map(|(_, kind, _)| kind);

    let mut stores = Vec::<Arc<Store>>::new();
    for kind in watched().chain(parts.caches.iter().map(|(kind, _)| kind)) {
        if stores.iter().any(|store| store.kind().same_version(kind)) {
            continue;
        }
        let is_same = |other: &&Kind| other.same_version(kind);
        let mut metadata_only = kind.metadata_only && watched().filter(is_same).all(|other| other.metadata_only);
        let mut settings = Settings::default();
        if let Some((declared, own)) = parts.caches.iter().find(|(declared, _)| declared.same_version(kind)) {
            if own.has_callbacks() && declared.metadata_only != metadata_only {
                if declared.metadata_only {
                    return Err(Error::invalid(
                        kind,
                        "a controller reads all of it, so its `Cache` must be of the whole type",
                    ));
                }
                metadata_only = false;
            }
            settings = own.clone();
        }
        settings.namespaces.get_or_insert_with(|| parts.namespaces.clone());
        // The reconciled kind is seldom applied, and is read live when it is.
        let appliers = uses().filter(|(_, other, how)| is_same(other) && matches!(how, Use::Owns | Use::Writes));
        settings.managers =
            appliers.flat_map(|(plan, ..)| plan.field_manager.iter().chain(&plan.former_managers)).cloned().collect();
        stores.push(Store::new(kind.with_metadata_only(metadata_only), settings));
    }
    Ok(stores)
}
