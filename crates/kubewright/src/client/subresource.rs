//! Subresources other than status, whose bodies are not the object: scale, eviction, token and the like.

use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{Client, Outcome, Patch, access::Need, patch::Document, target::Target, write::Retries};
use crate::{
    AsObject, Error, Object,
    cache::Entry,
    json::{self, codec},
    wire::{Request, Skim, Verb},
};

/// One subresource of one object. Each call names the type of the reply.
///
/// ```no_run
/// # use k8s_openapi::api::{authentication::v1::TokenRequest, core::v1::ServiceAccount};
/// # async fn example(client: kubewright::Client, account: ServiceAccount) -> Result<(), kubewright::Error> {
/// let token: TokenRequest = client.subresource(&account, "token").create(&TokenRequest::default()).await?;
/// # Ok(()) }
/// ```
#[must_use]
pub struct Subresource {
    client: Client,
    target: Target,
    name: String,
}

enum Call {
    Get,
    Send(Verb, Result<Value, serde_json::Error>),
    Patch(Patch),
}

impl Client {
    /// The subresource `name` of `object`. Writes to it carry the object's UID.
    pub fn subresource<K: Object>(&self, object: impl AsObject<K>, name: &str) -> Subresource {
        Subresource { client: self.clone(), target: self.target(object.as_object()), name: name.into() }
    }

    /// Sets the number of replicas through the scale subresource.
    pub async fn scale<K: Object>(&self, object: impl AsObject<K>, replicas: i32) -> Result<Outcome, Error> {
        let scale = || self.subresource::<K>(object.as_object(), "scale");
        if scale().get::<Value>().await?["spec"]["replicas"].as_i64().unwrap_or(0) == i64::from(replicas) {
            return Ok(Outcome::Unchanged);
        }
        scale().patch::<Value>(Patch::Merge(json!({"spec": {"replicas": replicas}}))).await.map(|_| Outcome::Updated)
    }
}

impl Subresource {
    /// Reads it, from the server.
    pub async fn get<T: DeserializeOwned>(self) -> Result<T, Error> {
        decode(self.call(Call::Get).await?)
    }

    /// Posts `body`, as for an eviction, a binding or a token.
    pub async fn create<T: DeserializeOwned>(self, body: &(impl Serialize + Sync)) -> Result<T, Error> {
        decode(self.call(Call::Send(Verb::Create, serde_json::to_value(body))).await?)
    }

    /// Replaces it with `body`, as for a certificate's approval.
    pub async fn replace<T: DeserializeOwned>(self, body: &(impl Serialize + Sync)) -> Result<T, Error> {
        decode(self.call(Call::Send(Verb::Replace, serde_json::to_value(body))).await?)
    }

    /// Patches it.
    pub async fn patch<T: DeserializeOwned>(self, patch: Patch) -> Result<T, Error> {
        decode(self.call(Call::Patch(patch)).await?)
    }

    async fn call(self, call: Call) -> Result<(Request, String), Error> {
        let Self { client, target, name } = self;
        let (kind, key, known_uid) =
            client.resolve(target, if matches!(call, Call::Get) { Need::Get } else { Need::Write }).await?;
        let uid = known_uid.clone().unwrap_or_default();
        let mut request = Request::new(Verb::Get, &kind, key).subresource(Some(&name));
        let document = match call {
            Call::Get => return client.transport().fetch(&request).await.map(|response| (request, response.text)),
            Call::Patch(patch) => Document::read(patch, &request.describe())?,
            Call::Send(verb, body) => {
                let body = body.map_err(|error| Error::invalid(request.describe(), error))?;
                Document::Fields(verb, addressed(body, &request, &uid))
            }
        };
        // A custom resource's subresources ignore the UID, so only a resourceVersion guards them.
        let is_locked = !matches!(document, Document::Fields(Verb::Create, _)) && !document.is_pinned();
        let mut retries = Retries::default();
        loop {
            let version = match is_locked {
                true => Some(client.reread(&kind, &request.key, known_uid.as_deref()).await?.resource_version()?),
                false => None,
            };
            let (verb, body) = document.guarded(&uid, version.as_deref());
            request.verb = verb;
            request = request.json(&body);
            // The reply is not the object, so the guard is dropped to raise a doubt.
            match client.send(&request).await.map(|(response, _)| response.text) {
                Ok(text) => {
                    let is_new =
                        |reply: &Skim<'_>| version.is_some_and(|old| reply.meta_text("resourceVersion") != old);
                    if let Some(reply) = Skim::parse(&text).ok().filter(is_new) {
                        client.journal_stamp(Entry::loose(&kind, &reply, false).stamp(false));
                    }
                    return Ok((request, text));
                }
                Err(error) if is_locked => retries.after(error).await?,
                Err(error) => return Err(error),
            }
        }
    }
}

fn addressed(mut body: Value, request: &Request, uid: &str) -> Value {
    json::put(json::member_mut(&mut body, "metadata"), "name", request.key.name());
    if request.subresource.as_deref() == Some("eviction") && !uid.is_empty() {
        json::put(json::member_mut(json::member_mut(&mut body, "deleteOptions"), "preconditions"), "uid", uid);
    }
    body
}

fn decode<T: DeserializeOwned>((request, text): (Request, String)) -> Result<T, Error> {
    // serde's own words quote the value, which here may be a token.
    let cause = "the value does not fit the type".into();
    codec::decode(&text).map_err(|mismatch| Error::Decode { object: request.describe(), path: mismatch.path, cause })
}
