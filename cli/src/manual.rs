//! Tests that the manual's commands are ones that the program takes, and that its reference is the program's own.

use std::path::{Path, PathBuf};

use clap::{Arg, CommandFactory, Parser};

use crate::Cli;

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

fn flags<'a>(all: impl Iterator<Item = &'a Arg>) -> String {
    let row = |flag: &Arg| {
        let value = flag
            .get_value_names()
            .filter(|_| flag.get_action().takes_values())
            .map(|names| names[0].to_string());
        let name = flag
            .get_long()
            .map(|long| format!("--{long}"))
            .into_iter()
            .chain(value)
            .collect::<Vec<_>>()
            .join(" ");
        let [name, help] = [
            name,
            flag.get_help().map(ToString::to_string).unwrap_or_default(),
        ]
        .map(|text| text.replace('|', "\\|"));
        format!("| `{name}` | {help} |\n")
    };
    let rows: String = all
        .filter(|flag| flag.get_id() != "help")
        .map(row)
        .collect();
    if rows.is_empty() {
        rows
    } else {
        format!("\n| Argument | Meaning |\n|---|---|\n{rows}")
    }
}

#[test]
fn the_reference_is_up_to_date() {
    const SHARED: [&str; 6] = [
        "Inventory",
        "Rollout",
        "Reaching hosts",
        "Software for hosts",
        "Entering the cluster",
        "Preparing hosts",
    ];
    let (mut cli, mut shared) = (Cli::command(), std::collections::BTreeMap::new());
    cli.build();
    let mut page =
        "# Commands\n\nThis page is made from the program, by `UPDATE=1 scripts/test manual::`.\n"
            .to_owned();
    for command in cli
        .get_subcommands()
        .filter(|command| !command.is_hide_set() && command.get_name() != "help")
    {
        let under = |heading| {
            command
                .get_arguments()
                .filter(move |flag| flag.get_help_heading() == Some(heading))
        };
        let groups: Vec<_> = SHARED
            .into_iter()
            .filter(|heading| under(heading).next().is_some())
            .collect();
        groups.iter().for_each(|heading| {
            _ = shared
                .entry(*heading)
                .or_insert_with(|| flags(under(heading)))
        });
        let links: Vec<_> = groups
            .iter()
            .map(|heading| format!("[{heading}](#{})", heading.to_lowercase().replace(' ', "-")))
            .collect();
        let also = if links.is_empty() {
            String::new()
        } else {
            format!(" It also has the flags under {}.", links.join(", "))
        };
        let own = command.get_arguments().filter(|flag| {
            !flag.is_global_set() && !groups.contains(&flag.get_help_heading().unwrap_or_default())
        });
        page += &format!(
            "\n## muster {}\n\n{}.{also}\n{}",
            command.get_name(),
            command.get_about().unwrap(),
            flags(own)
        );
    }
    shared.insert(
        "Every command",
        flags(cli.get_arguments().filter(|flag| flag.is_global_set())),
    );
    page.extend(
        shared
            .iter()
            .map(|(heading, table)| format!("\n## {heading}\n{table}")),
    );

    let path = root().join("docs/commands.md");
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
    let pages = root()
        .join("docs")
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .chain([root().join("README.md")]);
    let text: String = pages
        .map(|path| std::fs::read_to_string(path).unwrap())
        .collect();
    let joined = text.replace("\\\n", " ");
    let examples: Vec<_> = joined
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
        Cli::try_parse_from(words)
            .map(drop)
            .unwrap_or_else(|error| panic!("{example}\n{error}"));
    }
}
