//! Number formats that make a name out of a number, such as `000` or `"shop-"000`.
//!
//! Other formats only decorate a number, as in `2,222` or `$5`, so they are ignored.

use crate::cell::{Cell, number_text};

/// The formats for a number's digits that add nothing to them.
const PLAIN_DIGITS: [&str; 3] = ["General", "#", "0"];

/// A format of an `.xlsx` file that adds a prefix or zeros to a number.
pub(crate) struct NumberFormat {
    prefix: String,
    /// The least number of characters after the prefix.
    width: u8,
    decimals: u8,
}

impl NumberFormat {
    /// Parses a format code. It returns `None` for a format that is ignored.
    pub(crate) fn parse(code: &str) -> Option<Self> {
        let (prefix, digits) = split_prefix(code);
        if !prefix.is_empty() && !prefix.starts_with(char::is_alphabetic) {
            return None;
        }
        if PLAIN_DIGITS.contains(&digits) {
            return (!prefix.is_empty()).then_some(Self {
                prefix,
                width: 1,
                decimals: 0,
            });
        }

        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        if digits.is_empty() || !whole.chars().chain(fraction.chars()).all(|c| c == '0') {
            return None;
        }
        Some(Self {
            prefix,
            width: digits.len().try_into().ok()?,
            decimals: fraction.len().try_into().ok()?,
        })
    }

    /// Writes a number in this format, unless the format would round it.
    pub(crate) fn apply(&self, number: f64) -> Cell {
        let width = usize::from(self.width);
        let decimals = usize::from(self.decimals);
        let digits = format!("{number:0width$.decimals$}");

        let plain = number_text(number);
        if is_same_number(&digits, &plain) {
            Cell::Text(format!("{}{digits}", self.prefix))
        } else {
            Cell::Text(plain)
        }
    }
}

/// Returns whether `shown`, the text that an `.ods` file has for `number`, is that number with a
/// prefix or more zeros.
pub(crate) fn adds_prefix_or_zeros(shown: &str, number: &str) -> bool {
    if shown.starts_with(char::is_alphabetic) {
        return shown.ends_with(number);
    }
    shown != number
        && shown.chars().all(|c| c.is_ascii_digit() || c == '.')
        && is_same_number(shown, number)
}

fn is_same_number(first: &str, second: &str) -> bool {
    first
        .parse::<f64>()
        .is_ok_and(|value| second.parse() == Ok(value))
}

/// Splits a format code after the literal text at its start. Such text is in quotes, or has a
/// backslash before each character.
fn split_prefix(mut code: &str) -> (String, &str) {
    let mut prefix = String::new();
    loop {
        let literal = match code.split_at_checked(1) {
            Some(("\"", rest)) => rest.split_once('"'),
            Some(("\\", rest)) => rest.split_at_checked(1),
            Some((text @ ("-" | " "), rest)) => Some((text, rest)),
            _ => None,
        };
        let Some((text, rest)) = literal else {
            return (prefix, code);
        };
        prefix.push_str(text);
        code = rest;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_prefixes_and_zeros_are_added() {
        for (code, number, expected) in [
            ("000", 17.0, Some("017")),
            ("0.00", 22.1, Some("22.10")),
            ("0.0", 1.25, Some("1.25")),
            (r#""shop-"000"#, 17.0, Some("shop-017")),
            (r#""shop"\-General"#, 17.0, Some("shop-17")),
            (r"\T00", 7.0, Some("T07")),
            (r#""$"0"#, 5.0, None),
            ("#,##0", 2222.0, None),
            ("General", 1.0, None),
        ] {
            let cell = NumberFormat::parse(code).map(|format| format.apply(number));
            assert_eq!(
                cell,
                expected.map(|text| Cell::Text(text.to_owned())),
                "{code}"
            );
        }
    }

    #[test]
    fn decorations_in_shown_text_are_ignored() {
        for shown in ["2,222", "2.222", "$2222", "2222,00", "2222"] {
            assert!(!adds_prefix_or_zeros(shown, "2222"), "{shown}");
        }
    }
}
