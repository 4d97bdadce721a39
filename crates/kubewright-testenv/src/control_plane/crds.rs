//! Installs CRDs, and returns only when requests will meet the new definitions.

use std::time::{Duration, Instant};

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition as Crd, CustomResourceDefinitionVersion as CrdVersion,
};
use kube::{
    Api, Client, ResourceExt,
    api::{Patch, PatchParams, PostParams},
};

use crate::Error;

const FIELD_MANAGER: &str = "kubewright-testenv";
const SERVE_TIMEOUT: Duration = Duration::from_secs(60);
const SCHEMA_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) async fn install(client: &Client, crds: &[Crd]) -> Result<(), Error> {
    let failed = |crd: &Crd, problem| Error::Crd { name: crd.name_any(), problem };
    for crd in crds {
        write(client, crd).await.map_err(|problem| failed(crd, problem))?;
    }
    for crd in crds {
        let served = poll(SERVE_TIMEOUT, || served(client, crd)).await;
        served.map_err(|problem| failed(crd, problem))?;
    }
    Ok(())
}

/// Why a condition does not hold.
enum Unmet {
    Yet(String),
    Ever(String),
}

impl From<kube::Error> for Unmet {
    fn from(error: kube::Error) -> Self {
        Self::Yet(explain(error))
    }
}

async fn write(client: &Client, crd: &Crd) -> Result<(), String> {
    let name = crd.metadata.name.as_deref().unwrap_or_default();
    let expected = format!("{}.{}", crd.spec.names.plural, crd.spec.group);
    if name != expected {
        return Err(format!("metadata.name must be {expected:?}"));
    }
    if !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-".contains(&byte)) {
        return Err("metadata.name may hold only letters, digits, dots and dashes".to_owned());
    }

    let api = Api::<Crd>::all(client.clone());
    if let Some(old) = api.get_opt(name).await.map_err(explain)? {
        // The server swaps schemas a moment after the write, and no status field says when. Its
        // OpenAPI document is rebuilt from the same event, more slowly, so that stands in. Not
        // every change shows there, which is why running out of time is no error.
        let witness =
            changed_version(&old, crd).map(|version| format!("/openapi/v3/apis/{}/{version}", crd.spec.group));
        let before = match &witness {
            Some(path) => poll(SCHEMA_TIMEOUT, || get(client, path)).await.ok(),
            None => None,
        };
        poll(SERVE_TIMEOUT, || replace_spec(&api, name, crd)).await?;
        if let (Some(path), Some(before)) = (&witness, &before) {
            let _ = poll(SCHEMA_TIMEOUT, || differs(client, path, before)).await;
        }
    }

    let mut desired = crd.clone();
    desired.status = None;
    desired.metadata.managed_fields = None;
    desired.metadata.resource_version = None;
    desired.metadata.uid = None;
    let params = PatchParams::apply(FIELD_MANAGER).force();
    api.patch(name, &params, &Patch::Apply(desired)).await.map(drop).map_err(explain)
}

/// An apply alone would keep whatever other field managers have put in the spec.
async fn replace_spec(api: &Api<Crd>, name: &str, crd: &Crd) -> Result<(), Unmet> {
    let mut stored = api.get(name).await?;
    stored.spec = crd.spec.clone();
    let params = PostParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..PostParams::default() };
    match api.replace(name, &params, &stored).await {
        Ok(_) => Ok(()),
        Err(kube::Error::Api(status)) if status.code == 409 => Err(Unmet::Yet(status.message)),
        Err(error) => Err(Unmet::Ever(explain(error))),
    }
}

/// A version that is served before and after, with a different schema.
fn changed_version<'a>(old: &'a Crd, new: &Crd) -> Option<&'a str> {
    served_versions(old)
        .find(|old| served_versions(new).any(|new| new.name == old.name && new.schema != old.schema))
        .map(|version| version.name.as_str())
}

fn served_versions(crd: &Crd) -> impl Iterator<Item = &CrdVersion> {
    crd.spec.versions.iter().filter(|version| version.served)
}

async fn served(client: &Client, crd: &Crd) -> Result<(), Unmet> {
    let stored = Api::<Crd>::all(client.clone()).get(&crd.name_any()).await?;
    let conditions = stored.status.and_then(|status| status.conditions).unwrap_or_default();
    let condition = |type_, status| conditions.iter().find(|c| c.type_ == type_ && c.status == status);
    if let Some(clash) = condition("NamesAccepted", "False") {
        return Err(Unmet::Ever(format!(
            "its names clash with another CRD's: {}",
            clash.message.as_deref().unwrap_or_default()
        )));
    }
    if condition("Terminating", "True").is_some() {
        return Err(Unmet::Ever("it is being deleted".to_owned()));
    }
    if condition("Established", "True").is_none() {
        return Err(Unmet::Yet("it is not established".to_owned()));
    }

    // Clients discover kinds in two ways, which the server updates separately.
    let (group, plural) = (&crd.spec.group, &crd.spec.names.plural);
    let aggregated = client.list_api_groups_aggregated().await.ok();
    for CrdVersion { name: version, .. } in served_versions(crd) {
        let listed = client.list_api_group_resources(&format!("{group}/{version}")).await?;
        // Servers before 1.30 have no aggregated discovery.
        let in_aggregated = aggregated.as_ref().filter(|list| !list.items.is_empty()).is_none_or(|list| {
            list.items
                .iter()
                .filter(|item| item.metadata.as_ref().and_then(|meta| meta.name.as_ref()) == Some(group))
                .flat_map(|item| &item.versions)
                .filter(|item| item.version.as_ref() == Some(version))
                .flat_map(|item| &item.resources)
                .any(|item| item.resource.as_ref() == Some(plural))
        });
        if !in_aggregated || !listed.resources.iter().any(|resource| &resource.name == plural) {
            return Err(Unmet::Yet(format!("discovery does not list version {version}")));
        }
    }
    Ok(())
}

async fn differs(client: &Client, path: &str, before: &str) -> Result<(), Unmet> {
    if get(client, path).await? == before {
        return Err(Unmet::Yet("the schema is unchanged".to_owned()));
    }
    Ok(())
}

async fn get(client: &Client, path: &str) -> Result<String, Unmet> {
    let request = http::Request::get(path).body(Vec::new());
    Ok(client.request_text(request.map_err(|error| Unmet::Ever(error.to_string()))?).await?)
}

async fn poll<T, F>(timeout: Duration, attempt: impl Fn() -> F) -> Result<T, String>
where
    F: Future<Output = Result<T, Unmet>>,
{
    let started = Instant::now();
    loop {
        match attempt().await {
            Ok(value) => return Ok(value),
            Err(Unmet::Ever(problem)) => return Err(problem),
            Err(Unmet::Yet(problem)) if started.elapsed() >= timeout => {
                return Err(format!("after {timeout:?}, {problem}"));
            }
            Err(Unmet::Yet(_)) => tokio::time::sleep(Duration::from_millis(25)).await,
        }
    }
}

fn explain(error: kube::Error) -> String {
    match error {
        kube::Error::Api(status) => status.message,
        other => other.to_string(),
    }
}
