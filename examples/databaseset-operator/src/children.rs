//! The objects that a `DatabaseSet` should have. `cx.apply` adds the namespace and the owner.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::{
        apps::v1::{StatefulSet, StatefulSetSpec},
        core::v1::{
            Container, ContainerPort, PodSpec, PodTemplateSpec, Service, ServicePort, ServiceSpec, VolumeMount,
        },
    },
    apimachinery::pkg::{
        apis::meta::v1::{LabelSelector, ObjectMeta},
        util::intstr::IntOrString,
    },
};
use kube::ResourceExt;
use kubewright::{named, names};

use crate::api::DatabaseSet;

const INSTANCE_LABEL: &str = "demo.example.com/databaseset";
const PORT_NAME: &str = "database";

pub(crate) fn service(db: &DatabaseSet) -> Service {
    let target_port = Some(IntOrString::String(PORT_NAME.into()));
    let port = ServicePort { name: Some(PORT_NAME.into()), port: db.spec.port, target_port, ..Default::default() };
    let spec = ServiceSpec {
        cluster_ip: Some("None".into()),
        selector: labels(db),
        ports: Some(vec![port]),
        ..Default::default()
    };
    Service { metadata: metadata(db), spec: Some(spec), status: None }
}

pub(crate) fn stateful_set(db: &DatabaseSet) -> StatefulSet {
    let spec = StatefulSetSpec {
        replicas: Some(db.spec.replicas),
        service_name: Some(name(db)),
        selector: LabelSelector { match_labels: labels(db), ..Default::default() },
        template: PodTemplateSpec {
            metadata: Some(ObjectMeta { labels: labels(db), ..Default::default() }),
            spec: Some(PodSpec { containers: vec![container(db)], ..Default::default() }),
        },
        volume_claim_templates: db.spec.volume_claim_templates.clone(),
        ..Default::default()
    };
    StatefulSet { metadata: metadata(db), spec: Some(spec), status: None }
}

fn container(db: &DatabaseSet) -> Container {
    let port = ContainerPort { name: Some(PORT_NAME.into()), container_port: db.spec.port, ..Default::default() };
    let mount = |name: String| VolumeMount { mount_path: format!("/data/{name}"), name, ..Default::default() };
    let claims = db.spec.volume_claim_templates.as_ref();
    Container {
        name: "database".into(),
        image: Some(db.spec.image.clone()),
        ports: Some(vec![port]),
        resources: db.spec.resources.clone(),
        volume_mounts: claims.map(|claims| claims.iter().map(|claim| mount(claim.name_any())).collect()),
        ..Default::default()
    }
}

pub(crate) fn endpoint(db: &DatabaseSet) -> String {
    format!("{}.{}.svc:{}", name(db), db.namespace().unwrap_or_default(), db.spec.port)
}

pub(crate) fn selector(db: &DatabaseSet) -> String {
    format!("{INSTANCE_LABEL}={}", name(db))
}

/// The object's own name, unless a Service could not have it or it leaves no room for Pod suffixes.
fn name(db: &DatabaseSet) -> String {
    names::dns_label_within(&db.name_any(), 52)
}

fn labels(db: &DatabaseSet) -> Option<BTreeMap<String, String>> {
    Some([(INSTANCE_LABEL.into(), name(db))].into())
}

fn metadata(db: &DatabaseSet) -> ObjectMeta {
    ObjectMeta { labels: labels(db), ..named(name(db)) }
}
