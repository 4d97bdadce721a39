//! Owner references on an object in memory.
//!
//! As in Go, two references are to the same owner when group, kind and name are equal.

use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::ResourceExt;

use crate::{AlreadyOwnedError, AsObject, Error, Kind, Object, ObjectKey, object::carried_type};

/// Makes `owner` the controller of `child`, and returns the reference so that it can be adjusted.
///
/// A child of a namespaced kind that has no namespace yet gets the owner's. It fails, changing
/// nothing, with [`Error::AlreadyOwned`] if `child` has another controller, and if the owner has no
/// UID or could not own the child where it is.
pub fn set_controller_reference<O: Object, C: Object>(
    owner: impl AsObject<O>,
    child: &mut C,
) -> Result<&mut OwnerReference, Error> {
    set(owner.as_object(), child, true)
}

/// Like [`set_controller_reference`], for a plain reference. It never demotes a controller reference.
pub fn set_owner_reference<O: Object, C: Object>(
    owner: impl AsObject<O>,
    child: &mut C,
) -> Result<&mut OwnerReference, Error> {
    set(owner.as_object(), child, false)
}

/// Removes the reference to `owner`, and returns whether there was one.
pub fn remove_owner_reference<O: Object, C: Object>(owner: impl AsObject<O>, child: &mut C) -> bool {
    let owner = Party::of(owner.as_object());
    remove(child, |reference| owner.is(reference))
}

/// Removes the reference to `owner` if it is the controller, and returns whether it was.
pub fn remove_controller_reference<O: Object, C: Object>(owner: impl AsObject<O>, child: &mut C) -> bool {
    let owner = Party::of(owner.as_object());
    remove(child, |reference| owner.is(reference) && is_controller(reference))
}

/// Whether `child` has a reference to `owner`.
pub fn has_owner_reference<O: Object, C: Object>(owner: impl AsObject<O>, child: impl AsObject<C>) -> bool {
    let owner = Party::of(owner.as_object());
    child.as_object().owner_references().iter().any(|reference| owner.is(reference))
}

/// Whether `child` has any controller.
pub fn has_controller_reference<C: Object>(child: impl AsObject<C>) -> bool {
    child.as_object().owner_references().iter().any(is_controller)
}

/// Whether this very `owner`, by UID, is the controller of `child`.
pub fn is_controlled_by<O: Object, C: Object>(owner: impl AsObject<O>, child: impl AsObject<C>) -> bool {
    let uid = owner.as_object().meta().uid.as_ref();
    child.as_object().owner_references().iter().any(|reference| is_controller(reference) && Some(&reference.uid) == uid)
}

fn is_controller(reference: &OwnerReference) -> bool {
    reference.controller == Some(true)
}

pub(crate) fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

/// An owner or a child, without its Rust type.
pub(crate) struct Party {
    api_version: String,
    kind: String,
    key: ObjectKey,
    uid: String,
    /// False also where only the missing namespace suggests it.
    namespaced: bool,
}

impl Party {
    pub(crate) fn new(kind: &Kind, key: ObjectKey, uid: &str) -> Self {
        let (api_version, namespaced) = (kind.resource().api_version.clone(), kind.is_namespaced());
        let key = if namespaced { key } else { key.name().into() };
        Self { api_version, kind: kind.to_string(), key, uid: uid.into(), namespaced }
    }

    fn of<K: Object>(object: &K) -> Self {
        let (key, uid) = (ObjectKey::of::<K>(object), object.uid().unwrap_or_default());
        if let Ok(kind) = Kind::of::<K>(None) {
            return Self::new(&kind, key, &uid);
        }
        let (api_version, kind) = carried_type(object).unwrap_or_default();
        Self { api_version, kind, namespaced: key.namespace().is_some(), key, uid }
    }

    fn is(&self, reference: &OwnerReference) -> bool {
        reference.name == self.key.name()
            && reference.kind == self.kind
            && group_of(&reference.api_version) == group_of(&self.api_version)
    }
}

impl fmt::Display for Party {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.key)
    }
}

fn set<'a, O: Object, C: Object>(
    owner: &O,
    child: &'a mut C,
    controller: bool,
) -> Result<&'a mut OwnerReference, Error> {
    let (owner, mut placed) = (Party::of(owner), Party::of(child));
    if placed.namespaced && placed.key.namespace().is_none() {
        placed.key = ObjectKey::new(owner.key.namespace().unwrap_or(""), placed.key.name());
    }
    let mut references = child.owner_references().to_vec();
    let position = attach(&owner, &placed, &mut references, controller)?;
    let meta = child.meta_mut();
    meta.namespace = placed.key.namespace().map(String::from);
    Ok(&mut meta.owner_references.insert(references)[position])
}

/// Sets the reference to `owner` among the child's `references`, and returns its position.
pub(crate) fn attach(
    owner: &Party,
    child: &Party,
    references: &mut Vec<OwnerReference>,
    controller: bool,
) -> Result<usize, Error> {
    if owner.uid.is_empty() || owner.kind.is_empty() {
        let problem = format!("its owner {owner} has no UID or kind; use the owner as read from the server");
        return Err(Error::invalid(child, problem));
    }
    if owner.namespaced && owner.key.namespace() != child.key.namespace() {
        let problem = format!(
            "{owner} cannot own it, because garbage collection works only within the owner's namespace; \
             write it without an owner (`cx.unowned()`), label it, and remove it in a finalizer"
        );
        return Err(Error::invalid(child, problem));
    }
    let rival = references.iter().find(|reference| controller && is_controller(reference) && !owner.is(reference));
    if let Some(rival) = rival {
        return Err(AlreadyOwnedError { object: child.to_string(), controller: Box::new(rival.clone()) }.into());
    }
    let position = references.iter().position(|reference| owner.is(reference)).unwrap_or_else(|| {
        references.push(OwnerReference::default());
        references.len() - 1
    });
    let reference = &mut references[position];
    (reference.api_version, reference.kind) = (owner.api_version.clone(), owner.kind.clone());
    (reference.name, reference.uid) = (owner.key.name().into(), owner.uid.clone());
    if controller {
        (reference.controller, reference.block_owner_deletion) = (Some(true), Some(true));
    }
    Ok(position)
}

fn remove<C: Object>(child: &mut C, is_unwanted: impl Fn(&OwnerReference) -> bool) -> bool {
    let is_present = child.owner_references().iter().any(&is_unwanted);
    if is_present {
        child.owner_references_mut().retain(|reference| !is_unwanted(reference));
    }
    is_present
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::{
        apps::v1::Deployment,
        core::v1::{ConfigMap, Namespace},
    };
    use kube::core::ObjectMeta;

    use super::*;
    use crate::named;

    fn owner(name: &str, uid: &str) -> Deployment {
        let metadata = ObjectMeta { namespace: Some("shop".into()), uid: Some(uid.into()), ..named(name) };
        Deployment { metadata, ..Default::default() }
    }

    fn child() -> ConfigMap {
        ConfigMap { metadata: named("settings"), ..Default::default() }
    }

    #[test]
    fn a_controller_is_set_once_and_never_demoted() {
        let (web, mut child) = (owner("web", "1"), child());
        assert_eq!(set_owner_reference(&web, &mut child).unwrap().controller, None);
        assert!(has_owner_reference(&web, &child) && !has_controller_reference(&child));
        set_controller_reference(&web, &mut child).unwrap();
        let controlled = child.clone();
        set_controller_reference(&web, &mut child).unwrap();
        set_owner_reference(&web, &mut child).unwrap();
        assert_eq!(child, controlled);
        let [reference] = child.owner_references() else { panic!("{child:?}") };
        assert_eq!((&*reference.api_version, reference.block_owner_deletion), ("apps/v1", Some(true)));
        assert_eq!(child.namespace().unwrap(), "shop");
    }

    #[test]
    fn a_second_controller_is_refused_and_a_recreated_owner_is_the_same_one() {
        let mut child = child();
        set_controller_reference(owner("web", "1"), &mut child).unwrap();
        let Err(Error::AlreadyOwned(error)) = set_controller_reference(owner("api", "2"), &mut child) else { panic!() };
        assert_eq!((&*error.object, &*error.controller.name), ("ConfigMap shop/settings", "web"));
        assert!(!is_controlled_by(owner("web", "3"), &child));
        set_controller_reference(owner("web", "3"), &mut child).unwrap();
        assert!(is_controlled_by(owner("web", "3"), &child) && child.owner_references().len() == 1);
    }

    #[test]
    fn removals_are_idempotent() {
        let (web, mut child) = (owner("web", "1"), child());
        set_owner_reference(&web, &mut child).unwrap();
        assert!(!remove_controller_reference(&web, &mut child));
        assert!(remove_owner_reference(&web, &mut child) && !remove_owner_reference(&web, &mut child));
        set_controller_reference(&web, &mut child).unwrap();
        assert!(remove_controller_reference(&web, &mut child) && !remove_controller_reference(&web, &mut child));
    }

    #[test]
    fn an_owner_that_could_not_own_the_child_is_refused() {
        let mut elsewhere = child();
        elsewhere.metadata.namespace = Some("other".into());
        let message = set_owner_reference(owner("web", "1"), &mut elsewhere).unwrap_err().to_string();
        assert!(
            ["ConfigMap other/settings", "Deployment shop/web", "finalizer"].iter().all(|part| message.contains(part))
        );
        assert!(set_controller_reference(owner("web", "1"), &mut Namespace::default()).is_err());
        assert!(set_controller_reference(owner("web", ""), &mut child()).unwrap_err().to_string().contains("UID"));
        assert_eq!(elsewhere.metadata.owner_references, None);
    }
}
