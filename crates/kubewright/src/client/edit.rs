//! Writes that take a closure, and run it again on fresh data after a conflict.

use std::sync::Arc;

use serde_json::Value;

use super::{Client, Written, access::Need, target::encode, update::check_same_key, write::Retries, written::Stored};
use crate::{AsObject, Error, Failure, Kind, Object, ObjectKey, cache::Entry};

/// What a closure that edits an object may return: nothing, `Result<(), Failure>`, or the `bool` of a
/// helper such as [`finalizers::add`](crate::finalizers::add), which is ignored.
pub trait EditResult {
    /// The closure's verdict.
    fn into_result(self) -> Result<(), Failure>;
}

impl EditResult for () {
    fn into_result(self) -> Result<(), Failure> {
        Ok(())
    }
}

impl EditResult for bool {
    fn into_result(self) -> Result<(), Failure> {
        Ok(())
    }
}

impl EditResult for Result<(), Failure> {
    fn into_result(self) -> Result<(), Failure> {
        self
    }
}

/// An object before and after a closure has changed it.
type Revised = (Value, Value);
type Revise<'a> = dyn FnMut(&Arc<Entry>) -> Result<Revised, Error> + Send + 'a;

impl Client {
    /// Runs `change` on the present revision of `object`, and stores the difference, status included.
    ///
    /// `change` may run more than once. If it fails, or changes the name or namespace, nothing is
    /// sent. A successor of the same name is never touched.
    pub async fn edit<K: Object, R: EditResult>(
        &self,
        object: impl AsObject<K>,
        mut change: impl FnMut(&mut K) -> R + Send,
    ) -> Result<Written<K>, Error> {
        let (kind, key, uid) = self.resolve(self.target(object.as_object()), Need::Write).await?;
        self.edit_json(&kind, &key, uid.as_deref(), &mut |entry| revise(entry, &mut change)).await?.typed()
    }

    /// Runs `change` on the stored object with `initial`'s name, or on `initial` if there is none,
    /// and stores the result. The [outcome](Written::outcome) says what the server did. An `initial`
    /// with a UID means that very object, which is never created again.
    ///
    /// ```no_run
    /// # use k8s_openapi::api::core::v1::ConfigMap;
    /// # async fn example(client: kubewright::Client) -> Result<(), kubewright::Error> {
    /// let settings = ConfigMap { metadata: kubewright::named("settings"), ..Default::default() };
    /// let written = client
    ///     .create_or_update(settings, |settings| {
    ///         settings.data.get_or_insert_default().insert("mode".into(), "fast".into());
    ///     })
    ///     .await?;
    /// println!("{:?}", written.outcome());
    /// # Ok(()) }
    /// ```
    pub async fn create_or_update<K: Object, R: EditResult>(
        &self,
        initial: impl AsObject<K>,
        mut change: impl FnMut(&mut K) -> R + Send,
    ) -> Result<Written<K>, Error> {
        let (kind, key, uid) = self.resolve(self.target(initial.as_object()), Need::Write).await?;
        let mut initial = initial.as_object().clone();
        initial.meta_mut().namespace = key.namespace().map(String::from);
        let mut retries = Retries::default();
        loop {
            let current = match &uid {
                Some(uid) => Some(self.reread(&kind, &key, Some(uid)).await?),
                None => self.read(&kind, &key).await?,
            };
            let error = match current {
                Some(entry) => {
                    self.check_claim(&entry)?;
                    let (base, mut wanted) = revise(&entry, &mut change)?;
                    self.add_owner(&kind, &key, &mut wanted)?;
                    match self.write_revised((base, wanted), entry).await {
                        Ok(stored) => return stored.typed(),
                        Err(Error::Api { status, object, .. }) if status.is_not_found() => {
                            Error::conflict("update", object, "the object was deleted meanwhile")
                        }
                        Err(error) => error,
                    }
                }
                None => {
                    match self.create_json(&kind, key.clone(), changed(&kind, &key, &initial, &mut change)?).await {
                        Ok(stored) => return stored.typed(),
                        Err(error) => error,
                    }
                }
            };
            retries.after(error).await?;
        }
    }

    /// [`create_or_update`](Self::create_or_update), under its other name in Go. Here both send a
    /// guarded patch and both store the status.
    pub async fn create_or_patch<K: Object, R: EditResult>(
        &self,
        initial: impl AsObject<K>,
        change: impl FnMut(&mut K) -> R + Send,
    ) -> Result<Written<K>, Error> {
        self.create_or_update(initial, change).await
    }

    pub(crate) async fn edit_json(
        &self,
        kind: &Kind,
        key: &ObjectKey,
        uid: Option<&str>,
        revise: &mut Revise<'_>,
    ) -> Result<Stored, Error> {
        let mut retries = Retries::default();
        loop {
            let entry = self.reread(kind, key, uid).await?;
            match self.write_revised(revise(&entry)?, entry).await {
                Ok(stored) => return Ok(stored),
                Err(error) => retries.after(error).await?,
            }
        }
    }

    async fn write_revised(&self, (base, wanted): Revised, entry: Arc<Entry>) -> Result<Stored, Error> {
        let exact = self.is_exact(&entry);
        self.write_difference(entry, exact, base, wanted).await
    }
}

fn revise<K: Object, R: EditResult>(
    entry: &Arc<Entry>,
    change: &mut impl FnMut(&mut K) -> R,
) -> Result<Revised, Error> {
    let (kind, key, read) = (entry.kind(), &entry.key, entry.decode::<K>()?);
    Ok((encode(kind, key, &*read)?, changed(kind, key, &*read, change)?))
}

fn changed<K: Object, R: EditResult>(
    kind: &Kind,
    key: &ObjectKey,
    original: &K,
    change: &mut impl FnMut(&mut K) -> R,
) -> Result<Value, Error> {
    let mut copy = original.clone();
    change(&mut copy).into_result().map_err(Error::Aborted)?;
    check_same_key(&kind.describe(key), original, &copy)?;
    encode(kind, key, &copy)
}
