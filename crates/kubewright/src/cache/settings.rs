use std::{marker::PhantomData, sync::Arc};

use super::{Entry, Indexer, index::UserIndex};
use crate::{Kind, Object, json::codec, object::selector::Selection};

/// How one kind is cached. Give it to [`Operator::cache`](crate::Operator::cache).
///
/// ```
/// use k8s_openapi::api::core::v1::Pod;
/// use kubewright::Cache;
///
/// let pods = Cache::<Pod>::new()
///     .labels("app.kubernetes.io/managed-by=shop-operator")
///     .transform(|pod| pod.metadata.annotations = None)
///     .index("node", |pod| pod.spec.as_ref().and_then(|spec| spec.node_name.clone()));
/// ```
#[must_use]
pub struct Cache<K> {
    pub(crate) kind: Option<Kind>,
    pub(crate) settings: Settings,
    marker: PhantomData<fn() -> K>,
}

/// Turns an object's JSON into what is cached; `None` if it does not decode.
pub(super) type Transform = Arc<dyn Fn(&str) -> Option<String> + Send + Sync>;

#[derive(Clone)]
pub(crate) struct Settings {
    /// `None` inherits the operator's namespaces; an empty list means all.
    pub(crate) namespaces: Option<Vec<String>>,
    pub(crate) filter: Selection,
    pub(super) transform: Option<Transform>,
    pub(super) indexes: Vec<Indexer>,
    pub(super) decoded_bytes: Option<usize>,
    /// The field managers whose managedFields entries are kept, for the apply shortcut.
    pub(crate) managers: Vec<String>,
    /// Holds only objects that are being deleted.
    pub(crate) terminating_only: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            namespaces: None,
            filter: Selection::default(),
            transform: None,
            indexes: Vec::new(),
            decoded_bytes: Some(1 << 20),
            managers: Vec::new(),
            terminating_only: false,
        }
    }
}

impl Settings {
    /// Whether a function of the author's reads the cached objects.
    pub(crate) fn has_callbacks(&self) -> bool {
        self.transform.is_some() || !self.indexes.is_empty()
    }
}

impl<K: Object> Default for Cache<K> {
    fn default() -> Self {
        Self::new()
    }
}

impl<K: Object> Cache<K> {
    /// The defaults: every object in the operator's namespaces, without managedFields.
    pub fn new() -> Self {
        Self { kind: None, settings: Settings::default(), marker: PhantomData }
    }

    /// Names the kind, when `K` is dynamic.
    pub fn of_kind(mut self, kind: Kind) -> Self {
        self.kind = Some(kind);
        self
    }

    /// Caches these namespaces, with a watch each, in place of the operator's. None means all.
    pub fn namespaces(mut self, namespaces: impl IntoIterator<Item: Into<String>>) -> Self {
        self.settings.namespaces = Some(namespaces.into_iter().map(Into::into).collect());
        self
    }

    /// Caches only objects that match a label selector. Reads of other objects go to the server.
    pub fn labels(mut self, selector: &str) -> Self {
        self.settings.filter.add_labels(selector);
        self
    }

    /// Caches only objects that match a field selector. Reads of other objects go to the server.
    pub fn fields(mut self, selector: &str) -> Self {
        self.settings.filter.add_fields(selector);
        self
    }

    /// Changes each object before it is cached, usually to drop what is never read.
    ///
    /// Writes never send the transformed body, so what is dropped here stays on the server.
    /// Selectors and ownership are judged before the transform.
    pub fn transform(mut self, transform: impl Fn(&mut K) + Send + Sync + 'static) -> Self {
        self.settings.transform = Some(Arc::new(move |json| {
            let mut object: K = codec::decode(json).ok()?;
            let before = object.meta().clone();
            transform(&mut object);
            let meta = object.meta_mut();
            for (name, value) in before.annotations.into_iter().flatten() {
                if name.starts_with(crate::controller::SCOPE_ANNOTATION) {
                    meta.annotations.get_or_insert_default().insert(name, value);
                }
            }
            (meta.name, meta.namespace) = (before.name, before.namespace);
            (meta.uid, meta.resource_version) = (before.uid, before.resource_version);
            serde_json::to_string(&object).ok()
        }));
        self
    }

    /// Adds an index for [`List::index`](crate::List::index) and [`Lookup::index`](crate::Lookup::index).
    /// It is built on first use.
    pub fn index<I>(mut self, name: &str, values: impl Fn(&K) -> I + Send + Sync + 'static) -> Self
    where
        I: IntoIterator<Item: Into<String>>,
    {
        let values = move |entry: &Arc<Entry>| match entry.decode_or_report::<K>() {
            Some(object) => values(&object).into_iter().map(Into::into).collect(),
            None => Vec::new(),
        };
        self.settings.indexes.push(Indexer::User(UserIndex { name: name.into(), values: Arc::new(values) }));
        self
    }

    /// Keeps about this many bytes of recently read objects decoded. The default is 1 MiB.
    pub fn decoded_bytes(mut self, bytes: usize) -> Self {
        self.settings.decoded_bytes = Some(bytes);
        self
    }

    /// Keeps every object decoded once it has been read: fast scans, at the memory cost of a plain cache.
    pub fn keep_decoded(mut self) -> Self {
        self.settings.decoded_bytes = None;
        self
    }
}
