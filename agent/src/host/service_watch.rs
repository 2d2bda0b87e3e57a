//! Notices a service that keeps crashing or can't register its Node, long before a join or its Node would time out.

use std::time::Duration;

use muster_ssh::Streaming;

use super::remote::Remote;
use super::script::{Reply, Script};

/// Defines the shell function `wait_for_crash_loop`. It needs the input `service`.
pub(crate) const CRASH_LOOP_SCRIPT: &str = include_str!("crash_loop.sh");

/// Most Nodes are Ready within this time, and their hosts then run no watch.
const DELAY: Duration = Duration::from_secs(4);
/// The script prints a line every few seconds.
const SILENCE_LIMIT: Duration = Duration::from_secs(60);

/// What keeps a node's service from making its Node Ready.
#[derive(Clone, Copy)]
pub(crate) enum Trouble {
    CrashLoop,
    /// The API server keeps refusing to create the Node.
    Refused,
}

/// A watch on one service of a host.
#[derive(Default)]
pub(crate) struct ServiceWatch(Option<Streaming>);

impl ServiceWatch {
    /// Returns once the service is in trouble, and otherwise never.
    pub(crate) async fn trouble(&mut self, host: &Remote, service: &str) -> Trouble {
        tokio::time::sleep(DELAY).await;
        let script = Script::new("watch the service", CRASH_LOOP_SCRIPT)
            .followed_by(include_str!("service_watch.sh"))
            .with("service", service);

        // The watch is only a shortcut, so a connection that breaks is not an error.
        if let Ok(stream) = host.stream(&script).await {
            let stream = self.0.insert(stream);
            while let Ok(Some(output)) = stream.next(SILENCE_LIMIT).await {
                match Reply(String::from_utf8_lossy(&output).into()).get("trouble") {
                    Some("crash_loop") => return Trouble::CrashLoop,
                    Some("refused") => return Trouble::Refused,
                    _ => {}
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
