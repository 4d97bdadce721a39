//! Selecting sets of objects.

use std::{future::IntoFuture, marker::PhantomData, ops::Deref, sync::Arc};

use futures::future::BoxFuture;
use kube::core::{Expression, Selector};

use super::{Client, DeleteAll, Home, access::Need};
use crate::{
    AsObject, Error, Kind, Object, ObjectKey,
    cache::{Entry, Indexer, Query, Store},
    wire::{Request, Verb},
};

/// A selection of objects. Await it to read them, sorted by namespace and name.
///
/// It is answered from the cache when the cache holds all it could select, and otherwise by the
/// server, a page at a time.
///
/// ```no_run
/// # use k8s_openapi::api::core::v1::Pod;
/// # async fn example(client: kubewright::Client) -> Result<(), kubewright::Error> {
/// for pod in client.list::<Pod>().in_namespace("shop").label("app", "web").await? {
///     println!("{:?}", pod.metadata.name);
/// }
/// # Ok(()) }
/// ```
#[must_use = "a list does nothing until it is awaited"]
pub struct List<K> {
    selection: Selecting,
    marker: PhantomData<fn() -> K>,
}

/// [`List`] without its type.
pub(super) struct Selecting {
    pub(super) client: Client,
    kind: Result<Kind, Error>,
    query: Query,
    all_namespaces: bool,
    indexes: Vec<(String, String)>,
}

impl Client {
    /// Selects the objects of a kind: in a reconciler or a namespaced view those of its namespace,
    /// and otherwise all.
    pub fn list<K: Object>(&self) -> List<K> {
        let (client, kind, query) = (self.clone(), self.kind::<K>(), Query::default());
        List {
            selection: Selecting { client, kind, query, all_namespaces: false, indexes: Vec::new() },
            marker: PhantomData,
        }
    }
}

impl<K: Object> List<K> {
    /// Names the kind, when `K` is dynamic.
    pub fn of_kind(mut self, kind: Kind) -> Self {
        self.selection.kind = Kind::of::<K>(Some(&kind));
        self
    }

    /// Looks in this namespace.
    pub fn in_namespace(mut self, namespace: &str) -> Self {
        self.selection.query.namespace = Some(namespace.into());
        self
    }

    /// Looks in every namespace. Where the kind is cached for some namespaces, that means those.
    pub fn all_namespaces(mut self) -> Self {
        (self.selection.query.namespace, self.selection.all_namespaces) = (None, true);
        self
    }

    /// Requires a label to have this value.
    pub fn label(self, key: &str, value: &str) -> Self {
        self.selector(Expression::Equal(key.into(), value.into()))
    }

    /// Requires a label selector, written as for kubectl: `app=web,tier in (a,b),!canary`.
    pub fn labels(mut self, selector: &str) -> Self {
        self.selection.query.selection.add_labels(selector);
        self
    }

    /// Requires a typed label selector. `Selector::try_from` makes one from a spec's `LabelSelector`.
    pub fn selector(mut self, selector: impl Into<Selector>) -> Self {
        selector.into().into_iter().for_each(|expression| self.selection.query.selection.add_expression(expression));
        self
    }

    /// Requires a field, such as `spec.nodeName`, to have this value.
    pub fn field(mut self, path: &str, value: &str) -> Self {
        self.selection.query.selection.add_field(path, value, true);
        self
    }

    /// Requires a field selector, written as for kubectl: `status.phase!=Failed`.
    pub fn fields(mut self, selector: &str) -> Self {
        self.selection.query.selection.add_fields(selector);
        self
    }

    /// Requires `value` in an index that [`Cache::index`](crate::Cache::index) declared. Only cached
    /// objects are found.
    pub fn index(mut self, name: &str, value: &str) -> Self {
        self.selection.indexes.push((name.into(), value.into()));
        self
    }

    /// Requires an owner reference to `owner`, controlling or not.
    pub fn owned_by<O: Object>(self, owner: impl AsObject<O>) -> Self {
        self.lookup(Indexer::Owner, owner.as_object().meta().uid.as_deref().unwrap_or(""))
    }

    pub(crate) fn lookup(mut self, indexer: Indexer, uid: &str) -> Self {
        if uid.is_empty() {
            self.selection.query.selection.problem = Some("the owner has no UID; read it from the server first".into());
        }
        self.selection.query.lookups.push((indexer, uid.into()));
        self
    }

    /// Reads at most `limit` objects from the server, continuing `after` an earlier page's
    /// [`next`](Page::next).
    pub async fn page(self, limit: u32, after: Option<&str>) -> Result<Page<K>, Error> {
        let (client, request) = self.selection.into_request(Verb::List, Need::List)?;
        let request = request.param("limit", &limit.to_string()).param("continue", after.unwrap_or(""));
        let mut entries = Vec::new();
        let page = client
            .transport()
            .page(&request, &mut |item| entries.push(Entry::loose(&request.kind, &item, client.live)))
            .await?;
        Ok(Page { objects: Objects::decode(entries), next: Some(page.next).filter(|next| !next.is_empty()) })
    }

    /// Deletes what this selects, with one request. A namespaced kind needs a namespace.
    pub fn delete_all(self) -> DeleteAll {
        DeleteAll::new(self.selection)
    }

    /// Deletes the selected objects that are not among `wanted`, and returns their keys. The list must
    /// be of [`children`](crate::Context::children); narrow it to prune one group of them.
    ///
    /// With a filtered cache, children outside it are left alone.
    pub async fn prune(self, wanted: impl IntoIterator<Item: Into<ObjectKey>>) -> Result<Vec<ObjectKey>, Error> {
        self.selection.prune(wanted.into_iter().map(Into::into).collect()).await
    }
}

impl<K: Object> IntoFuture for List<K> {
    type Output = Result<Objects<K>, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move { self.selection.entries(false).await.map(Objects::decode) })
    }
}

impl Selecting {
    fn resolve(self, need: Need) -> Result<(Client, Kind, Query), Error> {
        let Self { client, kind, mut query, all_namespaces, indexes } = self;
        let kind = kind?;
        client.check(&kind, need)?;
        if let Some(problem) = &query.selection.problem {
            return Err(Error::invalid(&kind, problem));
        }
        query.namespace = match (query.namespace, &client.home) {
            _ if !kind.is_namespaced() => None,
            (Some(namespace), _) => Some(namespace),
            (None, Home::Confined(namespace)) => Some(namespace.to_string()),
            (None, Home::Default(namespace)) if !all_namespaces => Some(namespace.to_string()),
            (None, _) => None,
        };
        match query.namespace.as_deref() {
            Some("") => return Err(Error::invalid(&kind, "the namespace is empty; for all, use `all_namespaces`")),
            Some(namespace) => client.admit_namespace(&kind, &ObjectKey::new(namespace, ""), namespace)?,
            None => {}
        }
        for (name, value) in indexes {
            let store = client.store(&kind).ok_or_else(|| Store::no_index(&kind, &name))?;
            query.lookups.push((store.user_index(&name)?, value));
        }
        Ok((client, kind, query))
    }

    /// One request to the server for the whole selection.
    pub(super) fn into_request(self, verb: Verb, need: Need) -> Result<(Client, Request), Error> {
        let (client, kind, query) = self.resolve(need)?;
        if !query.lookups.is_empty() {
            return Err(Error::invalid(
                &kind,
                "the server cannot select by index or owner; await the list, and go through it",
            ));
        }
        Ok((client, Request::collection(verb, &kind, query.namespace.as_deref(), &query.selection)))
    }

    async fn prune(self, wanted: foldhash::HashSet<ObjectKey>) -> Result<Vec<ObjectKey>, Error> {
        if !self.query.lookups.iter().any(|(indexer, _)| *indexer == Indexer::Controller) {
            return Err(Error::invalid(self.kind?, "only children can be pruned; start from `cx.children()`"));
        }
        let (client, mut pruned) = (self.client.clone(), Vec::new());
        for child in self.entries(true).await? {
            if !child.terminating && !wanted.contains(&child.key) && !wanted.contains(&child.key.name().into()) {
                client.delete_entry(&child)?.await?;
                pruned.push(child.key.clone());
            }
        }
        Ok(pruned)
    }

    async fn entries(self, cached_only: bool) -> Result<Vec<Arc<Entry>>, Error> {
        let cached_only = cached_only || !self.indexes.is_empty();
        let (client, kind, query) = self.resolve(Need::List)?;
        let store = client.store(&kind);
        if let Some(store) = store.filter(|store| cached_only || store.can_answer(&query)) {
            return store.list(&query, client.transport()).await;
        }
        let namespaces = match store {
            Some(store) if query.namespace.is_none() => store.namespaces().collect(),
            _ => vec![query.namespace.as_deref()],
        };
        let mut entries = Vec::new();
        for namespace in namespaces {
            let request = Request::collection(Verb::List, &kind, namespace, &query.selection);
            let mut keep = |item: crate::wire::Skim<'_>| {
                entries
                    .extend(Some(Entry::loose(&kind, &item, client.live)).filter(|entry| query.matches_lookups(entry)));
            };
            client.transport().list(&request, &mut keep).await?;
        }
        Ok(entries)
    }
}

/// The objects that a list selected. It dereferences to a slice of them.
pub struct Objects<K> {
    decoded: Vec<Arc<K>>,
    undecodable: Vec<Error>,
}

impl<K: Object> Objects<K> {
    fn decode(entries: Vec<Arc<Entry>>) -> Self {
        let mut objects = Self { decoded: Vec::with_capacity(entries.len()), undecodable: Vec::new() };
        for entry in entries {
            match entry.decode().inspect_err(|error| entry.report(error)) {
                Ok(object) => objects.decoded.push(object),
                Err(error) => objects.undecodable.push(error),
            }
        }
        objects
    }

    /// An error for each selected object that exists but does not fit `K`. They are logged too.
    pub fn undecodable(&self) -> &[Error] {
        &self.undecodable
    }
}

impl<K> Deref for Objects<K> {
    type Target = [Arc<K>];

    fn deref(&self) -> &[Arc<K>] {
        &self.decoded
    }
}

impl<K> IntoIterator for Objects<K> {
    type Item = Arc<K>;
    type IntoIter = std::vec::IntoIter<Arc<K>>;

    fn into_iter(self) -> Self::IntoIter {
        self.decoded.into_iter()
    }
}

impl<'a, K> IntoIterator for &'a Objects<K> {
    type Item = &'a Arc<K>;
    type IntoIter = std::slice::Iter<'a, Arc<K>>;

    fn into_iter(self) -> Self::IntoIter {
        self.decoded.iter()
    }
}

// Not derived: the bodies may be Secrets'.
impl<K: Object> std::fmt::Debug for Objects<K> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.iter().map(ObjectKey::of::<K>)).entries(&self.undecodable).finish()
    }
}

/// One page of a list.
#[non_exhaustive]
pub struct Page<K> {
    /// The objects on this page.
    pub objects: Objects<K>,
    /// What to continue after, unless this is the last page.
    pub next: Option<String>,
}
