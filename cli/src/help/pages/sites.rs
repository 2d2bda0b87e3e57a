//! Help for the commands that list and change sites.

use super::{KUBECONFIG, OUTPUT, Page, SERVICE};

pub(super) const PAGES: &[Page] = &[
    Page {
        command: "sites",
        description: "A site is never-seen, online, offline or retired. READY is the number of its \
            Ready nodes out of those that it should have, in all clusters. VERSION is its \
            agent's version, and CREDENTIAL and EXPIRES describe that agent's credential.",
        basic_flags: None,
        global_flags: &[SERVICE, KUBECONFIG, OUTPUT],
        reworded: &[],
        examples: &[
            ("List all sites", "muster sites"),
            (
                "Show which sites need attention, and why",
                "muster sites --unhealthy",
            ),
            (
                "List some sites as JSON",
                "muster sites --site 'shop-01*' -o json",
            ),
        ],
    },
    Page {
        command: "sites set",
        description: "A window belongs to the day on which it opens, so 'Sat 22:00-04:00' ends on \
            Sunday. Upgrades, patches and reboots start nodes only within it. Other jobs do so \
            with --window site.",
        basic_flags: None,
        global_flags: &[SERVICE, OUTPUT],
        reworded: &[],
        examples: &[
            (
                "Set the time zone and the window of one site",
                "muster sites set shop-017 --time-zone Europe/Berlin --window 'Mon-Fri 01:00-05:00'",
            ),
            (
                "Remove the window of many sites",
                "muster sites set 'shop-*' --no-window",
            ),
        ],
    },
    Page {
        command: "sites retire",
        description: "A retired site raises no alerts, and no host can join it. Its tasks fail \
            instead of waiting for its agent. Its nodes and its credentials stay until you \
            remove them with the leave and revoke commands.",
        basic_flags: None,
        global_flags: &[SERVICE, OUTPUT],
        reworded: &[],
        examples: &[
            ("Retire one site", "muster sites retire shop-017"),
            (
                "Retire many sites from a script",
                "muster sites retire 'popup-*' --yes",
            ),
        ],
    },
    Page {
        command: "sites restore",
        description: "The site keeps its time zone and its window. If you have revoked its \
            credentials, also enroll it again.",
        basic_flags: None,
        global_flags: &[SERVICE, OUTPUT],
        reworded: &[],
        examples: &[
            ("Reopen one site", "muster sites restore shop-017"),
            ("Reopen many sites", "muster sites restore 'popup-*'"),
        ],
    },
    Page {
        command: "sites import",
        description: "The enroll command tells the service of new sites by itself, and says so \
            if it could not. The file has no secrets. Importing it twice, or importing an \
            older copy, changes nothing.",
        basic_flags: None,
        global_flags: &[SERVICE, OUTPUT],
        reworded: &[],
        examples: &[
            (
                "Import the sites of the deployment on this machine",
                "muster sites import deployment/coordinator/sites.json",
            ),
            (
                "Import a copy of that file into another context's service",
                "muster sites import sites.json --use-context prod",
            ),
        ],
    },
];
