//! The requests of an apply.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::{FutureExt, StreamExt, stream};
use kube::api::{DynamicObject, ListParams, Patch, PatchParams};
use kube::{Api, ResourceExt};

use super::crd::{self, Progress, VersionedKind};
use super::object::Object;
use super::outcome::Outcome;
use super::{FIELD_MANAGER, Options};
use crate::Cluster;
use crate::dynamic::ServedKind;
use crate::error::{Error, describe};
use crate::request::request;

const MAX_CONCURRENT_REQUESTS: usize = 32;

// How a new CRD is waited for.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
const MAX_POLLS: usize = 300;

/// From this many objects in one collection, one list costs less than reading each.
const MIN_OBJECTS_TO_LIST: usize = 16;
/// A list is dropped if the collection has over this many objects for each one that is applied.
const MAX_LISTED_PER_APPLIED: usize = 4;
const MAX_LISTED_OBJECTS: usize = 5000;

/// An object whose namespace is settled, with the client for its collection.
pub(super) struct Resolved {
    pub(super) object: Object,
    pub(super) api: Api<DynamicObject>,
}

/// All objects in one collection, by name.
type Listing = HashMap<String, DynamicObject>;

/// Sends the objects of one apply, and remembers what later ones may depend on.
pub(super) struct Sender<'a> {
    cluster: &'a Cluster,
    options: Options<'a>,
    /// What discovery has said of each kind, or why it failed.
    discovered: HashMap<VersionedKind, Result<Option<ServedKind>, String>>,
    /// The collections that were listed for the present phase, by URL.
    listings: HashMap<String, Listing>,
    /// The kinds that this apply has added, or in a dry run would have.
    new_kinds: HashSet<VersionedKind>,
    /// The namespaces that this apply has added, or in a dry run would have.
    new_namespaces: HashSet<String>,
    /// Set once an outage has outlasted the retries. Each further request then gets one try.
    has_given_up: AtomicBool,
}

impl<'a> Sender<'a> {
    pub(super) fn new(cluster: &'a Cluster, options: Options<'a>) -> Self {
        Self {
            cluster,
            options,
            discovered: HashMap::new(),
            listings: HashMap::new(),
            new_kinds: HashSet::new(),
            new_namespaces: HashSet::new(),
            has_given_up: AtomicBool::new(false),
        }
    }

    /// Looks up an object's kind, settles its namespace, and returns the client for it.
    ///
    /// The error is the outcome of an object that can't be sent.
    pub(super) async fn resolve(
        &mut self,
        object: &mut Object,
    ) -> Result<Api<DynamicObject>, Outcome> {
        let kind = VersionedKind {
            api_version: object.id.api_version.clone(),
            kind: object.id.kind.clone(),
        };
        let Some(served) = self.discover_once(&kind).await.map_err(Outcome::Failed)? else {
            if self.options.dry_run && self.new_kinds.contains(&kind) {
                return Err(Outcome::unchecked_creation(object));
            }
            return Err(Outcome::Failed(format!(
                "the cluster serves no {} in {}; check that its CRD is installed",
                kind.kind, kind.api_version
            )));
        };

        if !served.is_namespaced {
            object.id.namespace = None;
        } else if object.id.namespace.is_none() {
            let of_context = self.cluster.client.default_namespace();
            object.id.namespace = Some(self.options.namespace.unwrap_or(of_context).to_owned());
        }
        Ok(served.api(self.cluster.client(), object.id.namespace.as_deref()))
    }

    /// Sends the objects of one phase concurrently, and returns their outcomes in the same order.
    pub(super) async fn send_all(&mut self, objects: &[Resolved]) -> Vec<Outcome> {
        // A diff needs each object as it is now, with the type that a list's items lack.
        if !self.options.dry_run {
            self.listings = self.list_large_collections(objects).await;
        }

        let mut sends = Vec::new();
        for (index, resolved) in objects.iter().enumerate() {
            sends.push(self.send(resolved).map(move |outcome| (index, outcome)));
        }
        let sends = stream::iter(sends).buffer_unordered(MAX_CONCURRENT_REQUESTS);
        let mut finished: Vec<_> = sends.collect().await;
        finished.sort_by_key(|(index, _)| *index);

        let mut outcomes = Vec::new();
        for (index, outcome) in finished {
            self.record_definitions(&objects[index].object, &outcome);
            outcomes.push(outcome);
        }
        outcomes
    }

    async fn discover_once(&mut self, kind: &VersionedKind) -> Result<Option<ServedKind>, String> {
        if let Some(known) = self.discovered.get(kind) {
            return known.clone();
        }

        let result = self.discover(kind).await.map_err(|error| describe(&error));
        self.discovered.insert(kind.clone(), result.clone());
        result
    }

    /// Looks up a kind. One that this apply has added is waited for, since discovery lags a little
    /// behind a CRD that is established.
    async fn discover(&self, kind: &VersionedKind) -> Result<Option<ServedKind>, Error> {
        let is_expected = !self.options.dry_run && self.new_kinds.contains(kind);
        for _ in 0..MAX_POLLS {
            let lookup = || self.cluster.discover(&kind.api_version, &kind.kind);
            let served = self.retry(lookup).await?;
            if served.is_some() || !is_expected {
                return Ok(served);
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        Ok(None)
    }

    /// Lists the collections that hold many of these objects. The objects of one that can't be
    /// listed are read one by one.
    async fn list_large_collections(&self, objects: &[Resolved]) -> HashMap<String, Listing> {
        let mut collections = HashMap::new();
        for Resolved { api, .. } in objects {
            let (_, count) = collections.entry(api.resource_url()).or_insert((api, 0));
            *count += 1;
        }

        let mut listings = HashMap::new();
        for (url, (api, count)) in collections {
            if count >= MIN_OBJECTS_TO_LIST
                && let Some(listing) = Self::list(api, count).await
            {
                listings.insert(url.to_owned(), listing);
            }
        }
        listings
    }

    /// Lists a collection to which `count` objects are applied. Returns `None` if that is refused,
    /// or if the collection is too large.
    async fn list(api: &Api<DynamicObject>, count: usize) -> Option<Listing> {
        let limit = (count * MAX_LISTED_PER_APPLIED).min(MAX_LISTED_OBJECTS);
        let params = ListParams::default().limit(limit.try_into().ok()?);
        let page = request("list", api.list(&params)).await.ok()?;

        let continue_token = page.metadata.continue_.as_deref().unwrap_or_default();
        if !continue_token.is_empty() {
            return None;
        }
        Some(
            page.into_iter()
                .map(|item| (item.name_any(), item))
                .collect(),
        )
    }

    async fn send(&self, resolved: &Resolved) -> Outcome {
        let object = &resolved.object;
        let error = match self.try_send(resolved).await {
            Ok(outcome) => return outcome,
            Err(error) => error,
        };

        let is_not_found = matches!(
            error,
            Error::Rejected {
                status: Some(404),
                ..
            }
        );
        if is_not_found && self.options.dry_run && self.is_in_new_namespace(object) {
            return Outcome::unchecked_creation(object);
        }
        Outcome::from_error(object, error)
    }

    async fn try_send(&self, Resolved { object, api }: &Resolved) -> Result<Outcome, Error> {
        let Options { force, dry_run, .. } = self.options;
        let name = &object.id.name;
        let before = match self.listings.get(api.resource_url()) {
            Some(listing) => listing.get(name).cloned(),
            None => self.retry(|| request("read it", api.get_opt(name))).await?,
        };

        let params = PatchParams {
            force,
            dry_run,
            ..PatchParams::apply(FIELD_MANAGER).validation_strict()
        };
        let patch = Patch::Apply(&object.body);
        let after = self
            .retry(|| request("apply it", api.patch(name, &params, &patch)))
            .await?;
        if dry_run {
            return Ok(Outcome::of_dry_run(object, before.as_ref(), &after));
        }

        if object.id.kind == crd::KIND {
            self.wait_until_established(api, name).await?;
        }
        Ok(Outcome::of_change(before.as_ref(), &after))
    }

    async fn wait_until_established(
        &self,
        api: &Api<DynamicObject>,
        name: &str,
    ) -> Result<(), Error> {
        let mut reason = "the CRD was applied, but is not established".to_owned();
        for _ in 0..MAX_POLLS {
            let definition = self.retry(|| request("read it", api.get(name))).await?;
            match crd::progress(&definition.data) {
                Progress::Established => return Ok(()),
                Progress::Pending => tokio::time::sleep(POLL_INTERVAL).await,
                Progress::NamesRejected(message) => {
                    reason = format!("{reason}: {message}");
                    break;
                }
            }
        }

        Err(Error::Rejected {
            operation: "apply it".to_owned(),
            reason,
            status: None,
        })
    }

    /// Remembers a namespace or kind that has been added.
    fn record_definitions(&mut self, object: &Object, outcome: &Outcome) {
        match (object.id.kind.as_str(), outcome) {
            ("Namespace", Outcome::Created(_)) => {
                self.new_namespaces.insert(object.id.name.clone());
            }
            (crd::KIND, Outcome::Created(_) | Outcome::Configured(_)) => {
                self.new_kinds.extend(crd::served_kinds(&object.body));
            }
            _ => {}
        }
    }

    fn is_in_new_namespace(&self, object: &Object) -> bool {
        let namespace = object.id.namespace.as_ref();
        namespace.is_some_and(|namespace| self.new_namespaces.contains(namespace))
    }

    /// Retries as the handle does, unless an earlier request has run out of retries.
    async fn retry<T, F>(&self, mut attempt: impl FnMut() -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Error>>,
    {
        if self.has_given_up.load(Ordering::Relaxed) {
            return attempt().await;
        }

        let result = self.cluster.retry(attempt).await;
        if result.as_ref().is_err_and(Error::is_transient) {
            self.has_given_up.store(true, Ordering::Relaxed);
        }
        result
    }
}
