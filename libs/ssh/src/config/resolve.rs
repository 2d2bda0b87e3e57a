//! Picks the lines that apply to one host, by evaluating `Host` and `Match`.
//!
//! As in OpenSSH, the first value that is found for a keyword wins.

use std::collections::HashMap;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use super::destination::Destination;
use super::parse::Line;
use crate::Error;
use crate::host_name::{self, matches_patterns};

/// The keyword under which `ProxyJump` and `ProxyCommand` are both kept, since whichever comes
/// first is used.
pub(super) const PROXY: &str = "proxy";
/// How long the command of a `Match exec` may run.
const EXEC_TIMEOUT: Duration = Duration::from_secs(10);

/// The lines that apply to one host.
pub(super) struct Resolver<'a> {
    pub(super) destination: &'a Destination,
    pub(super) local_user: &'a str,
    lines_by_keyword: HashMap<&'a str, Vec<&'a Line>>,
    /// The host name as the first pass left it.
    final_host_name: Option<String>,
    /// Whether a `Match final` has asked for a second pass.
    wants_final_pass: bool,
    is_final_pass: bool,
}

impl<'a> Resolver<'a> {
    /// Goes through the files once, or twice if they have a `Match final`.
    pub(super) fn run(
        files: &'a [Vec<Line>],
        destination: &'a Destination,
        local_user: &'a str,
    ) -> Result<Self, Error> {
        let mut resolver = Self {
            destination,
            local_user,
            lines_by_keyword: HashMap::new(),
            final_host_name: None,
            wants_final_pass: false,
            is_final_pass: false,
        };

        resolver.visit_files(files)?;
        resolver.final_host_name = Some(host_name::canonical(&resolver.host_name()));

        if resolver.wants_final_pass {
            resolver.is_final_pass = true;
            resolver.visit_files(files)?;
        }
        Ok(resolver)
    }

    /// Returns every line that applies with this lowercase keyword, in order.
    pub(super) fn lines(&self, keyword: &str) -> &[&'a Line] {
        self.lines_by_keyword
            .get(keyword)
            .map(Vec::as_slice)
            .unwrap_or_default()
    }

    /// Returns the line that decides a keyword.
    pub(super) fn first_line(&self, keyword: &str) -> Option<&'a Line> {
        self.lines(keyword).first().copied()
    }

    /// Returns the value of a keyword that takes one argument.
    pub(super) fn argument(&self, keyword: &str) -> Option<&'a str> {
        self.first_line(keyword).map(Line::first_argument)
    }

    /// Returns the name to connect to, as far as it is known yet.
    pub(super) fn host_name(&self) -> String {
        if let Some(name) = &self.final_host_name {
            return name.clone();
        }

        let alias = &self.destination.host;
        match self.argument("hostname") {
            Some(name) => {
                let parts = name.split("%%").map(|part| part.replace("%h", alias));
                Vec::from_iter(parts).join("%")
            }
            None => alias.clone(),
        }
    }

    /// Returns the user to log in as, as far as it is known yet.
    pub(super) fn user(&self) -> &str {
        let given = self.destination.user.as_deref();
        given.or(self.argument("user")).unwrap_or(self.local_user)
    }

    fn visit_files(&mut self, files: &'a [Vec<Line>]) -> Result<(), Error> {
        for lines in files {
            self.visit_lines(lines)?;
        }
        Ok(())
    }

    fn visit_lines(&mut self, lines: &'a [Line]) -> Result<(), Error> {
        let mut block_applies = true;
        for line in lines {
            match line.keyword.as_str() {
                "host" => block_applies = self.host_line_applies(line),
                "match" => block_applies = self.match_line_applies(line)?,
                "include" if block_applies => self.visit_files(&line.included)?,
                keyword if block_applies => {
                    let keyword = canonical_keyword(keyword);
                    self.lines_by_keyword.entry(keyword).or_default().push(line);
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn host_line_applies(&self, line: &Line) -> bool {
        let patterns = line.arguments.iter().map(String::as_str);
        if self.is_final_pass {
            matches_patterns(patterns, &self.host_name())
        } else {
            matches_patterns(patterns, &self.destination.host)
        }
    }

    /// Evaluates every criterion of a `Match` line, so that a mistake in any of them is reported.
    fn match_line_applies(&mut self, line: &Line) -> Result<bool, Error> {
        let mut words = match_words(line).into_iter();
        let mut all_hold = true;

        while let Some(word) = words.next() {
            let is_negated = word.starts_with('!');
            let criterion = word.trim_start_matches('!').to_lowercase();
            let mut argument = || {
                let missing = || line.error(format!("Match {criterion} has no value"));
                words.next().ok_or_else(missing)
            };

            let holds = match criterion.as_str() {
                "all" => true,
                "canonical" => self.is_final_pass,
                "final" => {
                    self.wants_final_pass = true;
                    self.is_final_pass
                }
                "host" => matches_host_list(argument()?, &self.host_name()),
                "originalhost" => matches_host_list(argument()?, &self.destination.host),
                "user" => matches_list(argument()?, self.user()),
                "localuser" => matches_list(argument()?, self.local_user),
                "tagged" => matches_list(argument()?, self.argument("tag").unwrap_or_default()),
                "exec" => {
                    let command = self.expand_tokens(argument()?, line)?;
                    // The command is not run once an earlier criterion has failed.
                    all_hold && command_succeeds(&command)
                }
                // These are not evaluated, so the line never applies, even if they are negated.
                "localnetwork" | "version" | "command" | "sessiontype" => {
                    argument()?;
                    all_hold = false;
                    continue;
                }
                _ => {
                    return Err(
                        line.error(format!("Match does not support the criterion {criterion}"))
                    );
                }
            };
            all_hold &= holds != is_negated;
        }
        Ok(all_hold)
    }
}

/// Maps keywords that set the same thing to one keyword.
fn canonical_keyword(keyword: &str) -> &str {
    match keyword {
        "proxyjump" | "proxycommand" => PROXY,
        "challengeresponseauthentication" => "kbdinteractiveauthentication",
        other => other,
    }
}

/// Returns the arguments of a `Match` line, with each `CRITERION=VALUE` as two words.
fn match_words(line: &Line) -> Vec<&str> {
    let is_criterion = |text: &str| text.chars().all(|c| c.is_ascii_alphabetic() || c == '!');

    let mut words = Vec::new();
    for argument in &line.arguments {
        match argument.split_once('=') {
            Some((criterion, value)) if is_criterion(criterion) => words.extend([criterion, value]),
            _ => words.push(argument),
        }
    }
    words
}

fn matches_list(patterns: &str, name: &str) -> bool {
    matches_patterns(patterns.split(','), name)
}

fn matches_host_list(patterns: &str, host: &str) -> bool {
    matches_list(&patterns.to_lowercase(), &host.to_lowercase())
}

/// Runs the command of a `Match exec`. One that exceeds [`EXEC_TIMEOUT`] is killed, and has failed.
fn command_succeeds(command: &str) -> bool {
    let spawned = Command::new("sh")
        .args(["-c", command])
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .spawn();
    let Ok(mut child) = spawned else {
        return false;
    };

    // The standard library cannot wait with a deadline. Most commands end at once, so the pauses
    // start short.
    let started = Instant::now();
    while matches!(child.try_wait(), Ok(None)) && started.elapsed() < EXEC_TIMEOUT {
        std::thread::sleep(Duration::from_millis(1) + started.elapsed() / 10);
    }

    let _ = child.kill();
    child.wait().is_ok_and(|status| status.success())
}
