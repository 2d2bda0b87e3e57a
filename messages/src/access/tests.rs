//! Properties of scopes, and of the subjects that carry them.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{Scope, User, UserRole};
use crate::value::SiteName;

const PATTERN: &str = "!?[ab*?]{1,3}(,!?[ab*?-]{1,3}){0,2}";

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        cases: 1000,
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_scope_round_trips_through_a_subject(
        sites in PATTERN,
        clusters in PATTERN,
        site in "[ab]{1,3}",
    ) {
        let scope = Scope::new(sites.parse().ok(), clusters.parse().ok());
        let user = User::new("a.b".parse().unwrap(), UserRole::Operator, scope).unwrap();
        let subject = user.subject_prefix();
        prop_assert_eq!(subject.split('.').count(), 5);
        prop_assert!(!subject.contains(['*', '>', ' ']), "{}", subject);

        let read: User = subject.parse().unwrap();
        let site: SiteName = site.parse().unwrap();
        prop_assert_eq!(read.scope.has_site(Some(&site)), user.scope.has_site(Some(&site)));
        prop_assert_eq!(read, user);
    }

    #[test]
    fn a_subject_is_refused_unless_it_is_its_users_only_spelling(
        rights in "(admin|viewer|x)?[ab@%_^*>,. é]{0,8}",
    ) {
        let subject = format!("muster.v1.users.ana.{rights}");
        if let Ok(user) = subject.parse::<User>() {
            prop_assert_eq!(user.subject_prefix(), subject);
            prop_assert_eq!(user.has_all_rights(), rights == "admin");
        }
    }

    #[test]
    fn an_exclusion_never_adds_a_site_to_a_scope(
        sites in PATTERN,
        excluded in "[ab*?]{1,3}",
        site in "[ab]{1,3}",
    ) {
        let site: SiteName = site.parse().unwrap();
        let has_site = |text: &str| {
            Some(Scope::new(Some(text.parse().ok()?), None).has_site(Some(&site)))
        };
        let narrower = has_site(&format!("{sites},!{excluded}"));
        prop_assert!(narrower <= has_site(&sites));
    }
}
