//! The first release's binary, run against the current one.

/// Returns the path of the released binary, or skips the rest of the test.
macro_rules! released_binary {
    () => {
        match std::env::var_os("MUSTER_RELEASED") {
            Some(path) => std::path::PathBuf::from(path),
            None => {
                return $crate::support::skip(
                    "it needs MUSTER_RELEASED; see docs/internals/testing.md",
                )
            }
        }
    };
}

mod commands;
mod mixed;
mod stored;
