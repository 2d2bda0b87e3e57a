//! Picks the lines of a service's journal that explain a failure.

use std::collections::HashSet;
use std::time::Duration;

use super::remote::Remote;
use super::script::Script;

const TIME_LIMIT: Duration = Duration::from_secs(10);
/// The most distinct error lines to keep.
const MAX_ERRORS: usize = 12;
/// How many lines at the very end are kept, whatever they say.
const LAST_LINES: usize = 3;

impl Remote {
    /// Returns the relevant lines of a systemd service's journal, each prefixed with its name.
    ///
    /// It never fails: an unreadable journal must not hide the failure that it was to explain.
    pub(crate) async fn journal(&mut self, service: &str) -> Vec<String> {
        let script =
            Script::new("read the journal", include_str!("journal.sh")).with("service", service);
        match tokio::time::timeout(TIME_LIMIT, self.run(&script)).await {
            Ok(Ok(reply)) => journal_evidence(service, &reply.list("line")),
            _ => vec![format!("{service}: the journal could not be read")],
        }
    }
}

/// Returns what [`Remote::journal`] does, from lines that have already been read.
pub(crate) fn journal_evidence(service: &str, lines: &[String]) -> Vec<String> {
    let relevant = relevant_lines(lines).into_iter();
    relevant.map(|line| format!("{service}: {line}")).collect()
}

/// Returns the line of [`Remote::journal`] that best says why the service last exited.
pub(crate) fn cause_of_exit(journal: &[String]) -> Option<&str> {
    /// What the kubelet, edgecore, Go's runtime and systemd say when a start fails.
    const FATAL: [&str; 9] = [
        "\"command failed\"",
        "Failed to start ContainerManager",
        "Error: ",
        "panic: ",
        "fatal error: ",
        "Failed at step",
        "Failed to locate executable",
        "Failed to load environment files",
        "unmet condition",
    ];

    let lines = journal.iter().filter_map(|line| line.split_once(": "));
    let is_fatal = |(_, line): &(&str, &str)| {
        klog_severity(line) == Some(b'F') || FATAL.iter().any(|words| line.contains(words))
    };
    // systemd's own lines start with the unit's name, and say only that the program has exited.
    let is_own_error = |(service, line): &(&str, &str)| {
        is_error(line) && !line.contains(&format!("{service}.service"))
    };

    let fatal = lines.clone().rfind(is_fatal);
    let (_, line) = fatal.or_else(|| lines.clone().rfind(is_own_error))?;
    match line.split_once("] ") {
        Some((_, message)) if klog_severity(line).is_some() => Some(message),
        _ => Some(line),
    }
}

/// Returns the latest errors, once each, and the last lines.
///
/// The last lines alone would not do: in a crash loop they are mostly a stack trace.
fn relevant_lines(lines: &[String]) -> Vec<String> {
    let mut seen = HashSet::new();
    let mut errors = 0;
    let mut kept = Vec::new();

    for (from_end, line) in lines.iter().rev().enumerate() {
        let is_wanted = from_end < LAST_LINES || (errors < MAX_ERRORS && is_error(line));
        if is_wanted && seen.insert(without_numbers(line)) {
            errors += usize::from(is_error(line));
            kept.push(line.clone());
        }
    }

    kept.reverse();
    kept
}

/// Removes what differs between repeats of one message, such as times and process ids.
fn without_numbers(line: &str) -> String {
    line.replace(|c: char| c.is_ascii_digit() || c == ' ', "")
}

/// Returns the severity of a line from klog, which starts with that and the date, as in `E0102`.
fn klog_severity(line: &str) -> Option<u8> {
    match line.as_bytes() {
        [severity, b'0' | b'1', ..] => Some(*severity),
        _ => None,
    }
}

fn is_error(line: &str) -> bool {
    if let Some(severity) = klog_severity(line) {
        return matches!(severity, b'E' | b'F');
    }

    let line = line.to_lowercase();
    ["error", "fail", "fatal", "panic", "invalid"]
        .iter()
        .any(|word| line.contains(word))
}

#[cfg(test)]
mod tests {
    use super::{cause_of_exit, relevant_lines};

    fn cause(journal: &str) -> Option<String> {
        let lines: Vec<_> = journal
            .lines()
            .map(|line| format!("kubelet: {line}"))
            .collect();
        cause_of_exit(&lines).map(str::to_owned)
    }

    #[test]
    fn the_cause_is_the_fatal_line_and_not_what_follows_it() {
        let journal = "E0102 10:00:00.1 7 run.go:72] \"command failed\" err=\"unknown flag: --x\"\n\
                       kubelet.service: Failed with result 'exit-code'.\n\
                       E0102 10:00:10.1 8 kubelet.go:9] \"Image garbage collection failed once\"";

        assert_eq!(
            cause(journal).unwrap(),
            r#""command failed" err="unknown flag: --x""#
        );
    }

    #[test]
    fn with_no_fatal_line_the_cause_is_the_programs_last_error_and_never_systemds_summary() {
        let summary = "kubelet.service: Failed with result 'exit-code'.";

        assert_eq!(
            cause(&format!("open /x failed\n{summary}")).unwrap(),
            "open /x failed"
        );
        assert_eq!(cause(summary), None);
    }

    fn crash(pid: u32) -> Vec<String> {
        vec![
            format!("I0102 {pid} no error yet"),
            format!("F0102 {pid} no memory cgroup"),
            "goroutine a".into(),
            "main.go b".into(),
            "main.go c".into(),
            "Stopped".into(),
        ]
    }

    #[test]
    fn a_crash_loop_gives_its_cause_once() {
        let journal = [crash(9), crash(10)].concat();

        assert_eq!(
            relevant_lines(&journal),
            [
                "F0102 10 no memory cgroup",
                "main.go b",
                "main.go c",
                "Stopped"
            ]
        );
    }
}
