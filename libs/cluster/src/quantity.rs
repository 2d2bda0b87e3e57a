//! Kubernetes' quantities, such as `3500m`, `16Gi` and `1e3`.

/// The value, by apimachinery's grammar: rounded up to a billionth, and with a binary suffix capped at 2^63.
pub(crate) fn parse(text: &str) -> Option<f64> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (number, suffix) = unsigned.split_at(
        unsigned
            .find(|c: char| !c.is_ascii_digit() && c != '.')
            .unwrap_or(unsigned.len()),
    );
    let position = |suffixes: &[&str]| {
        suffixes
            .iter()
            .position(|known| *known == suffix)
            .map(|index| index as i32)
    };
    // Parsing the number together with its power of ten rounds only once.
    let scaled = |exponent: i32| format!("{number}e{exponent}").parse::<f64>().ok();
    let size = if let Some(index) = position(&["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]) {
        (scaled(0)? * 1024f64.powi(index + 1)).min(i64::MAX as f64)
    } else if let Some(index) = position(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]) {
        scaled(index * 3 - 9)?
    } else {
        scaled(suffix.strip_prefix(['e', 'E'])?.parse().ok()?)?
    };
    let nearest = (size * 1e9).round() / 1e9;
    let size = if size < 1e6 && nearest != size {
        (size * 1e9).ceil() / 1e9
    } else {
        size
    };
    size.is_finite()
        .then_some(if text.starts_with('-') { -size } else { size })
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn every_form_is_read() {
        let sizes = [
            ("3500m", 3.5),
            ("1k", 1e3),
            ("1.", 1.0),
            (".5", 0.5),
            ("+1.5Gi", 1_610_612_736.0),
            ("-2u", -2e-6),
        ];
        let edges = [
            ("1E", 1e18),
            ("1E3", 1e3),
            ("12e-1", 1.2),
            ("1e+2", 100.0),
            ("0.1n", 1e-9),
            ("8Ei", 2f64.powi(63)),
        ];
        for (text, value) in sizes.into_iter().chain(edges).chain([
            ("100Ei", 2f64.powi(63)),
            ("0", 0.0),
            ("0.3", 0.3),
        ]) {
            assert_eq!(parse(text), Some(value), "{text}");
        }
        for text in [
            "", "1K", "1.1.M", "0.1mi", ".5i", "1i", "-3.01e-", "1 Gi", "Gi", "--1", "inf",
            "1e999", "1e1.5",
        ] {
            assert_eq!(parse(text), None, "{text}");
        }
    }

    proptest::proptest! {
        #![proptest_config(proptest::test_runner::Config { rng_seed: proptest::test_runner::RngSeed::Fixed(1), cases: 500, failure_persistence: None, ..proptest::test_runner::Config::default() })]

        #[test]
        fn any_text_gives_a_finite_amount_or_none(text in "[-+]?[0-9.]{0,4}([eE][-+]?[0-9]{1,4}|[mkMGé]i?|inf|NaN)?") {
            assert!(parse(&text).is_none_or(f64::is_finite));
        }
    }
}
