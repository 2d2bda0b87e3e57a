//! What each command's help says, apart from its summary and the texts of its flags.
//!
//! A new command needs a place in [`GROUPS`], and a [`Page`] in one of the modules below.

mod agents;
mod clusters;
mod drift;
mod exec;
mod jobs;
mod maintenance;
mod nodes;
mod service;
mod sessions;
mod settings;
mod sites;

/// The sections of `muster --help`.
pub(super) const GROUPS: [(&str, &[&str]); 6] = [
    (
        "Add and remove nodes",
        &[
            "join",
            "leave",
            "replace",
            "diff",
            "sync",
            "render",
            "monitor",
            "hostkeys",
            "pins",
            "inventory",
        ],
    ),
    ("Keep nodes up to date", &["upgrade", "patch", "reboot"]),
    (
        "Work with clusters",
        &[
            "console", "nodes", "sites", "hosts", "clusters", "csrs", "exec", "ssh", "proxy",
            "logs", "apply", "doctor",
        ],
    ),
    (
        "Manage jobs",
        &[
            "jobs", "watch", "explain", "pause", "resume", "retry", "cancel", "submit", "validate",
            "schema",
        ],
    ),
    (
        "Run a service",
        &[
            "up",
            "init",
            "enroll",
            "revoke",
            "audit",
            "coordinator",
            "agent",
            "supervise",
            "agents",
            "refused",
            "backup",
            "restore",
        ],
    ),
    ("Settings", &["context", "completions"]),
];

/// The commands that read only the flags themselves, and not their environment variables.
pub(super) const IGNORING_VARIABLES: [&str; 1] = ["context add"];

// Sets of global flags, by their long names.
const SERVICE: &str = "use-context nats creds nkey tlsca tlscert tlskey js-domain subject-prefix state-dir log-format";
const NATS: &str = "nats creds nkey tlsca tlscert tlskey js-domain";
const STATE: &str = "state-dir";
const CLUSTER: &str = "cluster";
const KUBECONFIG: &str = "kubeconfig context";
const MANAGED: &str = "workload member";
const TIMEOUT: &str = "timeout";
const OUTPUT: &str = "output";
const LOG: &str = "log-format";

/// The help of one command.
pub(super) struct Page {
    /// The words after `muster`.
    pub(super) command: &'static str,
    /// The paragraph that `--help` shows below the summary.
    pub(super) description: &'static str,
    /// The long names of the flags that `-h` shows. `None` stands for all of the command's own.
    pub(super) basic_flags: Option<&'static str>,
    /// The global flags that the command uses. The others are accepted, but not shown.
    pub(super) global_flags: &'static [&'static str],
    /// Help texts for shared flags that mean something more specific here.
    pub(super) reworded: &'static [(&'static str, &'static str)],
    /// Each example's purpose and command line.
    pub(super) examples: &'static [(&'static str, &'static str)],
}

pub(super) fn all() -> impl Iterator<Item = &'static Page> {
    [
        nodes::PAGES,
        drift::PAGES,
        maintenance::PAGES,
        clusters::PAGES,
        exec::PAGES,
        sites::PAGES,
        sessions::PAGES,
        jobs::PAGES,
        service::PAGES,
        agents::PAGES,
        settings::PAGES,
    ]
    .into_iter()
    .flatten()
}

pub(super) fn find(command: &str) -> Option<&'static Page> {
    all().find(|page| page.command == command)
}
