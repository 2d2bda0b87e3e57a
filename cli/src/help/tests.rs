//! Checks that hold for the help of every command, so that a new command can't skip them.

use clap::{Arg, Command, CommandFactory, ValueEnum};

use super::pages::{self, GROUPS};
use super::{Detail, WIDTH, lay_out};
use crate::Cli;

const MOST_LINES_IN_OVERVIEW: usize = 70;
const MOST_LINES_IN_SHORT_HELP: usize = 40;

fn cli(detail: Detail) -> Command {
    let mut cli = lay_out(Cli::command(), detail).term_width(WIDTH);
    cli.build();
    cli
}

/// Returns each visible command below `parent`, with the words that name it.
fn commands(parent: &Command, prefix: &str) -> Vec<(String, Command)> {
    let mut found = Vec::new();
    for command in parent.get_subcommands() {
        if !command.is_hide_set() && command.get_name() != "help" {
            let name = format!("{prefix}{}", command.get_name());
            found.extend(commands(command, &format!("{name} ")));
            found.push((name, command.clone()));
        }
    }
    found
}

/// Returns what `muster` prints for these arguments.
fn help(arguments: &str) -> String {
    let words = || ["muster"].into_iter().chain(arguments.split(' '));
    let cli = cli(Detail::of(words().map(Into::into)));
    cli.try_get_matches_from(words()).unwrap_err().to_string()
}

#[test]
fn the_layout_is_consistent() {
    for detail in [Detail::Short, Detail::Full] {
        lay_out(Cli::command(), detail).debug_assert();
    }
}

#[test]
fn the_overview_lists_each_command_once_and_is_short() {
    let mut grouped: Vec<_> = GROUPS
        .iter()
        .flat_map(|(_, names)| names.iter().copied())
        .collect();
    let all = commands(&cli(Detail::Full), "");
    let mut names: Vec<_> = all.iter().map(|(name, _)| name.as_str()).collect();
    names.retain(|name| !name.contains(' '));
    grouped.sort_unstable();
    names.sort_unstable();
    assert_eq!(grouped, names);

    let overview = help("--help");
    assert!(
        overview.lines().count() <= MOST_LINES_IN_OVERVIEW,
        "{overview}"
    );
    for name in names {
        assert!(overview.contains(&format!("\n  {name} ")), "{name}");
    }
}

#[test]
fn each_short_help_fits_one_screen() {
    for (name, _) in commands(&cli(Detail::Short), "") {
        let text = help(&format!("{name} -h"));
        assert!(text.lines().count() <= MOST_LINES_IN_SHORT_HELP, "{text}");
        assert!(
            text.lines().all(|line| line.chars().count() <= WIDTH),
            "{text}"
        );
    }
}

#[test]
fn a_flag_with_several_paragraphs_keeps_the_compact_layout() {
    let flag = Arg::new("sheet")
        .long("sheet")
        .help("First")
        .long_help("First\n\nSecond.");
    let cli = Command::new("muster").subcommand(Command::new("schema").arg(flag));

    for (detail, expected) in [(Detail::Short, "First"), (Detail::Full, "First. Second")] {
        let cli = lay_out(cli.clone(), detail);
        let error = cli.try_get_matches_from(["muster", "schema", "--help"]);
        let text = error.unwrap_err().to_string();
        assert!(
            text.contains(&format!("--sheet <sheet>  {expected}\n")),
            "{text}"
        );
    }
}

#[test]
fn each_full_help_ends_with_two_or_three_examples_that_parse() {
    for (name, _) in commands(&cli(Detail::Full), "") {
        let page = pages::find(&name).unwrap_or_else(|| panic!("{name} has no page"));
        assert!((2..=3).contains(&page.examples.len()), "{name}");

        let text = help(&format!("{name} --help"));
        let (_, last) = page.examples.last().unwrap();
        assert!(text.trim_end().ends_with(last), "{text}");

        for (_, example) in page.examples {
            assert!(text.contains(example), "{example} is wrapped");
            let words = shlex::split(example).unwrap();
            let words = words
                .iter()
                .take_while(|word| !word.starts_with(['>', '|']));
            if let Err(error) = cli(Detail::Full).try_get_matches_from(words) {
                panic!("{example}\n{error}");
            }
        }
    }
}

#[test]
fn each_flag_has_help_and_only_global_flags_are_hidden() {
    for (name, command) in commands(&cli(Detail::Full), "") {
        for flag in command.get_arguments() {
            let id = flag.get_id();
            let text = flag.get_help().map(ToString::to_string).unwrap_or_default();
            assert!(text.starts_with(char::is_alphabetic), "{name} {id}");
            assert!(flag.is_global_set() || !flag.is_hide_set(), "{name} {id}");
        }
    }
}

#[test]
fn pages_name_only_flags_that_their_commands_show() {
    let commands = commands(&cli(Detail::Full), "");

    for page in pages::all() {
        let (name, command) = commands
            .iter()
            .find(|(name, _)| name == page.command)
            .unwrap();
        let shown = command.get_arguments().filter(|flag| !flag.is_hide_set());
        let shown: Vec<_> = shown.filter_map(|flag| flag.get_long()).collect();

        let lists = page.global_flags.iter().chain(&page.basic_flags);
        let listed = lists.flat_map(|list| list.split_whitespace());
        for flag in listed.chain(page.reworded.iter().map(|(flag, _)| *flag)) {
            assert!(shown.contains(&flag), "{name} --{flag}");
        }
    }
}

#[test]
fn a_flag_that_does_not_apply_is_not_shown_but_still_accepted() {
    assert!(help("join --help").contains("--member"));
    assert!(!help("join -h").contains("--member"));
    assert!(!help("join --help").contains("kURL"));
    assert!(!help("validate --help").contains("--nats"));

    let line = "muster validate -f job.yaml --nats nats://hub --member east";
    cli(Detail::Full)
        .try_get_matches_from(line.split(' '))
        .unwrap();
}

#[test]
fn a_variable_is_shown_only_where_it_is_read() {
    assert!(help("jobs --help").contains("NATS_URL"));
    assert!(!help("context add --help").contains("[env:"));
}

#[test]
fn the_help_of_completions_names_every_shell() {
    let text = help("completions -h");
    for shell in clap_complete::Shell::value_variants() {
        assert!(text.contains(&shell.to_string()), "{shell}");
    }
}
