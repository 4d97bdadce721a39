//! Each process's command line. File names are relative to the control plane's folder.

use std::{ffi::OsString, path::Path};

use super::credentials::{
    KUBECONFIG, SERVICE_ACCOUNT_KEY, SERVICE_ACCOUNT_PUBLIC_KEY, SERVING_CERT, SERVING_KEY, TOKENS,
};

pub(super) fn etcd(client_url: &str, peer_port: u16, extra: &[OsString]) -> Vec<OsString> {
    let peer_url = format!("http://127.0.0.1:{peer_port}");
    let defaults = [
        ("--data-dir", "etcd"),
        ("--listen-client-urls", client_url),
        ("--advertise-client-urls", client_url),
        ("--listen-peer-urls", &peer_url),
        ("--initial-advertise-peer-urls", &peer_url),
        ("--initial-cluster", &format!("default={peer_url}")),
        ("--unsafe-no-fsync", "true"),
        // 8 GiB: 100,000 objects and their revisions between compactions.
        ("--quota-backend-bytes", "8589934592"),
        // A lone member only waits out the election timeout before it serves.
        ("--heartbeat-interval", "20"),
        ("--election-timeout", "100"),
    ];
    merge(&defaults, extra)
}

pub(super) fn api_server(etcd_url: &str, port: u16, extra: &[OsString]) -> Vec<OsString> {
    let defaults = [
        ("--etcd-servers", etcd_url),
        ("--bind-address", "127.0.0.1"),
        ("--secure-port", &port.to_string()),
        // Left alone, the server looks for a default route, and fails on a machine without one.
        // A loopback address is refused as an endpoint, so none is published.
        ("--advertise-address", "127.0.0.1"),
        ("--endpoint-reconciler-type", "none"),
        ("--cert-dir", "."),
        ("--tls-cert-file", SERVING_CERT),
        ("--tls-private-key-file", SERVING_KEY),
        ("--token-auth-file", TOKENS),
        ("--authorization-mode", "RBAC"),
        ("--service-account-issuer", "https://kubernetes.default.svc"),
        ("--service-account-key-file", SERVICE_ACCOUNT_PUBLIC_KEY),
        ("--service-account-signing-key-file", SERVICE_ACCOUNT_KEY),
        ("--service-cluster-ip-range", "10.96.0.0/16"),
        ("--disable-admission-plugins", "ServiceAccount"),
        ("--allow-privileged", "true"),
    ];
    merge(&defaults, extra)
}

pub(super) fn controller_manager(folder: &Path) -> Vec<OsString> {
    let defaults = [
        ("--leader-elect", "false"),
        ("--secure-port", "0"),
        // The short names work in old releases too.
        ("--controllers", "garbagecollector,namespace,serviceaccount"),
        // The default of 20 requests a second would make a large cascade take minutes.
        ("--kube-api-qps", "1000"),
        ("--kube-api-burst", "2000"),
    ];
    merge(&defaults, &["--kubeconfig".into(), folder.join(KUBECONFIG).into()])
}

/// Drops the defaults that `extra` sets, because repeating a list flag would add to it.
fn merge(defaults: &[(&str, &str)], extra: &[OsString]) -> Vec<OsString> {
    let overridden = |flag: &str| extra.iter().any(|arg| arg.to_string_lossy().split('=').next() == Some(flag));
    defaults
        .iter()
        .filter(|(flag, _)| !overridden(flag))
        .map(|(flag, value)| format!("{flag}={value}").into())
        .chain(extra.iter().cloned())
        .collect()
}
