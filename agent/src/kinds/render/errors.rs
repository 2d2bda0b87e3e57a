//! What a user should do about each error of the renderer.

use muster_messages::failure::{Code, Failure};
use muster_render::Error;

/// Converts the renderer's error to a failure, with a code and a suggested fix.
pub(super) fn render_failure(error: Error) -> Failure {
    let (code, fix) = match error {
        Error::TooLarge { .. } => (
            Code::RENDER_TOO_LARGE,
            "use --gzip, or download large files with a --command",
        ),
        Error::Template(_) => (
            Code::RENDER_TEMPLATE,
            "fix the template; the manual lists the variables and filters that it can use",
        ),
        _ => (Code::RENDER_INPUT, "render it without --seed"),
    };
    Failure::new(code, error.to_string(), fix)
}
