//! Help for the commands that open a session on one host.

use super::{CLUSTER, KUBECONFIG, MANAGED, Page, SERVICE};

pub(super) const PAGES: &[Page] = &[
    Page {
        command: "ssh",
        description: "The site's agent logs in with its own SSH credentials, so you need no key \
            and no route to the host. The session is encrypted between this command and the site. \
            The exit status is that of the remote command, or 255 if the session fails. To close \
            a session that hangs, press Enter, ~ and then a period.",
        basic_flags: Some("site tty no-tty inventory identity"),
        global_flags: &[SERVICE, CLUSTER, KUBECONFIG, MANAGED],
        reworded: &[
            (
                "user",
                "SSH user to log in as, before becoming root [default: the recorded one]",
            ),
            (
                "identity",
                "SSH private key to use in place of the site's own (repeatable)",
            ),
        ],
        examples: &[
            ("Open a root shell on a node", "muster ssh till-1"),
            (
                "Run one command",
                "muster ssh till-1 -- systemctl start kubelet",
            ),
            (
                "Reach a host that has not joined",
                "muster ssh --site shop-017 192.168.1.21",
            ),
        ],
    },
    Page {
        command: "proxy",
        description: "Use it as OpenSSH's ProxyCommand, so that ssh, scp, rsync and Ansible reach \
            hosts behind NAT. They log in with your own keys, and verify the host's key \
            themselves. The site's agent only passes bytes on, within its allowed address ranges.",
        basic_flags: Some("site inventory"),
        global_flags: &[SERVICE, CLUSTER, KUBECONFIG, MANAGED],
        reworded: &[],
        examples: &[
            (
                "Connect to a node's SSH port, as the ProxyCommand `muster proxy %h` does",
                "muster proxy till-1",
            ),
            (
                "Connect to a port of a host that has not joined",
                "muster proxy --site shop-017 192.168.1.21 2222",
            ),
        ],
    },
];
