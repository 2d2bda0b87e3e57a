//! Works out one host's settings. As in OpenSSH, the first value found for a keyword wins.

use std::collections::HashMap;
use std::net::IpAddr;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use super::parse::Line;
use super::{Destination, Settings, SshConfig};
use crate::Error;
use crate::known_hosts::matches_patterns;

/// For the command of a `Match exec`.
const EXEC_LIMIT: Duration = Duration::from_secs(10);

pub(super) struct Resolver<'a> {
    pub(super) destination: &'a Destination,
    pub(super) local_user: &'a str,
    values: HashMap<&'a str, Vec<&'a Line>>,
    wants_final_pass: bool,
    /// The host name as the first pass left it.
    settled_name: Option<String>,
    is_final_pass: bool,
}

impl SshConfig {
    /// The settings that `ssh -G` would print. It runs the commands of any `Match exec` that it reaches.
    pub fn resolve(&self, destination: &Destination, local_user: &str) -> Result<Settings, Error> {
        let mut resolver = Resolver {
            destination,
            local_user,
            values: HashMap::new(),
            wants_final_pass: false,
            settled_name: None,
            is_final_pass: false,
        };
        self.files
            .iter()
            .try_for_each(|lines| resolver.walk(lines))?;
        resolver.settled_name = Some(canonical(&resolver.host_name()));
        if resolver.wants_final_pass {
            resolver.is_final_pass = true;
            self.files
                .iter()
                .try_for_each(|lines| resolver.walk(lines))?;
        }
        resolver.settings()
    }
}

impl<'a> Resolver<'a> {
    fn walk(&mut self, lines: &'a [Line]) -> Result<(), Error> {
        let mut applies = true;
        for line in lines {
            let keyword = match line.keyword.as_str() {
                // Of these two, whichever comes first is used.
                "proxyjump" | "proxycommand" => "proxy",
                "challengeresponseauthentication" => "kbdinteractiveauthentication",
                other => other,
            };
            match keyword {
                "host" => {
                    let name = if self.is_final_pass {
                        self.host_name()
                    } else {
                        self.destination.host.clone()
                    };
                    applies = matches_patterns(line.arguments.iter().map(String::as_str), &name);
                }
                "match" => applies = self.matches(line)?,
                _ if !applies => {}
                "include" => line
                    .included
                    .iter()
                    .try_for_each(|lines| self.walk(lines))?,
                _ => self.values.entry(keyword).or_default().push(line),
            }
        }
        Ok(())
    }

    fn matches(&mut self, line: &Line) -> Result<bool, Error> {
        let mut words = line
            .arguments
            .iter()
            .flat_map(|word| match word.split_once('=') {
                Some((criterion, value))
                    if criterion
                        .chars()
                        .all(|c| c.is_ascii_alphabetic() || c == '!') =>
                {
                    vec![criterion, value]
                }
                _ => vec![word.as_str()],
            });
        let mut all_hold = true;
        while let Some(word) = words.next() {
            let criterion = word.trim_start_matches('!').to_lowercase();
            let mut argument = || {
                words
                    .next()
                    .ok_or_else(|| line.error(format!("Match {criterion} has no value")))
            };
            let holds = match criterion.as_str() {
                "all" => true,
                "final" | "canonical" => {
                    self.wants_final_pass |= criterion == "final";
                    self.is_final_pass
                }
                "host" => matches_patterns(
                    argument()?.to_lowercase().split(','),
                    &self.host_name().to_lowercase(),
                ),
                "originalhost" => matches_patterns(
                    argument()?.to_lowercase().split(','),
                    &self.destination.host.to_lowercase(),
                ),
                "user" => matches_patterns(argument()?.split(','), &self.user()),
                "localuser" => matches_patterns(argument()?.split(','), self.local_user),
                "exec" => {
                    let command = self.expand(argument()?, line)?;
                    all_hold && succeeds(&command)
                }
                "tagged" => {
                    matches_patterns(argument()?.split(','), self.word("tag").unwrap_or_default())
                }
                "localnetwork" | "version" | "command" | "sessiontype" => {
                    argument().map(|_| false)?
                }
                _ => return Err(line.error(format!("Match has no criterion {criterion}"))),
            };
            all_hold &= holds != word.starts_with('!');
        }
        Ok(all_hold)
    }

    pub(super) fn every(&self, keyword: &str) -> impl Iterator<Item = &'a Line> {
        self.values.get(keyword).into_iter().flatten().copied()
    }

    pub(super) fn first(&self, keyword: &str) -> Option<&'a Line> {
        self.every(keyword).next()
    }

    pub(super) fn word(&self, keyword: &str) -> Option<&'a str> {
        self.first(keyword).map(|line| line.arguments[0].as_str())
    }

    pub(super) fn host_name(&self) -> String {
        match (&self.settled_name, self.word("hostname")) {
            (Some(name), _) => name.clone(),
            (None, Some(name)) => name
                .replace("%h", &self.destination.host)
                .replace("%%", "%"),
            (None, None) => self.destination.host.clone(),
        }
    }

    pub(super) fn user(&self) -> String {
        self.destination
            .user
            .as_deref()
            .or(self.word("user"))
            .unwrap_or(self.local_user)
            .to_owned()
    }
}

/// The one spelling under which known_hosts has the host. An IPv6 address may end in an interface's name.
pub(crate) fn canonical(name: &str) -> String {
    match name.parse::<IpAddr>() {
        Ok(address) => address.to_string(),
        Err(_) if name.contains(':') => name.to_owned(),
        Err(_) => name.to_lowercase(),
    }
}

/// A command that outlasts its limit has failed.
fn succeeds(command: &str) -> bool {
    let spawned = Command::new("sh")
        .args(["-c", command])
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .spawn();
    let (Ok(mut child), started) = (spawned, Instant::now()) else {
        return false;
    };
    while matches!(child.try_wait(), Ok(None)) && started.elapsed() < EXEC_LIMIT {
        std::thread::sleep(Duration::from_millis(1) + started.elapsed() / 10);
    }
    let _ = child.kill();
    child.wait().is_ok_and(|status| status.success())
}
