//! Collects each test's log. A test's runtime has one thread, so the thread tells them apart.

use std::{cell::RefCell, io};

use tracing::Level;
use tracing_subscriber::{filter::Targets, prelude::*};

thread_local!(static LOG: RefCell<String> = RefCell::default());

struct Collector;

impl io::Write for Collector {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        LOG.with_borrow_mut(|log| log.push_str(&String::from_utf8_lossy(bytes)));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(super) fn capture() {
    let logs = tracing_subscriber::fmt::layer().with_ansi(false).with_writer(|| Collector);
    let _ = tracing_subscriber::registry()
        .with(Targets::new().with_target("kubewright", Level::DEBUG))
        .with(logs)
        .try_init();
    LOG.take();
}

pub(crate) fn logs() -> String {
    LOG.with_borrow(String::clone)
}
