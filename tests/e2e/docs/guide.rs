//! Follows a page of the manual from its first code block to its last.
//!
//! An `sh` block is a script. A `console` block is one command after `$ `, and then its output.

use super::shell::Shell;
use super::similarity::is_similar;
use super::{is_updating, page, write_page};

const FENCE: &str = "```";

/// A page, and how far the test has followed it.
///
/// Each method takes the next code block. Its `hint` is a text that the block must contain, so
/// that the test can't get out of step with the page.
pub(super) struct Guide {
    name: &'static str,
    /// The page, split at its fences. The parts with an odd index are code blocks.
    parts: Vec<String>,
    next_block: usize,
    /// Each text of the page that is different in the lab, and what it is there.
    substitutions: Vec<(&'static str, String)>,
}

impl Guide {
    pub(super) fn open(name: &'static str) -> Self {
        Self {
            name,
            parts: page(name).split(FENCE).map(str::to_owned).collect(),
            next_block: 1,
            substitutions: Vec::new(),
        }
    }

    /// Uses `real` wherever the page has `shown`.
    pub(super) fn substitute(&mut self, shown: &'static str, real: &str) {
        self.substitutions.push((shown, real.to_owned()));
    }

    /// Returns the content of the next block, and does not run it.
    #[track_caller]
    pub(super) fn take(&mut self, hint: &str) -> String {
        let block = &self.parts[self.next_block];
        assert!(block.contains(hint), "expected {hint:?} in:\n{block}");
        self.next_block += 2;

        let (_language, content) = block.split_once('\n').unwrap();
        content.to_owned()
    }

    /// Runs the next block, which must succeed, and returns its output.
    #[track_caller]
    pub(super) fn run(&mut self, shell: Shell, hint: &str) -> String {
        self.run_with_status(shell, hint, 0)
    }

    /// Runs the next block, and checks its exit status and the output that the page shows.
    #[track_caller]
    pub(super) fn run_with_status(&mut self, shell: Shell, hint: &str, status: i32) -> String {
        let position = self.next_block;
        let content = self.take(hint);
        let Some(transcript) = content.strip_prefix("$ ") else {
            return self.execute(shell, &content, status);
        };

        let (command, shown) = transcript.split_once('\n').unwrap();
        let real = self.execute(shell, command, status);
        if is_updating() {
            self.parts[position] = format!("console\n$ {command}\n{real}");
            write_page(self.name, &self.parts.join(FENCE));
        } else {
            assert!(
                is_similar(shown, &real),
                "{} shows:\n{shown}\nbut `{command}` printed:\n{real}\n\
                 If that is right, run UPDATE=1 scripts/test docs::guides",
                self.name
            );
        }
        real
    }

    /// Runs a script of the page, and returns its output as the page would show it.
    #[track_caller]
    pub(super) fn execute(&self, shell: Shell, script: &str, status: i32) -> String {
        let mut script = script.to_owned();
        for (shown, real) in &self.substitutions {
            script = script.replace(shown, real);
        }

        let (real_status, mut output) = shell.run(&script);
        assert_eq!(real_status, status, "{script}\n{output}");

        for (shown, real) in &self.substitutions {
            output = output.replace(real, shown);
        }
        output
    }

    /// Asserts that no block is left.
    #[track_caller]
    pub(super) fn finish(self) {
        let block = self.parts.get(self.next_block);
        assert_eq!(block, None, "the test does not run this block");
    }
}
