//! Kubernetes quantities, such as `3500m`, `16Gi` and `1e3`.

/// Parses a quantity by apimachinery's grammar.
///
/// The value is rounded up to a billionth. With a binary suffix it is capped at 2^63.
pub(crate) fn parse(text: &str) -> Option<f64> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let suffix_start = unsigned
        .find(|c: char| !c.is_ascii_digit() && c != '.')
        .unwrap_or(unsigned.len());
    let (number, suffix) = unsigned.split_at(suffix_start);

    let magnitude = match binary_exponent(suffix) {
        Some(exponent) => (scale(number, 0)? * 2f64.powi(exponent)).min(i64::MAX as f64),
        None => scale(number, decimal_exponent(suffix)?)?,
    };
    let magnitude = round_up_to_billionth(magnitude);
    if !magnitude.is_finite() {
        return None;
    }

    Some(if text.starts_with('-') {
        -magnitude
    } else {
        magnitude
    })
}

fn binary_exponent(suffix: &str) -> Option<i32> {
    match suffix {
        "Ki" => Some(10),
        "Mi" => Some(20),
        "Gi" => Some(30),
        "Ti" => Some(40),
        "Pi" => Some(50),
        "Ei" => Some(60),
        _ => None,
    }
}

fn decimal_exponent(suffix: &str) -> Option<i32> {
    match suffix {
        "n" => Some(-9),
        "u" => Some(-6),
        "m" => Some(-3),
        "" => Some(0),
        "k" => Some(3),
        "M" => Some(6),
        "G" => Some(9),
        "T" => Some(12),
        "P" => Some(15),
        "E" => Some(18),
        _ => suffix.strip_prefix(['e', 'E'])?.parse().ok(),
    }
}

/// Multiplies a decimal number by a power of ten. Parsing the two together rounds only once.
fn scale(number: &str, exponent: i32) -> Option<f64> {
    format!("{number}e{exponent}").parse().ok()
}

fn round_up_to_billionth(value: f64) -> f64 {
    let billionths = value * 1e9;
    let is_exact = billionths.round() / 1e9 == value;

    // From about a million on, an `f64` is too coarse to count billionths.
    if is_exact || value >= 1e6 {
        value
    } else {
        billionths.ceil() / 1e9
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::parse;

    #[test]
    fn every_form_is_read() {
        for (text, value) in [
            ("3500m", 3.5),
            ("1k", 1e3),
            ("1.", 1.0),
            (".5", 0.5),
            ("+1.5Gi", 1_610_612_736.0),
            ("-2u", -2e-6),
            ("1E", 1e18),
            ("1E3", 1e3),
            ("12e-1", 1.2),
            ("1e+2", 100.0),
            ("0.1n", 1e-9),
            ("8Ei", 2f64.powi(63)),
            ("100Ei", 2f64.powi(63)),
            ("0", 0.0),
            ("0.3", 0.3),
        ] {
            assert_eq!(parse(text), Some(value), "{text}");
        }
    }

    #[test]
    fn malformed_text_is_refused() {
        for text in [
            "", "1K", "1.1.M", "0.1mi", ".5i", "1i", "-3.01e-", "1 Gi", "Gi", "--1", "inf",
            "1e999", "1e1.5",
        ] {
            assert_eq!(parse(text), None, "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            cases: 500,
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn any_text_gives_a_finite_amount_or_none(
            text in "[-+]?[0-9.]{0,4}([eE][-+]?[0-9]{1,4}|[mkMGé]i?|inf|NaN)?",
        ) {
            assert!(parse(&text).is_none_or(f64::is_finite));
        }
    }
}
