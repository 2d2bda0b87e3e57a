//! The value of one cell, as text.

use calamine::{Data, ExcelDateTime};

/// How many digits of a number spreadsheet programs show. Further digits are rounding errors.
const SIGNIFICANT_DIGITS: usize = 15;
const SECONDS_PER_DAY: f64 = 86_400.0;

/// The value of a cell that is not empty. For a formula, it is the result that was saved.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cell {
    /// Text, a number, `true` or `false`.
    Text(String),
    /// A date, a time or a duration, such as `2026-03-01` or `12:30:00`.
    Date(String),
    /// The error that a formula gave, such as `#N/A`.
    Error(String),
    /// A formula whose result was not saved, as when a script wrote the file.
    Uncalculated,
}

impl Cell {
    /// Converts one of calamine's values. An empty cell gives `None`.
    pub(crate) fn from_data(data: Data) -> Option<Self> {
        Some(match data {
            Data::Empty => return None,
            Data::String(text) if text.trim().is_empty() => return None,
            Data::String(text) => Self::Text(text),
            Data::Int(number) => Self::Text(number.to_string()),
            Data::Float(number) => Self::Text(number_text(number)),
            Data::Bool(value) => Self::Text(value.to_string()),
            Data::DateTime(value) => Self::Date(date_text(&value)),
            Data::DateTimeIso(text) => Self::Date(without_midnight(&text).to_owned()),
            Data::DurationIso(text) => Self::Date(text),
            Data::Error(error) => Self::Error(error.to_string()),
        })
    }

    pub(crate) fn text_bytes(&self) -> usize {
        match self {
            Self::Text(text) | Self::Date(text) | Self::Error(text) => text.len(),
            Self::Uncalculated => 0,
        }
    }
}

/// Writes a number without an exponent, a trailing `.0` or rounding errors.
pub(crate) fn number_text(number: f64) -> String {
    let rounded = format!("{number:.*e}", SIGNIFICANT_DIGITS - 1);
    rounded.parse().unwrap_or(number).to_string()
}

fn date_text(value: &ExcelDateTime) -> String {
    let days = value.as_f64();
    if value.is_duration() || days < 1.0 {
        let seconds = (days * SECONDS_PER_DAY).round() as i64;
        let minutes = seconds / 60;
        return format!(
            "{:02}:{:02}:{:02}",
            minutes / 60,
            minutes % 60,
            seconds % 60
        );
    }

    let (year, month, day, hour, minute, second, _) = value.to_ymd_hms_milli();
    let text = format!("{year:04}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}");
    without_midnight(&text).to_owned()
}

fn without_midnight(date: &str) -> &str {
    date.strip_suffix("T00:00:00").unwrap_or(date)
}

#[cfg(test)]
mod tests {
    use calamine::ExcelDateTimeType;

    use super::*;

    #[test]
    fn numbers_are_written_as_a_spreadsheet_shows_them() {
        assert_eq!(number_text(22.0), "22");
        assert_eq!(number_text(0.1 + 0.2), "0.3");
        assert_eq!(number_text(123_456_789_012.0), "123456789012");
    }

    #[test]
    fn dates_are_written_in_iso_8601() {
        let text = |days| {
            date_text(&ExcelDateTime::new(
                days,
                ExcelDateTimeType::DateTime,
                false,
            ))
        };

        assert_eq!(text(46_082.0), "2026-03-01");
        assert_eq!(text(46_082.5), "2026-03-01T12:00:00");
        assert_eq!(text(0.75), "18:00:00");
    }
}
