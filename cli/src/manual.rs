//! Tests that the manual's examples parse, and that its reference matches the program.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use clap::{Arg, Command, CommandFactory, Parser};

use crate::Cli;

/// The headings of flags that several commands share. The reference lists each group once.
const SHARED_GROUPS: [&str; 6] = [
    "Inventory",
    "Rollout",
    "Reaching hosts",
    "Software for hosts",
    "Entering the cluster",
    "Preparing hosts",
];

fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

/// Generates docs/reference/commands.md.
fn reference() -> String {
    let mut cli = Cli::command();
    cli.build();

    let mut page =
        "# Commands\n\nThis page is made from the program, by `UPDATE=1 scripts/test manual::`.\n"
            .to_owned();
    let mut shared_tables = BTreeMap::new();
    for command in cli.get_subcommands() {
        if !command.is_hide_set() && command.get_name() != "help" {
            page += &section(command, &mut shared_tables);
        }
    }

    let global_flags = cli.get_arguments().filter(|flag| flag.is_global_set());
    shared_tables.insert("Every command", table(global_flags));
    for (heading, table) in shared_tables {
        page += &format!("\n## {heading}\n{table}");
    }
    page
}

/// Describes one command, and adds its shared groups to `shared_tables` if they are new.
fn section(command: &Command, shared_tables: &mut BTreeMap<&str, String>) -> String {
    let mut links = Vec::new();
    for heading in SHARED_GROUPS {
        let is_in_group = |flag: &&Arg| flag.get_help_heading() == Some(heading);
        let group = table(command.get_arguments().filter(is_in_group));
        if !group.is_empty() {
            shared_tables.entry(heading).or_insert(group);
            let anchor = heading.to_lowercase().replace(' ', "-");
            links.push(format!("[{heading}](#{anchor})"));
        }
    }

    let mut summary = format!("{}.", command.get_about().unwrap());
    if !links.is_empty() {
        summary += &format!(" It also has the flags under {}.", links.join(", "));
    }

    let own_flags = command.get_arguments().filter(|flag| {
        let heading = flag.get_help_heading().unwrap_or_default();
        !flag.is_global_set() && !SHARED_GROUPS.contains(&heading)
    });
    let name = command.get_name();
    format!("\n## muster {name}\n\n{summary}\n{}", table(own_flags))
}

/// Returns a Markdown table of flags, or nothing if there are none.
fn table<'a>(flags: impl Iterator<Item = &'a Arg>) -> String {
    let rows: String = flags
        .filter(|flag| flag.get_id() != "help")
        .map(row)
        .collect();

    if rows.is_empty() {
        return String::new();
    }
    format!("\n| Argument | Meaning |\n|---|---|\n{rows}")
}

fn row(flag: &Arg) -> String {
    let mut usage = Vec::new();
    if let Some(long) = flag.get_long() {
        usage.push(format!("--{long}"));
    }
    if let Some([value, ..]) = flag.get_value_names()
        && flag.get_action().takes_values()
    {
        usage.push(value.to_string());
    }
    let help = flag.get_help().map(ToString::to_string).unwrap_or_default();

    let escape = |text: &str| text.replace('|', "\\|");
    format!("| `{}` | {} |\n", escape(&usage.join(" ")), escape(&help))
}

#[test]
fn the_reference_is_up_to_date() {
    let page = reference();
    let path = repository().join("docs/reference/commands.md");
    if std::env::var_os("UPDATE").is_some() {
        std::fs::write(&path, &page).unwrap();
    }

    assert!(
        std::fs::read_to_string(path).unwrap() == page,
        "run UPDATE=1 scripts/test manual::"
    );
}

#[test]
fn every_example_parses() {
    let mut text = std::fs::read_to_string(repository().join("README.md")).unwrap();
    for page in repository().join("docs").read_dir().unwrap() {
        text += &std::fs::read_to_string(page.unwrap().path()).unwrap();
    }

    let text = text.replace("\\\n", " ");
    let examples: Vec<_> = text
        .lines()
        .map(|line| line.trim_start_matches("$ "))
        .filter(|line| line.starts_with("muster ") && !line.contains('─'))
        .collect();
    assert!(examples.len() > 30);

    for example in examples {
        let words = shlex::split(example)
            .unwrap()
            .into_iter()
            .take_while(|word| !word.starts_with(['<', '>', '|', '&']));
        if let Err(error) = Cli::try_parse_from(words) {
            panic!("{example}\n{error}");
        }
    }
}
