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
        let lines = match tokio::time::timeout(TIME_LIMIT, self.run(&script)).await {
            Ok(Ok(reply)) => relevant_lines(&reply.list("line")),
            _ => vec!["the journal could not be read".to_owned()],
        };

        lines
            .into_iter()
            .map(|line| format!("{service}: {line}"))
            .collect()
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

fn is_error(line: &str) -> bool {
    // klog starts a line with its severity and the date, as in E0102.
    if let [severity, b'0' | b'1', ..] = line.as_bytes() {
        return matches!(severity, b'E' | b'F');
    }

    let line = line.to_lowercase();
    ["error", "fail", "fatal", "panic", "invalid"]
        .iter()
        .any(|word| line.contains(word))
}

#[cfg(test)]
mod tests {
    use super::relevant_lines;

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
