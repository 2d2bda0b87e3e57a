//! Puts each host's output together, and groups the hosts that have the same result.

use std::collections::{BTreeMap, HashMap};

use muster_messages::api::output::OutputChunk;
use serde::Serialize;

use crate::display;

/// What a command has produced on one host.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct HostResult {
    pub(super) stdout: String,
    pub(super) stderr: String,
    /// `None` unless the command was seen to end.
    pub(super) exit_status: Option<u32>,
    pub(super) truncated: bool,
}

impl HostResult {
    /// Says how the command ended, and what is missing from its output.
    pub(super) fn summary(&self) -> String {
        let mut summary = match self.exit_status {
            Some(status) => format!("exit status {status}"),
            None => "no exit status".to_owned(),
        };
        if self.truncated {
            summary += "; the output was cut, by --max-output or a full /run";
        }
        summary
    }
}

struct Host {
    name: String,
    run: u32,
    result: HostResult,
    /// Whether the host was in a [`Group`] that has been returned.
    is_grouped: bool,
}

/// Hosts that have the same result.
pub(super) struct Group<'a> {
    names: Vec<&'a str>,
    result: &'a HostResult,
    /// A host of an earlier group that had this result too.
    same_as: Option<&'a str>,
}

/// The results of a job's hosts, by their positions in the job.
#[derive(Default)]
pub(super) struct Results(BTreeMap<usize, Host>);

impl Results {
    pub(super) fn add(&mut self, chunk: &OutputChunk) {
        let new_host = || Host {
            name: chunk.target.clone(),
            run: chunk.run,
            result: HostResult::default(),
            is_grouped: false,
        };
        let host = self.0.entry(chunk.index).or_insert_with(new_host);
        if chunk.run > host.run {
            *host = new_host();
        }

        let result = &mut host.result;
        result.stdout += &chunk.stdout;
        result.stderr += &chunk.stderr;
        result.exit_status = chunk.exit_status.or(result.exit_status);
        result.truncated |= chunk.truncated;
    }

    pub(super) fn get(&self, index: usize) -> Option<&HostResult> {
        Some(&self.0.get(&index)?.result)
    }

    /// Groups the hosts that were in no earlier group, with the largest group first.
    ///
    /// Unless `is_final`, it leaves out the hosts whose commands have not ended.
    pub(super) fn new_groups(&mut self, is_final: bool) -> Vec<Group<'_>> {
        let mut earlier = HashMap::new();
        let mut due = Vec::new();
        for host in self.0.values_mut() {
            if host.is_grouped {
                earlier.entry(&host.result).or_insert(host.name.as_str());
            } else if is_final || host.result.exit_status.is_some() {
                host.is_grouped = true;
                due.push(&*host);
            }
        }

        let mut groups: Vec<Group<'_>> = Vec::new();
        let mut positions = HashMap::new();
        for Host { name, result, .. } in due {
            let position = *positions.entry(result).or_insert(groups.len());
            if position == groups.len() {
                groups.push(Group {
                    names: Vec::new(),
                    result,
                    same_as: earlier.get(result).copied(),
                });
            }
            groups[position].names.push(name);
        }
        groups.sort_by_key(|group| std::cmp::Reverse(group.names.len()));
        groups
    }
}

impl Group<'_> {
    /// Returns a heading with at most `max_names` names, and then the output.
    ///
    /// Each line of output has a prefix, so that no host can write what looks like a heading.
    pub(super) fn render(&self, max_names: usize) -> String {
        let mut text = display::first_few(&self.names, max_names);
        if self.names.len() > 1 {
            text += &format!(" ({})", display::count(self.names.len(), "host"));
        }
        text += &format!(": {}", self.result.summary());

        let HostResult { stdout, stderr, .. } = self.result;
        match self.same_as {
            _ if stdout.is_empty() && stderr.is_empty() => text += ", no output\n",
            Some(name) => text += &format!(", the same output as {name}\n"),
            None => {
                text += "\n";
                text += &prefixed("  ", stdout);
                text += &prefixed("! ", stderr);
            }
        }
        text
    }
}

/// Puts `prefix` before each line, and ends the last one.
pub(super) fn prefixed(prefix: &str, text: &str) -> String {
    text.lines().flat_map(|line| [prefix, line, "\n"]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chunk(index: usize, stdout: &str, exit_status: Option<u32>) -> OutputChunk {
        let mut chunk = OutputChunk::default();
        chunk.index = index;
        chunk.target = format!("h{index}");
        chunk.stdout = stdout.to_owned();
        chunk.exit_status = exit_status;
        chunk
    }

    fn rendered(results: &mut Results, is_final: bool) -> String {
        let groups = results.new_groups(is_final);
        groups.iter().map(|group| group.render(9)).collect()
    }

    #[test]
    fn hosts_are_grouped_by_their_whole_result_and_no_output_is_shown_twice() {
        let mut results = Results::default();
        let mut warned = chunk(0, "a\nb\n", Some(0));
        warned.stderr = "careful".to_owned();
        for chunk in [
            warned,
            chunk(2, "a\n", None),
            chunk(1, "a\nb\n", Some(0)),
            chunk(2, "b\n", Some(0)),
            chunk(3, "", Some(3)),
            chunk(4, "a\n", None),
            chunk(5, "a\n", None),
        ] {
            results.add(&chunk);
        }
        assert_eq!(
            rendered(&mut results, false),
            "h1, h2 (2 hosts): exit status 0\n  a\n  b\n\
             h0: exit status 0\n  a\n  b\n! careful\n\
             h3: exit status 3, no output\n"
        );

        results.add(&chunk(4, "b\n", Some(0)));
        assert_eq!(
            rendered(&mut results, true),
            "h4: exit status 0, the same output as h1\nh5: no exit status\n  a\n"
        );
    }

    #[test]
    fn a_retry_replaces_the_result() {
        let mut results = Results::default();
        results.add(&chunk(0, "first\n", Some(1)));
        rendered(&mut results, false);

        let mut retried = chunk(0, "second\n", Some(0));
        retried.run = 1;
        results.add(&retried);
        assert_eq!(
            rendered(&mut results, true),
            "h0: exit status 0\n  second\n"
        );
    }
}
