//! The lines of a service's journal that explain a failure.

use std::collections::HashSet;
use std::time::Duration;

use muster_messages::job::Method;

use super::{Remote, Script};

const LIMIT: Duration = Duration::from_secs(10);
const COMPLAINTS: usize = 12;
const LAST_LINES: usize = 3;

impl Remote {
    /// Best effort: a journal that can't be read must not hide the failure that it was wanted for.
    pub(crate) async fn journal(&mut self, method: Method) -> Vec<String> {
        let service = method.service();
        let script =
            Script::new("read the journal", include_str!("journal.sh")).with("service", service);
        let lines = match tokio::time::timeout(LIMIT, self.run(&script)).await {
            Ok(Ok(reply)) => relevant(&reply.list("line")),
            _ => vec!["the journal could not be read".to_owned()],
        };
        lines
            .into_iter()
            .map(|line| format!("{service}: {line}"))
            .collect()
    }
}

/// The latest complaints, once each, and the very last lines. A crash loop's tail alone is mostly a stack trace.
fn relevant(lines: &[String]) -> Vec<String> {
    let mut seen = HashSet::new();
    let mut complaints = 0;
    let mut kept = Vec::new();
    for (from_end, line) in lines.iter().rev().enumerate() {
        let wanted = from_end < LAST_LINES || (complaints < COMPLAINTS && is_complaint(line));
        if wanted && seen.insert(line.replace(|c: char| c.is_ascii_digit() || c == ' ', "")) {
            complaints += usize::from(is_complaint(line));
            kept.push(line.clone());
        }
    }
    kept.reverse();
    kept
}

fn is_complaint(line: &str) -> bool {
    // klog starts a line with its severity and the date, as in E0102.
    match line.as_bytes() {
        [severity, b'0' | b'1', ..] => matches!(severity, b'E' | b'F'),
        _ => ["error", "fail", "fatal", "panic", "invalid"]
            .iter()
            .any(|word| line.to_lowercase().contains(word)),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_crash_loop_gives_its_cause_once() {
        let run = |pid| {
            format!(
                "I0102 {pid} no error yet\nF0102 {pid} no memory cgroup\ngoroutine a\nmain.go b\nmain.go c\nStopped"
            )
        };
        let lines: Vec<String> = format!("{}\n{}", run(9), run(10))
            .lines()
            .map(Into::into)
            .collect();
        assert_eq!(
            super::relevant(&lines),
            [
                "F0102 10 no memory cgroup",
                "main.go b",
                "main.go c",
                "Stopped"
            ]
        );
    }
}
