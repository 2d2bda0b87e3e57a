//! Builds the scripts of a patch. `common.sh` says how they fit together.

use std::time::Duration;

use super::packages::KUBERNETES;
use crate::host::Script;

/// How long a host may take to read its package sources.
const REFRESH_LIMIT: Duration = Duration::from_secs(15 * 60);
/// How long a host may take to download its updates. It is enough for 200 MB at 256 kbit/s.
const DOWNLOAD_LIMIT: Duration = Duration::from_secs(2 * 60 * 60);
const MAX_LOCK_WAIT: Duration = Duration::from_secs(10 * 60);

/// The scripts of one run of a task.
pub(super) struct Scripts {
    run_id: String,
    /// How long the installation may take.
    time_limit: Duration,
}

impl Scripts {
    pub(super) fn new(run_id: String, time_limit: Duration) -> Self {
        Self { run_id, time_limit }
    }

    /// Returns the ID of the detached command that is the run's installation with this number.
    pub(super) fn installation_id(&self, number: u32) -> String {
        format!("{}-patch-{number}", self.run_id)
    }

    pub(super) fn forecast(&self, is_dry_run: bool) -> Script {
        self.script("look for updates", include_str!("forecast.sh"))
            .with("dry_run", if is_dry_run { "yes" } else { "" })
            .within(REFRESH_LIMIT)
    }

    pub(super) fn download(&self) -> Script {
        self.script("download the updates", include_str!("download.sh"))
            .within(DOWNLOAD_LIMIT)
    }

    pub(super) fn install(&self) -> Script {
        let install = self.script("install the updates", include_str!("install.sh"));
        Script::new("install the updates", include_str!("isolate.sh"))
            .with("script", &install.text())
            .with("seconds", &self.time_limit.as_secs().to_string())
    }

    pub(super) fn changes(&self) -> Script {
        self.script("list the changed packages", include_str!("changes.sh"))
    }

    pub(super) fn discard(&self) -> Script {
        self.script("delete the downloads", include_str!("discard.sh"))
    }

    fn script(&self, purpose: &'static str, body: &'static str) -> Script {
        let lock_wait = MAX_LOCK_WAIT.min(self.time_limit / 2);
        Script::new(purpose, include_str!("common.sh"))
            .followed_by(include_str!("apt.sh"))
            .followed_by(include_str!("dnf.sh"))
            .followed_by(body)
            .with("id", &self.installation_id(1))
            .with("kubernetes", &KUBERNETES.join(" "))
            .with("lock_seconds", &lock_wait.as_secs().to_string())
    }
}
