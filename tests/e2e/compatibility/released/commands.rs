//! Every released command, flag and environment variable is still accepted.

use std::collections::HashMap;
use std::path::Path;
use std::process::Command;

use crate::support::{Muster, output_of};

/// Values to try for a flag. The released binary decides which one fits.
const SAMPLE_VALUES: [&str; 12] = [
    "a",
    "1",
    "1m",
    "a=b",
    "a/b",
    "/a",
    "127.0.0.1",
    "127.0.0.1:1",
    "127.0.0.1/24",
    "http://127.0.0.1",
    "v1.20.0",
    "2099-01-01T00:00:00Z",
];

/// Values for the flags that none of [`SAMPLE_VALUES`] fits, and whose help lists none.
const SPECIAL_VALUES: [(&str, &str); 7] = [
    ("--cloud-provider", "aws"),
    ("--file", "/a=b"),
    ("--kubelet", "https://127.0.0.1:1"),
    ("--owner", "1:1"),
    ("--registry-mirror", "docker.io=http://127.0.0.1"),
    ("--taint", "a=b:NoSchedule"),
    ("--waive", "host.swap"),
];

/// What the released help does not show.
const HIDDEN: [&str; 4] = [
    "apply --file a",
    "apply --force",
    "nodes --sort-by name",
    "manual a",
];

/// One flag in a command's help.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Flag {
    /// Its short and long spellings.
    names: Vec<String>,
    /// The name of its value, if it takes one.
    value_name: Option<String>,
    /// The values that the help lists for it.
    choices: Vec<String>,
}

fn help(program: &Path, command: &[String]) -> String {
    output_of(
        Command::new(program)
            .args(command)
            .arg("--help")
            .env_clear(),
    )
}

/// Returns whether the arguments are parsed. With `--help` after them, nothing runs.
fn accepts(program: &Path, command: &[String], arguments: &[String]) -> bool {
    let mut process = Command::new(program);
    process.args(command).args(arguments).arg("--help");
    process.env_clear().output().unwrap().status.success()
}

/// Fails with the parser's error unless the arguments are parsed.
fn assert_accepts(program: &Path, command: &[String], arguments: &[String]) {
    help(program, &[command, arguments].concat());
}

/// Returns `command` and every command below it.
fn commands_under(program: &Path, command: Vec<String>) -> Vec<Vec<String>> {
    let help = help(program, &command);
    let names = help
        .lines()
        .skip_while(|line| *line != "Commands:")
        .skip(1)
        .take_while(|line| !line.is_empty())
        .filter(|line| !line.starts_with("   "))
        .filter_map(|line| line.split_whitespace().next());

    let mut commands = Vec::new();
    for name in names.filter(|name| *name != "help") {
        let subcommand = [command.as_slice(), &[name.to_owned()]].concat();
        commands.extend(commands_under(program, subcommand));
    }
    commands.push(command);
    commands
}

/// Returns the text between `start` and the next `end`.
fn between<'a>(text: &'a str, start: &str, end: char) -> Option<&'a str> {
    text.split_once(start)?.1.split(end).next()
}

fn flags_in(help: &str) -> Vec<Flag> {
    let mut flags: Vec<Flag> = Vec::new();
    for line in help.lines() {
        let text = line.trim_start();
        // Descriptions are indented further, and the text after the options not at all.
        let is_entry = (2..=6).contains(&(line.len() - text.len()));

        if text.starts_with('-') && is_entry {
            let usage = text.split("  ").next().unwrap();
            let value_name = between(usage, "<", '>');
            let words = usage.split([',', ' ', '[']);
            let names = words.filter(|word| word.starts_with('-'));
            let choices = value_name.into_iter().flat_map(|name| name.split('|'));
            flags.push(Flag {
                names: names
                    .map(|name| name.trim_end_matches('.').to_owned())
                    .collect(),
                value_name: value_name.map(str::to_owned),
                choices: choices.map(str::to_owned).collect(),
            });
        }

        let Some(flag) = flags.last_mut() else {
            continue;
        };
        if let Some(list) = between(text, "[possible values: ", ']') {
            flag.choices.extend(list.split(", ").map(str::to_owned));
        } else if let Some(choice) = text.strip_prefix("- ") {
            flag.choices
                .extend(choice.split(':').next().map(str::to_owned));
        } else if let Some(default) = between(text, "[default: ", ']') {
            flag.choices.push(default.to_owned());
        }
    }
    flags.retain(|flag| !flag.names.contains(&"--help".to_owned()));
    flags
}

/// Returns uses of a flag that the released binary accepts: each spelling, and each listed value.
fn uses_of(released: &Path, command: &[String], flag: &Flag) -> Vec<String> {
    let Some(value_name) = &flag.value_name else {
        return flag.names.clone();
    };
    let long = flag.names.last().unwrap();
    let fits = |value: &&str| accepts(released, command, &[format!("{long}={value}")]);

    let choices = flag.choices.iter().map(String::as_str);
    let mut values: Vec<&str> = choices.filter(fits).collect();
    if values.is_empty() {
        let special = SPECIAL_VALUES.iter().filter(|(name, _)| name == long);
        let mut samples = special.map(|(_, value)| *value).chain(SAMPLE_VALUES);
        let value = samples.find(fits);
        values.push(value.unwrap_or_else(|| panic!("no sample value fits {long} {value_name}")));
    }

    let mut uses = Vec::new();
    for name in &flag.names {
        uses.extend(values.iter().map(|value| format!("{name}={value}")));
    }
    uses
}

/// Returns the fewest lists of arguments that hold all uses, with no flag twice in one list.
///
/// Flags that exclude each other may share a list, since `--help` stops the parser before that check.
fn command_lines(uses_by_flag: &[&[String]]) -> Vec<Vec<String>> {
    let mut lines = vec![Vec::new()];
    for uses in uses_by_flag {
        lines.resize(lines.len().max(uses.len()), Vec::new());
        for (line, one_use) in lines.iter_mut().zip(*uses) {
            line.push(one_use.clone());
        }
    }
    lines
}

#[test]
fn every_released_command_and_flag_is_accepted() {
    let released = released_binary!();
    let current = Muster::new().program;
    let commands = commands_under(&released, Vec::new());
    let mut uses = HashMap::new();

    for command in &commands {
        let flags = flags_in(&help(&released, command));
        for flag in &flags {
            uses.entry(flag.clone())
                .or_insert_with(|| uses_of(&released, command, flag));
        }

        let uses_by_flag: Vec<_> = flags.iter().map(|flag| uses[flag].as_slice()).collect();
        for arguments in command_lines(&uses_by_flag) {
            assert_accepts(&current, command, &arguments);
        }
    }
    for line in HIDDEN {
        let words: Vec<_> = line.split(' ').map(str::to_owned).collect();
        assert!(accepts(&released, &words, &[]), "{line}");
        assert!(accepts(&current, &words, &[]), "{line}");
    }

    assert_eq!(commands.len(), 34, "the help was misread");
    assert!(uses.len() > 120, "the help was misread");
    assert!(!accepts(&current, &[], &["--no-such-flag".to_owned()]));
}

#[test]
fn every_released_environment_variable_is_still_read() {
    let released = released_binary!();
    let current = Muster::new().program;
    let mut checked = 0;

    // A command's help leaves out the global flags that it does not use, and `join` uses all.
    let released_globals = help(&released, &[]);
    let current_globals = help(&current, &["join".to_owned()]);

    for command in commands_under(&released, Vec::new()) {
        let own_help = help(&current, &command);
        for rest in help(&released, &command).split("[env: ").skip(1) {
            let variable = rest.split(['=', ']', ' ', '\n']).next().unwrap();
            let current_help = if released_globals.contains(variable) {
                &current_globals
            } else {
                &own_help
            };
            assert!(current_help.contains(variable), "{command:?} {variable}");
            checked += 1;
        }
    }
    assert!(checked > 0);
}
