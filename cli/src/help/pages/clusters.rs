//! Help for the commands that inspect and change clusters.

use super::{CLUSTER, KUBECONFIG, MANAGED, OUTPUT, Page, SERVICE, TIMEOUT};

pub(super) const PAGES: &[Page] = &[
    Page {
        command: "console",
        description: "The command prints a login link that works once, and runs until you stop it. \
            Whoever opens the link acts with your credentials, so your role and your scope apply. \
            The console can pause, resume, retry and cancel jobs. It starts no new work.",
        basic_flags: None,
        global_flags: &[SERVICE, CLUSTER, KUBECONFIG],
        reworded: &[(
            "cluster",
            "In embedded mode, the name of the kubeconfig's cluster [default: default]",
        )],
        examples: &[
            ("Open the console on this machine", "muster console"),
            (
                "Open it as a viewer, who can change nothing",
                "muster console --creds viewer.creds",
            ),
        ],
    },
    Page {
        command: "nodes",
        description: "Usage comes from each node's kubelet. Where it is unknown, the reason is \
            printed below the table.",
        basic_flags: Some("site selector inventory limit sort watch show-labels"),
        global_flags: &[SERVICE, CLUSTER, KUBECONFIG, MANAGED, TIMEOUT, OUTPUT],
        reworded: &[
            (
                "timeout",
                "How long to wait for the kubelets to answer [default: 5s]",
            ),
            (
                "output",
                "Output format: table, json, jsonl, or kurl for the JSON of kURL's API",
            ),
        ],
        examples: &[
            (
                "List the nodes with the highest memory usage first",
                "muster nodes --sort memory",
            ),
            (
                "Keep watching the nodes that have a label",
                "muster nodes -l ring=canary --watch",
            ),
            (
                "List the nodes of some sites",
                "muster nodes --site 'shop-01*'",
            ),
        ],
    },
    Page {
        command: "hosts",
        description: "Muster keeps a host record for each host that it joins. The record holds the \
            host's site, address and SSH host key, which later commands use to reach the \
            host.",
        basic_flags: Some("all-clusters site selector inventory limit"),
        global_flags: &[SERVICE, CLUSTER, KUBECONFIG, MANAGED, OUTPUT],
        reworded: &[
            (
                "cluster",
                "Only the hosts of this cluster [env: MUSTER_CLUSTER]",
            ),
            (
                "workload",
                "Only the hosts of this Cluster API workload cluster",
            ),
            ("member", "Only the hosts of this Karmada member cluster"),
        ],
        examples: &[
            ("List the hosts of one site", "muster hosts --site shop-017"),
            ("Show every field of the records", "muster hosts -o json"),
        ],
    },
    Page {
        command: "hosts pin",
        description: "Muster refuses a host whose SSH key differs from the one in its host record. \
            If only the key has changed, check the new one on the machine itself, and record it \
            with this command. For a reinstalled or swapped machine, use the replace command.",
        basic_flags: None,
        global_flags: &[SERVICE, CLUSTER, OUTPUT],
        reworded: &[],
        examples: &[
            (
                "Accept the key with this fingerprint",
                "muster hosts pin till-1 SHA256:uNiVztksCsDhcc0u9e8BujQXVUpKZIDTMczCvj3tD2s",
            ),
            (
                "Do the same when several clusters have a node with this name",
                "muster hosts pin till-1 SHA256:uNiVztksCsDhcc0u9e8BujQXVUpKZIDTMczCvj3tD2s --cluster prod",
            ),
        ],
    },
    Page {
        command: "clusters",
        description: "The list includes the Cluster API workload clusters and the Karmada members \
            that those clusters manage.",
        basic_flags: None,
        global_flags: &[SERVICE, CLUSTER, KUBECONFIG, MANAGED, OUTPUT],
        reworded: &[
            ("cluster", "Only this cluster, and those that it manages"),
            ("workload", "Only this Cluster API workload cluster"),
            ("member", "Only this Karmada member cluster"),
        ],
        examples: &[
            ("List all clusters", "muster clusters"),
            (
                "Check the cluster in a kubeconfig, without a service",
                "muster clusters --use-context embedded --kubeconfig prod.yaml",
            ),
        ],
    },
    Page {
        command: "csrs",
        description: "A kubelet needs an approved CSR before it can join or serve logs. For each \
            pending CSR, this shows which approval rule it does not meet.",
        basic_flags: None,
        global_flags: &[SERVICE, CLUSTER, KUBECONFIG, MANAGED, OUTPUT],
        reworded: &[],
        examples: &[
            ("List the pending CSRs", "muster csrs"),
            (
                "List those of one cluster as JSON",
                "muster csrs --cluster prod -o json",
            ),
        ],
    },
    Page {
        command: "logs",
        description: "Muster reads each host's logs over SSH, and adds related objects and events \
            from the cluster. The file missing.txt lists anything that could not be \
            collected.",
        basic_flags: Some("out job since detach site selector inventory user identity"),
        global_flags: &[SERVICE, CLUSTER, KUBECONFIG, MANAGED, TIMEOUT, OUTPUT],
        reworded: &[
            ("timeout", "Time limit for the whole job [default: 30m]"),
            (
                "site",
                "Select the nodes of these sites, such as 'shop-01*,!shop-013'. With only hosts or --workload, a plain site name instead chooses the agent that connects to them",
            ),
        ],
        examples: &[
            (
                "Collect the last two hours from a node and from a host that has not joined",
                "muster logs till-1 ubuntu@192.168.1.22 --since 2h --out logs",
            ),
            (
                "Collect from every node of a site",
                "muster logs --site shop-017 --out logs",
            ),
            (
                "Download what an earlier job collected",
                "muster logs --job j42008ce8 --out logs",
            ),
        ],
    },
    Page {
        command: "apply",
        description: "This works like kubectl apply --server-side. With a service, the cluster agent \
            applies the objects, so you need no kubeconfig. To apply to several clusters, \
            repeat --cluster, --context, --workload or --member.",
        basic_flags: Some("filename recursive selector namespace force-conflicts dry-run detach"),
        global_flags: &[SERVICE, CLUSTER, KUBECONFIG, MANAGED, TIMEOUT, OUTPUT],
        reworded: &[],
        examples: &[
            (
                "Show what would change",
                "muster apply -f manifests/ --dry-run",
            ),
            (
                "Apply a file to two clusters of a service",
                "muster apply -f till.yaml --cluster east --cluster west",
            ),
        ],
    },
    Page {
        command: "doctor",
        description: "Each check that fails comes with a fix. This command does not connect to \
            hosts; to check a host, run a join with --dry-run.",
        basic_flags: Some("hosts method"),
        global_flags: &[SERVICE, CLUSTER, KUBECONFIG, MANAGED, OUTPUT],
        reworded: &[
            (
                "cluster",
                "Check only this cluster [default: the Muster context's cluster, or all] [env: \
                MUSTER_CLUSTER]",
            ),
            (
                "method",
                "Join method to check the cluster for: kubeadm, or keadm for KubeEdge [default: \
                detected]",
            ),
        ],
        examples: &[
            ("Run all checks", "muster doctor"),
            (
                "Check that KubeEdge has room for 900 more nodes",
                "muster doctor --method keadm --hosts 900",
            ),
        ],
    },
];
