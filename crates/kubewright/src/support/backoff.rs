use std::time::Duration;

/// Delays that double from `first` to `cap`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Backoff {
    pub(crate) first: Duration,
    pub(crate) cap: Duration,
}

impl Backoff {
    pub(crate) const fn new(first: Duration, cap: Duration) -> Self {
        Self { first, cap }
    }

    /// The wait after `earlier + 1` failures in a row. Jitter only shortens it, so the cap holds.
    pub(crate) fn delay(&self, earlier: u32) -> Duration {
        let full = self.first.saturating_mul(2u32.saturating_pow(earlier)).min(self.cap);
        full - (full / 1000) * fastrand::u32(..200)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_grow_to_the_cap_and_never_pass_it() {
        let backoff = Backoff::new(Duration::from_millis(5), Duration::from_secs(300));
        let delays: Vec<_> = (0..16).map(|earlier| backoff.delay(earlier)).collect();
        assert!(delays[0] <= backoff.first && delays.is_sorted(), "{delays:?}");
        for earlier in [16, 40, u32::MAX] {
            assert!((Duration::from_secs(240)..=backoff.cap).contains(&backoff.delay(earlier)));
        }
    }
}
