//! Tests that the manual's examples parse, and that its reference matches the program.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use clap::{Arg, Command, CommandFactory, Parser};

use crate::Cli;
use crate::help::{Detail, lay_out};

/// The headings of flags that several commands share. The reference lists each group once.
const SHARED_GROUPS: [&str; 6] = [
    "Inventory",
    "Rollout",
    "SSH",
    "Downloads",
    "Join method",
    "Installation",
];

fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

/// Generates docs/reference/commands.md.
fn reference() -> String {
    let mut cli = lay_out(Cli::command(), Detail::Full);
    cli.build();

    let mut page = "# Commands\n\nThis page has the same text as `muster COMMAND --help`. \
                    `UPDATE=1 scripts/test manual::` generates it.\n"
        .to_owned();
    let mut shared_tables = BTreeMap::new();
    page += &sections(&cli, &cli, &mut shared_tables);

    let global_flags = cli.get_arguments().filter(|flag| flag.is_global_set());
    shared_tables.insert("Common flags", table(global_flags));
    for (heading, table) in shared_tables {
        page += &format!("\n## {heading}\n{table}");
    }
    page
}

/// Describes the commands below `parent`.
fn sections(parent: &Command, cli: &Command, shared_tables: &mut BTreeMap<&str, String>) -> String {
    let mut text = String::new();
    for command in parent.get_subcommands() {
        if !command.is_hide_set() && command.get_name() != "help" {
            text += &section(command, cli, shared_tables);
            text += &sections(command, cli, shared_tables);
        }
    }
    text
}

/// Describes one command, and adds its shared groups to `shared_tables` if they are new.
fn section(command: &Command, cli: &Command, shared_tables: &mut BTreeMap<&str, String>) -> String {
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

    // A global flag with a text of its own is listed with the command's own flags.
    let is_common = |flag: &&Arg| {
        let mut globals = cli.get_arguments().filter(|global| global.is_global_set());
        globals
            .any(|global| global.get_id() == flag.get_id() && global.get_help() == flag.get_help())
    };
    let (common, mut own): (Vec<_>, Vec<_>) = command
        .get_arguments()
        .filter(|flag| !flag.is_hide_set())
        .partition(is_common);
    own.retain(|flag| !SHARED_GROUPS.contains(&flag.get_help_heading().unwrap_or_default()));

    let mut text = format!(
        "\n## {}\n\n{}. {}\n{}",
        command.get_bin_name().unwrap(),
        command.get_about().unwrap(),
        command.get_before_help().unwrap(),
        table(own.into_iter())
    );
    if !links.is_empty() {
        text += &format!("\nIt also takes the flags under {}.\n", links.join(", "));
    }
    if !common.is_empty() {
        let names = common.iter().filter_map(|flag| flag.get_long());
        let names: Vec<_> = names.map(|name| format!("`--{name}`")).collect();
        text += &format!("\n[Common flags](#common-flags): {}.\n", names.join(", "));
    }

    let examples = command.get_after_help().unwrap().to_string();
    let examples: Vec<_> = examples.lines().skip(1).map(str::trim_start).collect();
    text + &format!("\n```sh\n{}\n```\n", examples.join("\n"))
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
    if let Some(short) = flag.get_short() {
        let separator = if flag.get_long().is_some() { "," } else { "" };
        usage.push(format!("-{short}{separator}"));
    }
    if let Some(long) = flag.get_long() {
        usage.push(format!("--{long}"));
    }
    if let Some([value, ..]) = flag.get_value_names()
        && flag.get_action().takes_values()
    {
        usage.push(value.to_string());
    }
    let mut help = flag.get_help().map(ToString::to_string).unwrap_or_default();
    if let Some(variable) = flag.get_env() {
        help += &format!(" [env: {}]", variable.display());
    }
    if let [default] = flag.get_default_values()
        && flag.get_action().takes_values()
        && !flag.is_hide_default_value_set()
    {
        help += &format!(" [default: {}]", default.display());
    }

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

/// Returns the text of all Markdown pages in a directory and below it.
fn pages_in(directory: &Path) -> String {
    let mut text = String::new();
    for entry in directory.read_dir().unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            text += &pages_in(&path);
        } else if path.extension().is_some_and(|extension| extension == "md") {
            text += &std::fs::read_to_string(path).unwrap();
        }
    }
    text
}

#[test]
fn every_example_parses() {
    let mut text = std::fs::read_to_string(repository().join("README.md")).unwrap();
    text += &pages_in(&repository().join("docs"));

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
            .take_while(|word| !word.starts_with(['<', '>', '|', '&']))
            // The shell would replace a variable with its value.
            .map(|word| {
                if word.starts_with('$') {
                    "value".to_owned()
                } else {
                    word
                }
            });
        if let Err(error) = Cli::try_parse_from(words) {
            panic!("{example}\n{error}");
        }
    }
}
