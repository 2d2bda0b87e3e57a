//! Injects faults at the steps of any procedure, for tests. A release build injects none.
//!
//! | `MUSTER_FAULT` | Effect |
//! |---|---|
//! | `repeat` | Each step runs twice |
//! | A number N | The process aborts at the Nth start or end of a step |
//! | `/PATH` | Each step counts down the number in that file. The step that makes it 0 first stops the process with SIGSTOP |

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use rustix::process::{Signal, getpid, kill_process};

#[derive(PartialEq)]
enum Fault {
    Repeat,
    AbortAt(usize),
    /// The count is in a file, so that it goes on when the agent restarts.
    StopAfterCountdown(PathBuf),
}

static FAULT: LazyLock<Option<Fault>> = LazyLock::new(|| {
    if !cfg!(debug_assertions) {
        return None;
    }
    match std::env::var("MUSTER_FAULT").ok()?.as_str() {
        "repeat" => Some(Fault::Repeat),
        path if path.starts_with('/') => Some(Fault::StopAfterCountdown(path.into())),
        number => number.parse().ok().map(Fault::AbortAt),
    }
});

/// Runs one step of a procedure, with the fault that the environment asks for.
pub(crate) async fn step<F: Future>(mut work: impl FnMut() -> F) -> F::Output {
    if let Some(Fault::StopAfterCountdown(path)) = &*FAULT {
        count_down(path);
    }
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

fn count_down(path: &Path) {
    let text = std::fs::read_to_string(path).unwrap_or_default();
    let Ok(count @ 1..) = text.trim().parse::<u32>() else {
        return;
    };
    if std::fs::write(path, (count - 1).to_string()).is_ok() && count == 1 {
        let _ = kill_process(getpid(), Signal::STOP);
    }
}
