//! One pass: find the object, run the right handler, write the status, and say what comes next.

use std::{panic::AssertUnwindSafe, sync::Arc};

use futures::{FutureExt, future::BoxFuture};

use super::{
    Runner, State,
    action::Progress,
    context::Pass,
    queue::Ending,
    status::{Report, StatusBuffer, Trouble},
};
use crate::{
    Client, Error, Failure, ObjectKey,
    cache::{Entry, Found},
    client::{Journal, Reach},
    support::panic_text,
};

/// A failed pass.
struct Setback {
    failure: Failure,
    trouble: Trouble,
}

impl<E: Into<Failure>> From<E> for Setback {
    fn from(failure: E) -> Self {
        let failure = failure.into();
        Self { trouble: if failure.is_terminal() { Trouble::TerminalError } else { Trouble::ReconcileFailed }, failure }
    }
}

impl Setback {
    fn is_conflict(&self) -> bool {
        self.failure.downcast_ref().is_some_and(Error::is_conflict)
    }
}

impl Runner {
    pub(super) async fn pass(self: &Arc<Self>, key: &ObjectKey, journal: &Arc<Journal>, state: &State) -> Ending {
        let client = self.client.for_pass(key.namespace(), journal.clone());
        let open = |entry: Arc<Entry>| {
            let client = client.with_claim(&entry, Reach::Children);
            Arc::new(Pass { client, entry, status: StatusBuffer::new(self.rules.clone()), state: state.clone() })
        };
        let found = match self.store.get(key, client.transport()).await {
            Ok(Found::Present(entry)) => Ok(Some(entry)),
            Ok(_) => self.find_stray(&client, key).await,
            Err(error) => Err(error),
        };
        let result = match found {
            Ok(None) => return Ending::Succeeded(None),
            Ok(Some(entry)) if entry.terminating => Box::pin(self.clean_up(&client, open(entry))).await,
            Ok(Some(entry)) => self.reconcile(&client, entry, open).await,
            Err(error) => Err(error.into()),
        };
        result.unwrap_or_else(|setback| self.judge(key, &setback))
    }

    async fn reconcile(
        &self,
        client: &Client,
        entry: Arc<Entry>,
        open: impl Fn(Arc<Entry>) -> Arc<Pass>,
    ) -> Result<Ending, Setback> {
        let mut pass = open(entry);
        // Nothing runs until this is awaited. It shows that the object decodes, before a finalizer ties it down.
        let mut handler = (self.behaviour.reconcile)(pass.clone());
        if handler.is_ok() && self.lacks_finalizer(&pass.entry) {
            match Box::pin(self.add_finalizer(client, &pass.entry)).await {
                Ok(Some(entry)) => {
                    pass = open(entry);
                    handler = (self.behaviour.reconcile)(pass.clone());
                }
                Ok(None) => return Ok(Ending::Succeeded(None)),
                Err(error) => return conclude(&pass, Err(error.into()), None).await,
            }
        }
        let result = self.run(handler.map_err(Failure::terminal)).await;
        conclude(&pass, result.map(|action| Ending::Succeeded(action.0)), Some(Report::Succeeded)).await
    }

    async fn clean_up(&self, client: &Client, pass: Arc<Pass>) -> Result<Ending, Setback> {
        let Some((name, cleanup)) =
            self.behaviour.finalizer.as_ref().filter(|(name, _)| pass.entry.has_finalizer(name))
        else {
            return Ok(Ending::Succeeded(None));
        };

        let blocked = |error| Failure::terminal(format!("finalizer {name} is blocking deletion, because {error}"));
        match self.run(cleanup(pass.clone()).map_err(blocked)).await.map(|cleanup| cleanup.0) {
            Ok(Progress::Done) => {}
            Ok(Progress::Abandoned(why)) => tracing::warn!("cleanup was abandoned: {why}"),
            Ok(Progress::Pending(why, delay)) => {
                let report = Report::NotReady(Trouble::CleanupPending, &why);
                return conclude(&pass, Ok(Ending::Succeeded(Some(delay))), Some(report)).await;
            }
            Err(setback) => return conclude(&pass, Err(setback), None).await,
        }
        // Cleanup is over, so a status that cannot be written must not keep the object.
        if let Err(error) = pass.write_status(None).await {
            tracing::warn!("{error}");
            pass.status.discard();
        }
        match self.remove_finalizer(client, &pass.entry, name).await {
            Ok(()) => Ok(Ending::Succeeded(None)),
            Err(error) => conclude(&pass, Err(error.into()), None).await,
        }
    }

    /// Runs a handler so that neither a panic nor a hang outlasts the pass.
    async fn run<T>(&self, handler: Result<BoxFuture<'static, Result<T, Failure>>, Failure>) -> Result<T, Setback> {
        let limit = self.behaviour.timeout;
        let (message, trouble) = match tokio::time::timeout(limit, AssertUnwindSafe(handler?).catch_unwind()).await {
            Ok(Ok(result)) => return Ok(result?),
            Ok(Err(panic)) => (format!("it panicked: {}", panic_text(&*panic)), Trouble::Panicked),
            Err(_) => (format!("it was cancelled after {limit:?}"), Trouble::TimedOut),
        };
        Err(Setback { failure: message.into(), trouble })
    }

    /// Logs a failure as loudly as it deserves, and decides about retrying.
    fn judge(self: &Arc<Self>, key: &ObjectKey, setback: &Setback) -> Ending {
        let (failure, error) = (&setback.failure, setback.failure.downcast_ref::<Error>());
        if setback.is_conflict() {
            tracing::debug!("{failure}");
            return Ending::Conflicted;
        }
        if error.is_some_and(Error::is_namespace_terminating) {
            tracing::info!("{failure}");
            return Ending::Parked;
        }
        let is_terminal = failure.is_terminal();
        tracing::error!(reason = ?setback.trouble, retry = !is_terminal, "{failure}");
        match error.and_then(Error::field_loss).map(|loss| &loss.crd) {
            _ if !is_terminal => Ending::Failed,
            Some(Some((crd, generation))) => self.wait_for_crd(key, crd, *generation),
            Some(None) => Ending::Stalled,
            None => Ending::Parked,
        }
    }
}

/// Writes the status. `on_success` is what to report if the pass did not fail.
async fn conclude(
    pass: &Pass,
    result: Result<Ending, Setback>,
    on_success: Option<Report<'_>>,
) -> Result<Ending, Setback> {
    let written = match &result {
        Ok(_) => pass.write_status(on_success).await,
        Err(setback) => report(pass, setback).await,
    };
    let Err(error) = written else { return result };
    if error.is_not_found() {
        return result;
    }
    let refusal = Setback::from(error);
    let setback = match result {
        Err(mut setback) if !refusal.is_conflict() => {
            tracing::warn!("the status was not written: {}", refusal.failure);
            // A terminal failure has no next pass, so without a retry the object would never show it.
            if !refusal.failure.is_terminal() {
                setback.failure = setback.failure.to_string().into();
            }
            setback
        }
        _ => refusal,
    };
    // The author's status may be what the server refuses. The failure alone may still fit.
    pass.status.discard();
    if let Err(error) = report(pass, &setback).await {
        tracing::debug!("the failure could not be shown on the object: {error}");
    }
    Err(setback)
}

async fn report(pass: &Pass, setback: &Setback) -> Result<(), Error> {
    let message = setback.failure.to_string();
    pass.write_status((!setback.is_conflict()).then_some(Report::NotReady(setback.trouble, &message))).await
}
