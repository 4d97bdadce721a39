//! Starting an operator, and stopping it.

use std::{fmt, sync::Arc, time::Duration};

use tokio::task::{JoinError, JoinSet};

use super::{operator::Parts, stores};
use crate::{
    Client, Error, Kind,
    cache::{Store, watch},
    client::{Access, FieldManager},
    controller::{Plan, Runner, StatusRules, Wiring, strays_store},
    wire::Transport,
};

/// A started operator. Dropping it cancels everything at once; [`shutdown`](Self::shutdown) is graceful.
#[must_use = "the operator stops when this is dropped"]
pub struct Running {
    client: Client,
    stores: Vec<Arc<Store>>,
    runners: Vec<Arc<Runner>>,
    workers: JoinSet<()>,
    background: JoinSet<()>,
    grace: Duration,
}

impl Running {
    /// A client that reads the operator's caches, and any other kind from the server.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// Waits until every cache has been filled.
    pub async fn synced(&self) {
        for store in &self.stores {
            store.synced().await;
        }
    }

    /// Starts no new pass, and waits for running ones. Returns false if the grace period ran out and
    /// some were cancelled.
    pub async fn shutdown(mut self) -> bool {
        self.runners.iter().for_each(|runner| runner.close());
        let drain = async { while self.workers.join_next().await.is_some() {} };
        let is_drained = tokio::time::timeout(self.grace, drain).await.is_ok();
        if !is_drained {
            tracing::error!("cancelling {} passes that did not finish within {:?}", self.workers.len(), self.grace);
        }
        self.workers.abort_all();
        self.background.shutdown().await;
        is_drained
    }

    /// Waits for a watch, a worker or a source of keys to die. The operator would go on deaf without it.
    pub(super) async fn crashed(&mut self) -> JoinError {
        loop {
            tokio::select! {
                Some(ended) = self.workers.join_next() => if let Err(error) = ended { return error },
                Some(ended) = self.background.join_next() => if let Err(error) = ended { return error },
                else => std::future::pending().await,
            }
        }
    }

    fn wiring(&self, kind: &Kind, plan: &Plan, rules: StatusRules) -> Result<Wiring, Error> {
        let store_of = |kind: &Kind| self.stores.iter().find(|store| store.serves(kind)).cloned();
        let store = store_of(kind).ok_or_else(|| Error::invalid(kind, "it has no cache"))?;
        let manager =
            FieldManager { name: plan.field_manager.clone().unwrap_or_default(), former: plan.former_managers.clone() };
        let access = Access { controller: plan.name.clone(), uses: plan.uses.clone() };
        Ok(Wiring {
            client: self.client.for_controller(manager, access, kind),
            needed: plan
                .uses
                .iter()
                .filter(|(_, how)| how.is_cached())
                .filter_map(|(kind, _)| store_of(kind))
                .collect(),
            strays: strays_store(&store).filter(|_| plan.has_finalizer()),
            store,
            rules,
        })
    }
}

impl fmt::Debug for Running {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Running").finish_non_exhaustive()
    }
}

impl Parts {
    pub(super) async fn start(self, kube: kube::Client) -> Result<Running, Error> {
        self.check()?;
        let (stores, transport) = (stores::build(&self)?, Transport::new(kube));
        let mut running = Running {
            client: Client::cached(transport.clone(), stores.clone(), &self.name),
            stores,
            runners: Vec::new(),
            workers: JoinSet::new(),
            background: JoinSet::new(),
            grace: self.shutdown_grace,
        };

        let (mut subscribers, mut watches, mut reported) = (Vec::new(), Vec::new(), Vec::<Kind>::new());
        for (kind, plan) in self.controllers {
            let rules = match self.crds.iter().find(|crd| crd.kind.same_version(&kind)) {
                Some(crd) => {
                    let (schema, is_subresource) = crd.status()?;
                    StatusRules::new(&schema, is_subresource, !reported.iter().any(|other| other.same_objects(&kind)))
                }
                None => StatusRules::default(),
            };
            let wiring = running.wiring(&kind, &plan, rules)?;
            let strays = wiring.strays.clone();
            let (runner, its_subscribers) = Runner::new(plan, wiring);
            watches.extend(strays.map(|strays| (strays, vec![runner.strays_subscriber()])));
            subscribers.extend(its_subscribers);
            running.runners.push(runner);
            reported.push(kind);
        }
        for store in &running.stores {
            let interested = subscribers.iter().filter(|(kind, _)| store.serves(kind));
            watches.push((store.clone(), interested.map(|(_, subscriber)| subscriber.clone()).collect()));
        }
        for (store, subscribers) in watches {
            for task in watch::tasks(&store, &transport, subscribers, self.watch_silence) {
                running.background.spawn(task);
            }
        }

        let state = (self.make_state)(running.client.clone()).await.map_err(Error::Aborted)?;
        running.runners.iter().for_each(|runner| runner.spawn(&state, &mut running.workers, &mut running.background));
        Ok(running)
    }
}
