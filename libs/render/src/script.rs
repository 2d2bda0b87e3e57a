//! Turns a file in `scripts/` and its inputs into a script that can run.
//!
//! Clouds limit the size of user-data, to 16 KiB on AWS, so the scripts are terse. A comment that
//! starts with `##` is for readers of the source, and is left out of the result.

use crate::quote;

const SOURCE_ONLY_COMMENT: &str = "##";

/// A script from `scripts/`, and the shell variables that it reads.
pub(crate) struct Script {
    /// The comments at the top, such as `#!` and ShellCheck's directives, which must stay there.
    header: String,
    assignments: String,
    body: String,
}

impl Script {
    pub(crate) fn new(source: &str) -> Self {
        let mut lines = source
            .split_inclusive('\n')
            .filter(|line| !line.trim_start().starts_with(SOURCE_ONLY_COMMENT))
            .peekable();

        let mut header = String::new();
        while let Some(comment) = lines.next_if(|line| line.starts_with('#')) {
            header += comment;
        }
        Self {
            header,
            assignments: String::new(),
            body: lines.collect(),
        }
    }

    /// Sets a variable to any text.
    pub(crate) fn set(mut self, name: &str, value: &str) -> Self {
        self.assignments += &format!("{name}={}\n", quote::shell(value));
        self
    }

    /// Sets a variable to the value, or to the empty string.
    pub(crate) fn set_optional(self, name: &str, value: Option<&str>) -> Self {
        self.set(name, value.unwrap_or_default())
    }

    /// Sets a variable to `yes`, or to the empty string.
    pub(crate) fn set_flag(self, name: &str, is_set: bool) -> Self {
        self.set(name, if is_set { "yes" } else { "" })
    }

    /// Returns the whole script.
    pub(crate) fn build(self) -> String {
        self.header + &self.assignments + &self.body
    }

    /// Returns the script without its header, to be appended to another.
    pub(crate) fn build_continuation(self) -> String {
        self.assignments + &self.body
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SOURCE: &str = "#!/bin/sh\n## Greets.\nhello() {\n  ## Why.\n  # Kept.\n  echo $x\n}\n";

    #[test]
    fn inputs_follow_the_header_and_source_comments_are_dropped() {
        let script = || Script::new(SOURCE).set("x", "a b").set_flag("y", false);
        let rest = "x='a b'\ny=''\nhello() {\n  # Kept.\n  echo $x\n}\n";

        assert_eq!(script().build(), format!("#!/bin/sh\n{rest}"));
        assert_eq!(script().build_continuation(), rest);
    }
}
