//! Text as one value for YAML or for a shell.

use std::fmt::Write;

/// What every YAML parser takes as it is. YAML 1.1 breaks lines at U+0085, U+2028 and U+2029 too.
fn is_plain(c: char) -> bool {
    !c.is_control()
        && !matches!(
            c,
            '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}'
        )
}

/// A double-quoted scalar, which is also a JSON string. Quoted, `no` and `0644` stay text.
pub(crate) fn yaml(text: &str) -> String {
    let mut quoted = String::with_capacity(text.len() + 2);
    quoted.push('"');
    for c in text.chars() {
        match c {
            '"' | '\\' => quoted.extend(['\\', c]),
            '\n' => quoted.push_str("\\n"),
            c if is_plain(c) => quoted.push(c),
            c => _ = write!(quoted, "\\u{:04x}", u32::from(c)),
        }
    }
    quoted + "\""
}

/// A literal block where one can hold the text exactly, since people read it; else as [`yaml`].
pub(crate) fn yaml_block(text: &str, indent: usize) -> String {
    let is_literal = text.ends_with('\n')
        && !text.ends_with("\n\n")
        && !text.starts_with([' ', '\t', '\n'])
        && text
            .chars()
            .all(|c| is_plain(c) || matches!(c, '\n' | '\t'));
    if !is_literal {
        return yaml(text);
    }
    let margin = " ".repeat(indent);
    text.lines().fold("|".to_owned(), |block, line| {
        block + "\n" + if line.is_empty() { "" } else { &margin } + line
    })
}

/// One word for `sh`. NUL, which no argument can hold, is dropped.
pub(crate) fn shell(text: &str) -> String {
    shlex::try_quote(&text.replace('\0', ""))
        .unwrap_or_default()
        .into_owned()
}

/// A fixed script, with its inputs assigned after its opening lines of comment.
pub(crate) fn script(body: &str, inputs: &[(&str, &str)]) -> String {
    let opening = body
        .split_inclusive('\n')
        .take_while(|line| line.starts_with('#'))
        .map(str::len)
        .sum();
    let (head, rest) = body.split_at(opening);
    inputs.iter().fold(head.to_owned(), |text, (name, value)| {
        format!("{text}{name}={}\n", shell(value))
    }) + rest
}
