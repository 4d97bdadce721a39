//! Collects each test's log. A test's runtime has one thread, so the thread tells them apart.

use std::{cell::RefCell, io};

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
    let _ = tracing_subscriber::fmt()
        .with_env_filter("kubewright=debug")
        .with_ansi(false)
        .with_writer(|| Collector)
        .try_init();
    LOG.take();
}

pub(crate) fn logs() -> String {
    LOG.with_borrow(String::clone)
}
