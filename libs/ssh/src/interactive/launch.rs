//! Builds the command that starts a program as root, and leaves its standard input free.
//!
//! A short script prints [`READY_MARKER`] and then becomes the program. The user's input is sent
//! only after that marker, so neither sudo nor the script's shell can consume it.

use secrecy::SecretString;

use crate::exec::SYSTEM_PATH;
use crate::quote;
use crate::sudo::{Shell, Sudo};

/// Printed on each output stream just before the program starts.
pub(super) const READY_MARKER: &str = "--muster-ready--";
/// The prompt with which sudo asks for the password in a terminal.
pub(super) const PASSWORD_PROMPT: &str = "--muster-password--";

/// How to start one program.
pub(super) struct Launch {
    pub(super) command_line: String,
    /// What to send at once.
    pub(super) input: String,
    /// What to send after [`PASSWORD_PROMPT`]. Sent any earlier, the terminal would echo it.
    pub(super) password: Option<SecretString>,
}

impl Launch {
    /// Sends the script to `shell` on its standard input.
    pub(super) fn with_pipes(command: &[String], shell: Shell) -> Self {
        let preamble = shell.preamble;
        let script = script(command);
        Self {
            command_line: shell.command,
            // The braces make sh read the whole script before it prints a marker.
            input: format!("{preamble}{{\nprintf %s {READY_MARKER} >&2\n{script}\n}}\n"),
            password: None,
        }
    }

    /// Passes the script as an argument, since a terminal would echo it and limit its lines.
    pub(super) fn in_terminal(command: &[String], sudo: Option<&Sudo>) -> Self {
        let escaped = escape(&script(command));
        let program = format!(r#"sh -c 'eval "$(printf %b "$0")"' '{escaped}'"#);
        Self {
            command_line: match sudo {
                Some(sudo) => sudo.command_in_terminal(&program, PASSWORD_PROMPT),
                None => program,
            },
            input: String::new(),
            password: sudo.and_then(Sudo::password).cloned(),
        }
    }
}

/// Returns the script that sets up root's environment and becomes the program.
fn script(command: &[String]) -> String {
    let arguments = match command {
        [] => "-l".to_owned(),
        [line] => format!("-c {}", quote(line)),
        words => {
            let quoted: Vec<_> = words.iter().map(|word| quote(word)).collect();
            format!("-c {}", quote(&quoted.join(" ")))
        }
    };

    // LC_ALL was set only to read sudo's messages. A hardened host gives root no shell.
    format!(
        "unset LC_ALL\n\
         case $SHELL in ''|*/nologin|*/false) SHELL=$(command -v bash || command -v sh);; esac\n\
         HOME=~root PATH=\"{SYSTEM_PATH}:$PATH\"\n\
         export HOME PATH SHELL\n\
         cd 2>/dev/null\n\
         printf %s {READY_MARKER}\n\
         exec \"$SHELL\" {arguments}"
    )
}

/// Writes text for `printf %b`, in characters that every login shell leaves alone between quotes.
fn escape(text: &str) -> String {
    let escape_byte = |byte: u8| {
        if byte.is_ascii_alphanumeric() || b" /.:=_".contains(&byte) {
            char::from(byte).to_string()
        } else {
            format!(r"\0{byte:03o}")
        }
    };
    text.bytes().map(escape_byte).collect()
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Runs the command line for a terminal in a real shell, and returns the program's output.
    fn output_of(command: &[String], root_shell: &str) -> String {
        let launch = Launch::in_terminal(command, None);
        let output = Command::new("sh")
            .args(["-c", &launch.command_line])
            .env("SHELL", root_shell)
            .output()
            .unwrap();
        let stdout = String::from_utf8(output.stdout).unwrap();
        stdout.strip_prefix(READY_MARKER).unwrap().to_owned()
    }

    #[test]
    fn one_word_is_a_command_line_even_if_root_has_no_shell() {
        let command = ["echo $((1 + 2)) | tr 3 4".to_owned()];

        assert_eq!(output_of(&command, "/bin/sh"), "4\n");
        assert_eq!(output_of(&command, "/usr/sbin/nologin"), "4\n");
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            cases: 50,
            ..ProptestConfig::default()
        })]

        #[test]
        fn several_words_arrive_exactly(word in "[a17$`'\"\\\\ \n;&|*?~#!(){}<>é%-]{0,12}") {
            let command = ["printf".to_owned(), "[%s]".to_owned(), word.clone()];
            prop_assert_eq!(output_of(&command, "/bin/sh"), format!("[{word}]"));
        }
    }
}
