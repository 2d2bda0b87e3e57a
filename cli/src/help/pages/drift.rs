//! Help for the commands that compare a cluster with an inventory.

use super::{CLUSTER, KUBECONFIG, MANAGED, OUTPUT, Page, SERVICE, TIMEOUT};

pub(super) const PAGES: &[Page] = &[
    Page {
        command: "diff",
        description: "Muster lists the hosts that have not joined, the nodes that the inventory does \
            not list, and differences in labels, taints, site, address and version. It changes \
            nothing, and logs in to no host. A site that is offline is unknown, and does not count \
            as a difference.",
        basic_flags: None,
        global_flags: &[SERVICE, CLUSTER, KUBECONFIG, MANAGED, OUTPUT],
        reworded: &[],
        examples: &[
            ("Compare the whole fleet", "muster diff -i shops.csv"),
            (
                "Fail a CI job if some sites differ",
                "muster diff -i shops.csv --site 'shop-01*' --exit-code",
            ),
        ],
    },
    Page {
        command: "sync",
        description: "Muster shows the same differences as the diff command, asks for confirmation, \
            and runs jobs that join the missing hosts and correct labels and taints. It removes \
            only labels and taints that it has set, and removes nodes only with --prune. The \
            rollout flags apply to each job.",
        basic_flags: Some(
            "prune max-prune yes site inventory limit install dry-run user identity canary",
        ),
        global_flags: &[SERVICE, CLUSTER, KUBECONFIG, MANAGED, TIMEOUT, OUTPUT],
        reworded: &[
            ("timeout", "Time limit for each job [default: 24h]"),
            (
                "concurrency",
                "Number of hosts to work on at the same time [default: 50, and 1 for --prune]",
            ),
            (
                "detach",
                "Print the IDs of the jobs and return at once. Needs a service",
            ),
        ],
        examples: &[
            (
                "Check the changes, without making them",
                "muster sync -i shops.csv --prune --dry-run",
            ),
            (
                "Join new hosts and correct labels, one site first",
                "muster sync -i shops.csv --canary 1site",
            ),
            (
                "Also remove up to 3 nodes that the file no longer lists",
                "muster sync -i shops.csv --prune --max-prune 3",
            ),
        ],
    },
];
