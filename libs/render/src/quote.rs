//! Quotes any text as one value for YAML or for a shell.

/// Quotes text as a double-quoted YAML scalar, which is also a JSON string. Quoted, `no` and
/// `0644` stay text.
pub(crate) fn yaml(text: &str) -> String {
    let mut quoted = String::with_capacity(text.len() + 2);
    quoted.push('"');
    for character in text.chars() {
        match character {
            '"' | '\\' => quoted.extend(['\\', character]),
            '\n' => quoted.push_str("\\n"),
            printable if is_printable(printable) => quoted.push(printable),
            other => quoted.push_str(&format!("\\u{:04x}", u32::from(other))),
        }
    }
    quoted.push('"');
    quoted
}

/// Writes text as a YAML literal block, which is easier to read, with its lines indented by
/// `indent`. Text that a block cannot hold exactly is quoted as by [`yaml`].
pub(crate) fn yaml_block(text: &str, indent: usize) -> String {
    if !fits_literal_block(text) {
        return yaml(text);
    }

    let margin = " ".repeat(indent);
    let mut block = "|".to_owned();
    for line in text.lines() {
        block.push('\n');
        if !line.is_empty() {
            block += &margin;
            block += line;
        }
    }
    block
}

/// Quotes text as one word for `sh`. NUL, which no argument can hold, is dropped.
pub(crate) fn shell(text: &str) -> String {
    // NUL is the only thing that shlex refuses.
    shlex::try_quote(&text.replace('\0', ""))
        .unwrap_or_default()
        .into_owned()
}

/// Returns whether `|` keeps the text as it is. Such a block ends in exactly one line break, and
/// takes its indentation from its first line.
fn fits_literal_block(text: &str) -> bool {
    let is_allowed = |character| is_printable(character) || matches!(character, '\n' | '\t');
    text.ends_with('\n')
        && !text.ends_with("\n\n")
        && !text.starts_with([' ', '\t', '\n'])
        && text.chars().all(is_allowed)
}

/// Returns whether every YAML parser reads a character as itself. YAML 1.1 also breaks lines at
/// U+0085, U+2028 and U+2029.
fn is_printable(character: char) -> bool {
    !character.is_control()
        && !matches!(
            character,
            '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}'
        )
}

#[cfg(test)]
pub(crate) mod tests {
    use std::process::Command;

    use serde_json::{Value, json};

    use super::*;

    /// Text that would change the structure or the type of a value if it were not quoted.
    pub(crate) const HOSTILE: &[&str] = &[
        "",
        "no",
        "0644",
        "~",
        "a: b # c",
        "'single' \"double\" \\backslash\\",
        "$(echo x) `echo x` $HOME; *",
        "{{ token }} {% raw %}",
        "line\n---\nruncmd: [echo]\n",
        "no final break\nsecond",
        "two final breaks\n\n",
        " leading space\nsecond\n",
        "\nleading break\n",
        "blank\n\n\tand tab\n",
        "carriage\r\nreturn\r\n",
        "next\u{85}line\u{2028}and\u{2029}paragraph\n",
        "\u{1b}[2J \u{7f} \u{feff} \u{ffff} é 😀\n",
    ];

    fn parse_yaml(document: &str) -> Value {
        serde_saphyr::from_str(document).unwrap()
    }

    #[test]
    fn quoted_text_is_the_same_text_in_yaml_and_in_json() {
        for text in HOSTILE {
            let quoted = yaml(text);
            assert_eq!(parse_yaml(&format!("a: {quoted}")), json!({"a": text}));
            assert_eq!(serde_json::from_str::<String>(&quoted).unwrap(), *text);
        }
    }

    #[test]
    fn a_block_holds_exactly_its_text() {
        for text in HOSTILE {
            let document = format!("a: {}\nb: end\n", yaml_block(text, 2));
            assert_eq!(parse_yaml(&document), json!({"a": text, "b": "end"}));
        }
    }

    #[test]
    fn ordinary_lines_stay_readable() {
        assert_eq!(yaml_block("a\n\n b\n", 2), "|\n  a\n\n   b");
    }

    #[test]
    fn quoted_text_is_one_word_to_a_real_shell() {
        for text in HOSTILE {
            let script = format!("printf '<%s>' {}", shell(text));
            let output = Command::new("sh").args(["-c", &script]).output().unwrap();
            assert_eq!(
                String::from_utf8(output.stdout).unwrap(),
                format!("<{text}>")
            );
        }
    }

    #[test]
    fn nul_is_dropped_for_a_shell_and_escaped_for_yaml() {
        assert_eq!(shell("a\0b"), "ab");
        assert_eq!(yaml("a\0b"), r#""a\u0000b""#);
    }
}
