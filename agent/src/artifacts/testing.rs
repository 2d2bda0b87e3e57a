//! Support for the tests of this module.

use std::pin::pin;
use std::sync::mpsc;

use futures::FutureExt;

/// Runs `operation`, and asserts that it waits for a blocking thread instead of blocking its own.
pub(super) fn run_off_thread<T>(operation: impl Future<Output = T>) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .max_blocking_threads(1)
        .build()
        .unwrap();

    runtime.block_on(async {
        // While the only blocking thread is occupied, only blocking code can finish.
        let (release, released) = mpsc::channel::<()>();
        tokio::task::spawn_blocking(move || released.recv());

        let mut operation = pin!(operation);
        let blocked = operation.as_mut().now_or_never().is_some();
        assert!(!blocked, "it did its I/O on the async thread");

        drop(release);
        operation.await
    })
}
