//! Help for the commands that list, supervise and change agents.

use super::{LOG, OUTPUT, Page, SERVICE, STATE, TIMEOUT};

/// The rollout's flags, which are about hosts in every other command.
const ROLLOUT: &[(&str, &str)] = &[
    (
        "canary",
        "Change this many agents first, and pause if any of them fails",
    ),
    (
        "wave",
        "Change the remaining agents in batches of this size, one batch after another [default: all in one]",
    ),
    (
        "site-concurrency",
        "Number of agents in each site to change at the same time",
    ),
    (
        "max-failures",
        "Pause the job when more than this many agents have failed",
    ),
    (
        "window",
        "Start only at these times in each site's time zone, such as 'Mon-Fri 01:00-05:00'. Use \
        'site' for each site's stored window [default: always]",
    ),
];

pub(super) const PAGES: &[Page] = &[
    Page {
        command: "agents",
        description: "An agent with several roles has one row for each role. An offline site keeps \
            a row for its last agent, until you retire the site. BINARY is the start of the \
            SHA-256 of an agent that can be changed remotely. CREDENTIAL is an ID from \
            `muster enroll --list`.",
        basic_flags: None,
        global_flags: &[SERVICE, OUTPUT],
        reworded: &[],
        examples: &[
            ("List the agents", "muster agents"),
            (
                "List the agents of another service",
                "muster agents --use-context staging",
            ),
        ],
    },
    Page {
        command: "agents upgrade",
        description: "Each binary needs a signature by the root key: the one in FILE.sig, or else \
            a new one from the deployment directory. An agent verifies it, downloads the binary \
            and restarts. If the new agent crashes or does not reach the coordinator, its \
            supervisor starts the old one again. An offline site is upgraded when it is back.",
        basic_flags: Some("binary deployment yes dry-run site all canary wave window"),
        global_flags: &[SERVICE, TIMEOUT, OUTPUT],
        reworded: ROLLOUT,
        examples: &[
            (
                "Upgrade the agent of one site",
                "muster agents upgrade --site shop-017 --binary ./muster",
            ),
            (
                "Upgrade a fleet with two architectures, in waves",
                "muster agents upgrade --all --binary x86/muster --binary arm/muster --canary 2 --wave 20%",
            ),
        ],
    },
    Page {
        command: "agents renew",
        description: "Run this on the machine that has the deployment directory. Each agent \
            connects with its new credential, and then restarts with it. Its old credential is \
            revoked only after that. If you stop following the job, run this command with \
            --finish later.",
        basic_flags: Some(
            "expiring-within generate-identity finish deployment yes dry-run site all canary wave",
        ),
        global_flags: &[SERVICE, TIMEOUT, OUTPUT],
        reworded: ROLLOUT,
        examples: &[
            (
                "Renew the credentials that expire within 90 days",
                "muster agents renew --all --expiring-within 90",
            ),
            (
                "Also give a site a new SSH key",
                "muster agents renew --site shop-017 --generate-identity",
            ),
            (
                "Revoke the old credentials of sites that were offline during a renewal",
                "muster agents renew --all --finish",
            ),
        ],
    },
    Page {
        command: "agents sign",
        description: "Run this on the machine that has the deployment directory. It needs no \
            network. Copy each FILE.sig along with its binary. An agent refuses a signature that \
            is older than the last one it has accepted, so sign a binary again to go back to it.",
        basic_flags: None,
        global_flags: &[OUTPUT],
        reworded: &[],
        examples: &[
            ("Sign one binary", "muster agents sign ./muster"),
            (
                "Sign the binaries of two architectures",
                "muster agents sign x86/muster arm/muster",
            ),
        ],
    },
    Page {
        command: "supervise",
        description: "The supervisor starts the agent, and reverts an upgrade or a renewal that \
            the agent does not confirm. It keeps new binaries and credentials in the state \
            directory, which must survive a reboot. The installers from the enroll command set this up.",
        basic_flags: None,
        global_flags: &[STATE, LOG],
        reworded: &[(
            "state-dir",
            "Directory for new binaries and credentials [default: ~/.local/state/muster]",
        )],
        examples: &[
            (
                "Run a site's agent",
                "muster supervise agent --creds site-shop-017.creds --identity fleet.key",
            ),
            (
                "Choose where the supervisor keeps its files",
                "muster supervise agent --creds site-shop-017.creds --state-dir /srv/muster",
            ),
        ],
    },
];
