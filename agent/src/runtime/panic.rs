//! Makes a panic fail its task, with the panic's message.
//!
//! A procedure that died without a report would be run again, and would panic in each attempt.

use std::any::Any;
use std::panic::{AssertUnwindSafe, resume_unwind};

use futures::FutureExt;
use muster_messages::failure::{Code, Failure};

use super::outcome::Abort;

/// Runs blocking `work` on another thread. If it panics, so does the caller.
pub(crate) async fn run_blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(value) => value,
        Err(error) => match error.try_into_panic() {
            Ok(payload) => resume_unwind(payload),
            // The runtime is shutting down, and is about to drop the caller too.
            Err(_) => std::future::pending().await,
        },
    }
}

/// Runs a procedure, and turns a panic in it into a failure.
pub(super) async fn fail_on_panic<T>(
    procedure: impl Future<Output = Result<T, Abort>>,
) -> Result<T, Abort> {
    // Afterward the claim is used only to send the failure, which no broken state can affect.
    match AssertUnwindSafe(procedure).catch_unwind().await {
        Ok(result) => result,
        Err(payload) => Err(Abort::Failed(Failure::new(
            Code::AGENT_PANIC,
            format!("the agent panicked: {}", message_of(&*payload)),
            "this is a bug in Muster: report it with the agent's log",
        ))),
    }
}

fn message_of(payload: &(dyn Any + Send)) -> &str {
    if let Some(formatted) = payload.downcast_ref::<String>() {
        formatted
    } else if let Some(literal) = payload.downcast_ref::<&str>() {
        literal
    } else {
        "no panic message"
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn failure_of(procedure: impl Future<Output = Result<(), Abort>>) -> Failure {
        match fail_on_panic(procedure).await {
            Err(Abort::Failed(failure)) => failure,
            other => panic!("expected a failure, got {other:?}"),
        }
    }

    #[tokio::test]
    async fn a_panic_in_a_procedure_fails_its_task() {
        let failure = failure_of(async { panic!("no such step") }).await;

        assert_eq!(failure.code, Code::AGENT_PANIC);
        assert_eq!(failure.message, "the agent panicked: no such step");
    }

    #[tokio::test]
    async fn a_panic_on_a_blocking_thread_fails_the_task_too() {
        let line = std::hint::black_box(7);
        let login = run_blocking(move || panic!("bad ssh_config at line {line}"));

        let failure = failure_of(login).await;
        assert_eq!(
            failure.message,
            "the agent panicked: bad ssh_config at line 7"
        );
    }
}
