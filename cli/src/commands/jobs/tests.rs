//! Checks that hold for the command of every kind, so that a new kind can't skip them.

use clap::{Command, CommandFactory};
use muster_messages::host::Route;
use muster_messages::job::{Completion, Job, JobKind};

use crate::Cli;

const SSH_FLAGS: [&str; 4] = ["user", "identity", "known-hosts", "accept-new-host-keys"];

fn command_of(kind: &JobKind) -> Command {
    let name = kind.to_string().to_lowercase();
    let root = Cli::command();
    let found = match name.strip_prefix("agent") {
        Some(action) => root
            .find_subcommand("agents")
            .and_then(|agents| agents.find_subcommand(action)),
        None => root.find_subcommand(&name),
    };
    match found {
        Some(command) => command.clone(),
        None => panic!("there is no `muster {name}`; add it to JobCommand"),
    }
}

/// Whether the job's first task logs in to a host, judged without `JobSpec::ssh_mut`.
fn logs_in(job: &Job) -> bool {
    let recorded = Route {
        site: "shop".parse().unwrap(),
        address: "192.0.2.1".parse().unwrap(),
        port: None,
        user: None,
        credential: None,
    };

    // A server shows its key before the login.
    let only_scans = job.spec().policy().completion == Completion::Scanned;
    job.spec().host(0, Some(&recorded)).is_some() && !only_scans
}

#[test]
fn the_command_line_is_consistent() {
    Cli::command().debug_assert();
}

#[test]
fn every_kind_has_a_visible_command() {
    for kind in JobKind::ALL {
        assert!(!command_of(kind).is_hide_set(), "{kind}");
    }
}

#[test]
fn every_kind_that_logs_in_takes_the_ssh_flags() {
    for kind in JobKind::ALL {
        let mut job = Job::example(kind).unwrap();
        let has_ssh_settings = job.spec_mut().ssh_mut().is_some();
        assert_eq!(
            has_ssh_settings,
            logs_in(&job),
            "{kind} must implement both `ssh_mut` and `host`, or neither"
        );
        if !has_ssh_settings {
            continue;
        }

        let command = command_of(kind);
        let flags: Vec<_> = command
            .get_arguments()
            .filter_map(|flag| flag.get_long())
            .collect();
        for flag in SSH_FLAGS {
            assert!(
                flags.contains(&flag),
                "the command of {kind} lacks --{flag}"
            );
        }
    }
}
