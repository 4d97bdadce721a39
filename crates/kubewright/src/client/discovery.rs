//! Asks the server about one group version at a time, so that a broken API elsewhere does no harm.

use std::time::Duration;

use foldhash::HashMap;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIResource, APIResourceList};
use kube::core::{ApiResource, GroupVersionKind};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::Client;
use crate::{Error, Kind, wire::Request};

/// CRDs change, so answers expire. That something is missing is never remembered.
const LIFETIME: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Discovery(Mutex<HashMap<String, (Instant, Vec<APIResource>)>>);

impl Discovery {
    pub(super) fn forget(&self, kind: &Kind) {
        self.0.lock().remove(&kind.resource().api_version);
    }
}

impl Client {
    /// Looks up a kind on the server, as in `discover("apps/v1", "Deployment")`.
    pub async fn discover(&self, api_version: &str, kind: &str) -> Result<Kind, Error> {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let gvk = GroupVersionKind::gvk(group, version, kind);
        let guess = Kind::namespaced(ApiResource::from_gvk(&gvk));
        let found =
            self.find_resource(&guess, |resource| resource.kind == kind && !resource.name.contains('/')).await?;
        let found = found.ok_or_else(|| Error::not_found("discover", format!("kind {kind} of {api_version}")))?;
        Ok(Kind::new(ApiResource::from_gvk_with_plural(&gvk, &found.name), found.namespaced))
    }

    /// Whether the kind's status is written apart from the rest of the object.
    pub(super) async fn has_status_subresource(&self, kind: &Kind) -> Result<bool, Error> {
        let name = format!("{}/status", kind.resource().plural);
        Ok(self.find_resource(kind, |resource| resource.name == name).await?.is_some())
    }

    async fn find_resource(
        &self,
        near: &Kind,
        is_wanted: impl Fn(&&APIResource) -> bool,
    ) -> Result<Option<APIResource>, Error> {
        let (known, api_version) = (&self.shared.discovery.0, &near.resource().api_version);
        if let Some((_, resources)) = known.lock().get(api_version).filter(|(since, _)| since.elapsed() < LIFETIME)
            && let Some(found) = resources.iter().find(&is_wanted)
        {
            return Ok(Some(found.clone()));
        }
        let request = Request::discovery(near);
        let response = self.transport().fetch(&request).await?;
        let list: APIResourceList = serde_json::from_str(&response.text).map_err(|error| request.failed(error))?;
        let found = list.resources.iter().find(is_wanted).cloned();
        known.lock().insert(api_version.clone(), (Instant::now(), list.resources));
        Ok(found)
    }
}
