//! How edgecore is installed on a host, as `inspect.sh` reports it.

use muster_messages::failure::Failure;

use crate::host::{Facts, Remote, Reply, Runtime, RuntimeKind, Script};
use crate::methods::images::ImageStore;
use crate::methods::keadm::CONFIG_FILE;
use crate::methods::keadm::install::KEADM;

/// The only program that keadm replaces.
pub(super) const EDGECORE: &str = "/usr/local/bin/edgecore";
/// The file with which keadm keeps two of its commands from running at once.
pub(super) const LOCK_FILE: &str = "/etc/kubeedge/idempotency_record";

const DEFAULT_DATABASE: &str = "/var/lib/kubeedge/edgecore.db";
const DEFAULT_ENDPOINT: &str = "unix:///run/containerd/containerd.sock";

/// edgecore's unit and configuration.
#[derive(Default)]
pub(super) struct Installation {
    /// The program that the unit starts.
    pub(super) program: String,
    /// Whether the configuration sets `rootDirectory`.
    pub(super) sets_root_directory: bool,
    /// Whether edgecore uses Docker without CRI.
    pub(super) uses_dockershim: bool,
    /// Whether the configuration sets `containerRuntimeEndpoint`, and not only its older name.
    pub(super) sets_endpoint: bool,
    /// The runtime's CRI endpoint.
    pub(super) endpoint: String,
    /// Whether [`LOCK_FILE`] exists.
    pub(super) is_locked: bool,
    pub(super) is_keadm_running: bool,
    /// The path of the SQLite file.
    pub(super) database: String,
}

impl Installation {
    pub(super) async fn read(host: &mut Remote) -> Result<Self, Failure> {
        let script = Script::new("read edgecore's settings", include_str!("../config.sh"))
            .followed_by(include_str!("inspect.sh"));
        Ok(Self::parse(&host.run(&script).await?))
    }

    pub(super) fn parse(reply: &Reply) -> Self {
        let endpoint = reply.get("endpoint").or(reply.get("old_endpoint"));
        Self {
            program: reply.text("program"),
            sets_root_directory: reply.has("root_directory"),
            uses_dockershim: reply.get("runtime_type") == Some("docker"),
            sets_endpoint: reply.has("endpoint"),
            endpoint: endpoint.unwrap_or(DEFAULT_ENDPOINT).to_owned(),
            is_locked: reply.has("locked"),
            is_keadm_running: reply.has("keadm_runs"),
            // systemd starts a service in the root directory.
            database: match reply.get("database").unwrap_or(DEFAULT_DATABASE) {
                path if path.starts_with('/') => path.to_owned(),
                path => format!("/{path}"),
            },
        }
    }

    /// Returns the runtime that edgecore uses, if it is one that Muster recognizes.
    pub(super) fn runtime<'a>(&self, facts: &'a Facts) -> Option<&'a Runtime> {
        let mut runtimes = facts.runtimes.iter();
        runtimes.find(|runtime| runtime.listens_at(&self.endpoint))
    }

    pub(super) fn image_store(&self, facts: &Facts) -> ImageStore<'_> {
        let runtime = self.runtime(facts);
        ImageStore {
            kind: runtime.map_or(RuntimeKind::Containerd, |runtime| runtime.kind),
            socket: self.endpoint.trim_start_matches("unix://"),
        }
    }

    /// Returns every file that keadm or a new edgecore may change.
    ///
    /// A new edgecore rewrites its configuration and migrates its database, so the three only work
    /// together. The files beside the database may hold its last transactions.
    pub(super) fn files(&self) -> Vec<String> {
        let fixed = [
            EDGECORE,
            CONFIG_FILE,
            LOCK_FILE,
            "/etc/kubeedge/upgrade_report.json",
            "/etc/kubeedge/edgecore.service",
            "/etc/systemd/system/edgecore.service",
            KEADM,
            "/usr/local/bin/keadm.before-muster",
            "/var/lib/muster/keadm-installed",
        ];
        let database = ["", "-journal", "-shm", "-wal"].map(|end| self.database.clone() + end);
        fixed
            .into_iter()
            .map(str::to_owned)
            .chain(database)
            .collect()
    }
}
