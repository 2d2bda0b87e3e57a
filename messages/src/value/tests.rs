//! Tests of the rules, through each type's text form.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

/// Returns the normal form of `text`, or `None` if `T` refuses it.
fn normal<T: std::str::FromStr + ToString>(text: &str) -> Option<String> {
    text.parse::<T>().ok().map(|value| value.to_string())
}

#[test]
fn addresses_that_a_resolver_would_guess_at_are_refused() {
    for text in [
        "10.0.1",
        "010.0.0.1",
        "10.0.0.256",
        "167772161",
        "a b",
        "-oProxyCommand",
        "u@h",
        "h:22",
        "",
    ] {
        assert_eq!(normal::<Address>(text), None, "{text}");
    }
    assert_eq!(normal::<Address>("[FD00:0::1]").unwrap(), "fd00::1");
    assert_eq!(normal::<Address>(" till_1.Shop ").unwrap(), "till_1.Shop");
}

#[test]
fn a_port_is_split_from_any_kind_of_address() {
    assert_eq!(
        normal::<HostPort>("[fd00::1]:10000").unwrap(),
        "[fd00::1]:10000"
    );
    assert_eq!(
        HostPort::split("fd00::1:22").unwrap(),
        ("fd00::1:22".parse().unwrap(), None)
    );
    assert_eq!(HostPort::split("[fd00::1]").unwrap().1, None);
    for text in ["h", "h:0", "h:65536", "h:", ":22"] {
        assert_eq!(normal::<HostPort>(text), None, "{text}");
    }
}

#[test]
fn periods_need_a_unit() {
    assert_eq!(normal::<Period>("90s").unwrap(), "1m30s");
    assert_eq!(normal::<Period>("2 days").unwrap(), "48h");
    for text in ["90", "0s", "-5m", "31d", "1 month"] {
        assert_eq!(normal::<Period>(text), None, "{text}");
    }
}

#[test]
fn keadm_versions_start_at_1_10() {
    assert_eq!(normal::<KeadmVersion>("1.10.0").unwrap(), "v1.10.0");
    assert_eq!(
        "v1.24.0-beta.0".parse::<KeadmVersion>().unwrap().minor(),
        24
    );
    for text in ["v1.9.2", "1.20", "latest", "v1.20.0/../x"] {
        assert_eq!(normal::<KeadmVersion>(text), None, "{text}");
    }
}

#[test]
fn the_kubelet_sets_only_some_kubernetes_labels() {
    let refused = |key: &str| key.parse::<LabelKey>().unwrap().is_refused_by_kubelet();
    assert!(refused("node-role.kubernetes.io/worker") && refused("k8s.io/a"));
    assert!(!refused("node.kubernetes.io/pool") && !refused("topology.kubernetes.io/zone"));
    assert!(!refused("notkubernetes.io/a") && !refused("ring"));
}

#[test]
fn an_error_shows_control_characters_as_text() {
    let message = "a\x1b[2Jb".parse::<NodeName>().unwrap_err().to_string();
    assert!(
        message.starts_with(r#""a\u{1b}[2Jb" is not a Node name"#),
        "{message}"
    );
}

#[test]
fn an_error_hides_secrets_and_shortens_long_text() {
    let message = |text: &str| text.parse::<Namespace>().unwrap_err().to_string();

    assert!(message("ssh://pi:hunter2@till").starts_with(r#""ssh://pi:[redacted]@till" is"#));
    assert!(message("abcdef.0123456789abcdef").starts_with(r#""[redacted]" is"#));
    assert!(message(&"é".repeat(81)).starts_with(&format!("\"{}…\" is", "é".repeat(80))));
}

/// Asserts that text which `T` accepts has no shell syntax, and that its normal form is stable.
fn check_accepted<T: std::str::FromStr + ToString>(text: &str) {
    if let Some(accepted) = normal::<T>(text) {
        assert!(
            !accepted.contains(['$', '`', ';', '\'', '"', '\n', '&', '|', '<', '>', '(', '*']),
            "{accepted}"
        );
        assert_eq!(normal::<T>(&accepted), Some(accepted));
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        cases: 2000,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_selector_matches_if_all_of_its_parts_do_and_never_with_its_opposite(
        noise in "[ab=!(), é]{0,8}",
        key in "[ab]",
        value in "[ab]",
        labels in proptest::collection::btree_map("[ab]", "[ab]", 0..3),
    ) {
        let matches = |text: &str| Some(text.parse::<Selector>().ok()?.matches(&labels));
        let has_label = labels.get(&key) == Some(&value);

        for (text, opposite) in [
            (format!("{key}={value}"), format!("{key} != {value}")),
            (format!("{key} in (c, {value})"), format!("{key} notin ({value})")),
        ] {
            prop_assert_eq!(matches(&text), Some(has_label));
            prop_assert_eq!(matches(&opposite), Some(!has_label));
            if let Some(both) = matches(&format!("{text},{noise}")) {
                prop_assert_eq!(Some(both), matches(&noise).map(|alone| alone && has_label));
            }
        }
    }

    #[test]
    fn accepted_text_holds_no_shell_syntax_and_round_trips(
        text in "/?[a-c1.:=/$`;'\"\n &|<>(*{},é-]{0,6}(:NoExecute|s)?",
    ) {
        check_accepted::<NodeName>(&text);
        check_accepted::<UserName>(&text);
        check_accepted::<Address>(&text);
        check_accepted::<HostPort>(&text);
        check_accepted::<LabelKey>(&text);
        check_accepted::<LabelValue>(&text);
        check_accepted::<Taint>(&text);
        check_accepted::<HostPath>(&text);
        check_accepted::<RuntimeEndpoint>(&text);
        check_accepted::<ImageRepository>(&text);
        check_accepted::<SettingKey>(&text);
        check_accepted::<SettingValue>(&text);
        check_accepted::<Period>(&text);
        check_accepted::<Workload>(&text);
        check_accepted::<Folder>(&text);
        check_accepted::<Ip>(&text);
    }

    #[test]
    fn amounts_and_selectors_round_trip(
        text in "[0-9]{0,21}[ .]?(%|sites|KiB|gb|é)?|[ab!=,() ]{0,8}( in \\(a,b\\))?",
    ) {
        for normal in [normal::<Portion>, normal::<Size>, normal::<Selector>] {
            if let Some(accepted) = normal(&text) {
                prop_assert_eq!(normal(&accepted), Some(accepted));
            }
        }
    }
}
