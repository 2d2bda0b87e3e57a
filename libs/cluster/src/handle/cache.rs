//! Caches that all clones of a handle share.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::fmt::Debug;
use std::time::Duration;

use futures::StreamExt;
use kube::runtime::reflector::{self, Store};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Resource};
use serde::de::DeserializeOwned;
use tokio::sync::Mutex;
use tokio_util::task::AbortOnDropHandle;

use crate::{Cluster, Error};

const FIRST_LIST: Duration = Duration::from_secs(60);

struct Running {
    store: Box<dyn Any + Send>,
    task: AbortOnDropHandle<Option<()>>,
}

#[derive(Default)]
pub(super) struct Caches(Mutex<HashMap<TypeId, Running>>);

impl Caches {
    pub(super) async fn ended(&self) {
        futures::future::join_all(self.0.lock().await.drain().map(|(_, running)| running.task))
            .await;
    }
}

impl Cluster {
    /// A live copy of every object of one kind. The first call fills it, and it lasts as long as the handle does.
    pub async fn cache<K>(&self) -> Result<Store<K>, Error>
    where
        K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static,
    {
        let mut caches = self.caches.0.lock().await;
        if let Some(store) = caches
            .get(&TypeId::of::<K>())
            .and_then(|running| running.store.downcast_ref::<Store<K>>())
        {
            return Ok(store.clone());
        }
        let start = || async {
            let operation = format!("list {}", K::plural(&()));
            let ((store, writer), mut options) = (reflector::store(), watcher::Config::default());
            (self.settings.configure_caches)(&mut options);
            let mut events = watcher(Api::<K>::all(self.client.clone()), options)
                .default_backoff()
                .reflect(writer)
                .boxed();
            loop {
                match tokio::time::timeout(FIRST_LIST, events.next()).await {
                    Ok(Some(Ok(watcher::Event::InitDone))) => return Ok((store, events)),
                    Ok(Some(Ok(_))) => {}
                    Ok(Some(Err(watcher::Error::InitialListFailed(error)))) => {
                        return Err(Error::of(operation, error));
                    }
                    _ => {
                        return Err(Error::Unavailable {
                            operation,
                            source: "the list did not end".into(),
                        });
                    }
                }
            }
        };
        let (store, events) = self.retry(start).await?;
        let task = tokio::spawn(
            self.settings
                .ending
                .clone()
                .run_until_cancelled_owned(events.for_each(async |_| ())),
        );
        caches.insert(
            TypeId::of::<K>(),
            Running {
                store: Box::new(store.clone()),
                task: AbortOnDropHandle::new(task),
            },
        );
        Ok(store)
    }
}
