use std::sync::Arc;

use super::{Client, access::Need};
use crate::{
    Error, Kind, Object, ObjectKey,
    cache::{Entry, Found},
    wire::{Request, Skim, Verb},
};

impl Client {
    /// Reads one object, named as `"name"` or `("namespace", "name")`. Its absence is an error for
    /// which [`Error::is_not_found`] holds.
    pub async fn get<K: Object>(&self, key: impl Into<ObjectKey>) -> Result<Arc<K>, Error> {
        let (kind, key) = self.readable(self.kind::<K>()?, key.into())?;
        self.read(&kind, &key).await?.ok_or_else(|| Error::not_found("get", kind.describe(&key)))?.decode()
    }

    /// Reads one object, if it exists.
    pub async fn get_opt<K: Object>(&self, key: impl Into<ObjectKey>) -> Result<Option<Arc<K>>, Error> {
        let (kind, key) = self.readable(self.kind::<K>()?, key.into())?;
        self.read(&kind, &key).await?.map(|entry| entry.decode()).transpose()
    }

    fn readable(&self, kind: Kind, key: ObjectKey) -> Result<(Kind, ObjectKey), Error> {
        self.check(&kind, Need::Get)?;
        let key = self.complete(&kind, key)?;
        Ok((kind, key))
    }

    /// From the cache where it can tell, and otherwise from the server.
    pub(crate) async fn read(&self, kind: &Kind, key: &ObjectKey) -> Result<Option<Arc<Entry>>, Error> {
        // The server is the one to refuse a name that no object can have.
        let is_name = !key.name().is_empty() && !key.name().contains('/');
        if let Some(store) = self.store(kind).filter(|_| is_name) {
            match store.get(key, self.transport()).await? {
                Found::Present(entry) => return Ok(Some(entry)),
                Found::Absent => return Ok(None),
                Found::Unknown => {}
            }
        }
        Box::pin(self.read_live(kind, key)).await
    }

    pub(crate) async fn read_live(&self, kind: &Kind, key: &ObjectKey) -> Result<Option<Arc<Entry>>, Error> {
        let request = Request::new(Verb::Get, kind, key.clone());
        match self.transport().fetch(&request).await {
            Ok(response) => {
                let skim = Skim::parse(&response.text).map_err(|error| request.failed(error))?;
                Ok(Some(Entry::loose(kind, &skim, self.live)))
            }
            // A 404 without details is about the path: the kind is not installed.
            Err(error) if error.is_not_found() && error.status().is_some_and(|status| !status.reason.is_empty()) => {
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    /// The present revision of an object that was read before, for a write to it. With a `uid`, a
    /// successor of the same name is a conflict.
    pub(crate) async fn reread(&self, kind: &Kind, key: &ObjectKey, uid: Option<&str>) -> Result<Arc<Entry>, Error> {
        let is_same = |entry: &Arc<Entry>| uid.is_none_or(|uid| *entry.uid == *uid);
        let mut found = self.read(kind, key).await?;
        // The caller may know of an object that the watch has yet to deliver.
        if self.store(kind).is_some() && !found.as_ref().is_some_and(is_same) {
            found = self.read_live(kind, key).await?;
        }
        expect_same(kind, key, uid, found)
    }

    /// Whether `entry` holds all that the server stores, managedFields aside.
    pub(super) fn is_exact(&self, entry: &Entry) -> bool {
        let from_exact_store =
            || self.shared.stores.iter().any(|store| store.kind() == entry.kind() && store.is_exact());
        if entry.is_cached() { from_exact_store() } else { !entry.kind().metadata_only }
    }

    /// The whole of the object that `entry` is a revision of, from the server.
    pub(super) async fn read_whole(&self, entry: &Entry) -> Result<Arc<Entry>, Error> {
        let kind = entry.kind().with_metadata_only(false);
        expect_same(&kind, &entry.key, Some(&entry.uid), self.read_live(&kind, &entry.key).await?)
    }
}

fn expect_same(
    kind: &Kind,
    key: &ObjectKey,
    uid: Option<&str>,
    found: Option<Arc<Entry>>,
) -> Result<Arc<Entry>, Error> {
    match found {
        None => Err(Error::not_found("write", kind.describe(key))),
        Some(entry) if uid.is_some_and(|uid| *entry.uid != *uid) => Err(replaced(kind, key)),
        Some(entry) => Ok(entry),
    }
}

pub(super) fn replaced(kind: &Kind, key: &ObjectKey) -> Error {
    Error::conflict("write", kind.describe(key), "the object was deleted, and another has its name")
}
