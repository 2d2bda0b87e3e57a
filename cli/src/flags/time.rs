//! Parsers for lengths of time and for times in the past, which may be years.

use std::ops::RangeInclusive;
use std::time::Duration;

use jiff::tz::TimeZone;
use jiff::{Span, SpanRelativeTo, Timestamp, civil};
use muster_messages::value::Period;

/// The longest length of time: a hundred years.
const LONGEST: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

fn parse_length(text: &str) -> Option<Duration> {
    let span: Span = text.trim().parse().ok()?;
    let length = span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?;
    let length = Duration::try_from(length).ok()?;
    (Duration::from_secs(1)..=LONGEST)
        .contains(&length)
        .then_some(length)
}

/// Returns a parser for a period that must be in `range`.
pub(crate) fn period_in(
    range: RangeInclusive<Period>,
) -> impl Fn(&str) -> Result<Period, String> + Clone {
    move |text| match text.parse() {
        Ok(period) if range.contains(&period) => Ok(period),
        _ => Err(format!(
            "use a time from {} to {}",
            range.start(),
            range.end()
        )),
    }
}

/// Parses how long something is kept. `forever` is [`Duration::MAX`].
pub(crate) fn parse_long_retention(text: &str) -> Result<Duration, &'static str> {
    match text {
        "forever" => Ok(Duration::MAX),
        _ => parse_length(text).ok_or("use days or hours, such as 365d or 12h, or forever"),
    }
}

/// Parses a time in the past: a length of time before now, or a date. Without an offset, a date
/// is in the local time zone.
pub(crate) fn parse_past_time(text: &str) -> Result<Timestamp, &'static str> {
    const FIX: &str = "use a length of time, such as 2h or 90d, or a date, such as 2027-01-31 or \
                       2027-01-31T22:00Z";

    if let Some(length) = parse_length(text) {
        return Timestamp::now().checked_sub(length).map_err(|_| FIX);
    }
    if let Ok(time) = text.parse() {
        return Ok(time);
    }

    let local: civil::DateTime = text.parse().map_err(|_| FIX)?;
    TimeZone::system().to_timestamp(local).map_err(|_| FIX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_period_outside_its_range_is_refused_with_that_range() {
        let parse = period_in(Period::seconds(5)..=Period::minutes(1));

        assert_eq!(parse("1m"), Ok(Period::seconds(60)));
        for text in ["0s", "4s", "61s", "999d", "30"] {
            assert_eq!(parse(text).unwrap_err(), "use a time from 5s to 1m");
        }
    }

    #[test]
    fn a_retention_may_be_years_but_not_nothing() {
        let days = |count: u64| Ok(Duration::from_secs(count * 24 * 3600));
        assert_eq!(parse_long_retention("2555d"), days(2555));
        assert_eq!(parse_long_retention("2w"), days(14));

        for text in ["0s", "-1d", "365", "1y", "999999d", ""] {
            assert!(parse_long_retention(text).is_err(), "{text}");
        }
    }
}
