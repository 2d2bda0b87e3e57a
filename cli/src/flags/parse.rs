//! Parsers for the values of flags.

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use clap::ArgMatches;
use clap::parser::ValueSource;
use ipnet::IpNet;
use muster_messages::document::Problem;

use crate::error::Error;

/// The address ranges that an agent may connect to by default.
///
/// Loopback and link-local are left out: they lead to the agent's own machine and to the metadata
/// services of clouds.
pub(crate) const PRIVATE_RANGES: [&str; 5] = [
    "10.0.0.0/8",
    "172.16.0.0/12",
    "192.168.0.0/16",
    "100.64.0.0/10",
    "fc00::/7",
];

/// Parses a command's targets, and reports the problems of all of them.
///
/// clap must not parse these: its errors quote the argument, and people put passwords in them.
pub(crate) fn parse_targets<T>(arguments: &[String]) -> Result<Vec<T>, Error>
where
    T: FromStr<Err: ToString>,
{
    let mut targets = Vec::new();
    let mut problems = Vec::new();
    for argument in arguments {
        match argument.parse::<T>() {
            Ok(target) => targets.push(target),
            Err(error) => problems.push(Problem::new("", error.to_string())),
        }
    }

    if !problems.is_empty() {
        return Err(problems.into());
    }
    Ok(targets)
}

/// Parses an optional value that may hold a password, and so must not be quoted in an error.
pub(crate) fn parse_private<T>(argument: Option<String>) -> Result<Option<T>, Error>
where
    T: FromStr<Err: ToString>,
{
    Ok(parse_targets(argument.as_slice())?.pop())
}

/// Parses `KEY=VALUE`.
pub(crate) fn parse_pair<K, V>(text: &str) -> Result<(K, V), String>
where
    K: FromStr<Err: ToString>,
    V: FromStr<Err: ToString>,
{
    let (key, value) = text.split_once('=').ok_or("write it as KEY=VALUE")?;
    let key = key.parse::<K>().map_err(|error| error.to_string())?;
    let value = value.parse::<V>().map_err(|error| error.to_string())?;
    Ok((key, value))
}

/// Parses an address range, or a single address.
pub(crate) fn parse_range(text: &str) -> Result<IpNet, &'static str> {
    text.parse()
        .or_else(|_| text.parse::<IpAddr>().map(IpNet::from))
        .map_err(|_| "write it as in 192.168.0.0/24")
}

/// Resolves a relative path against the working directory, if that is known.
pub(crate) fn make_absolute(path: &mut PathBuf) {
    if let Ok(absolute) = std::path::absolute(&*path) {
        *path = absolute;
    }
}

/// Resolves a path that is written in a file in `directory`. It expands a leading `~/`.
pub(super) fn resolve_path(directory: &Path, path: impl AsRef<Path>) -> PathBuf {
    let path = path.as_ref();
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => directory.join(path),
    }
}

/// Whether the flag with this id is on the command line, and not taken from a variable.
pub(super) fn is_on_command_line(matches: &ArgMatches, id: &str) -> bool {
    matches.value_source(id) == Some(ValueSource::CommandLine)
}
