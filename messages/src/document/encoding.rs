//! Turns the bytes of a file into text.

use std::borrow::Cow;

use encoding_rs::{UTF_8, WINDOWS_1252};

use super::Problem;

/// Decodes UTF-8, with or without a byte order mark, or UTF-16 with one, as PowerShell saves it.
///
/// # Errors
///
/// Fails for any other bytes. The problem gives the line and never quotes the content, which may
/// be a secret. The caller adds the name of the file.
///
/// # Examples
///
/// ```
/// use muster_messages::document::decode_unicode;
///
/// assert_eq!(decode_unicode(b"caf\xc3\xa9").unwrap(), "café");
/// assert_eq!(decode_unicode(b"tea\ncaf\xe9").unwrap_err().line, Some(2));
/// ```
pub fn decode_unicode(bytes: &[u8]) -> Result<Cow<'_, str>, Problem> {
    let (text, _encoding, is_malformed) = UTF_8.decode(bytes);
    if is_malformed {
        return Err(Problem::at(
            first_malformed_line(bytes),
            "this is not UTF-8 text; save the file as UTF-8",
        ));
    }
    Ok(text)
}

/// Decodes an inventory or a job file: as Unicode if it can, and otherwise as Windows-1252, which
/// spreadsheets save.
///
/// Use [`decode_unicode`] for every other file. One byte that is not UTF-8 makes this function
/// read the whole file as Windows-1252, which silently turns each UTF-8 `é` into `Ã©`.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    let (text, encoding, is_malformed) = UTF_8.decode(bytes);
    if is_malformed && encoding == UTF_8 {
        return WINDOWS_1252.decode(bytes).0;
    }
    text
}

/// Returns the number of the line at which decoding stops.
fn first_malformed_line(bytes: &[u8]) -> usize {
    let mut decoder = UTF_8.new_decoder();
    let capacity = decoder.max_utf8_buffer_length_without_replacement(bytes.len());
    let mut valid_prefix = String::with_capacity(capacity.unwrap_or_default());
    let _malformed = decoder.decode_to_string_without_replacement(bytes, &mut valid_prefix, true);
    valid_prefix.matches('\n').count() + 1
}

#[cfg(test)]
mod tests {
    use super::*;

    fn utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
        text.encode_utf16().flat_map(to_bytes).collect()
    }

    #[test]
    fn unicode_is_decoded_without_its_byte_order_mark() {
        for bytes in [
            "café".as_bytes(),
            "\u{feff}café".as_bytes(),
            &utf16("\u{feff}café", u16::to_le_bytes),
            &utf16("\u{feff}café", u16::to_be_bytes),
        ] {
            assert_eq!(decode_unicode(bytes).unwrap(), "café");
            assert_eq!(decode(bytes), "café");
        }
    }

    #[test]
    fn malformed_text_is_reported_by_line_and_never_quoted() {
        let latin1 = b"user\nhunter2\xe9\nend".to_vec();
        let after_replacement_character = b"\xef\xbf\xbd\nhunter2\xff".to_vec();
        let mut truncated_utf16 = utf16("\u{feff}user\nhunter2", u16::to_le_bytes);
        truncated_utf16.push(b'x');

        for bytes in [latin1, after_replacement_character, truncated_utf16] {
            assert_eq!(
                decode_unicode(&bytes).unwrap_err().to_string(),
                "line 2: this is not UTF-8 text; save the file as UTF-8"
            );
        }
    }

    #[test]
    fn only_the_lenient_decoder_falls_back_to_windows_1252() {
        assert_eq!(decode(b"caf\xe9 \x80"), "café €");
        assert_eq!(decode(b"caf\xc3\xa9 \xff"), "cafÃ© ÿ");
        assert!(decode_unicode(b"caf\xe9 \x80").is_err());
    }
}
