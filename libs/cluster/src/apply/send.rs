//! The requests of an apply.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use kube::api::{DynamicObject, ListParams, ObjectList, Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::Value;

use super::object::Object;
use super::{MANAGER, Options, Outcome, diff};
use crate::Cluster;
use crate::dynamic::Served;
use crate::error::{Error, request};

const POLL: Duration = Duration::from_millis(100);
/// How many times a new CRD is asked for.
const POLLS: usize = 300;

/// An object whose kind and namespace are settled.
pub(super) struct Ready {
    pub(super) object: Object,
    pub(super) api: Api<DynamicObject>,
}

pub(super) struct Sender<'a> {
    cluster: &'a Cluster,
    options: Options<'a>,
    kinds: HashMap<(String, String), Result<Option<Served>, String>>,
    /// The objects of whole collections, by the collection's URL and their names.
    listed: HashMap<String, HashMap<String, DynamicObject>>,
    /// What this apply has added, or in a dry run would have.
    new_kinds: HashSet<(String, String)>,
    new_namespaces: HashSet<String>,
    /// Once a fault has outlasted the handle's patience, the other objects get one try each.
    has_given_up: AtomicBool,
}

impl<'a> Sender<'a> {
    pub(super) fn new(cluster: &'a Cluster, options: Options<'a>) -> Self {
        let (kinds, listed, new_kinds, new_namespaces, has_given_up) = Default::default();
        Self {
            cluster,
            options,
            kinds,
            listed,
            new_kinds,
            new_namespaces,
            has_given_up,
        }
    }

    async fn retry<T, F: Future<Output = Result<T, Error>>>(
        &self,
        mut attempt: impl FnMut() -> F,
    ) -> Result<T, Error> {
        if self.has_given_up.load(Ordering::Relaxed) {
            return attempt().await;
        }
        let result = self.cluster.retry(attempt).await;
        self.has_given_up.fetch_or(
            result.as_ref().is_err_and(Error::is_transient),
            Ordering::Relaxed,
        );
        result
    }

    pub(super) async fn place(&mut self, mut object: Object) -> Result<Ready, Outcome> {
        let kind = (object.id.api_version.clone(), object.id.kind.clone());
        if !self.kinds.contains_key(&kind) {
            let served = self.discover(&kind).await.map_err(|error| error.chain());
            self.kinds.insert(kind.clone(), served);
        }
        let served = match &self.kinds[&kind] {
            Ok(Some(served)) => served,
            Ok(None) if self.options.dry_run && self.new_kinds.contains(&kind) => {
                return Err(unchecked(&object));
            }
            Ok(None) => {
                return Err(Outcome::Failed(format!(
                    "the cluster serves no {} in {}; is its CRD there?",
                    kind.1, kind.0
                )));
            }
            Err(reason) => return Err(Outcome::Failed(reason.clone())),
        };
        let usual = self
            .options
            .namespace
            .unwrap_or(self.cluster.client.default_namespace());
        object.id.namespace = served.is_namespaced.then(|| {
            object
                .id
                .namespace
                .take()
                .unwrap_or_else(|| usual.to_owned())
        });
        Ok(Ready {
            api: served.api(&self.cluster.client, object.id.namespace.as_deref()),
            object,
        })
    }

    /// Discovery lags a little behind a CRD that is established.
    async fn discover(&self, kind: &(String, String)) -> Result<Option<Served>, Error> {
        let is_awaited = !self.options.dry_run && self.new_kinds.contains(kind);
        for _ in 0..POLLS {
            match self.retry(|| self.cluster.served(&kind.0, &kind.1)).await? {
                None if is_awaited => tokio::time::sleep(POLL).await,
                found => return Ok(found),
            }
        }
        Ok(None)
    }

    /// A list that is refused or too long is left out, and its objects are read one by one.
    pub(super) async fn look_ahead(&mut self, collections: Vec<String>) {
        self.listed.clear();
        for url in collections.into_iter().filter(|_| !self.options.dry_run) {
            let Ok(asking) =
                kube::core::Request::new(&url).list_metadata(&ListParams::default().limit(5000))
            else {
                continue;
            };
            if let Ok(all) = request(
                "list",
                self.cluster
                    .client
                    .request::<ObjectList<DynamicObject>>(asking),
            )
            .await
                && all.metadata.continue_.as_ref().is_none_or(String::is_empty)
            {
                self.listed.insert(
                    url,
                    all.into_iter()
                        .map(|item| (item.name_any(), item))
                        .collect(),
                );
            }
        }
    }

    pub(super) async fn send(&self, ready: &Ready) -> Outcome {
        let object = &ready.object;
        let is_homeless = || {
            self.options.dry_run
                && object
                    .id
                    .namespace
                    .as_ref()
                    .is_some_and(|name| self.new_namespaces.contains(name))
        };
        match self.try_send(ready).await {
            Ok(outcome) => outcome,
            Err(Error::Rejected {
                status: Some(404), ..
            }) if is_homeless() => unchecked(object),
            Err(Error::Rejected {
                status: Some(409),
                reason,
                ..
            }) if reason.starts_with("Apply failed") => Outcome::Conflict(reason),
            Err(Error::Rejected { reason, .. } | Error::Forbidden { reason, .. }) => {
                Outcome::Failed(object.without_secrets(reason))
            }
            Err(other) => Outcome::Failed(object.without_secrets(other.chain())),
        }
    }

    async fn try_send(
        &self,
        Ready {
            object: Object { id, body },
            api,
        }: &Ready,
    ) -> Result<Outcome, Error> {
        let Options { force, dry_run, .. } = self.options;
        let before = match self.listed.get(api.resource_url()) {
            Some(all) => all.get(&id.name).cloned(),
            None => {
                self.retry(|| request("read it", api.get_opt(&id.name)))
                    .await?
            }
        };
        let (how, patch) = (
            PatchParams {
                force,
                dry_run,
                ..PatchParams::apply(MANAGER).validation_strict()
            },
            Patch::Apply(body),
        );
        let after = self
            .retry(|| request("apply it", api.patch(&id.name, &how, &patch)))
            .await?;
        if !dry_run && id.kind == "CustomResourceDefinition" {
            self.established(api, &id.name).await?;
        }
        let diff = dry_run.then(|| diff::between(before.as_ref(), &after, id.is_secret()));
        Ok(match before {
            None => Outcome::Created(diff),
            Some(before)
                if diff.as_ref().map_or_else(
                    || diff::is_same(&before.metadata, &after.metadata),
                    String::is_empty,
                ) =>
            {
                Outcome::Unchanged
            }
            Some(_) => Outcome::Configured(diff),
        })
    }

    async fn established(&self, api: &Api<DynamicObject>, name: &str) -> Result<(), Error> {
        let mut reason = "it is applied, but not established".to_owned();
        for _ in 0..POLLS {
            let status =
                self.retry(|| request("read it", api.get(name))).await?.data["status"].take();
            let condition = |kind| {
                status["conditions"]
                    .as_array()?
                    .iter()
                    .find(|condition| condition["type"] == kind)
            };
            if condition("Established").is_some_and(|condition| condition["status"] == "True") {
                return Ok(());
            }
            if let Some(refusal) =
                condition("NamesAccepted").filter(|condition| condition["status"] == "False")
            {
                reason += &format!(": {}", refusal["message"].as_str().unwrap_or_default());
                break;
            }
            tokio::time::sleep(POLL).await;
        }
        Err(Error::Rejected {
            operation: "apply it".to_owned(),
            reason,
            status: None,
        })
    }

    /// Remembers what later objects may depend on.
    pub(super) fn note(&mut self, Object { id, body }: &Object, outcome: &Outcome) {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        match (outcome, id.kind.as_str()) {
            (Outcome::Created(_), "Namespace") => _ = self.new_namespaces.insert(id.name.clone()),
            (Outcome::Created(_) | Outcome::Configured(_), "CustomResourceDefinition") => {
                let spec = &body["spec"];
                let versions = spec["versions"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .filter(|version| version["served"] == true);
                let kind = |version: &Value| {
                    (
                        format!("{}/{}", text(&spec["group"]), text(&version["name"])),
                        text(&spec["names"]["kind"]),
                    )
                };
                self.new_kinds.extend(versions.map(kind));
            }
            _ => {}
        }
    }
}

/// In a dry run, the API server can't judge an object whose namespace or CRD does not exist yet.
fn unchecked(Object { id, body }: &Object) -> Outcome {
    match serde_json::from_value(body.clone()) {
        Ok(object) => Outcome::Created(Some(diff::between(None, &object, id.is_secret()))),
        Err(_) => Outcome::Failed("its metadata is malformed".to_owned()),
    }
}
