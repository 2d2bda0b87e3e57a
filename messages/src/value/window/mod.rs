//! Weekly maintenance windows, and their text.

mod choice;
mod openings;

use std::fmt;
use std::str::FromStr;

pub use self::choice::WindowChoice;
use super::{Invalid, as_text};

const DAY_NAMES: [&str; 7] = [
    "Monday",
    "Tuesday",
    "Wednesday",
    "Thursday",
    "Friday",
    "Saturday",
    "Sunday",
];
const MINUTES_PER_DAY: u16 = 24 * 60;

/// What is wrong with a part of a window, as advice.
type Parsed<T> = Result<T, &'static str>;

/// A weekly maintenance window in local time, such as `Mon-Fri 01:00-05:00`.
///
/// A window belongs to the day on which it opens, so `Sat 22:00-04:00` ends on Sunday. Without
/// days, it opens every day.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Window {
    days: Days,
    /// When it opens, in minutes after midnight.
    start: u16,
    /// How many minutes it lasts, from one to a whole day.
    length: u16,
}

impl Window {
    fn parse(text: &str) -> Parsed<Self> {
        // A word processor turns a hyphen into an en dash.
        let text = text.replace('–', "-");
        let times_start = text.find(|c: char| c.is_ascii_digit());
        let (days, times) = text.split_at(times_start.unwrap_or(text.len()));
        let Some((start, end)) = times.split_once('-') else {
            return Err("expected days and two times, such as 'Mon-Fri 01:00-05:00'");
        };

        let days = Days::parse(days.trim())?;
        let start = parse_time(start)?;
        let end = parse_time(end)?;
        if start == MINUTES_PER_DAY {
            return Err("write a start at midnight as 00:00");
        }
        if start == end {
            return Err("it ends when it starts; write a whole day as 00:00-24:00");
        }

        let length = if end > start {
            end - start
        } else {
            end + MINUTES_PER_DAY - start
        };
        Ok(Self {
            days,
            start,
            length,
        })
    }
}

/// Returns the minutes after midnight of `H:MM` or `HH:MM`.
fn parse_time(text: &str) -> Parsed<u16> {
    const FIX: &str = "write each time as HH:MM, from 00:00 to 24:00";

    let number = |digits: &str| {
        let is_plain = digits.len() <= 2 && digits.bytes().all(|byte| byte.is_ascii_digit());
        if !is_plain {
            return Err(FIX);
        }
        digits.parse::<u16>().map_err(|_| FIX)
    };
    let (hours, minutes) = text.trim().split_once(':').ok_or(FIX)?;
    let total = number(hours)? * 60 + number(minutes)?;
    if minutes.len() != 2 || number(minutes)? >= 60 || total > MINUTES_PER_DAY {
        return Err(FIX);
    }
    Ok(total)
}

impl FromStr for Window {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        Self::parse(text).map_err(|fix| Invalid::new(text, "a maintenance window", fix))
    }
}

impl fmt::Display for Window {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut end = self.start + self.length;
        if end > MINUTES_PER_DAY {
            end -= MINUTES_PER_DAY;
        }
        let time = |minutes: u16| format!("{:02}:{:02}", minutes / 60, minutes % 60);
        f.pad(&format!("{} {}-{}", self.days, time(self.start), time(end)))
    }
}

as_text!(Window, "string");

/// The days on which a window opens, from Monday.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Days([bool; 7]);

impl Days {
    /// Parses a list of days and of ranges. A range may go past Sunday, as in `Fri-Mon`.
    fn parse(text: &str) -> Parsed<Self> {
        if text.is_empty() {
            return Ok(Self([true; 7]));
        }

        let mut days = [false; 7];
        for range in text.split(',') {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            let first = parse_day(first)?;
            let further_days = (parse_day(last)? + 7 - first) % 7;
            for offset in 0..=further_days {
                days[(first + offset) % 7] = true;
            }
        }
        Ok(Self(days))
    }
}

/// Returns the position of a day that is given by its name or by its first three letters.
fn parse_day(text: &str) -> Parsed<usize> {
    let text = text.trim();
    let is_named =
        |name: &&str| text.eq_ignore_ascii_case(name) || text.eq_ignore_ascii_case(&name[..3]);
    let position = DAY_NAMES.iter().position(is_named);
    position.ok_or("write the days as in Mon-Fri or Sat,Sun")
}

impl fmt::Display for Days {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let days: Vec<usize> = (0..7).filter(|&day| self.0[day]).collect();
        let name = |day: usize| &DAY_NAMES[day][..3];

        let mut parts = Vec::new();
        for run in days.chunk_by(|day, next| day + 1 == *next) {
            match *run {
                [first, _, .., last] => parts.push(format!("{}-{}", name(first), name(last))),
                _ => parts.extend(run.iter().map(|&day| name(day).to_owned())),
            }
        }
        f.write_str(&parts.join(","))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_window_is_shown_in_its_normal_form() {
        for (text, shown) in [
            ("Mon-Fri 01:00-05:00", "Mon-Fri 01:00-05:00"),
            (" saturday , SUN 1:00 - 5:30 ", "Sat,Sun 01:00-05:30"),
            ("Fri-Mon 22:00-00:00", "Mon,Fri-Sun 22:00-24:00"),
            ("00:00-24:00", "Mon-Sun 00:00-24:00"),
            ("Mon–Fri\u{a0}01:00–05:00", "Mon-Fri 01:00-05:00"),
        ] {
            assert_eq!(text.parse::<Window>().unwrap().to_string(), shown);
        }
    }

    #[test]
    fn a_window_that_crosses_midnight_belongs_to_the_day_on_which_it_opens() {
        let expected = Window {
            days: Days([false, false, false, false, false, true, false]),
            start: 22 * 60,
            length: 6 * 60,
        };
        assert_eq!("Sat 22:00-04:00".parse(), Ok(expected));
    }

    #[test]
    fn each_mistake_gets_its_own_advice() {
        for (text, advice) in [
            ("", "expected days and two times"),
            ("Mon-Fri", "expected days and two times"),
            ("Mo-Fr 01:00-05:00", "write the days"),
            ("Mon, 01:00-05:00", "write the days"),
            ("Mon 1-5", "HH:MM"),
            ("Mon 01:00-24:01", "HH:MM"),
            ("Mon 01:60-05:00", "HH:MM"),
            ("Mon 01:00-+5:00", "HH:MM"),
            ("Mon 01:00-05:00 UTC", "HH:MM"),
            ("Mon 24:00-05:00", "as 00:00"),
            ("Mon 05:00-05:00", "a whole day"),
        ] {
            let error = text.parse::<Window>().unwrap_err().to_string();
            assert!(error.contains(advice), "{error}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_window_is_read_back_as_it_was_shown(
            days in any::<[bool; 7]>().prop_filter("a day", |days| days.contains(&true)),
            start in 0..MINUTES_PER_DAY,
            length in 1..MINUTES_PER_DAY,
        ) {
            let window = Window { days: Days(days), start, length };
            prop_assert_eq!(window.to_string().parse(), Ok(window));
        }

        #[test]
        fn any_text_is_refused_or_lasts_from_a_minute_to_a_day(
            text in "(Mon|sun|-|,|é| ){0,3}([0-2]?[0-9]:[0-6]0|é)-[0-2]?[0-9]:[0-6]0",
        ) {
            if let Ok(window) = text.parse::<Window>() {
                prop_assert!((1..=MINUTES_PER_DAY).contains(&window.length));
                prop_assert_eq!(window.to_string().parse(), Ok(window));
            }
        }
    }
}
