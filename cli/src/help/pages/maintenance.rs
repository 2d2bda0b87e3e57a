//! The help of the commands that take nodes out of service for a while.

use super::{CLUSTER, KUBECONFIG, MANAGED, OUTPUT, Page, SERVICE, TIMEOUT};

const GLOBAL_FLAGS: &[&str] = &[SERVICE, CLUSTER, KUBECONFIG, MANAGED, TIMEOUT, OUTPUT];

const REWORDED: &[(&str, &str)] = &[(
    "site-concurrency",
    "Number of nodes in each site to take out of service at the same time [default: 1]",
)];

pub(super) const PAGES: &[Page] = &[
    Page {
        command: "upgrade",
        description: "Muster checks each node and downloads the new version. It then drains the \
            node, upgrades it, waits until it is Ready and stays so, and uncordons it. Unless \
            Muster confirms the upgrade in time, the host restores the old version by itself, \
            also with no network. Upgrade the control plane or cloudcore first.",
        basic_flags: Some("to all yes dry-run site selector canary no-drain"),
        global_flags: GLOBAL_FLAGS,
        reworded: REWORDED,
        examples: &[
            (
                "See what is in the way, on every node",
                "muster upgrade --all --to v1.34.3 --dry-run",
            ),
            (
                "Upgrade one site first, and then ten at a time",
                "muster upgrade --all --to v1.34.3 --canary 1site --wave 10sites",
            ),
            (
                "Upgrade a site's only node, and test an application afterward",
                "muster upgrade till-1 --to v1.34.3 --no-drain --check 'curl -f localhost:8080'",
            ),
        ],
    },
    Page {
        command: "reboot",
        description: "Muster drains each node, reboots its host, waits until the Node is Ready \
            with a new boot ID, and uncordons it. A job reboots a host at most once, even if you \
            retry it.",
        basic_flags: Some("if-required all yes dry-run site selector canary no-drain"),
        global_flags: GLOBAL_FLAGS,
        reworded: REWORDED,
        examples: &[
            ("Reboot one node", "muster reboot till-1"),
            (
                "Reboot the nodes whose updates require it",
                "muster reboot --all --if-required --canary 1",
            ),
        ],
    },
    Page {
        command: "patch",
        description: "Muster downloads each host's updates from its own package sources. It then \
            drains the node, installs them, reboots if required, and lists what changed. The \
            Kubernetes packages stay at their versions. Updates can't be rolled back.",
        basic_flags: Some("no-reboot all yes dry-run site selector canary no-drain"),
        global_flags: GLOBAL_FLAGS,
        reworded: REWORDED,
        examples: &[
            ("List the pending updates", "muster patch --all --dry-run"),
            (
                "Patch some sites, and one node of them first",
                "muster patch --site 'shop-01*' --canary 1",
            ),
        ],
    },
];
