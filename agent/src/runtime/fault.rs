//! Injects faults at the steps of any procedure, for tests. A release build injects none.
//!
//! | `MUSTER_FAULT` | Effect |
//! |---|---|
//! | `repeat` | Each step runs twice |
//! | A number N | The process aborts at the Nth start or end of a step |

use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

#[derive(PartialEq)]
enum Fault {
    Repeat,
    AbortAt(usize),
}

static FAULT: LazyLock<Option<Fault>> = LazyLock::new(|| {
    if !cfg!(debug_assertions) {
        return None;
    }
    match std::env::var("MUSTER_FAULT").ok()?.as_str() {
        "repeat" => Some(Fault::Repeat),
        number => number.parse().ok().map(Fault::AbortAt),
    }
});

/// Runs one step of a procedure, with the fault that the environment asks for.
pub(crate) async fn step<F: Future>(mut work: impl FnMut() -> F) -> F::Output {
    checkpoint();
    if *FAULT == Some(Fault::Repeat) {
        work().await;
    }
    let output = work().await;
    checkpoint();
    output
}

/// Counts the start or end of a step, and aborts the process if it is the chosen one.
fn checkpoint() {
    static PASSED: AtomicUsize = AtomicUsize::new(0);

    let number = PASSED.fetch_add(1, Ordering::Relaxed) + 1;
    if *FAULT == Some(Fault::AbortAt(number)) {
        std::process::abort();
    }
}
