//! Reading Pods from a contender's cache.

use anyhow::Result;
use k8s_openapi::api::core::v1::Pod;

/// A namespace, and a Pod's name or an owner's UID.
pub type Key = (String, String);

/// The timed reads. Each returns the sum of [`glance`] over the Pods that it found.
#[allow(async_fn_in_trait, reason = "they run on the main task")]
pub trait PodReads {
    /// A key as this contender's API takes it. It is made before the clock starts.
    type Prepared;

    /// Converts a key.
    fn prepare(key: Key) -> Self::Prepared;
    /// One Pod by name.
    async fn get(&self, pod: &Self::Prepared) -> Result<u64>;
    /// The Pods of one owner.
    async fn children(&self, owner: &Self::Prepared) -> Result<u64>;
    /// Every Pod.
    async fn scan(&self) -> Result<u64>;
    /// Every Pod, through a type with fewer fields where one cache can serve both.
    async fn scan_view(&self) -> Result<u64> {
        self.scan().await
    }
}

/// Touches the spec and the status. It is cheaper than a digest, which would cost more than a hot read.
pub fn glance(pod: &Pod) -> u64 {
    let image = pod.spec.as_ref().and_then(|spec| spec.containers.first()?.image.as_ref());
    let address = pod.status.as_ref().and_then(|status| status.pod_ip.as_ref());
    [image, address].into_iter().flatten().map(|text| text.len() as u64).sum()
}
