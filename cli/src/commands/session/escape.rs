//! The keys that close a session, as in OpenSSH: `~` and then `.`, at the start of a line.

const ESCAPE: u8 = b'~';

/// Where the user's typing stands.
#[derive(Clone, Copy, Default)]
pub(super) enum Escape {
    #[default]
    AtLineStart,
    WithinLine,
    /// The escape character has been typed, and is held back.
    Pending,
}

impl Escape {
    /// Returns the bytes to send to the host, or `None` if the user asks to close the session.
    pub(super) fn filter(&mut self, typed: &[u8]) -> Option<Vec<u8>> {
        let mut passed = Vec::with_capacity(typed.len());
        for &byte in typed {
            match (*self, byte) {
                (Self::AtLineStart, ESCAPE) => {
                    *self = Self::Pending;
                    continue;
                }
                (Self::Pending, b'.') => return None,
                (Self::Pending, ESCAPE) => passed.push(ESCAPE),
                (Self::Pending, _) => passed.extend([ESCAPE, byte]),
                _ => passed.push(byte),
            }

            *self = match byte {
                b'\r' | b'\n' => Self::AtLineStart,
                _ => Self::WithinLine,
            };
        }
        Some(passed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_tilde_at_the_start_of_a_line_is_special_however_the_keys_arrive() {
        for (typed, expected) in [
            ("~.", None),
            ("ls\r~.", None),
            ("~\r~.", None),
            ("cd ~.", Some("cd ~.")),
            ("~~.", Some("~.")),
            ("~/bin/x\r", Some("~/bin/x\r")),
        ] {
            for size in 1..=typed.len() {
                let mut escape = Escape::default();
                let chunks = typed.as_bytes().chunks(size);
                let passed: Option<Vec<_>> = chunks.map(|chunk| escape.filter(chunk)).collect();

                let passed = passed.map(|chunks| chunks.concat());
                assert_eq!(passed.as_deref(), expected.map(str::as_bytes), "{typed:?}");
            }
        }
    }
}
