//! The help of the command that runs other commands on hosts.

use super::{CLUSTER, KUBECONFIG, MANAGED, OUTPUT, Page, SERVICE, TIMEOUT};

pub(super) const PAGES: &[Page] = &[Page {
    command: "exec",
    description: "The agent of each host's site runs the command, at most once. If its result is \
        lost, the host ends as unknown. Hosts with the same output are shown together. With an \
        inventory or an address, a host does not need to have joined. The exit status is 0 only if \
        the command's was 0 on every host.",
    basic_flags: Some("script all yes dry-run site selector inventory"),
    global_flags: &[SERVICE, CLUSTER, KUBECONFIG, MANAGED, TIMEOUT, OUTPUT],
    reworded: &[(
        "timeout",
        "Time limit for the whole job, at which running commands are stopped [default: 24h]",
    )],
    examples: &[
        (
            "Start the kubelet of one node",
            "muster exec till-1 -- systemctl start kubelet",
        ),
        (
            "Use a shell on the nodes of some sites",
            "muster exec --site 'shop-01*' -- sh -c 'df -h / | tail -1'",
        ),
        (
            "Run a script on an inventory's hosts, on one of them first",
            "muster exec -i shops.csv --script fix.sh --canary 1",
        ),
    ],
}];
