//! Parses Ansible's host patterns, as in `--limit 'web*:&shop_1:!web[0]'`.

use std::net::Ipv6Addr;
use std::ops::Range;

use regex::Regex;

/// The characters that make a pattern more than a plain name.
const WILDCARDS: [char; 3] = ['*', '?', '['];

/// Splits the value of `--limit` into single patterns.
///
/// Commas always separate patterns. So do colons and spaces, except in brackets and in an IPv6
/// address. As in Ansible, a regular expression keeps its colons if the value has any comma.
///
/// # Examples
///
/// ```
/// use muster_messages::inventory::split_patterns;
///
/// assert_eq!(split_patterns("web[0:2]:!web1,fd00::1"), ["web[0:2]", "!web1", "fd00::1"]);
/// ```
pub fn split_patterns(limit: &str) -> Vec<&str> {
    let has_comma = limit.contains(',');

    let mut patterns = Vec::new();
    for piece in limit.split(',').map(str::trim) {
        let body = piece.trim_start_matches(['!', '&']);
        let is_ipv6 = body.contains("::") || body.parse::<Ipv6Addr>().is_ok();
        if is_ipv6 || body.starts_with('@') || (has_comma && body.starts_with('~')) {
            patterns.push(piece);
        } else {
            patterns.extend(split_outside_brackets(piece));
        }
    }
    patterns.retain(|pattern| !pattern.is_empty());
    patterns
}

fn split_outside_brackets(text: &str) -> impl Iterator<Item = &str> {
    let mut is_inside = false;
    text.split(move |character: char| {
        match character {
            '[' => is_inside = true,
            ']' => is_inside = false,
            _ => {}
        }
        !is_inside && (character == ':' || character.is_whitespace())
    })
}

/// One pattern.
pub(super) struct Pattern {
    pub(super) operation: Operation,
    pub(super) names: Names,
    pub(super) subscript: Option<Subscript>,
}

/// What a pattern does with the hosts that it matches.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Operation {
    Include,
    /// `&PATTERN`: all other hosts are excluded.
    Intersect,
    /// `!PATTERN`
    Exclude,
}

/// The names that a pattern matches.
pub(super) enum Names {
    /// One name, in lowercase.
    Plain(String),
    /// Names in lowercase, which all start with `prefix`.
    Wildcard { prefix: String, glob: glob::Pattern },
    /// `~REGEX`, which must match at the start of a name.
    Regex(Regex),
}

/// Picks matches by their position, from 0.
pub(super) enum Subscript {
    /// `[2]`, or `[-1]` for the last one.
    One(isize),
    /// `[1:3]`, which includes its end, or `[1:]`.
    Range(usize, Option<usize>),
}

impl Pattern {
    /// Parses one pattern, or returns a message for the user.
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let (operation, body) = match text.split_at_checked(1) {
            Some(("!", body)) => (Operation::Exclude, body),
            Some(("&", body)) => (Operation::Intersect, body),
            _ => (Operation::Include, text),
        };

        let (names, subscript) = if let Some(expression) = body.strip_prefix('~') {
            (Names::regex(expression), None)
        } else if let Some((body, subscript)) = split_subscript(body) {
            (Names::wildcard_or_plain(body), Some(subscript))
        } else {
            (Names::wildcard_or_plain(body), None)
        };
        Ok(Self {
            operation,
            names: names.map_err(|cause| format!("the pattern {text:?} is not valid: {cause}"))?,
            subscript,
        })
    }
}

impl Names {
    fn regex(expression: &str) -> Result<Self, String> {
        Regex::new(expression).map(Self::Regex).map_err(|error| {
            // The lines before the last one only repeat the expression.
            let description = error.to_string();
            let cause = description.lines().last().unwrap_or_default();
            cause.trim_start_matches("error: ").to_owned()
        })
    }

    fn wildcard_or_plain(text: &str) -> Result<Self, String> {
        let mut text = text.to_lowercase();
        let Some(first_wildcard) = text.find(WILDCARDS) else {
            return Ok(Self::Plain(text));
        };

        // The glob crate allows `**` only between slashes.
        while text.contains("**") {
            text = text.replace("**", "*");
        }
        Ok(Self::Wildcard {
            prefix: text[..first_wildcard].to_owned(),
            glob: glob::Pattern::new(&text).map_err(|error| error.msg)?,
        })
    }
}

fn split_subscript(text: &str) -> Option<(&str, Subscript)> {
    let (body, inside) = text.strip_suffix(']')?.rsplit_once('[')?;
    if body.is_empty() {
        return None;
    }
    if let Ok(index) = inside.parse() {
        return Some((body, Subscript::One(index)));
    }

    // Ansible still accepts `[1-3]` for `[1:3]`.
    let (first, last) = inside.split_once([':', '-'])?;
    let last = match last {
        "" => None,
        digits => Some(digits.parse().ok()?),
    };
    Some((body, Subscript::Range(first.parse().ok()?, last)))
}

impl Subscript {
    /// Returns the positions that this picks from `count` matches, or `None` if there are none.
    pub(super) fn positions(&self, count: usize) -> Option<Range<usize>> {
        let (first, last) = match *self {
            Self::One(index) => {
                let index = usize::try_from(index)
                    .ok()
                    .or(count.checked_add_signed(index))?;
                (index, index)
            }
            Self::Range(first, last) => (first, last.unwrap_or(count)),
        };
        let positions = first..count.min(last.saturating_add(1));
        (!positions.is_empty()).then_some(positions)
    }
}
