//! `muster completions` and `muster manual`: the help texts, for shells and for man.

use std::path::Path;

use clap::Command;

use crate::display;
use crate::error::{EXIT_STATUSES, Result, Status, with_file};
use crate::help::{Detail, lay_out};

/// Prints a shell's completion script for `cli`.
pub(super) fn completions(cli: &Command, shell: clap_complete::Shell) -> Status {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut documented(cli), "muster", &mut script);

    display::result(&String::from_utf8_lossy(&script));
    Status::Success
}

/// Writes a man page for `cli` and for each of its commands.
pub(super) fn manual(cli: &Command, directory: &Path) -> Result<Status> {
    let mut cli = documented(cli).disable_help_subcommand(true);
    cli.build();

    for command in cli.get_subcommands().chain([&cli]) {
        clap_mangen::Man::new(command.clone())
            .source(concat!("muster ", env!("CARGO_PKG_VERSION")))
            .generate_to(directory)
            .map_err(with_file(directory))?;
    }
    Ok(Status::Success)
}

/// Returns `cli` with its full help, and without the hidden commands that clap's generators list.
fn documented(cli: &Command) -> Command {
    let cli = lay_out(cli.clone(), Detail::Full);
    let commands = cli
        .get_subcommands()
        .filter(|command| !command.is_hide_set())
        .map(with_description);

    Command::new("muster")
        .version(env!("CARGO_PKG_VERSION"))
        .about(cli.get_about().cloned().unwrap_or_default())
        .after_help(EXIT_STATUSES)
        .args(cli.get_arguments())
        .subcommands(commands)
}

/// Adds the paragraph that `--help` shows to the description in the command's man page.
fn with_description(command: &Command) -> Command {
    let summary = command.get_about().cloned().unwrap_or_default();
    let paragraph = command.get_before_help().cloned().unwrap_or_default();
    command
        .clone()
        .long_about(format!("{summary}.\n\n{paragraph}"))
}
