//! Turns a file in `scripts/` and its inputs into a script that can run.
//!
//! Clouds limit the size of user-data, to 16 KiB on AWS, so a script leaves out what it can:
//!
//! - Comments that start with `##`, which are for readers of the source.
//! - The lines between `## if NAME` and `## end`, if the input `NAME` is empty. They may nest.
//! - Inputs that the remaining lines do not read.
//! - Other comments and the layout, unless the script has a here-document or is for bash. Every
//!   other script keeps each string on one line, and each comment on a line of its own. No string
//!   in it may depend on the spaces around `|`, `||`, `&&` or a brace.

use crate::quote;

const SOURCE_ONLY_COMMENT: &str = "##";
/// The words after which a command goes on, so that no `;` may follow them.
const OPENERS: [&str; 10] = ["{", "(", "then", "else", "do", "in", "|", "&&", "||", ";;"];
/// The words that belong to the block above them, though they are not indented.
const CLOSERS: [&str; 6] = ["}", "elif", "else", "fi", "done", "esac"];

/// A script from `scripts/`, and the shell variables that it reads.
pub(crate) struct Script {
    source: String,
    inputs: Vec<(&'static str, String)>,
}

impl Script {
    pub(crate) fn new(source: &str) -> Self {
        Self {
            source: source.to_owned(),
            inputs: Vec::new(),
        }
    }

    /// Appends another file, which runs in the same shell and shares the inputs.
    pub(crate) fn followed_by(mut self, source: &str) -> Self {
        self.source += source;
        self
    }

    /// Sets a variable to any text.
    pub(crate) fn set(mut self, name: &'static str, value: &str) -> Self {
        self.inputs.push((name, value.to_owned()));
        self
    }

    /// Sets a variable to the value, or to the empty string.
    pub(crate) fn set_optional(self, name: &'static str, value: Option<&str>) -> Self {
        self.set(name, value.unwrap_or_default())
    }

    /// Sets a variable to `yes`, or to the empty string.
    pub(crate) fn set_flag(self, name: &'static str, is_set: bool) -> Self {
        self.set(name, if is_set { "yes" } else { "" })
    }

    /// Returns the whole script.
    pub(crate) fn build(self) -> String {
        let lines = self.selected_lines();
        // The comments at the top, such as `#!` and ShellCheck's directives, must stay there.
        let header_length = lines
            .iter()
            .take_while(|line| line.starts_with('#'))
            .count();
        let (header, body) = lines.split_at(header_length);

        let needs_layout = self.source.contains("<<") || self.source.starts_with("#!/bin/bash");
        let body = if needs_layout {
            body.join("\n")
        } else {
            compact(body)
        };

        let mut script = header.join("\n") + "\n";
        for (name, value) in &self.inputs {
            if body.contains(&format!("${name}")) || body.contains(&format!("${{{name}")) {
                script += &format!("{name}={}\n", quote::shell(value));
            }
        }
        script + &body + "\n"
    }

    /// Returns the lines that these inputs need, without the comments for readers of the source.
    fn selected_lines(&self) -> Vec<&str> {
        let mut conditions = Vec::new();
        let mut lines = Vec::new();
        for line in self.source.lines() {
            let Some(comment) = line.trim_start().strip_prefix(SOURCE_ONLY_COMMENT) else {
                if !conditions.contains(&false) {
                    lines.push(line);
                }
                continue;
            };

            if let Some(value) = comment.strip_prefix(" if ").and_then(|name| self.get(name)) {
                conditions.push(!value.is_empty());
            } else if comment == " end" {
                conditions.pop();
            }
        }
        lines
    }

    fn get(&self, name: &str) -> Option<&str> {
        let (_, value) = self.inputs.iter().find(|(input, _)| *input == name)?;
        Some(value)
    }
}

/// Removes comments and blank lines, and puts each top-level block on one line.
///
/// In user-data, every line costs its indentation in YAML as well.
fn compact(lines: &[&str]) -> String {
    let mut text = String::new();
    for line in lines {
        let code = line.trim_start();
        if code.is_empty() || code.starts_with('#') {
            continue;
        }

        let first_word = code.split([' ', ';']).next().unwrap_or_default();
        let last_word = text.rsplit([' ', '\n', ';']).next().unwrap_or_default();
        let is_in_block = line.starts_with(' ') || CLOSERS.contains(&first_word);
        if text.ends_with('\\') {
            text.pop();
        } else if OPENERS.contains(&last_word) || text.ends_with(";;") {
            text.push(' ');
        } else if is_in_block {
            text.push(';');
        } else if !text.is_empty() {
            text.push('\n');
        }
        text += code;
    }

    for operator in ["||", "&&", "|"] {
        text = text.replace(&format!(" {operator} "), operator);
    }
    text.replace("() {", "(){").replace("; }", ";}")
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn only_the_lines_and_inputs_that_are_needed_are_kept() {
        let source = "#!/bin/sh\n## Greets.\n## if x\necho $x\n## if y\necho $y\n## end\n\
                      ## end\n\n# Why.\ntrue\n";
        let build = |x, y| Script::new(source).set("x", x).set_flag("y", y).build();

        assert_eq!(build("", true), "#!/bin/sh\ntrue\n");
        assert_eq!(build("a b", false), "#!/bin/sh\nx='a b'\necho $x\ntrue\n");
        assert_eq!(
            build("a", true),
            "#!/bin/sh\nx=a\ny=yes\necho $x\necho $y\ntrue\n"
        );
    }

    #[test]
    fn a_block_does_the_same_on_one_line() {
        let source = "#!/bin/sh\nf() {\n  for n in 1 2; do\n    # Why.\n    case $n in\n      \
                      1) echo one ;;\n      *) echo two \\\n        more ;;\n    esac |\n      \
                      tr a-z A-Z\n  done\n}\nif false; then\n  :\nelse\n  f\nfi\n";
        let script = Script::new(source).build();
        assert_eq!(script.lines().count(), 3, "{script}");

        let output = Command::new("sh").args(["-c", &script]).output().unwrap();
        assert_eq!(output.stdout, b"ONE\nTWO MORE\n");
    }

    #[test]
    fn a_here_document_keeps_its_layout() {
        let source = "#!/bin/sh\ncat <<END\na:\n\n  # b\nEND\n";
        assert_eq!(Script::new(source).build(), source);
    }
}
