use std::{fmt, sync::Arc};

use kube::core::ObjectMeta;

/// The namespace and name of an object.
///
/// A key made from a bare name takes its namespace from the client that is given it.
///
/// ```
/// use kubewright::ObjectKey;
///
/// let key = ObjectKey::from(("shop", "orders"));
/// assert_eq!((key.namespace(), key.name()), (Some("shop"), "orders"));
/// assert_eq!(ObjectKey::from("orders").namespace(), None);
/// ```
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ObjectKey {
    // `namespace/name` in one allocation, which sorts a namespace's objects together.
    text: Arc<str>,
    name_at: usize,
}

impl ObjectKey {
    /// The key of `name` in `namespace`. An empty namespace means none.
    pub fn new(namespace: &str, name: &str) -> Self {
        if namespace.is_empty() {
            return Self { text: name.into(), name_at: 0 };
        }
        Self { text: [namespace, "/", name].concat().into(), name_at: namespace.len() + 1 }
    }

    /// The key of `object`.
    pub fn of<K: crate::Object>(object: impl crate::AsObject<K>) -> Self {
        Self::from_meta(object.as_object().meta())
    }

    pub(crate) fn from_meta(meta: &ObjectMeta) -> Self {
        Self::new(meta.namespace.as_deref().unwrap_or(""), meta.name.as_deref().unwrap_or(""))
    }

    /// The namespace, if the key has one.
    pub fn namespace(&self) -> Option<&str> {
        self.name_at.checked_sub(1).map(|end| &self.text[..end])
    }

    /// The name.
    pub fn name(&self) -> &str {
        &self.text[self.name_at..]
    }
}

impl<T: AsRef<str> + ?Sized> From<&T> for ObjectKey {
    fn from(name: &T) -> Self {
        Self::new("", name.as_ref())
    }
}

impl From<String> for ObjectKey {
    fn from(name: String) -> Self {
        Self::new("", &name)
    }
}

impl From<&ObjectKey> for ObjectKey {
    fn from(key: &ObjectKey) -> Self {
        key.clone()
    }
}

impl<A: AsRef<str>, B: AsRef<str>> From<(A, B)> for ObjectKey {
    fn from((namespace, name): (A, B)) -> Self {
        Self::new(namespace.as_ref(), name.as_ref())
    }
}

impl fmt::Display for ObjectKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl fmt::Debug for ObjectKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.text, f)
    }
}
