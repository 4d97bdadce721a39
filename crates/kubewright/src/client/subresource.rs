//! Subresources other than status, whose bodies are not the object: scale, eviction, token and the like.

use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{
    Client, Outcome, Patch, Written,
    access::Need,
    patch::{Document, guard_fields},
    target::Target,
    written::Stored,
};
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
    pub async fn scale<K: Object>(&self, object: impl AsObject<K>, replicas: i32) -> Result<Written<K>, Error> {
        let object = object.as_object();
        let (kind, key) = self.resolve(self.target(object), Need::Write).await?;
        let before: Value = self.subresource::<K>(object, "scale").get().await?;
        let patch = Patch::Merge(json!({"spec": {"replicas": replicas}}));
        let is_needed = before["spec"]["replicas"].as_i64().unwrap_or(0) != i64::from(replicas);
        if is_needed {
            self.subresource::<K>(object, "scale").patch::<Value>(patch).await?;
        }
        let entry = self.reread(&kind, &key, object.meta().uid.as_deref()).await?;
        let outcome = if is_needed { Outcome::Updated } else { Outcome::Unchanged };
        Stored { outcome, ..Stored::unchanged(entry, Vec::new()) }.typed()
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
        let Self { client, mut target, name } = self;
        let uid = target.uid.take().unwrap_or_default();
        let (kind, key) =
            client.resolve(target, if matches!(call, Call::Get) { Need::Get } else { Need::Write }).await?;
        let mut request = Request::new(Verb::Get, &kind, key).subresource(Some(&name));
        let (verb, body) = match call {
            Call::Get => return client.transport().fetch(&request).await.map(|response| (request, response.text)),
            Call::Patch(patch) => Document::read(patch, &request.describe())?.guarded(&uid, None),
            Call::Send(verb, body) => {
                let body = body.map_err(|error| Error::invalid(request.describe(), error))?;
                (verb, addressed(body, &request, &uid))
            }
        };
        request.verb = verb;
        let request = request.json(&body);
        // The reply is not the object, so the guard is left to raise a doubt.
        let (response, _) = client.send(&request).await?;
        if let (Some(journal), Ok(reply)) = (&client.journal, Skim::parse(&response.text)) {
            journal.record(Entry::loose(&kind, &reply, false).stamp(false));
        }
        Ok((request, response.text))
    }
}

fn addressed(body: Value, request: &Request, uid: &str) -> Value {
    let mut body = guard_fields(body, uid, None);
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
