//! Reads OpenSSH's text files, and quotes text for a shell.

use std::io;
use std::path::Path;

/// Reads an ssh_config, known_hosts or key file: UTF-8, or UTF-16 with a byte order mark, as
/// PowerShell saves it.
///
/// OpenSSH reads these files as bytes, so a comment in Latin-1 must not make one unusable. An
/// invalid byte becomes U+FFFD and leaves the rest of the file as it is.
pub(crate) fn read_file(path: &Path) -> io::Result<String> {
    let bytes = std::fs::read(path)?;
    let (text, _encoding, _is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    Ok(text.into_owned())
}

/// Quotes text as one word for `sh`. NUL, which no argument can hold, is dropped.
pub fn quote(text: &str) -> String {
    // NUL is the only thing that shlex refuses.
    shlex::try_quote(&text.replace('\0', ""))
        .unwrap_or_default()
        .into_owned()
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn read_bytes(bytes: &[u8]) -> String {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        read_file(file.path()).unwrap()
    }

    #[test]
    fn a_latin1_comment_leaves_the_other_lines_intact() {
        let text = read_bytes(b"# caf\xe9\nUser ren\xc3\xa9\n");
        assert_eq!(text, "# caf\u{fffd}\nUser rené\n");
    }

    #[test]
    fn files_saved_on_windows_lose_their_byte_order_mark() {
        let marked = "\u{feff}User rené";
        let utf16: Vec<u8> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();

        assert_eq!(read_bytes(marked.as_bytes()), "User rené");
        assert_eq!(read_bytes(&utf16), "User rené");
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            cases: 100,
            ..ProptestConfig::default()
        })]

        #[test]
        fn quoted_text_survives_a_real_shell(text in "[a$`'\"\\\\ \n;&|*?~#!(){}<>é-]{0,12}") {
            let script = format!("printf %s {}", quote(&text));
            let output = Command::new("sh").args(["-c", &script]).output().unwrap();
            prop_assert_eq!(String::from_utf8(output.stdout).unwrap(), text);
        }
    }
}
