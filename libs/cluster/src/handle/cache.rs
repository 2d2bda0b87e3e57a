//! Caches of whole kinds, which all clones of a handle share.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::fmt::Debug;
use std::time::Duration;

use futures::StreamExt;
use futures::future::join_all;
use futures::stream::BoxStream;
use kube::runtime::reflector::{self, Store};
use kube::runtime::watcher::Event;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Resource};
use serde::de::DeserializeOwned;
use tokio::sync::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::Cluster;
use crate::error::Error;
use crate::request::classify;

/// How long the first list may go without a new object.
const LIST_TIMEOUT: Duration = Duration::from_secs(60);

/// The caches of a handle, by the type of their objects.
#[derive(Default)]
pub(super) struct Caches(Mutex<HashMap<TypeId, Cache>>);

struct Cache {
    /// A [`Store`] of the type under which this cache is filed.
    store: Box<dyn Any + Send>,
    /// The task that keeps the store up to date.
    task: AbortOnDropHandle<Option<()>>,
}

impl Caches {
    /// Waits for the task of each cache to end.
    pub(super) async fn join(&self) {
        let mut caches = self.0.lock().await;
        join_all(caches.drain().map(|(_, cache)| cache.task)).await;
    }
}

/// A watch that updates its store as it is polled.
type Events<K> = BoxStream<'static, Result<Event<K>, watcher::Error>>;

impl Cluster {
    /// Returns a live copy of every object of one kind.
    ///
    /// The first call fills it, and it lasts as long as the handle does.
    pub async fn cache<K>(&self) -> Result<Store<K>, Error>
    where
        K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static,
    {
        let mut caches = self.caches.0.lock().await;
        if let Some(cache) = caches.get(&TypeId::of::<K>())
            && let Some(store) = cache.store.downcast_ref::<Store<K>>()
        {
            return Ok(store.clone());
        }

        let (store, events) = self.retry(|| self.fill_store::<K>()).await?;
        let updates = events.for_each(async |_| ());
        let shutdown = self.settings.shutdown.clone();
        let task = tokio::spawn(shutdown.run_until_cancelled_owned(updates));

        let cache = Cache {
            store: Box::new(store.clone()),
            task: AbortOnDropHandle::new(task),
        };
        caches.insert(TypeId::of::<K>(), cache);
        Ok(store)
    }

    /// Starts a watch, and polls it until its first list is in the store.
    async fn fill_store<K>(&self) -> Result<(Store<K>, Events<K>), Error>
    where
        K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static,
    {
        let mut options = watcher::Config::default();
        (self.settings.configure_caches)(&mut options);

        let (store, writer) = reflector::store();
        let mut events = watcher(Api::<K>::all(self.client()), options)
            .default_backoff()
            .reflect(writer)
            .boxed();

        let operation = format!("list {}", K::plural(&()));
        while let Ok(Some(event)) = tokio::time::timeout(LIST_TIMEOUT, events.next()).await {
            match event {
                Ok(Event::InitDone) => return Ok((store, events)),
                Ok(_) => {}
                Err(watcher::Error::InitialListFailed(error)) => {
                    return Err(classify(operation, error));
                }
                Err(_) => break,
            }
        }
        Err(Error::Unavailable {
            operation,
            source: "the initial list did not finish".into(),
        })
    }
}
