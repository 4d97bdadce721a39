use std::{
    any::{Any, TypeId},
    fmt,
    sync::{Arc, LazyLock},
};

use foldhash::HashMap;
use kube::core::{ApiResource, ClusterResourceScope};
use parking_lot::RwLock;

use crate::{Error, Object, ObjectKey};

/// The groups that kube-apiserver serves itself, besides those without a dot.
const BUILT_IN_GROUPS: &[&str] = &[
    "admissionregistration.k8s.io",
    "apiextensions.k8s.io",
    "apiregistration.k8s.io",
    "authentication.k8s.io",
    "authorization.k8s.io",
    "certificates.k8s.io",
    "coordination.k8s.io",
    "discovery.k8s.io",
    "events.k8s.io",
    "flowcontrol.apiserver.k8s.io",
    "internal.apiserver.k8s.io",
    "networking.k8s.io",
    "node.k8s.io",
    "rbac.authorization.k8s.io",
    "resource.k8s.io",
    "scheduling.k8s.io",
    "storage.k8s.io",
    "storagemigration.k8s.io",
];

/// A kind of object, for types such as `DynamicObject` that do not name one themselves.
///
/// Get one from [`Client::discover`](crate::Client::discover), or build it without a cluster.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Kind {
    names: Arc<Names>,
    pub(crate) metadata_only: bool,
}

#[derive(PartialEq, Eq, Hash)]
struct Names {
    resource: ApiResource,
    namespaced: bool,
    /// `"apiVersion":"v1","kind":"Pod"`, which the items of a list lack.
    type_members: String,
}

impl Kind {
    /// A kind whose objects live in namespaces.
    pub fn namespaced(resource: ApiResource) -> Self {
        Self::new(resource, true)
    }

    /// A kind whose objects belong to the whole cluster.
    pub fn cluster_scoped(resource: ApiResource) -> Self {
        Self::new(resource, false)
    }

    pub(crate) fn new(resource: ApiResource, namespaced: bool) -> Self {
        let quoted = |text: &str| serde_json::Value::from(text).to_string();
        let type_members =
            format!(r#""apiVersion":{},"kind":{}"#, quoted(&resource.api_version), quoted(&resource.kind));
        Self { names: Arc::new(Names { resource, namespaced, type_members }), metadata_only: false }
    }

    /// The kind that `K` names, or `given` if `K` is dynamic.
    pub(crate) fn of<K: Object>(given: Option<&Kind>) -> Result<Self, Error> {
        static KNOWN: LazyLock<RwLock<HashMap<TypeId, Kind>>> = LazyLock::new(RwLock::default);

        let kind = match (&() as &dyn Any).downcast_ref::<K::DynamicType>() {
            Some(unit) => {
                let known = KNOWN.read().get(&TypeId::of::<K>()).cloned();
                known.unwrap_or_else(|| {
                    let namespaced = TypeId::of::<K::Scope>() != TypeId::of::<ClusterResourceScope>();
                    let kind = Self::new(ApiResource::erase::<K>(unit), namespaced);
                    KNOWN.write().insert(TypeId::of::<K>(), kind.clone());
                    kind
                })
            }
            None => given.cloned().ok_or_else(|| {
                Error::invalid(std::any::type_name::<K>(), "this type names no kind; add `.of_kind(kind)`")
            })?,
        };
        Ok(Self { metadata_only: K::metadata_api(), ..kind })
    }

    /// The group, version, kind and plural.
    pub fn resource(&self) -> &ApiResource {
        &self.names.resource
    }

    /// Whether objects of this kind live in namespaces.
    pub fn is_namespaced(&self) -> bool {
        self.names.namespaced
    }

    pub(crate) fn with_metadata_only(&self, metadata_only: bool) -> Self {
        Self { metadata_only, ..self.clone() }
    }

    pub(crate) fn type_members(&self) -> &str {
        &self.names.type_members
    }

    pub(crate) fn is(&self, group: &str, kind: &str) -> bool {
        self.resource().kind == kind && self.resource().group == group
    }

    pub(crate) fn is_secret(&self) -> bool {
        self.is("", "Secret")
    }

    pub(crate) fn is_built_in(&self) -> bool {
        let group = self.resource().group.as_str();
        !group.contains('.') || BUILT_IN_GROUPS.contains(&group)
    }

    /// Whether both name the same stored objects, in any version.
    pub(crate) fn same_objects(&self, other: &Kind) -> bool {
        self.is(&other.resource().group, &other.resource().kind)
    }

    pub(crate) fn same_version(&self, other: &Kind) -> bool {
        self.same_objects(other) && self.resource().version == other.resource().version
    }

    pub(crate) fn crd_name(&self) -> String {
        format!("{}.{}", self.resource().plural, self.resource().group)
    }

    /// How messages name one object of this kind.
    pub(crate) fn describe(&self, key: &ObjectKey) -> String {
        match (key.namespace(), key.name()) {
            (None, "") => self.to_string(),
            (Some(namespace), "") => format!("{self} in namespace {namespace}"),
            _ => format!("{self} {key}"),
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.resource().kind)
    }
}

impl fmt::Debug for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {self}", self.resource().api_version)
    }
}
