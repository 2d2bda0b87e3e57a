//! Lets the tasks that need one file share one fetch of it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use muster_messages::failure::Failure;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::paths::exists;

/// How long any result is reused, so that the hosts that waited for a fetch do not each repeat it.
const SHARED_FOR: Duration = Duration::from_secs(1);

/// The last fetch of each file in a cache, by the file's path.
pub(super) struct Fetches<T>(Mutex<HashMap<PathBuf, Entry<T>>>);

/// Its lock is held while the file is fetched.
type Entry<T> = Arc<tokio::sync::Mutex<Option<Fetched<T>>>>;

struct Fetched<T> {
    at: Instant,
    result: Result<Arc<T>, Failure>,
}

impl<T> Default for Fetches<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Fetches<T> {
    /// Returns whether the last fetch of `path` has succeeded.
    pub(super) fn has_fetched(&self, path: &Path) -> bool {
        let entry = self.0.lock().get(path).cloned().unwrap_or_default();
        let last = entry.try_lock();
        last.is_ok_and(|last| matches!(*last, Some(Fetched { result: Ok(_), .. })))
    }

    /// Returns the last result for `path` if it is recent or `is_usable`, or else runs `fetch`.
    pub(super) async fn get(
        &self,
        path: &Path,
        is_usable: impl Fn(&T) -> bool,
        fetch: impl Future<Output = Result<T, Failure>>,
    ) -> Result<Arc<T>, Failure> {
        let entry = self.0.lock().entry(path.to_owned()).or_default().clone();
        let mut last = entry.lock().await;

        if let Some(Fetched { at, result }) = &*last {
            let is_recent = at.elapsed() < SHARED_FOR;
            let is_reused = match result {
                Ok(file) => (is_recent || is_usable(file)) && exists(path).await,
                Err(_) => is_recent,
            };
            if is_reused {
                return result.clone();
            }
        }

        let result = fetch.await.map(Arc::new);
        *last = Some(Fetched {
            at: Instant::now(),
            result: result.clone(),
        });
        result
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_file_is_fetched_again_only_if_it_is_gone_or_unusable() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let path = file.path().to_owned();
        let fetches = Fetches::default();
        let get = async |is_usable: bool, next: u8| {
            let fetched = fetches.get(&path, |_| is_usable, async { Ok(next) });
            *fetched.await.unwrap()
        };

        assert!(!fetches.has_fetched(&path));
        assert_eq!(get(false, 1).await, 1);
        assert!(fetches.has_fetched(&path));
        assert_eq!(get(false, 2).await, 1, "a recent fetch is shared");

        tokio::time::advance(SHARED_FOR).await;
        assert_eq!(get(true, 3).await, 1);
        assert_eq!(get(false, 4).await, 4);

        drop(file);
        assert_eq!(get(true, 5).await, 5);
    }
}
