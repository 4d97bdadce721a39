//! Finalizers on an object in memory. [`Controller::finalizer`](crate::Controller::finalizer) does
//! the whole job for the reconciled object.

use kube::ResourceExt;

use crate::{AsObject, Object};

/// Adds `name` unless it is there, and returns whether it did.
pub fn add<K: Object>(object: &mut K, name: &str) -> bool {
    let is_missing = !contains::<K>(&*object, name);
    if is_missing {
        object.finalizers_mut().push(name.into());
    }
    is_missing
}

/// Removes every copy of `name`, and returns whether there was one.
pub fn remove<K: Object>(object: &mut K, name: &str) -> bool {
    let is_present = contains::<K>(&*object, name);
    if is_present {
        object.finalizers_mut().retain(|finalizer| finalizer != name);
    }
    is_present
}

/// Whether `object` has the finalizer `name`.
pub fn contains<K: Object>(object: impl AsObject<K>, name: &str) -> bool {
    object.as_object().finalizers().iter().any(|finalizer| finalizer == name)
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Pod;

    use super::*;

    #[test]
    fn adding_and_removing_say_whether_anything_changed() {
        let mut pod = Pod::default();
        assert!(!remove(&mut pod, "a") && pod == Pod::default());
        assert!(add(&mut pod, "a") && !add(&mut pod, "a") && add(&mut pod, "b"));
        pod.finalizers_mut().push("a".into());
        assert!(contains(&pod, "a") && remove(&mut pod, "a") && !contains(&pod, "a"));
        assert_eq!(pod.finalizers(), ["b"]);
    }
}
