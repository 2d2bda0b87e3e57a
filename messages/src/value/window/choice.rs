//! Which window a job keeps to.

use std::fmt;
use std::str::FromStr;

use super::Window;
use crate::value::{Invalid, as_text};

const SITE: &str = "site";
const ALWAYS: &str = "always";

/// Which maintenance window a job keeps to in each site.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum WindowChoice {
    /// The window that is stored for the site, if it has one. It is written as `site`.
    Site,
    /// No window. It is written as `always`.
    Always,
    /// This window, in the site's time zone.
    Weekly(Window),
}

impl FromStr for WindowChoice {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let word = text.trim();
        if word.eq_ignore_ascii_case(SITE) {
            Ok(Self::Site)
        } else if word.eq_ignore_ascii_case(ALWAYS) {
            Ok(Self::Always)
        } else if word.contains(|c: char| c.is_ascii_digit()) {
            text.parse().map(Self::Weekly)
        } else {
            let fix = "use days and two times, such as 'Mon-Fri 01:00-05:00', or site, or always";
            Err(Invalid::new(text, "a maintenance window", fix))
        }
    }
}

impl fmt::Display for WindowChoice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Site => f.pad(SITE),
            Self::Always => f.pad(ALWAYS),
            Self::Weekly(window) => window.fmt(f),
        }
    }
}

as_text!(WindowChoice, "string");

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn an_unknown_word_gets_the_list_of_choices() {
        assert_eq!(" Site ".parse(), Ok(WindowChoice::Site));
        assert_eq!("ALWAYS".parse(), Ok(WindowChoice::Always));

        let error = "never".parse::<WindowChoice>().unwrap_err().to_string();
        assert!(error.ends_with("or site, or always"), "{error}");
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn any_text_is_refused_or_read_back_as_it_is_shown(
            text in "site|always|.{0,20}|(Mon|sun|Fri-Tue|,| ){0,2}[0-2]?[0-9]:[0-6]0[-–]2[0-4]:00",
        ) {
            if let Ok(choice) = text.parse::<WindowChoice>() {
                prop_assert_eq!(choice.to_string().parse(), Ok(choice));
            }
        }
    }
}
