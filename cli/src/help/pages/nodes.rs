//! Help for the commands that add and remove nodes.

use super::{CLUSTER, KUBECONFIG, MANAGED, OUTPUT, Page, SERVICE, TIMEOUT};

pub(super) const PAGES: &[Page] = &[
    Page {
        command: "join",
        description: "Muster logs in to each host over SSH, runs preflight checks, and then runs \
            kubeadm join or keadm join. It reports success only when the Node is Ready. \
            Running the command again is safe: hosts that have already joined are skipped.",
        basic_flags: Some(
            "label site install dry-run detach inventory limit method user identity \
            ask-password canary",
        ),
        global_flags: &[SERVICE, CLUSTER, KUBECONFIG, MANAGED, TIMEOUT, OUTPUT],
        reworded: &[],
        examples: &[
            (
                "Check one host and show the plan, without changing anything",
                "muster join till-1=ubuntu@192.168.1.21 --dry-run",
            ),
            (
                "Install containerd and the kubelet on a new host, and join it",
                "muster join ubuntu@192.168.1.21 --install --label ring=canary",
            ),
            (
                "Join the hosts in a spreadsheet: one site first, then 10% at a time",
                "muster join -i shops.csv --canary 1site --wave 10% --max-failures 2%",
            ),
        ],
    },
    Page {
        command: "leave",
        description: "Muster drains each node, runs kubeadm reset or keadm reset on its host over \
            SSH, and deletes the Node. It asks for confirmation first. Evicted pods lose \
            the data in their emptyDir volumes.",
        basic_flags: Some(
            "yes unreachable drain-timeout dry-run detach site selector inventory user identity",
        ),
        global_flags: &[SERVICE, CLUSTER, KUBECONFIG, MANAGED, TIMEOUT, OUTPUT],
        reworded: &[
            (
                "site",
                "Select the nodes of these sites, such as 'shop-01*,!shop-013'. With only names, a plain site name instead chooses the agent that connects to them",
            ),
            (
                "concurrency",
                "Number of nodes to remove at the same time [default: 1]",
            ),
            (
                "waive",
                "Continue even if the check with this code fails, such as drain.data_loss (repeatable)",
            ),
        ],
        examples: &[
            (
                "Show the plan, and anything that would block the drain",
                "muster leave till-1 --dry-run",
            ),
            (
                "Remove all nodes of one site without being asked",
                "muster leave --site shop-017 --yes",
            ),
            (
                "Remove a node whose machine is broken",
                "muster leave till-3 --unreachable",
            ),
        ],
    },
    Page {
        command: "replace",
        description: "Muster shows the new machine's SSH host key for confirmation, and checks the \
            machine. It then deletes the old Node, and joins the machine with the old site, \
            labels and taints. It refuses while the old Node is Ready. If the command is \
            interrupted, run it again.",
        basic_flags: Some("host-key yes dry-run site label install user identity ask-password"),
        global_flags: &[SERVICE, CLUSTER, KUBECONFIG, MANAGED, TIMEOUT, OUTPUT],
        reworded: &[
            ("timeout", "Time limit for each of the jobs [default: 24h]"),
            (
                "credential",
                "Name of an SSH credential in the agent's --ssh-credentials file [default: the old machine's]",
            ),
            (
                "approve-csrs",
                "Approve the kubelet's certificate signing requests that pass Muster's checks [default: as for the old machine]",
            ),
        ],
        examples: &[
            (
                "Replace a machine that was reinstalled",
                "muster replace till-1",
            ),
            (
                "Install the node software on a new machine at another address, and use that",
                "muster replace till-1=ubuntu@192.168.1.35 --install",
            ),
            (
                "Give the expected host key instead of being asked",
                "muster replace till-1 --host-key SHA256:uNiVztksCsDhcc0u9e8BujQXVUpKZIDTMczCvj3tD2s",
            ),
        ],
    },
    Page {
        command: "render",
        description: "User-data is the cloud-init or Ignition file that a machine reads on its first \
            boot. The machine then joins the cluster by itself, without SSH. The file \
            contains a bootstrap token, so keep it secret.",
        basic_flags: Some("monitor profile ssh-key label file out seed secret site inventory"),
        global_flags: &[SERVICE, CLUSTER, KUBECONFIG, MANAGED, TIMEOUT, OUTPUT],
        reworded: &[
            (
                "timeout",
                "Time limit for building the user-data [default: 15m]",
            ),
            (
                "site",
                "Site that the named machines belong to. With other selectors or with no names, select the machines of these sites, such as 'shop-01*'",
            ),
            (
                "selector",
                "Select machines by their labels in the inventory, or else joined nodes by theirs",
            ),
            (
                "method",
                "Another way to write --profile kubeadm or --profile keadm",
            ),
        ],
        examples: &[
            (
                "Print cloud-init user-data for one cloud machine",
                "muster render --name worker-7 --ssh-key ~/.ssh/id_ed25519.pub --cloud-provider aws",
            ),
            (
                "Write a seed image for each of two KubeEdge nodes, and wait until they are Ready",
                "muster render --name till-1 till-2 --profile keadm --seed --out seeds --monitor",
            ),
            (
                "Write user-data for each of one site's hosts in a spreadsheet",
                "muster render -i shops.csv --site shop-017 --out user-data",
            ),
        ],
    },
    Page {
        command: "monitor",
        description: "Use this for machines that join by themselves, for example with user-data from \
            the render command. Muster shows each machine's progress, and explains where \
            it is stuck. It does not log in to the machines.",
        basic_flags: Some("until approve-csrs label site detach timeout"),
        global_flags: &[SERVICE, CLUSTER, KUBECONFIG, MANAGED, TIMEOUT, OUTPUT],
        reworded: &[(
            "timeout",
            "How long to wait for the machines [default: 90m]",
        )],
        examples: &[
            (
                "Wait for two machines",
                "muster monitor 192.168.1.21 till-2=192.168.1.22",
            ),
            (
                "Also approve the kubelet's certificate signing requests",
                "muster monitor till-3=192.168.1.23 --approve-csrs",
            ),
        ],
    },
    Page {
        command: "hostkeys",
        description: "The agent of each host's site reads the host's SSH key, and Muster pins it: \
            later jobs accept only this key for that site, address and port. Compare the \
            printed fingerprints with those on the hosts.",
        basic_flags: Some("site replace dry-run detach inventory limit"),
        global_flags: &[SERVICE, CLUSTER, TIMEOUT, OUTPUT],
        reworded: &[("timeout", "Time limit for the whole job [default: 10m]")],
        examples: &[
            (
                "Pin the keys of all hosts in a spreadsheet",
                "muster hostkeys -i shops.csv",
            ),
            (
                "Pin the new key of a host that has not joined yet",
                "muster hostkeys --replace --site shop-017 192.168.1.21",
            ),
        ],
    },
    Page {
        command: "pins",
        description: "A pin is the SSH host key that jobs require at one address of a site. The \
            hostkeys command creates pins. The list notes each pin that differs from the host \
            record at its address.",
        basic_flags: None,
        global_flags: &[SERVICE, OUTPUT],
        reworded: &[],
        examples: &[
            ("List all pins", "muster pins"),
            ("List the pins of one site", "muster pins --site shop-017"),
        ],
    },
    Page {
        command: "pins delete",
        description: "Jobs then check the host against its host record, or else against \
            known_hosts. The leave command deletes a node's pin by itself.",
        basic_flags: None,
        global_flags: &[SERVICE, OUTPUT],
        reworded: &[],
        examples: &[
            (
                "Delete the pin of an address",
                "muster pins delete 192.168.1.21 --site shop-017",
            ),
            ("Delete the pin of a node", "muster pins delete till-1"),
        ],
    },
    Page {
        command: "inventory",
        description: "Use this to check a spreadsheet or an Ansible inventory before you pass it to \
            another command. It makes no network connection.",
        basic_flags: None,
        global_flags: &[OUTPUT],
        reworded: &[],
        examples: &[
            ("Show all hosts", "muster inventory -i shops.csv"),
            (
                "Show the hosts that a pattern selects",
                "muster inventory -i shops.csv --limit 'shop-01*,!till-9'",
            ),
        ],
    },
];
