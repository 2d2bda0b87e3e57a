//! Faults for the tests to switch on, at every step of any procedure. A release build has none.
//!
//! `MUSTER_FAULT=repeat` does each step twice. `MUSTER_FAULT=N` ends the process at the Nth start or end of a step.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

static FAULT: LazyLock<Option<String>> = LazyLock::new(|| {
    std::env::var("MUSTER_FAULT")
        .ok()
        .filter(|_| cfg!(debug_assertions))
});

fn pass_a_point() {
    static PASSED: AtomicUsize = AtomicUsize::new(0);
    if FAULT.as_ref().and_then(|fault| fault.parse().ok())
        == Some(PASSED.fetch_add(1, Ordering::Relaxed) + 1)
    {
        std::process::abort();
    }
}

pub(crate) async fn step<F: Future>(mut work: impl FnMut() -> F) -> F::Output {
    pass_a_point();
    if FAULT.as_deref() == Some("repeat") {
        work().await;
    }
    let output = work().await;
    pass_a_point();
    output
}
