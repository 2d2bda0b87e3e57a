//! Lays out the help: `muster --help` by task, and each command's `-h` and `--help`.
//!
//! The doc comments on commands and flags are their help texts. [`pages`] adds what those can't
//! say: which flags matter most, which global flags apply, and examples.

mod pages;
#[cfg(test)]
mod tests;

use std::ffi::OsString;

use clap::builder::StyledStr;
use clap::builder::styling::Style;
use clap::{Arg, Command};

use self::pages::{GROUPS, Page};
use crate::error::EXIT_STATUSES;

/// Help is wrapped at this width, even in a wider terminal.
const WIDTH: usize = 100;
const HEADING: Style = Style::new().bold().underline();
const LITERAL: Style = Style::new().bold();
/// The global flags that `-h` shows, where they apply.
const BASIC_GLOBAL_FLAGS: &str = "use-context nats creds cluster kubeconfig output";

/// The end of `muster --help`. It explains the terms that every command's help uses.
const CLOSING_HINTS: &str = "\
A service is a Muster installation that keeps running. `muster context` selects one. Without a
service, a command does the work itself, with your kubeconfig and SSH keys: this is embedded mode.
A site is a network of hosts, such as one shop. A target is a host, node or cluster in a job.
`muster COMMAND -h` shows the main flags, and --help shows all. -V prints the version.
";

/// How much a command's help shows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Detail {
    /// `-h`: the most important flags, on one screen.
    Short,
    /// `--help`: every flag that applies, and examples.
    Full,
}

impl Detail {
    /// Returns the detail that a command line asks for, if it asks for help.
    ///
    /// clap has a short and a long help of its own, but the long one takes four lines for each flag.
    pub(crate) fn of(mut arguments: impl Iterator<Item = OsString>) -> Self {
        if arguments.any(|argument| argument == "-h") {
            Self::Short
        } else {
            Self::Full
        }
    }
}

/// Adds the layout to the command line's definition. It does not change what is accepted.
pub(crate) fn lay_out(cli: Command, detail: Detail) -> Command {
    let cli = cli.mut_args(compact);
    let globals: Vec<_> = cli.get_arguments().cloned().collect();
    let overview = overview(&cli);

    cli.max_term_width(WIDTH)
        .help_template("{about}\n\n{usage-heading} muster <COMMAND> [OPTIONS]{after-help}")
        .after_help(overview)
        .mut_subcommands(|command| lay_out_command(command, "", &globals, detail))
}

/// Keeps a flag's help on one paragraph, and a variable's value, which may be secret, out of it.
fn compact(flag: Arg) -> Arg {
    if !flag.get_action().takes_values() {
        return flag;
    }
    flag.hide_env_values(true).hide_possible_values(true)
}

/// Returns the commands, grouped by task, and the closing hints.
fn overview(cli: &Command) -> StyledStr {
    let mut text = String::new();
    for (heading, names) in GROUPS {
        text += &format!("{HEADING}{heading}:{HEADING:#}\n");
        for command in names.iter().filter_map(|name| cli.find_subcommand(name)) {
            let name = command.get_name();
            let about = command.get_about().cloned().unwrap_or_default();
            text += &format!("  {LITERAL}{name:12}{LITERAL:#} {about}\n");
        }
        text += "\n";
    }

    text += CLOSING_HINTS;
    text += EXIT_STATUSES;
    text.into()
}

/// Lays out one command and its subcommands. `parent` is its parent's name, or empty.
fn lay_out_command(command: Command, parent: &str, globals: &[Arg], detail: Detail) -> Command {
    let name = format!("{parent} {}", command.get_name());
    let name = name.trim_start();
    let Some(page) = pages::find(name) else {
        return command;
    };

    // clap passes a global flag on only to the commands that don't have their own copy.
    let command = command
        .args(globals)
        .mut_args(|flag| lay_out_flag(flag, page, detail))
        .mut_subcommands(|subcommand| lay_out_command(subcommand, name, globals, detail));

    match detail {
        Detail::Short => command.after_help(format!(
            "Run `muster {name} --help` for all flags and for examples."
        )),
        Detail::Full => {
            let summary = command.get_about().cloned().unwrap_or_default();
            let template = format!(
                "{summary}.\n\n{{before-help}}{{usage-heading}} {{usage}}\n\n{{all-args}}{{after-help}}"
            );
            let command = command.help_template(template).after_help(examples(page));
            command.before_help(page.description)
        }
    }
}

fn lay_out_flag(flag: Arg, page: &Page, detail: Detail) -> Arg {
    let mut flag = merge_long_help(compact(flag), detail);
    let Some(long) = flag.get_long().map(str::to_owned) else {
        return flag;
    };
    if let Some((_, help)) = page.reworded.iter().find(|(name, _)| *name == long) {
        flag = flag.help(*help);
    }

    if flag.get_env().is_some() && pages::IGNORING_VARIABLES.contains(&page.command) {
        flag = flag.hide_env(true);
    }

    let is_in = |list: &str| list.split_whitespace().any(|name| name == long);
    let applies = !flag.is_global_set() || page.global_flags.iter().any(|list| is_in(list));
    if detail == Detail::Full {
        return flag.hide(!applies);
    }

    let is_basic = if flag.is_global_set() {
        is_in(BASIC_GLOBAL_FLAGS) || page.basic_flags.is_some_and(is_in)
    } else {
        page.basic_flags.is_none_or(is_in)
    };
    flag.hide(!applies || !is_basic).help_heading(None)
}

/// Makes a help text of several paragraphs into one, or for `-h` keeps only the first.
///
/// A single flag with a long help would switch the whole page to clap's long layout.
fn merge_long_help(flag: Arg, detail: Detail) -> Arg {
    let Some(long) = flag.get_long_help().map(ToString::to_string) else {
        return flag;
    };

    let flag = flag.long_help(None::<&str>);
    if detail == Detail::Short {
        return flag;
    }
    let paragraphs: Vec<_> = long
        .split("\n\n")
        .map(|text| text.trim_end_matches('.'))
        .collect();
    flag.help(paragraphs.join(". "))
}

fn examples(page: &Page) -> StyledStr {
    let mut text = format!("{HEADING}Examples:{HEADING:#}");
    for (purpose, command) in page.examples {
        text += &format!("\n  # {purpose}\n  {command}\n");
    }
    text.trim_end().to_owned().into()
}
