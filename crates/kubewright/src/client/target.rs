//! From a caller's object or name to the kind and key of a request.

use serde_json::Value;

use super::{Client, Home, access::Need};
use crate::{
    Error, Kind, Object, ObjectKey,
    json::{self, codec},
    object::carried_type,
};

/// An object as a caller named it.
pub(super) struct Target {
    kind: Result<Kind, Error>,
    /// The `apiVersion` and `kind` that a dynamic object carries, which win over the view's kind.
    carried: Option<(String, String)>,
    key: ObjectKey,
    pub(super) uid: Option<String>,
    pub(super) resource_version: Option<String>,
}

impl Target {
    pub(super) fn named(kind: Result<Kind, Error>, key: ObjectKey) -> Self {
        Self { kind, carried: None, key, uid: None, resource_version: None }
    }
}

impl Client {
    pub(super) fn kind<K: Object>(&self) -> Result<Kind, Error> {
        Kind::of::<K>(self.dynamic_kind.as_ref())
    }

    pub(super) fn target<K: Object>(&self, object: &K) -> Target {
        let meta = object.meta();
        Target {
            kind: self.kind::<K>(),
            carried: carried_type(object),
            key: ObjectKey::from_meta(meta),
            uid: meta.uid.clone(),
            resource_version: meta.resource_version.clone(),
        }
    }

    /// The target's kind, full key and UID, if this client may do what `need` says with it.
    pub(super) async fn resolve(&self, target: Target, need: Need) -> Result<(Kind, ObjectKey, Option<String>), Error> {
        let kind = match (target.kind, target.carried) {
            (Ok(kind), Some((api_version, name)))
                if kind.resource().api_version == api_version && kind.resource().kind == name =>
            {
                kind
            }
            (_, Some((api_version, name))) => self.discover(&api_version, &name).await?,
            (kind, None) => kind?,
        };
        self.check(&kind, need)?;
        let key = self.complete(&kind, target.key)?;
        // In a pass, the reconciled object's name means that very object, and never a successor.
        let uid = target.uid.or_else(|| self.subject(&kind, &key).map(|subject| subject.uid.to_string()));
        Ok((kind, key, uid))
    }

    /// Resolves `object` for writing, and encodes it.
    pub(super) async fn prepare<K: Object>(&self, object: &K) -> Result<(Kind, ObjectKey, Value), Error> {
        let (kind, key, uid) = self.resolve(self.target(object), Need::Write).await?;
        let json = super::patch::guard_fields(encode(&kind, &key, object)?, &uid.unwrap_or_default(), None);
        Ok((kind, key, json))
    }

    /// Gives `key` the namespace that this view implies.
    pub(crate) fn complete(&self, kind: &Kind, key: ObjectKey) -> Result<ObjectKey, Error> {
        let namespace = match (key.namespace(), &self.home) {
            (None, _) if !kind.is_namespaced() => return Ok(key),
            _ if !kind.is_namespaced() => "",
            (Some(namespace), _) => return self.admit_namespace(kind, &key, namespace).map(|()| key),
            (None, Home::Default(namespace) | Home::Confined(namespace)) if !namespace.is_empty() => namespace,
            (None, Home::Kubeconfig) => self.transport().kube.default_namespace(),
            (None, _) => {
                let remedy = "it needs a namespace; set `metadata.namespace`, or name it as `(namespace, name)`";
                return Err(Error::invalid(kind.describe(&key), remedy));
            }
        };
        Ok(ObjectKey::new(namespace, key.name()))
    }

    pub(super) fn admit_namespace(&self, kind: &Kind, key: &ObjectKey, namespace: &str) -> Result<(), Error> {
        match &self.home {
            Home::Confined(only) if **only != *namespace => {
                Err(Error::invalid(kind.describe(key), format!("this client is confined to namespace {only}")))
            }
            _ => Ok(()),
        }
    }
}

/// `object` as JSON, with its type and the namespace of `key`.
pub(super) fn encode<K: Object>(kind: &Kind, key: &ObjectKey, object: &K) -> Result<Value, Error> {
    let json = codec::encode(object);
    let json =
        json.map_err(|error| Error::invalid(kind.describe(key), format!("it cannot be written as JSON: {error}")))?;
    Ok(with_identity(json, kind, key))
}

fn with_identity(mut object: Value, kind: &Kind, key: &ObjectKey) -> Value {
    json::put(&mut object, "apiVersion", kind.resource().api_version.as_str());
    json::put(&mut object, "kind", kind.resource().kind.as_str());
    let metadata = json::member_mut(&mut object, "metadata");
    match key.namespace() {
        Some(namespace) => json::put(metadata, "namespace", namespace),
        None => drop(json::take(metadata, "namespace")),
    }
    object
}
