//! Names the likely cause of a YAML error, where that cause is hard to see.

use super::Problem;

/// Spaces that web pages and word processors insert. YAML treats them as letters.
const NO_BREAK_SPACES: [char; 3] = ['\u{a0}', '\u{2007}', '\u{202f}'];

// Each hint completes a sentence that starts with "line N" or "this line".
const NO_BREAK_SPACE_HINT: &str = "has a no-break space, which often comes from copying a web \
    page; replace it with a normal space";
pub(crate) const MARKDOWN_FENCE_HINT: &str =
    "is a Markdown code fence; remove the fences and any text outside them";

/// Returns whether a line opens or closes a block of code in Markdown.
pub(crate) fn is_markdown_fence(line: &str) -> bool {
    line.starts_with("```") || line.starts_with("~~~")
}

/// Adds the likely cause to a syntax error.
///
/// A fence is named wherever it is. The parser notices the other causes late, so the nearest one
/// at or above the error is named.
pub(super) fn add_to(mut problem: Problem, text: &str) -> Problem {
    let lines = || (1..).zip(text.lines());

    let fence = lines().find(|(_, line)| is_markdown_fence(line));
    let hint = match fence {
        Some((number, _)) => Some((number, MARKDOWN_FENCE_HINT)),
        None => lines()
            .take(problem.line.unwrap_or_default())
            .filter_map(|(number, line)| Some((number, hint_for(line)?)))
            .last(),
    };
    if let Some((number, hint)) = hint {
        problem.message += &format!("; line {number} {hint}");
    }
    problem
}

/// Describes a common mistake on this line, if it has one.
fn hint_for(line: &str) -> Option<&'static str> {
    let line = line.trim_start_matches(' ');
    if line.starts_with('\t') {
        Some("is indented with a tab; use spaces")
    } else if line.contains(NO_BREAK_SPACES) {
        Some(NO_BREAK_SPACE_HINT)
    } else if line.starts_with("//") {
        Some("has //, but a comment starts with #")
    } else if is_markdown_fence(line) {
        Some(MARKDOWN_FENCE_HINT)
    } else {
        None
    }
}

/// Fails if unquoted text has swallowed YAML syntax because of a no-break space.
///
/// Such a document is valid YAML, but does not have the structure that it seems to have.
pub(super) fn check_unquoted(text: &str, is_key: bool, line: usize) -> Result<(), Problem> {
    if text.is_ascii() {
        return Ok(());
    }

    let replaces_syntax = |(index, _): (usize, &str)| {
        let before = &text[..index];
        let is_indentation =
            before.is_empty() && (is_key || text.trim_start().starts_with(['-', '#']));
        is_indentation || before == "-" || before.ends_with(':')
    };
    let mut spaces = text.match_indices(NO_BREAK_SPACES);
    if spaces.any(replaces_syntax) {
        return Err(Problem::at(
            line,
            format!("this line {NO_BREAK_SPACE_HINT}"),
        ));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use crate::document::parse;

    fn error(text: &str) -> String {
        parse(text).err().unwrap().to_string()
    }

    #[test]
    fn a_no_break_space_is_named_even_if_the_document_parses() {
        for text in [
            "all:\n\u{a0}\u{a0}hosts:\n",
            "all:\n  user:\u{a0}ops\n",
            "hosts:\n  -\u{a0}a\n",
            "hosts:\n  \u{202f}- a\n",
            "a: 1\nb:\u{a0}2\nc: 3\n",
        ] {
            let error = error(text);
            assert!(error.contains("line 2"), "{error}");
            assert_eq!(error.matches("no-break space").count(), 1, "{error}");
        }
    }

    #[test]
    fn a_no_break_space_inside_a_value_is_kept() {
        let root = parse("a: 10\u{a0}kg\nb: 'c:\u{a0}d'\nc: |\n  \u{a0}e: f\n  ```\n").unwrap();

        assert_eq!(root.get("a").unwrap().text(), Some("10\u{a0}kg"));
        assert_eq!(root.get("b").unwrap().text(), Some("c:\u{a0}d"));
    }

    #[test]
    fn a_markdown_fence_is_named_with_its_line() {
        for (text, line) in [
            ("```yaml\na: 1\n```\n", 1),
            ("~~~\na: 1\n~~~\n", 1),
            ("a: 1\n```\n", 2),
            ("Here is the file:\n\n```yaml\na: 1\n```\n", 3),
        ] {
            let error = error(text);
            assert!(
                error.contains(&format!("line {line} is a Markdown code fence")),
                "{error}"
            );
        }
    }
}
