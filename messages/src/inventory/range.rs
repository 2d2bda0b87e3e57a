//! Expands Ansible's ranges, as in `till-[01:20]`, `shop-[a:f]` and `10.0.0.[10:50:2]`.

use std::net::Ipv6Addr;

use super::MOST_HOSTS;

const MAX_PATTERN_BYTES: usize = 512;
/// The letters of an alphabetic range, in Ansible's order.
const LETTERS: &str = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";

/// Returns every host that `pattern` stands for, or a message for the user.
pub(super) fn expand(pattern: &str) -> Result<Vec<String>, String> {
    if pattern.len() > MAX_PATTERN_BYTES {
        return Err(format!(
            "this is longer than {MAX_PATTERN_BYTES} bytes, which is too long for a host"
        ));
    }

    let mut prefixes = vec![String::new()];
    let mut rest = pattern;
    while let Some((literal, bracketed)) = rest.split_once('[')
        && let Some((inside, after)) = bracketed.split_once(']')
    {
        let values = expand_brackets(inside)?;
        if prefixes.len() * values.len() > MOST_HOSTS {
            return Err(format!(
                "this range has more than {MOST_HOSTS} hosts; make it smaller"
            ));
        }

        let mut longer = Vec::new();
        for prefix in &prefixes {
            for value in &values {
                longer.push(format!("{prefix}{literal}{value}"));
            }
        }
        prefixes = longer;
        rest = after;
    }
    Ok(prefixes.into_iter().map(|prefix| prefix + rest).collect())
}

/// Expands what is between one pair of brackets. An IPv6 address stands for itself.
fn expand_brackets(inside: &str) -> Result<Vec<String>, String> {
    if inside.parse::<Ipv6Addr>().is_ok() {
        return Ok(vec![format!("[{inside}]")]);
    }
    range_values(inside)
        .filter(|values| !values.is_empty())
        .ok_or_else(|| format!("[{inside}] is not a range; write a range like [01:20] or [a:f]"))
}

/// Lists the values of `FIRST:LAST` or `FIRST:LAST:STEP`.
fn range_values(range: &str) -> Option<Vec<String>> {
    let parts: Vec<&str> = range.split(':').collect();
    let (first, last, step) = match parts[..] {
        [first, last] => (first, last, 1),
        [first, last, step] => (first, last, step.parse().ok()?),
        _ => return None,
    };
    if step == 0 {
        return None;
    }

    match (letter_index(first), letter_index(last)) {
        (Some(first), Some(last)) => {
            let letters = LETTERS.get(first..=last)?;
            Some(letters.chars().step_by(step).map(String::from).collect())
        }
        _ => numbers(first, last, step),
    }
}

fn letter_index(text: &str) -> Option<usize> {
    if text.len() != 1 {
        return None;
    }
    LETTERS.find(text)
}

/// Lists a numeric range, stopping just past the limit on hosts. An empty `first` is 0, and a
/// leading zero pads every number to the width of `first`.
fn numbers(first: &str, last: &str, step: usize) -> Option<Vec<String>> {
    let width = if first.starts_with('0') {
        first.len()
    } else {
        1
    };
    let first: u32 = match first {
        "" => 0,
        digits => digits.parse().ok()?,
    };
    let last: u32 = last.parse().ok()?;

    let numbers = (first..=last).step_by(step).take(MOST_HOSTS + 1);
    Some(numbers.map(|number| format!("{number:0width$}")).collect())
}
