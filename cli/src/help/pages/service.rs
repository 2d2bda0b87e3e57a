//! Help for the commands that set up and run a service.

use super::{CLUSTER, KUBECONFIG, LOG, MANAGED, NATS, OUTPUT, Page, SERVICE, STATE};

pub(super) const PAGES: &[Page] = &[
    Page {
        command: "up",
        description: "This is the quickest way to run a service. It prints two environment variables \
            that make other commands use it. For sites behind NAT, create a deployment \
            with the init command instead.",
        basic_flags: Some("listen site allow user identity metrics-listen"),
        global_flags: &[STATE, CLUSTER, KUBECONFIG, MANAGED, OUTPUT, LOG],
        reworded: &[
            (
                "cluster",
                "Name to give the cluster [default: \"default\"] [env: MUSTER_CLUSTER]",
            ),
            (
                "state-dir",
                "Directory for keys, jobs and downloads [default: ~/.local/state/muster]",
            ),
            (
                "role",
                "Roles of the agent, separated by commas: cluster, site or node [default: \
                cluster,site]",
            ),
            (
                "site",
                "Site to serve (repeatable) [default: the cluster's name]",
            ),
            (
                "allow",
                "IP range that the agent may connect to over SSH (repeatable) [default: all \
                private ranges]",
            ),
        ],
        examples: &[
            (
                "Serve the cluster in your kubeconfig",
                "muster up --cluster prod --identity ~/.ssh/fleet",
            ),
            (
                "Allow SSH connections to one subnet only",
                "muster up --allow 192.168.1.0/24",
            ),
        ],
    },
    Page {
        command: "init",
        description: "A deployment is a directory with the NATS server's configuration, a \
            certificate authority, and credentials. This command creates it, and prints \
            the commands that start the service. Running it again keeps the keys, and \
            renews the server's certificate.",
        basic_flags: None,
        global_flags: &[CLUSTER, OUTPUT, "js-domain"],
        reworded: &[
            (
                "cluster",
                "Also issue credentials for an agent of the cluster with this name",
            ),
            (
                "js-domain",
                "With --existing-nats: the JetStream domain of your NATS server",
            ),
        ],
        examples: &[
            (
                "Create a deployment that agents reach at hub.example.com",
                "muster init --host hub.example.com --cluster prod",
            ),
            (
                "Print the permissions to add to your own NATS server",
                "muster init --existing-nats --cluster prod --site shop-017",
            ),
            (
                "Print those of one person",
                "muster init --existing-nats --operator ana --role viewer",
            ),
        ],
    },
    Page {
        command: "enroll",
        description: "Run this on the machine that has the deployment directory. Choose who \
            gets the credentials with --cluster, --site, --nodes, --coordinator, --operator \
            or --subscriber. With --inventory, it writes an installer for each site's agent. \
            Enrolled sites appear in `muster sites`.",
        basic_flags: Some(
            "site nodes coordinator operator role sites clusters subscriber allow out list \
            identity inventory deployment",
        ),
        global_flags: &[CLUSTER, OUTPUT, "nats"],
        reworded: &[
            ("cluster", "For the cluster agent of this cluster"),
            (
                "nats",
                "Address of the NATS server, to tell the service of new sites [default: the \
                deployment's]",
            ),
            (
                "inventory",
                "Write an installer for each site in this spreadsheet or other inventory \
                (repeatable)",
            ),
            (
                "limit",
                "Write installers only for the sites of the hosts that match this pattern, as \
                in the join command",
            ),
            (
                "selector",
                "Write installers only for the sites of the hosts that have these labels",
            ),
        ],
        examples: &[
            (
                "Issue credentials for a person who runs the built-in jobs in some sites",
                "muster enroll --operator ana --role operator --sites 'shop-0*'",
            ),
            (
                "Issue credentials for a site's agent",
                "muster enroll --site shop-017 --allow 192.168.1.0/24",
            ),
            (
                "Write an installer for each site in a spreadsheet",
                "muster enroll -i shops.csv --identity ~/.ssh/fleet",
            ),
        ],
    },
    Page {
        command: "backup",
        description: "NATS and the coordinators keep running. With a service, this needs a \
            coordinator's credentials. The file has no keys, so also keep a copy of the \
            deployment directory.",
        basic_flags: None,
        global_flags: &[SERVICE, STATE, OUTPUT],
        reworded: &[],
        examples: &[
            (
                "Back up a service",
                "muster backup monday.gz --creds deployment/coordinator/coordinator.creds",
            ),
            (
                "Back up embedded mode's store",
                "muster backup monday.gz --use-context embedded",
            ),
        ],
    },
    Page {
        command: "restore",
        description: "NATS and the coordinators keep running. No record is replaced by an older \
            one, and no job starts or continues: the unfinished tasks in the backup end as \
            unknown. With a service, this needs a coordinator's credentials.",
        basic_flags: None,
        global_flags: &[SERVICE, STATE, OUTPUT],
        reworded: &[],
        examples: &[
            (
                "Restore a service that has lost its store",
                "muster restore monday.gz --creds deployment/coordinator/coordinator.creds",
            ),
            (
                "Restore into a new state directory",
                "muster restore monday.gz --use-context embedded --state-dir new",
            ),
        ],
    },
    Page {
        command: "revoke",
        description: "Run this on the machine that has the deployment directory. Choose whose \
            credentials to revoke with the same flags that enroll used. NATS at once \
            disconnects everyone who uses them. A revocation can't be undone.",
        basic_flags: None,
        global_flags: &[CLUSTER, OUTPUT, "nats"],
        reworded: &[
            ("cluster", "For the cluster agent of this cluster"),
            (
                "nats",
                "Address of the NATS server to notify [default: the deployment's]",
            ),
        ],
        examples: &[
            (
                "Revoke all credentials of a site",
                "muster revoke --site shop-017",
            ),
            (
                "Revoke a person's old credentials after issuing new ones",
                "muster revoke --operator ana --keep-latest",
            ),
        ],
    },
    Page {
        command: "audit",
        description: "The audit log has an entry for every request that changes something, every \
            remote session and every refusal. Entries are listed oldest first, and must match \
            all filters. A user with a scope sees their own entries, and those about their sites \
            and clusters.",
        basic_flags: None,
        global_flags: &[SERVICE, CLUSTER, OUTPUT],
        reworded: &[("cluster", "Only entries about this cluster [default: all]")],
        examples: &[
            (
                "See who has done what to a node",
                "muster audit --node shop-017-worker-1",
            ),
            (
                "List what a user was refused this week",
                "muster audit --user ana --refused --since 7d",
            ),
            (
                "Export a day, with one JSON object on each line",
                "muster audit --since 2027-01-31 --until 2027-02-01 -o jsonl",
            ),
        ],
    },
    Page {
        command: "coordinator",
        description: "The coordinator connects to a running NATS server, and keeps all its data \
            there. You can run several coordinators for high availability.",
        basic_flags: None,
        global_flags: &[NATS, STATE, LOG],
        reworded: &[(
            "state-dir",
            "Directory for the signing key, if --creds has none [default: \
                ~/.local/state/muster]",
        )],
        examples: &[
            (
                "Run the coordinator of a deployment",
                "muster coordinator --creds deployment/coordinator/coordinator.creds",
            ),
            (
                "Let Prometheus scrape it from other machines",
                "muster coordinator --creds coordinator.creds --metrics-listen 0.0.0.0:9464",
            ),
        ],
    },
    Page {
        command: "agent",
        description: "An agent has one or more roles. A cluster agent holds a kubeconfig. A site \
            agent logs in to the hosts on its network over SSH. A node agent reports the \
            usage of its own node. Agents only make outgoing connections, so they work \
            behind NAT.",
        basic_flags: Some("role site allow user identity metrics-listen"),
        global_flags: &[NATS, STATE, CLUSTER, KUBECONFIG, MANAGED, LOG],
        reworded: &[
            (
                "cluster",
                "Name of the cluster that the agent serves [default: as in --creds, or else \
                \"default\"] [env: MUSTER_CLUSTER]",
            ),
            (
                "state-dir",
                "Directory for keys and downloads [default: ~/.local/state/muster]",
            ),
            (
                "metrics-listen",
                "Address for /metrics, /healthz and /readyz [default: 127.0.0.1:9465, or a free \
                port if that is taken]",
            ),
        ],
        examples: &[
            (
                "Run a cluster agent",
                "muster agent --creds cluster-prod.creds --kubeconfig prod.yaml",
            ),
            (
                "Run a site agent",
                "muster agent --creds site-shop-017.creds --identity shop.key",
            ),
        ],
    },
    Page {
        command: "refused",
        description: "An agent runs only tasks that the coordinator has signed. An entry here \
            usually means that an agent has the wrong coordinator key, or that someone \
            else can publish to its queue.",
        basic_flags: None,
        global_flags: &[SERVICE, OUTPUT],
        reworded: &[],
        examples: &[
            ("List the refused messages", "muster refused"),
            (
                "Show the start of each message too",
                "muster refused -o json",
            ),
        ],
    },
];
