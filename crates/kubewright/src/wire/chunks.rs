//! Reads a response body. A long one is read in bursts.
//!
//! The server writes a list an object at a time, more slowly than it is read here. Waking for each
//! write costs a quarter of a sync's CPU, and a short pause lets dozens gather in the socket.

use std::time::Duration;

use bytes::Bytes;
use http_body_util::BodyExt;
use kube::client::Body;
use tokio::time::{Instant, sleep};

const PAUSE: Duration = Duration::from_millis(1);
/// A chunk that took longer than this had not arrived yet.
const WAIT: Duration = Duration::from_micros(40);
/// A burst of this size shows that pausing pays. On a busy runtime every chunk seems late.
const GOOD_BURST: usize = 32 << 10;
/// Otherwise a pause is tried this seldom, which spares short lists altogether.
const PROBE_EVERY: usize = 64 << 10;

pub(crate) struct Chunks {
    body: Body,
    since_wait: usize,
    since_pause: usize,
    is_pause_due: bool,
}

impl Chunks {
    pub(super) fn new(body: Body) -> Self {
        Self { body, since_wait: 0, since_pause: 0, is_pause_due: false }
    }

    /// The next chunk, as soon as it arrives.
    pub(crate) async fn next(&mut self) -> Result<Option<Bytes>, kube::Error> {
        Ok(self.body.frame().await.transpose()?.map(|frame| frame.into_data().unwrap_or_default()))
    }

    /// The next chunk of a list, where only the end is urgent.
    pub(crate) async fn next_of_many(&mut self) -> Result<Option<Bytes>, kube::Error> {
        if std::mem::take(&mut self.is_pause_due) {
            self.since_pause = 0;
            sleep(PAUSE).await;
        }
        let asked = Instant::now();
        let chunk = self.next().await?;
        if asked.elapsed() > WAIT {
            self.is_pause_due = std::mem::take(&mut self.since_wait) >= GOOD_BURST || self.since_pause >= PROBE_EVERY;
        }
        let size = chunk.as_ref().map_or(0, Bytes::len);
        (self.since_wait, self.since_pause) = (self.since_wait + size, self.since_pause + size);
        Ok(chunk)
    }
}
