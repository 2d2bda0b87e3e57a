//! Help for the commands that follow, control and submit jobs.

use super::{CLUSTER, KUBECONFIG, MANAGED, OUTPUT, Page, SERVICE, TIMEOUT};

/// What `--cluster` means to a command that takes a job.
const CLUSTER_OF_JOB: (&str, &str) = (
    "cluster",
    "Cluster in which to look for the job, if you don't give its ID [env: MUSTER_CLUSTER]",
);

/// What the shared flags mean to `resume` and `retry`.
const RESTART_FLAGS: &[(&str, &str)] = &[
    CLUSTER_OF_JOB,
    (
        "kubeconfig",
        "Kubeconfig file, in embedded mode [default: the one that the job started with]",
    ),
    (
        "context",
        "Context in the kubeconfig [default: the one that the job started with]",
    ),
];

pub(super) const PAGES: &[Page] = &[
    Page {
        command: "jobs",
        description: "Commands such as join and leave each create a job. A target is one host, node \
            or cluster that a job works on. The newest job is listed first.",
        basic_flags: None,
        global_flags: &[SERVICE, CLUSTER, MANAGED, OUTPUT],
        reworded: &[
            (
                "cluster",
                "Only the jobs of this cluster [env: MUSTER_CLUSTER]",
            ),
            (
                "workload",
                "Only the jobs of this Cluster API workload cluster",
            ),
            ("member", "Only the jobs of this Karmada member cluster"),
        ],
        examples: &[
            (
                "List the joins that failed in the last day",
                "muster jobs --kind join --state failed --since 24h",
            ),
            (
                "Show the targets of the job whose ID starts with j42",
                "muster jobs j42",
            ),
            (
                "Save the latest job's settings as a job file",
                "muster jobs latest --settings > job.yaml",
            ),
        ],
    },
    Page {
        command: "watch",
        description: "The exit status is that of the job. Pressing Ctrl-C stops watching, but does \
            not stop the job.",
        basic_flags: Some("timeout"),
        global_flags: &[SERVICE, CLUSTER, TIMEOUT, OUTPUT],
        reworded: &[
            CLUSTER_OF_JOB,
            (
                "timeout",
                "Stop watching after this long, such as 10m [default: when the job ends]",
            ),
        ],
        examples: &[
            ("Follow the latest job", "muster watch"),
            (
                "Print a job's events as JSON, one per line",
                "muster watch j42008ce8 -o jsonl",
            ),
        ],
    },
    Page {
        command: "explain",
        description: "For each host that did not succeed, this prints a timeline, the cause, the \
            relevant log lines and a fix. When many hosts failed, it prints one example \
            for each cause.",
        basic_flags: None,
        global_flags: &[SERVICE, CLUSTER, OUTPUT],
        reworded: &[CLUSTER_OF_JOB],
        examples: &[
            ("Explain the latest job", "muster explain"),
            (
                "Explain one host of the job whose ID starts with j42",
                "muster explain j42 till-1",
            ),
        ],
    },
    Page {
        command: "pause",
        description: "The job stays paused until you resume or cancel it, or until its time limit.",
        basic_flags: None,
        global_flags: &[SERVICE, CLUSTER, OUTPUT],
        reworded: &[CLUSTER_OF_JOB],
        examples: &[
            ("Pause a job", "muster pause j42008ce8"),
            (
                "Pause the latest job, if you submitted it",
                "muster pause latest",
            ),
        ],
    },
    Page {
        command: "resume",
        description: "In embedded mode, this also continues a job whose command was interrupted. The \
            SSH, download and kubeconfig flags then default to those that the job started \
            with. They can't be changed for a job on a service.",
        basic_flags: Some("detach identity ask-password"),
        global_flags: &[SERVICE, CLUSTER, KUBECONFIG, OUTPUT],
        reworded: RESTART_FLAGS,
        examples: &[
            ("Continue the only unfinished job", "muster resume"),
            (
                "Continue a job on a service, without waiting for it",
                "muster resume j42008ce8 --detach",
            ),
        ],
    },
    Page {
        command: "retry",
        description: "If the job has ended, the retry is a new job with the same settings. In \
            embedded mode, the SSH, download and kubeconfig flags default to those that \
            the job started with. They can't be changed for a job on a service.",
        basic_flags: Some("detach identity ask-password"),
        global_flags: &[SERVICE, CLUSTER, KUBECONFIG, OUTPUT],
        reworded: RESTART_FLAGS,
        examples: &[
            (
                "Retry the hosts that failed in the latest job, if you submitted it",
                "muster retry latest",
            ),
            (
                "Retry an embedded job with another SSH key",
                "muster retry j42008ce8 --identity ~/.ssh/fleet",
            ),
        ],
    },
    Page {
        command: "cancel",
        description: "Hosts that have not started are skipped. Canceling does not undo what the job \
            has already done. A node that is being upgraded, patched or rebooted finishes first, \
            and one that is being drained for that is uncordoned.",
        basic_flags: None,
        global_flags: &[SERVICE, CLUSTER, OUTPUT],
        reworded: &[CLUSTER_OF_JOB],
        examples: &[
            ("Cancel a job", "muster cancel j42008ce8"),
            (
                "Cancel the latest job, if you submitted it",
                "muster cancel latest",
            ),
        ],
    },
    Page {
        command: "submit",
        description: "The command follows the job until it ends. Flags override the settings in the \
            file.",
        basic_flags: Some("file dry-run detach idempotency-key user identity canary timeout"),
        global_flags: &[SERVICE, CLUSTER, KUBECONFIG, MANAGED, TIMEOUT, OUTPUT],
        reworded: &[
            (
                "timeout",
                "Time limit for the whole job, such as 90s or 2h [default: the file's]",
            ),
            (
                "concurrency",
                "Number of hosts to work on at the same time [default: the file's]",
            ),
        ],
        examples: &[
            (
                "Check the hosts in a job file, without changing anything",
                "muster submit -f job.yaml --dry-run",
            ),
            (
                "Submit a job from CI, so that a repeated run creates no second job",
                "muster submit -f job.yaml --idempotency-key build-1842 --detach",
            ),
        ],
    },
    Page {
        command: "validate",
        description: "Every problem is listed with its line number. This command makes no \
            network connection.",
        basic_flags: None,
        global_flags: &[OUTPUT],
        reworded: &[],
        examples: &[
            ("Check a file", "muster validate -f job.yaml"),
            (
                "Print the job as Muster reads it",
                "muster validate -f job.yaml -o json",
            ),
        ],
    },
    Page {
        command: "schema",
        description: "Editors can use the schema to complete and check job files.",
        basic_flags: None,
        global_flags: &[],
        reworded: &[],
        examples: &[
            (
                "Save the schema for your editor",
                "muster schema > muster-job.schema.json",
            ),
            ("Read the description of each field", "muster schema | less"),
        ],
    },
];
