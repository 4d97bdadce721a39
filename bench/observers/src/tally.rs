//! The body of every reconcile, and the evidence that it leaves.

use std::{
    collections::BTreeMap,
    sync::{
        Mutex, PoisonError,
        atomic::{AtomicU32, AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use tokio::sync::SetOnce;

use crate::{Options, Subject};

/// Holds the latest digest of each object. Their sum is right only once every object was read as it now is.
pub struct Tally {
    released: SetOnce<()>,
    sleep: Duration,
    digests: Vec<AtomicU32>,
    checksum: AtomicU64,
    passes: AtomicU64,
    /// When each object beyond the loaded ones was first reconciled, in nanoseconds of the system clock.
    arrivals: Mutex<BTreeMap<usize, u64>>,
}

impl Tally {
    /// A tally that lasts as long as the process, so that sharing it costs the contenders nothing.
    pub fn leak(options: &Options) -> &'static Self {
        Box::leak(Box::new(Self {
            released: SetOnce::new(),
            sleep: Duration::from_millis(options.sleep_ms),
            digests: (0..options.objects).map(|_| AtomicU32::new(0)).collect(),
            checksum: AtomicU64::new(0),
            passes: AtomicU64::new(0),
            arrivals: Mutex::default(),
        }))
    }

    /// Reads the object. It first waits to be released, which keeps reconciles out of the cost of a sync.
    pub async fn reconcile(&self, object: &impl Subject) {
        if !self.released.initialized() {
            self.released.wait().await;
        }
        let Some((slot, digest)) = object.slot().zip(object.digest()) else { return };
        match self.digests.get(slot) {
            Some(latest) => {
                let previous = latest.swap(digest, Relaxed);
                self.checksum.fetch_add(u64::from(digest).wrapping_sub(previous.into()), Relaxed);
                self.passes.fetch_add(1, Relaxed);
            }
            None => {
                let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64;
                self.arrivals.lock().unwrap_or_else(PoisonError::into_inner).entry(slot).or_insert(now);
            }
        }
        if !self.sleep.is_zero() {
            tokio::time::sleep(self.sleep).await;
        }
    }

    pub(crate) fn release(&self) {
        // Releasing twice is harmless.
        let _ = self.released.set(());
    }

    pub(crate) fn totals(&self) -> Vec<u64> {
        vec![self.passes.load(Relaxed), self.checksum.load(Relaxed)]
    }

    pub(crate) fn arrivals(&self) -> Vec<u64> {
        self.arrivals.lock().unwrap_or_else(PoisonError::into_inner).values().copied().collect()
    }
}
