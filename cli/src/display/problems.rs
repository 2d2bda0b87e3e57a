//! The problems in a file or a request. A mistake that is repeated on many lines is listed once.

use std::collections::HashMap;

use muster_messages::document::Problem;

/// With no more problems than this, all are listed.
const MOST_LISTED: usize = 20;
/// How many problems with the same fix a longer list shows.
const EXAMPLES_PER_FIX: usize = 3;

/// Returns a line for each problem that is listed, in the given order.
pub(crate) fn problem_lines(problems: &[Problem]) -> Vec<String> {
    if problems.len() <= MOST_LISTED {
        return problems.iter().map(ToString::to_string).collect();
    }

    let mut totals = HashMap::<&str, usize>::new();
    for problem in problems {
        *totals.entry(fix_of(problem)).or_default() += 1;
    }

    let mut seen = HashMap::<&str, usize>::new();
    let mut lines = Vec::new();
    for problem in problems {
        let fix = fix_of(problem);
        let number = seen.entry(fix).or_default();
        *number += 1;

        let rest = totals[fix] - *number;
        if *number == EXAMPLES_PER_FIX && rest > 0 {
            lines.push(format!("{problem} (and {rest} more like this)"));
        } else if *number <= EXAMPLES_PER_FIX {
            lines.push(problem.to_string());
        }
    }
    lines
}

/// Returns the end of the message, which follows the value that differs from line to line.
fn fix_of(problem: &Problem) -> &str {
    let message = problem.message.as_str();
    message.rsplit_once(": ").map_or(message, |(_, fix)| fix)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repeated_mistake_does_not_hide_a_single_one() {
        let repeated = |number| Problem::new("name", format!("{number} is bad: use letters"));
        let mut problems: Vec<_> = (1..=500).map(repeated).collect();
        problems.push(Problem::new("port", "it is too large"));

        assert_eq!(
            problem_lines(&problems),
            [
                "name: 1 is bad: use letters",
                "name: 2 is bad: use letters",
                "name: 3 is bad: use letters (and 497 more like this)",
                "port: it is too large",
            ]
        );
        assert_eq!(problem_lines(&problems[..20]).len(), 20);
    }
}
