//! The real times at which a window is open in a time zone.

use std::iter;
use std::ops::Range;

use jiff::civil::{Date, DateTime, Time};
use jiff::tz::{AmbiguousOffset, TimeZone};
use jiff::{SignedDuration, Timestamp};

use super::{MINUTES_PER_DAY, Window};
use crate::value::Period;

const WEEK: SignedDuration = SignedDuration::from_hours(7 * 24);

impl Window {
    /// Returns whether the window is open all day on every day.
    pub fn is_always_open(&self) -> bool {
        self.length == MINUTES_PER_DAY && !self.days.0.contains(&false)
    }

    /// Returns whether the window stays open for longer than `work`, on a day with no clock change.
    pub fn has_room_for(&self, work: Period) -> bool {
        let zone = TimeZone::UTC;
        let mut week = self.openings(&zone, Timestamp::UNIX_EPOCH).take(7);
        week.any(|opening| work.after(opening.start) < opening.end)
    }

    /// Returns the times for which the window is open, from the first that ends after `now`.
    ///
    /// Whole days that follow each other are one opening.
    pub fn openings(
        &self,
        zone: &TimeZone,
        now: Timestamp,
    ) -> impl Iterator<Item = Range<Timestamp>> {
        let forever = self
            .is_always_open()
            .then_some(Timestamp::MIN..Timestamp::MAX);

        // The opening that includes `now` may have begun several days ago.
        let first_day = zone.to_datetime(now).saturating_sub(WEEK).date();
        let first_day = forever.is_none().then_some(first_day);
        let mut daily = iter::successors(first_day, |day| day.tomorrow().ok())
            .filter_map(|day| self.opening_on(day, zone))
            .peekable();

        let merged = iter::from_fn(move || {
            let mut opening = daily.next()?;
            while let Some(next) = daily.next_if(|next| next.start <= opening.end) {
                opening.end = opening.end.max(next.end);
            }
            Some(opening)
        });
        let all = forever.into_iter().chain(merged);
        all.filter(move |opening| opening.end > now)
    }

    /// Returns the opening that belongs to `day`, if the window opens on that day.
    fn opening_on(&self, day: Date, zone: &TimeZone) -> Option<Range<Timestamp>> {
        if !self.days.0[day.weekday().to_monday_zero_offset() as usize] {
            return None;
        }
        let length = SignedDuration::from_mins(self.length.into());
        let opens = day
            .to_datetime(Time::midnight())
            .checked_add(SignedDuration::from_mins(self.start.into()))
            .ok()?;

        let start = first_instant_from(opens, zone)?;
        let end = first_instant_from(opens.checked_add(length).ok()?, zone)?;
        if start < end {
            Some(start..end)
        } else {
            // The clocks skip the whole window, so it follows the skipped time.
            Some(start..start.checked_add(length).ok()?)
        }
    }
}

/// Returns the first instant at which the zone's clocks show `time`, or have skipped it.
fn first_instant_from(time: DateTime, zone: &TimeZone) -> Option<Timestamp> {
    let instants = zone.to_ambiguous_timestamp(time);
    let is_skipped = matches!(instants.offset(), AmbiguousOffset::Gap { .. });
    let earlier = instants.earlier().ok()?;
    if !is_skipped {
        return Some(earlier);
    }
    Some(zone.following(earlier).next()?.timestamp())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::super::Days;
    use super::*;
    use crate::value;

    fn rules(name: &str) -> TimeZone {
        name.parse::<value::TimeZone>().unwrap().rules()
    }

    /// Returns the next two openings, in local time.
    fn next_two(window: &str, zone: &str, now: &str) -> Vec<String> {
        let window: Window = window.parse().unwrap();
        let zone = rules(zone);
        let local = |time: Timestamp| time.to_zoned(zone.clone()).strftime("%a %d %H:%M%:z");

        let openings = window.openings(&zone, now.parse().unwrap()).take(2);
        let show = |open: Range<_>| format!("{} to {}", local(open.start), local(open.end));
        openings.map(show).collect()
    }

    #[test]
    fn a_window_that_crosses_midnight_is_open_on_the_next_morning_and_not_on_its_own() {
        let this_week = "Sat 09 22:00+09:00 to Sun 10 04:00+09:00";
        let next_week = "Sat 16 22:00+09:00 to Sun 17 04:00+09:00";

        for (now, expected) in [
            ("2027-01-09T02:00+09:00", this_week),
            ("2027-01-10T03:59+09:00", this_week),
            ("2027-01-10T04:00+09:00", next_week),
        ] {
            assert_eq!(next_two("Sat 22:00-04:00", "Asia/Tokyo", now)[0], expected);
        }
    }

    #[test]
    fn a_skipped_hour_opens_or_closes_at_the_next_valid_instant() {
        for (window, expected) in [
            ("01:00-05:00", "Sun 28 01:00+01:00 to Sun 28 05:00+02:00"),
            ("02:30-05:00", "Sun 28 03:00+02:00 to Sun 28 05:00+02:00"),
            (
                "Sat 22:00-02:30",
                "Sat 27 22:00+01:00 to Sun 28 03:00+02:00",
            ),
            ("02:00-02:45", "Sun 28 03:00+02:00 to Sun 28 03:45+02:00"),
        ] {
            let openings = next_two(window, "Europe/Berlin", "2027-03-27T12:00Z");
            assert_eq!(openings[0], expected);
        }

        let at_midnight = next_two("Sun 00:00-04:00", "America/Santiago", "2027-09-04T12:00Z");
        assert_eq!(at_midnight[0], "Sun 05 01:00-03:00 to Sun 05 04:00-03:00");
    }

    #[test]
    fn a_repeated_hour_opens_once() {
        assert_eq!(
            next_two("02:15-02:45", "Europe/Berlin", "2027-10-30T12:00Z"),
            [
                "Sun 31 02:15+02:00 to Sun 31 02:45+02:00",
                "Mon 01 02:15+01:00 to Mon 01 02:45+01:00"
            ]
        );
        assert_eq!(
            next_two("01:30-05:00", "America/New_York", "2027-11-06T18:00Z")[0],
            "Sun 07 01:30-04:00 to Sun 07 05:00-05:00"
        );
    }

    #[test]
    fn whole_days_that_follow_each_other_are_one_opening() {
        assert_eq!(
            next_two("Fri-Mon 00:00-24:00", "UTC", "2027-01-11T23:00Z")[0],
            "Fri 08 00:00+00:00 to Tue 12 00:00+00:00"
        );
    }

    #[test]
    fn work_fits_only_a_window_that_is_longer() {
        for (window, work, fits) in [
            ("Sat 23:30-00:30", "59m", true),
            ("Sat 23:30-00:30", "1h", false),
            ("Mon,Wed,Thu 00:00-24:00", "47h", true),
            ("Mon,Wed 00:00-24:00", "25h", false),
            ("00:00-24:00", "30d", true),
        ] {
            let parsed: Window = window.parse().unwrap();
            assert_eq!(parsed.has_room_for(work.parse().unwrap()), fits, "{window}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_window_opens_once_on_each_of_its_days_around_any_clock_change(
            days in any::<[bool; 7]>().prop_filter("a day", |days| days.contains(&true)),
            start in 0..22 * 60_u16,
            length in 1..22 * 60_u16,
            zone in "Europe/Berlin|America/Santiago|Australia/Lord_Howe|Africa/Casablanca",
            change in 0..8_usize,
        ) {
            let window = Window { days: Days(days), start, length };
            let zone = rules(&zone);
            let from = "2020-01-01T00:00Z".parse().unwrap();
            let now = zone.following(from).nth(change).unwrap().timestamp() - WEEK / 2;

            let count = days.iter().filter(|opens| **opens).count();
            let openings: Vec<_> = window.openings(&zone, now).take(count).collect();
            let mut seen = [false; 7];
            for opening in &openings {
                prop_assert!(opening.start < opening.end && now < opening.end);
                let weekday = zone.to_datetime(opening.start).weekday();
                seen[weekday.to_monday_zero_offset() as usize] = true;
            }
            prop_assert_eq!(seen, days);
        }
    }
}
