//! One attempt at starting the processes, each after the one before it works.

use std::{
    io,
    net::{Ipv4Addr, TcpListener},
    sync::Mutex,
    time::{Duration, Instant},
};

use k8s_openapi::{
    api::core::v1::{ConfigMap, Namespace, ServiceAccount},
    apimachinery::pkg::apis::meta::v1::OwnerReference,
};
use kube::{Api, Client, api::PostParams};
use tokio::{net::TcpStream, time};

use super::{Builder, ControlPlane, Pids, Server, client, crds, credentials, flags};
use crate::{
    Binaries, Error,
    binaries::{API_SERVER, CONTROLLER_MANAGER, ETCD},
    process::Scratch,
};

const START_TIMEOUT: Duration = Duration::from_secs(120);
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);
const PROBE_INTERVAL: Duration = Duration::from_millis(50);

/// The name of a ConfigMap whose owner does not exist.
const ORPHAN: &str = "kubewright-garbage-probe";

pub(super) async fn launch(options: &Builder, binaries: &Binaries) -> Result<ControlPlane, Error> {
    let folder = Scratch::new().map_err(Error::io("make a temporary folder"))?;
    let [etcd_port, peer_port, port] = free_ports().map_err(Error::io("find free loopback ports"))?;
    let config = credentials::create(folder.path(), port).map_err(Error::io("write credentials"))?;
    let client = client(&config)?;
    let etcd_url = format!("http://127.0.0.1:{etcd_port}");
    let mut startup = Startup { ready: Vec::new(), timeout: options.start_timeout.unwrap_or(START_TIMEOUT) };
    let spawn = |name, args| Server::spawn(name, args, binaries, &folder);

    // Should a stranger answer on this port, our etcd has exited, and the next wait notices.
    let etcd = spawn(ETCD, flags::etcd(&etcd_url, peer_port, &options.etcd_args))?;
    let etcd = startup.add(etcd, || listens(etcd_port)).await?;

    let api_server = spawn(API_SERVER, flags::api_server(&etcd_url, port, &options.api_server_args))?;
    let api_server = startup.add(api_server, || serves(&client)).await?;

    crds::install(&client, &options.crds).await?;

    let mut controller_manager = None;
    if !options.without_controller_manager && binaries.path(CONTROLLER_MANAGER).is_ok() {
        create_orphan(&client).await?;
        let server = spawn(CONTROLLER_MANAGER, flags::controller_manager(folder.path()))?;
        controller_manager = Some(startup.add(server, || controllers_work(&client)).await?);
    }

    Ok(ControlPlane {
        servers: Mutex::new(startup.ready),
        kubeconfig_path: folder.path().join(credentials::KUBECONFIG),
        folder,
        binaries: binaries.clone(),
        config,
        etcd_url,
        pids: Pids { etcd, api_server, controller_manager },
    })
}

/// Ports that were free a moment ago. They are held together so that they differ.
fn free_ports() -> io::Result<[u16; 3]> {
    let bind = || TcpListener::bind((Ipv4Addr::LOCALHOST, 0));
    let [a, b, c] = [bind()?, bind()?, bind()?];
    Ok([a.local_addr()?.port(), b.local_addr()?.port(), c.local_addr()?.port()])
}

struct Startup {
    ready: Vec<Server>,
    timeout: Duration,
}

impl Startup {
    /// Waits until `probe` passes, and returns the server's process id. The probe's error says
    /// what is still missing.
    async fn add<F>(&mut self, mut server: Server, probe: impl Fn() -> F) -> Result<u32, Error>
    where
        F: Future<Output = Result<(), String>>,
    {
        let started = Instant::now();
        loop {
            let answer = time::timeout(PROBE_TIMEOUT, probe()).await;
            self.ready.iter_mut().chain([&mut server]).try_for_each(Server::check)?;
            match answer.unwrap_or_else(|_| Err("no answer".to_owned())) {
                Ok(()) => break,
                Err(missing) if started.elapsed() >= self.timeout => {
                    return Err(server.failure(format!("was not ready after {:?} ({missing})", self.timeout)));
                }
                Err(_) => time::sleep(PROBE_INTERVAL).await,
            }
        }
        let id = server.id();
        self.ready.push(server);
        Ok(id)
    }
}

async fn listens(port: u16) -> Result<(), String> {
    TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await.map(drop).map_err(text)
}

async fn serves(client: &Client) -> Result<(), String> {
    let ready = http::Request::get("/readyz").body(Vec::new()).map_err(text)?;
    // `send`, because the other methods log each "not yet" as a warning.
    let status = client.send(ready.map(Into::into)).await.map_err(text)?.status();
    if !status.is_success() {
        return Err(format!("/readyz answers {status}"));
    }
    Api::<Namespace>::all(client.clone()).get("default").await.map(drop).map_err(text)
}

/// The controller manager has no port to ask, and "healthy" would not mean that its caches have
/// synced. So it is given work, and is ready once that is done.
async fn controllers_work(client: &Client) -> Result<(), String> {
    Api::<ServiceAccount>::default_namespaced(client.clone()).get("default").await.map_err(text)?;
    match Api::<ConfigMap>::default_namespaced(client.clone()).get_opt(ORPHAN).await.map_err(text)? {
        Some(_) => Err("it collects no garbage".to_owned()),
        None => Ok(()),
    }
}

async fn create_orphan(client: &Client) -> Result<(), Error> {
    let mut orphan = ConfigMap::default();
    orphan.metadata.name = Some(ORPHAN.to_owned());
    orphan.metadata.owner_references = Some(vec![OwnerReference {
        api_version: "v1".to_owned(),
        kind: "ConfigMap".to_owned(),
        name: "absent".to_owned(),
        uid: "00000000-0000-0000-0000-000000000000".to_owned(),
        ..OwnerReference::default()
    }]);
    let created = Api::default_namespaced(client.clone()).create(&PostParams::default(), &orphan).await;
    created.map(drop).map_err(Error::api("create a probe for the garbage collector"))
}

fn text(error: impl ToString) -> String {
    error.to_string()
}
