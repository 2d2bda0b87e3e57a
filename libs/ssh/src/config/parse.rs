//! Splits an ssh_config file into keywords and arguments.

use std::path::Path;

use super::expand_home;
use crate::Error;

/// OpenSSH's own limit.
const MAX_INCLUDE_DEPTH: usize = 16;

#[derive(Clone, Debug)]
pub(super) struct Line {
    /// In lower case.
    pub(super) keyword: String,
    /// At least one.
    pub(super) arguments: Vec<String>,
    /// All after the keyword, for commands, which a shell splits.
    pub(super) raw: String,
    /// For `Include`: each file's lines.
    pub(super) included: Vec<Vec<Line>>,
    /// `FILE:LINE`.
    pub(super) place: String,
}

impl Line {
    pub(super) fn error(&self, problem: impl Into<String>) -> Error {
        Error::Config {
            place: self.place.clone(),
            problem: problem.into(),
        }
    }
}

/// Relative includes start at `base`.
pub(super) fn file(path: &Path, base: &Path, depth: usize) -> Result<Vec<Line>, Error> {
    let bytes = std::fs::read(path).map_err(|source| Error::File {
        path: path.to_owned(),
        source,
    })?;
    let mut lines = Vec::new();
    for (index, text) in crate::known_hosts::decode(&bytes).lines().enumerate() {
        let Some(mut line) = line(text, format!("{}:{}", path.display(), index + 1))? else {
            continue;
        };
        if line.keyword == "include" {
            line.included = include(&line, base, depth)?;
        }
        lines.push(line);
    }
    Ok(lines)
}

fn include(line: &Line, base: &Path, depth: usize) -> Result<Vec<Vec<Line>>, Error> {
    if depth >= MAX_INCLUDE_DEPTH {
        return Err(line.error("Include is nested too deeply; does a file include itself?"));
    }
    let options = glob::MatchOptions {
        require_literal_leading_dot: true,
        ..glob::MatchOptions::new()
    };
    let mut files = Vec::new();
    for pattern in &line.arguments {
        let found = glob::glob_with(&base.join(expand_home(pattern)).to_string_lossy(), options);
        for path in found
            .map_err(|error| line.error(error.msg))?
            .flatten()
            .filter(|path| path.is_file())
        {
            files.push(file(&path, base, depth + 1)?);
        }
    }
    Ok(files)
}

fn line(text: &str, place: String) -> Result<Option<Line>, Error> {
    let text = text.trim();
    if text.is_empty() || text.starts_with('#') {
        return Ok(None);
    }
    let (keyword, rest) = text.split_at(
        text.find(|c: char| c.is_whitespace() || c == '=')
            .unwrap_or(text.len()),
    );
    let raw = rest
        .trim_start()
        .strip_prefix('=')
        .unwrap_or(rest)
        .trim_start();
    let line = Line {
        keyword: keyword.to_lowercase(),
        arguments: Vec::new(),
        raw: raw.to_owned(),
        included: Vec::new(),
        place,
    };
    match split(raw) {
        Some(arguments) if !arguments.is_empty() => Ok(Some(Line { arguments, ..line })),
        Some(_) => Err(line.error(format!("{keyword} has no value"))),
        None => Err(line.error("a quote is not closed")),
    }
}

/// Unlike a shell, OpenSSH keeps a backslash that comes before an ordinary character, as in `DOMAIN\user`.
fn split(text: &str) -> Option<Vec<String>> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
    let mut characters = text.chars().peekable();
    while let Some(c) = characters.next() {
        match c {
            '#' if word.is_none() => break,
            '\\' => {
                let escaped = characters.next_if(|&next| {
                    matches!(next, '\'' | '"' | '\\') || (next == ' ' && quote.is_none())
                });
                word.get_or_insert_default().push(escaped.unwrap_or('\\'));
            }
            _ if quote == Some(c) => quote = None,
            '\'' | '"' if quote.is_none() => {
                quote = Some(c);
                word.get_or_insert_default();
            }
            _ if c.is_whitespace() && quote.is_none() => words.extend(word.take()),
            _ => word.get_or_insert_default().push(c),
        }
    }
    words.extend(word);
    quote.is_none().then_some(words)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn quoted_words_come_back(words in prop::collection::vec("[a #='\"\\\\é]{0,5}", 1..4)) {
            let quoted: Vec<_> = words.iter().map(|word| format!("\"{}\"", word.replace('\\', "\\\\").replace('"', "\\\""))).collect();
            let line = super::line(&format!(" Key = {} # note", quoted.join(" \t")), String::new()).unwrap().unwrap();
            prop_assert_eq!((line.keyword.as_str(), line.arguments), ("key", words));
        }
    }
}
