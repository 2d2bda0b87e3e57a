//! Compares the output that a guide shows with the real output.
//!
//! IDs, times and versions differ in each run, warnings depend on the machine, and a message may be
//! reworded a little. The outcome must be the same.

use std::collections::BTreeSet;

use muster_messages::failure::Code;

/// The words that tell an outcome, besides the failure codes.
const OUTCOMES: [&str; 7] = [
    "NotReady",
    "Ready",
    "failed",
    "offline",
    "online",
    "planned",
    "succeeded",
];

/// The share of each text's words that the other text must have, in percent.
const MINIMUM_SHARE: usize = 70;

/// Returns the lines of `text`, apart from the warnings of checks and their fixes.
fn without_warnings(text: &str) -> impl Iterator<Item = &str> {
    let mut is_in_warning = false;
    text.lines().filter(move |line| {
        let is_fix = line.trim_start().starts_with("fix:");
        is_in_warning = line.starts_with("  warning ") || (is_in_warning && is_fix);
        !is_in_warning
    })
}

/// Returns the words of `text` that are the same in each run.
fn stable_words(text: &str) -> BTreeSet<&str> {
    without_warnings(text)
        .flat_map(str::split_whitespace)
        .filter(|word| !word.contains(|c: char| c.is_ascii_digit()))
        .map(|word| word.trim_matches(|c: char| !c.is_alphabetic()))
        .filter(|word| !word.is_empty())
        .collect()
}

fn is_outcome(word: &str) -> bool {
    OUTCOMES.contains(&word) || Code::ALL.iter().any(|(code, _)| code.to_string() == word)
}

/// Returns whether both texts have the same outcomes, and mostly the same words.
pub(super) fn is_similar(shown: &str, real: &str) -> bool {
    let shown = stable_words(shown);
    let real = stable_words(real);

    let shared = shown.intersection(&real).count();
    let has_same_outcomes = !shown
        .symmetric_difference(&real)
        .any(|word| is_outcome(word));
    has_same_outcomes && shared * 100 >= shown.len().max(real.len()) * MINIMUM_SHARE
}

#[test]
fn ids_and_small_rewordings_pass_but_another_outcome_or_text_does_not() {
    let shown = "job j42: failed in 0.6s, because IP forwarding is off (host.ip_forward)";
    let with = |old, new| is_similar(shown, &shown.replace(old, new));

    assert!(with("j42", "j77"));
    assert!(with("off", "disabled"));
    assert!(with(
        ")",
        ")\n  warning  swap is on (host.swap)\n  fix: run swapoff"
    ));
    assert!(!with("failed", "succeeded"));
    assert!(!with("host.ip_forward", "host.swap"));
    assert!(!with(
        "because IP forwarding is off",
        "as routing was disabled"
    ));
    assert!(!is_similar("", shown));
}
