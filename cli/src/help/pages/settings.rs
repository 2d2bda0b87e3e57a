//! Help for the commands that change the user's own settings.

use super::{CLUSTER, NATS, OUTPUT, Page};

pub(super) const PAGES: &[Page] = &[
    Page {
        command: "context",
        description: "A context is a name for a service's address, your credentials and a default \
            cluster. Commands use the current context, unless flags or environment \
            variables say otherwise. Contexts are saved in $MUSTER_CONFIG, or else in \
            ~/.config/muster/config.yaml. They are not related to the contexts in a \
            kubeconfig.",
        basic_flags: None,
        global_flags: &[OUTPUT],
        reworded: &[],
        examples: &[
            (
                "Save a service, and use it from now on",
                "muster context add prod --creds operator.creds --cluster prod",
            ),
            (
                "Go back to running without a service",
                "muster context use embedded",
            ),
            (
                "Use another context for one command",
                "muster jobs --use-context staging",
            ),
        ],
    },
    Page {
        command: "context add",
        description: "The first context that you add becomes the current one. Only flags are saved, \
            not environment variables. Files stay where they are: the context holds their \
            absolute paths.",
        basic_flags: Some("nkey tlsca tlscert tlskey"),
        global_flags: &[NATS, "subject-prefix", CLUSTER, OUTPUT],
        reworded: &[("cluster", "Cluster that commands use by default")],
        examples: &[
            (
                "Save credentials from init or enroll, which include the service's address",
                "muster context add prod --creds operator.creds --cluster prod",
            ),
            (
                "Save your own NATS server",
                "muster context add lab --nats tls://nats.example.com:4222 --nkey ana.nk --tlsca ca.crt",
            ),
        ],
    },
    Page {
        command: "context use",
        description: "In embedded mode, each command starts a private NATS server, coordinator and \
            agent, and uses your own kubeconfig and SSH configuration.",
        basic_flags: None,
        global_flags: &[OUTPUT],
        reworded: &[],
        examples: &[
            (
                "Send commands to the service of a context",
                "muster context use prod",
            ),
            (
                "Go back to running without a service",
                "muster context use embedded",
            ),
        ],
    },
    Page {
        command: "context list",
        description: "The current context is marked with *. Passwords are never shown.",
        basic_flags: None,
        global_flags: &[OUTPUT],
        reworded: &[],
        examples: &[
            ("List the contexts", "muster context list"),
            ("List them as JSON", "muster context list -o json"),
        ],
    },
    Page {
        command: "context remove",
        description: "If you remove the current context, commands run embedded again.",
        basic_flags: None,
        global_flags: &[OUTPUT],
        reworded: &[],
        examples: &[
            ("Remove a context", "muster context remove staging"),
            (
                "Remove it, and print the remaining contexts as JSON",
                "muster context remove staging -o json",
            ),
        ],
    },
    Page {
        command: "completions",
        description: "Save the script where your shell looks for completions, and then open a new \
            shell.",
        basic_flags: None,
        global_flags: &[],
        reworded: &[],
        examples: &[
            (
                "Install completions for bash",
                "muster completions bash > ~/.local/share/bash-completion/completions/muster",
            ),
            (
                "Install completions for fish",
                "muster completions fish > ~/.config/fish/completions/muster.fish",
            ),
        ],
    },
];
