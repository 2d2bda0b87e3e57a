//! Moves work that takes a lot of CPU time off the threads that renew claims.

use std::panic::resume_unwind;

/// Runs `work` on a thread of the blocking pool, and passes its panic on.
///
/// Parsing, compressing or encrypting 64 MiB takes seconds, in which an async thread would answer
/// no agent.
pub(crate) async fn offload<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(output) => output,
        Err(error) if error.is_panic() => resume_unwind(error.into_panic()),
        // The runtime is shutting down, and is about to drop this future.
        Err(_) => std::future::pending().await,
    }
}

/// Checks that `future` does its work in the blocking pool, and returns its output.
///
/// The pool's only thread is kept busy, so the future can finish early only by doing the work on
/// the thread that polls it.
#[cfg(test)]
pub(crate) fn assert_offloaded<T>(future: impl Future<Output = T>) -> T {
    use futures::FutureExt;

    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.max_blocking_threads(1).build().unwrap();
    let (release, released) = std::sync::mpsc::channel::<()>();
    runtime.spawn_blocking(move || released.recv());

    runtime.block_on(async move {
        let mut future = std::pin::pin!(future);
        let early_output = future.as_mut().now_or_never();
        drop(release);
        assert!(early_output.is_none(), "the work ran on an async thread");
        future.await
    })
}
