//! Reading and writing objects. Typed calls convert their arguments and hand over to code that works on JSON.

mod access;
mod apply;
mod claim;
mod create;
mod delete;
mod discovery;
mod edit;
mod journal;
mod list;
mod loss;
mod patch;
mod read;
mod repair;
mod subresource;
mod takeover;
mod target;
mod update;
mod write;
mod written;

use std::{fmt, sync::Arc};

use parking_lot::Mutex;

pub(crate) use self::{
    access::{Access, Use},
    claim::Reach,
    journal::Journal,
    loss::crd_kind,
    update::StatusChange,
};
pub use self::{
    delete::{Delete, DeleteAll, Deleted},
    edit::EditResult,
    list::{List, Objects, Page},
    patch::Patch,
    subresource::Subresource,
    written::{Outcome, Written},
};
use crate::{
    Error, Kind,
    cache::{Entry, Store},
    support::Recent,
    wire::Transport,
};

/// How many objects' last writes are remembered. Forgetting one costs a comparison or a request.
const REMEMBERED_WRITES: usize = 32_768;

/// Reads and writes objects without losing fields. Clones are cheap and share a connection pool.
///
/// Inside an operator, reads come from the cache and always include this process's own writes. On
/// its own, a client reads from the server.
///
/// ```no_run
/// use k8s_openapi::api::apps::v1::Deployment;
/// use kubewright::Client;
///
/// # async fn example() -> Result<(), kubewright::Failure> {
/// let client = Client::from_config(kube::Config::infer().await?, "my-tool")?.in_namespace("shop");
/// let web = client.get::<Deployment>("web").await?;
/// client.edit(&web, |web| web.spec.get_or_insert_default().paused = Some(true)).await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Client {
    shared: Arc<Shared>,
    home: Home,
    manager: Arc<FieldManager>,
    access: Option<Arc<Access>>,
    journal: Option<Arc<Journal>>,
    /// The owner of what this view creates and applies.
    claim: Option<claim::Claim>,
    dynamic_kind: Option<Kind>,
    live: bool,
    dry_run: bool,
    force: bool,
}

struct Shared {
    transport: Transport,
    stores: Vec<Arc<Store>>,
    discovery: discovery::Discovery,
    /// Requests that changed nothing, with what they dropped.
    futile: Mutex<Recent<Vec<String>>>,
    applied: Mutex<Recent<apply::Applied>>,
}

/// What an object or a list without a namespace means.
#[derive(Clone)]
enum Home {
    /// The kubeconfig's namespace for objects; all namespaces for lists.
    Kubeconfig,
    /// This namespace, though others may be named.
    Default(Arc<str>),
    /// This namespace and no other.
    Confined(Arc<str>),
    /// A pass over a cluster-scoped object, which has no namespace to lend.
    Nowhere,
}

pub(crate) struct FieldManager {
    pub(crate) name: String,
    /// Managers whose fields the first apply takes over.
    pub(crate) former: Vec<String>,
}

impl Client {
    /// A client whose writes are recorded under `field_manager`.
    pub fn from_config(mut config: kube::Config, field_manager: &str) -> Result<Self, Error> {
        config.default_retry = false;
        let server = config.cluster_url.to_string();
        let kube = kube::Client::try_from(config).map_err(|error| Error::invalid(server, error))?;
        Ok(Self::new(kube, field_manager))
    }

    /// A client over your own transport.
    ///
    /// Build it with `Config::default_retry` off. kube otherwise repeats writes that were answered
    /// 503 or 504, which may have been stored.
    pub fn new(kube: kube::Client, field_manager: &str) -> Self {
        Self::cached(Transport::new(kube), Vec::new(), field_manager)
    }

    pub(crate) fn cached(transport: Transport, stores: Vec<Arc<Store>>, field_manager: &str) -> Self {
        let (futile, applied) =
            (Mutex::new(Recent::new(REMEMBERED_WRITES)), Mutex::new(Recent::new(REMEMBERED_WRITES)));
        Self {
            shared: Arc::new(Shared { transport, stores, discovery: discovery::Discovery::default(), futile, applied }),
            home: Home::Kubeconfig,
            manager: Arc::new(FieldManager { name: field_manager.into(), former: Vec::new() }),
            access: None,
            journal: None,
            claim: None,
            dynamic_kind: None,
            live: false,
            dry_run: false,
            force: true,
        }
    }

    /// A view of one namespace. It fills in a missing namespace and refuses any other.
    #[must_use]
    pub fn in_namespace(&self, namespace: &str) -> Self {
        Self { home: Home::Confined(namespace.into()), ..self.clone() }
    }

    /// A view that reads from the server, never the cache. Its objects include managedFields.
    #[must_use]
    pub fn live(&self) -> Self {
        Self { live: true, ..self.clone() }
    }

    /// A view whose writes are checked by the server and not stored.
    #[must_use]
    pub fn dry_run(&self) -> Self {
        Self { dry_run: true, ..self.clone() }
    }

    /// A view that writes as another field manager.
    #[must_use]
    pub fn field_manager(&self, name: &str) -> Self {
        Self { manager: Arc::new(FieldManager { name: name.into(), former: Vec::new() }), ..self.clone() }
    }

    /// A view whose applies fail on a field that another manager owns, instead of taking it.
    #[must_use]
    pub fn without_force(&self) -> Self {
        Self { force: false, ..self.clone() }
    }

    /// A view in which dynamic types, such as `DynamicObject`, mean `kind`.
    #[must_use]
    pub fn of_kind(&self, kind: Kind) -> Self {
        Self { dynamic_kind: Some(kind), ..self.clone() }
    }

    /// The plain kube-rs client, for logs, exec and anything else. The cache learns of its writes
    /// only from the watch.
    pub fn kube(&self) -> kube::Client {
        self.transport().kube.clone()
    }

    pub(crate) fn transport(&self) -> &Transport {
        &self.shared.transport
    }

    pub(crate) fn for_controller(&self, manager: FieldManager, access: Access, primary: &Kind) -> Self {
        let (manager, access) = (Arc::new(manager), Some(Arc::new(access)));
        Self { manager, access, dynamic_kind: Some(primary.clone()), ..self.clone() }
    }

    pub(crate) fn for_pass(&self, namespace: Option<&str>, journal: Arc<Journal>) -> Self {
        let home = namespace.map_or(Home::Nowhere, |namespace| Home::Default(namespace.into()));
        Self { home, journal: Some(journal), ..self.clone() }
    }

    pub(crate) fn with_claim(&self, owner: &Arc<Entry>, reach: Reach) -> Self {
        Self { claim: Some(claim::Claim { owner: owner.clone(), reach }), ..self.clone() }
    }

    /// The store that this view reads `kind` from.
    fn store(&self, kind: &Kind) -> Option<&Arc<Store>> {
        let is_watched = !self.live && self.access.as_ref().is_none_or(|access| access.watches(kind));
        self.shared.stores.iter().find(|store| is_watched && store.serves(kind))
    }

    /// Every store that a write to `kind` concerns.
    fn stores_of<'a>(&'a self, kind: &'a Kind) -> impl Iterator<Item = &'a Arc<Store>> {
        self.shared.stores.iter().filter(|store| !self.dry_run && store.kind().same_objects(kind))
    }

    fn check(&self, kind: &Kind, needed: access::Need) -> Result<(), Error> {
        self.access.as_ref().map_or(Ok(()), |access| access.check(kind, needed))
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("field_manager", &self.manager.name).finish_non_exhaustive()
    }
}
