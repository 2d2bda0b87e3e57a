//! Splits an ssh_config file into keywords and arguments, and reads the files that it includes.

use std::path::Path;

use super::home::expand_home;
use crate::{Error, text};

/// OpenSSH's own limit.
const MAX_INCLUDE_DEPTH: usize = 16;

/// One line that is neither blank nor a comment.
#[derive(Clone, Debug)]
pub(super) struct Line {
    /// The keyword, in lowercase.
    pub(super) keyword: String,
    /// The arguments, of which there is at least one.
    pub(super) arguments: Vec<String>,
    /// Everything after the keyword, for a command that a shell will split.
    pub(super) raw_arguments: String,
    /// For `Include`, the lines of each included file.
    pub(super) included: Vec<Vec<Line>>,
    /// Where the line is, as `FILE:LINE`.
    origin: String,
}

impl Line {
    pub(super) fn first_argument(&self) -> &str {
        &self.arguments[0]
    }

    pub(super) fn error(&self, problem: impl Into<String>) -> Error {
        Error::Config {
            place: self.origin.clone(),
            problem: problem.into(),
        }
    }
}

/// Reads a file. The relative paths of its `Include` lines start at `include_base`.
pub(super) fn read_file(path: &Path, include_base: &Path) -> Result<Vec<Line>, Error> {
    read_at_depth(path, include_base, 0)
}

fn read_at_depth(path: &Path, include_base: &Path, depth: usize) -> Result<Vec<Line>, Error> {
    let content = text::read_file(path).map_err(|error| Error::file(path, error))?;

    let mut lines = Vec::new();
    for (number, text) in (1..).zip(content.lines()) {
        let Some(mut line) = parse_line(text, format!("{}:{number}", path.display()))? else {
            continue;
        };
        if line.keyword == "include" {
            line.included = read_included(&line, include_base, depth)?;
        }
        lines.push(line);
    }
    Ok(lines)
}

/// Reads every file that the patterns of an `Include` line match.
fn read_included(line: &Line, base: &Path, depth: usize) -> Result<Vec<Vec<Line>>, Error> {
    if depth >= MAX_INCLUDE_DEPTH {
        return Err(
            line.error("Include is nested too deeply; check whether a file includes itself")
        );
    }
    let options = glob::MatchOptions {
        require_literal_leading_dot: true,
        ..glob::MatchOptions::new()
    };

    let mut files = Vec::new();
    for argument in &line.arguments {
        let pattern = base.join(expand_home(argument));
        let paths = glob::glob_with(&pattern.to_string_lossy(), options)
            .map_err(|error| line.error(error.msg))?;
        for path in paths.flatten().filter(|path| path.is_file()) {
            files.push(read_at_depth(&path, base, depth + 1)?);
        }
    }
    Ok(files)
}

/// Parses `KEYWORD [=] ARGUMENT...`. Returns `None` for a blank line or a comment.
fn parse_line(text: &str, origin: String) -> Result<Option<Line>, Error> {
    let text = text.trim();
    if text.is_empty() || text.starts_with('#') {
        return Ok(None);
    }

    let keyword_end = text.find(|c: char| c.is_whitespace() || c == '=');
    let (keyword, rest) = text.split_at(keyword_end.unwrap_or(text.len()));
    let rest = rest.trim_start();
    let raw_arguments = rest.strip_prefix('=').unwrap_or(rest).trim_start();

    let mut line = Line {
        keyword: keyword.to_lowercase(),
        arguments: Vec::new(),
        raw_arguments: raw_arguments.to_owned(),
        included: Vec::new(),
        origin,
    };
    line.arguments =
        split_arguments(raw_arguments).ok_or_else(|| line.error("a quote is not closed"))?;
    if line.arguments.is_empty() {
        return Err(line.error(format!("{keyword} has no value")));
    }
    Ok(Some(line))
}

/// Splits text into words, up to a comment. Returns `None` if a quote is not closed.
///
/// Unlike a shell, OpenSSH keeps a backslash before an ordinary character, as in `DOMAIN\user`.
fn split_arguments(text: &str) -> Option<Vec<String>> {
    let mut words = Vec::new();
    let mut word: Option<String> = None;
    let mut open_quote = None;

    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        match (character, open_quote) {
            ('#', _) if word.is_none() => break,
            ('\\', _) => {
                let escaped = characters.next_if(|&next| {
                    matches!(next, '\'' | '"' | '\\') || (next == ' ' && open_quote.is_none())
                });
                word.get_or_insert_default().push(escaped.unwrap_or('\\'));
            }
            ('\'' | '"', None) => {
                open_quote = Some(character);
                // Even empty quotes make a word.
                word.get_or_insert_default();
            }
            (_, Some(quote)) if character == quote => open_quote = None,
            (_, None) if character.is_whitespace() => words.extend(word.take()),
            _ => word.get_or_insert_default().push(character),
        }
    }

    if open_quote.is_some() {
        return None;
    }
    words.extend(word);
    Some(words)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn double_quote(word: &str) -> String {
        format!("\"{}\"", word.replace('\\', "\\\\").replace('"', "\\\""))
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn quoted_words_round_trip(words in prop::collection::vec("[a #='\"\\\\é]{0,5}", 1..4)) {
            let quoted: Vec<_> = words.iter().map(|word| double_quote(word)).collect();
            let text = format!(" Key = {} # note", quoted.join(" \t"));

            let line = parse_line(&text, String::new()).unwrap().unwrap();
            prop_assert_eq!(line.keyword, "key");
            prop_assert_eq!(line.arguments, words);
        }
    }
}
