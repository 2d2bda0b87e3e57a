//! Checksum files, such as `SHA256SUMS` and `NAME.sha256`.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use ring::digest::{Algorithm, SHA256, SHA512};

const MAX_SMALL_FILE_BYTES: u64 = 1 << 20;

/// The SHA-256 and SHA-512 digests in a checksum file.
///
/// A line holds at most one digest, in any of these forms:
///
/// | Line | Written by |
/// |---|---|
/// | `DIGEST` | KubeEdge, dl.k8s.io, `certutil -hashfile` |
/// | `DIGEST  NAME` | `sha256sum` |
/// | `DIGEST *NAME` | `sha256sum --binary` |
/// | `SHA256 (NAME) = DIGEST` | `sha256sum --tag`, `openssl dgst` |
/// | `SHA256  DIGEST  NAME` | PowerShell's `Get-FileHash` |
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ChecksumFile {
    /// The digests, in the file's order.
    pub entries: Vec<Checksum>,
    /// The lines that hold no digest, other than blank lines and `#` comments. Such a line is a
    /// heading, or an entry whose digest is damaged.
    pub unparsed_lines: Vec<String>,
}

/// One digest in a [`ChecksumFile`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Checksum {
    /// [`SHA256`] or [`SHA512`], going by the digest's length.
    pub algorithm: &'static Algorithm,
    /// The digest, in lowercase hex.
    pub digest: String,
    /// The file that it is for, if the line names one, without a leading `./`.
    pub path: Option<String>,
}

impl ChecksumFile {
    /// Reads and parses the first mebibyte of a file. It blocks.
    pub fn read(path: &Path) -> io::Result<Self> {
        Self::parse(&read_small(path)?)
    }

    /// Parses UTF-8, or UTF-16 with a byte order mark.
    ///
    /// # Errors
    ///
    /// Any other bytes are [`io::ErrorKind::InvalidData`]. The caller adds which file it was.
    pub fn parse(bytes: &[u8]) -> io::Result<Self> {
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
        if is_malformed {
            let message = "the checksum file is not valid text; save it as UTF-8";
            return Err(io::Error::new(io::ErrorKind::InvalidData, message));
        }

        let mut file = Self::default();
        for line in text.lines().map(str::trim) {
            if line.is_empty() || line.starts_with('#') {
                continue;
            }
            match Checksum::parse_line(line) {
                Some(entry) => file.entries.push(entry),
                None => file.unparsed_lines.push(line.to_owned()),
            }
        }
        Ok(file)
    }

    /// Returns the first digest, whatever file it names. This suits a file that is about one
    /// artifact, which may have been renamed since.
    pub fn first(&self) -> Option<&Checksum> {
        self.entries.first()
    }

    /// Returns the digest of the file `name`, or failing that, of the first file with that name in
    /// any directory.
    pub fn find(&self, name: &str) -> Option<&Checksum> {
        let has_path = |entry: &&Checksum| entry.path.as_deref() == Some(name);
        let has_file_name = |entry: &&Checksum| entry.file_name() == Some(name);

        let exact = self.entries.iter().find(has_path);
        exact.or_else(|| self.entries.iter().find(has_file_name))
    }
}

impl Checksum {
    fn parse_line(line: &str) -> Option<Self> {
        let (digest, algorithm) = line
            .split_whitespace()
            .find_map(|word| Some((word, algorithm_of(word)?)))?;

        let path = match line.strip_suffix(digest).and_then(tagged_path) {
            Some(path) => path,
            None => {
                let (_, rest) = line.split_once(digest)?;
                rest.trim_start().trim_start_matches('*')
            }
        };
        let path = path.trim_start_matches("./");

        Some(Self {
            algorithm,
            digest: digest.to_lowercase(),
            path: (!path.is_empty()).then(|| path.to_owned()),
        })
    }

    fn file_name(&self) -> Option<&str> {
        self.path.as_deref()?.rsplit(['/', '\\']).next()
    }
}

/// Returns the algorithm of which `word` could be a digest in hex.
fn algorithm_of(word: &str) -> Option<&'static Algorithm> {
    let length = hex::decode(word).ok()?.len();
    [&SHA256, &SHA512]
        .into_iter()
        .find(|algorithm| algorithm.output_len() == length)
}

/// Returns the `NAME` of `SHA256 (NAME) = `.
fn tagged_path(tag: &str) -> Option<&str> {
    let (_, rest) = tag.split_once('(')?;
    let (path, _) = rest.rsplit_once(')')?;
    Some(path)
}

/// Reads the first mebibyte of a file that ought to be small. It blocks.
pub fn read_small(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?
        .take(MAX_SMALL_FILE_BYTES)
        .read_to_end(&mut bytes)?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> ChecksumFile {
        ChecksumFile::parse(text.as_bytes()).unwrap()
    }

    #[test]
    fn each_tools_form_is_read_for_both_algorithms() {
        let forms = [
            ("DIGEST", None),
            ("  DIGEST \r\n", None),
            ("DIGEST  a.tar\n", Some("a.tar")),
            ("DIGEST a.tar", Some("a.tar")),
            ("DIGEST\ta.tar", Some("a.tar")),
            ("DIGEST *a.tar\r\n", Some("a.tar")),
            ("DIGEST *./arm64/my app.tar", Some("arm64/my app.tar")),
            ("SHA256 (a (1).tar) = DIGEST", Some("a (1).tar")),
            ("SHA2-256(a.tar)= DIGEST", Some("a.tar")),
            (
                "SHA256 hash of a.tar:\r\nDIGEST\r\nCertUtil: done\r\n",
                None,
            ),
            (
                "Algorithm Hash Path\r\n--------- ---- ----\r\nSHA256 DIGEST C:\\a.tar\r\n",
                Some("C:\\a.tar"),
            ),
        ];

        for algorithm in [&SHA256, &SHA512] {
            let digest = "a1".repeat(algorithm.output_len());
            for (form, path) in forms {
                let file = parse(&form.replace("DIGEST", &digest.to_uppercase()));
                let expected = Checksum {
                    algorithm,
                    digest: digest.clone(),
                    path: path.map(str::to_owned),
                };
                assert_eq!(file.entries, [expected], "{form}");
            }
        }
    }

    #[test]
    fn an_entry_is_found_by_its_path_and_then_by_its_file_name() {
        let paths = ["arm64/a.tar", "a.tar", "my b.tar", "x/b.tar", "C:\\c.tar"];
        let mut text = String::new();
        for (index, path) in paths.iter().enumerate() {
            text += &format!("{index:064}  {path}\r\n");
        }
        let file = parse(&text);
        let found = |name| file.find(name)?.path.as_deref();

        assert_eq!(file.first(), file.find("arm64/a.tar"));
        assert_eq!(found("a.tar"), Some("a.tar"));
        assert_eq!(found("b.tar"), Some("x/b.tar"));
        assert_eq!(found("c.tar"), Some("C:\\c.tar"));
        assert_eq!(found(".tar"), None);
    }

    #[test]
    fn a_line_with_no_digest_is_set_aside_and_a_comment_is_ignored() {
        let md5 = format!("{}  a.tar", "0".repeat(32));
        let not_hex = format!("{}  b.tar", "g".repeat(64));
        let file = parse(&format!("{md5}\n\n# {:064}  c.tar\n{not_hex}\n", 0));

        assert_eq!(file.first(), None);
        assert_eq!(file.unparsed_lines, [md5, not_hex]);
    }

    #[test]
    fn a_byte_order_mark_selects_the_encoding() {
        let text = format!("{:064}  café.tar\r\n", 0);
        let marked = format!("\u{feff}{text}");
        let little_endian = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let big_endian = marked.encode_utf16().flat_map(u16::to_be_bytes).collect();

        for bytes in [marked.into_bytes(), little_endian, big_endian] {
            let file = ChecksumFile::parse(&bytes).unwrap();
            assert_eq!(file, parse(&text));
            assert!(file.find("café.tar").is_some());
        }
    }

    #[test]
    fn windows_1252_and_cut_off_utf_16_are_refused() {
        for bytes in [b"0  caf\xe9.tar".as_slice(), b"\xff\xfe0\x000"] {
            let error = ChecksumFile::parse(bytes).unwrap_err();
            assert_eq!(error.kind(), io::ErrorKind::InvalidData);
        }
    }
}
