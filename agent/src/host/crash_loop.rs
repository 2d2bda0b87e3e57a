//! Notices a service that keeps crashing, long before a join or its Node would time out.

use std::time::Duration;

use muster_ssh::Streaming;

use super::remote::Remote;
use super::script::Script;

/// Defines the shell function `wait_for_crash_loop`. It needs the input `service`.
pub(crate) const CRASH_LOOP_SCRIPT: &str = include_str!("crash_loop.sh");

/// Most Nodes are Ready within this time, and their hosts then run no watch.
const DELAY: Duration = Duration::from_secs(4);
/// The script prints a line each second.
const SILENCE_LIMIT: Duration = Duration::from_secs(60);
/// What the script prints last after a crash loop.
const CRASHING: &[u8] = b"!\n";

/// A watch on one service of a host.
#[derive(Default)]
pub(crate) struct ServiceWatch(Option<Streaming>);

impl ServiceWatch {
    /// Returns once the service is in a crash loop, and otherwise never.
    pub(crate) async fn crash_loop(&mut self, host: &Remote, service: &str) {
        tokio::time::sleep(DELAY).await;
        let script = Script::new("watch the service", CRASH_LOOP_SCRIPT)
            .followed_by("wait_for_crash_loop && echo '!'\n")
            .with("service", service);

        // The watch is only a shortcut, so a connection that breaks is not an error.
        if let Ok(stream) = host.stream(&script).await {
            let stream = self.0.insert(stream);
            while let Ok(Some(output)) = stream.next(SILENCE_LIMIT).await {
                if output.ends_with(CRASHING) {
                    return;
                }
            }
        }
        std::future::pending().await
    }

    /// Ends the watch, since a host may allow only one command at a time.
    pub(crate) async fn stop(self) {
        if let Some(stream) = self.0 {
            stream.close().await;
        }
    }
}
