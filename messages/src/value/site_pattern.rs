//! Patterns that select sites by name.

use std::fmt;
use std::str::FromStr;

use wildmatch::WildMatch;

use super::rule::is_made_of;
use super::{Invalid, SiteName, as_text};

/// The longest term. It is twice a site's name, which leaves room for wildcards.
const MAX_TERM_LENGTH: usize = 126;

/// Site names with `*` and `?`, separated by commas, such as `shop-01*,!shop-013`.
///
/// A site matches if some plain term matches it (or there is none), and no term with `!` does.
#[derive(Clone, Debug, PartialEq)]
pub struct SitePattern {
    terms: Vec<Term>,
}

#[derive(Clone, Debug, PartialEq)]
struct Term {
    excludes: bool,
    glob: WildMatch,
}

impl SitePattern {
    /// Returns whether the pattern selects this site.
    pub fn matches(&self, site: &SiteName) -> bool {
        let mut is_included = self.terms.iter().all(|term| term.excludes);
        for term in self.terms.iter().filter(|term| term.glob.matches(site)) {
            if term.excludes {
                return false;
            }
            is_included = true;
        }
        is_included
    }

    /// Returns the site's name, if the pattern is just that.
    pub fn as_name(&self) -> Option<SiteName> {
        self.to_string().parse().ok()
    }

    /// Returns the first term that matches none of `sites`, without its `!`. It is likely mistyped.
    pub fn unused_term<'a>(
        &self,
        sites: impl IntoIterator<Item = &'a SiteName> + Clone,
    ) -> Option<String> {
        let is_used = |term: &&Term| {
            let mut sites = sites.clone().into_iter();
            sites.any(|site| term.glob.matches(site))
        };
        let unused = self.terms.iter().find(|term| !is_used(term))?;
        Some(unused.glob.to_string())
    }
}

impl FromStr for SitePattern {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let terms = text.split(',').map(|term| Term::parse(term.trim()));
        let Some(terms) = terms.collect() else {
            let fix = "use site names in lowercase, with * and ? as wildcards, such as \
                       'shop-01*,!shop-013'";
            return Err(Invalid::new(text, "a site pattern", fix));
        };
        Ok(Self { terms })
    }
}

/// Joins patterns as if with commas, so that an exclusion in one applies to all.
impl FromIterator<Self> for SitePattern {
    fn from_iter<I: IntoIterator<Item = Self>>(patterns: I) -> Self {
        let terms = patterns.into_iter().flat_map(|pattern| pattern.terms);
        Self {
            terms: terms.collect(),
        }
    }
}

impl Term {
    fn parse(text: &str) -> Option<Self> {
        let glob = text.strip_prefix('!').unwrap_or(text);
        if !is_made_of(glob, "-*?", MAX_TERM_LENGTH) || glob.contains(char::is_uppercase) {
            return None;
        }
        Some(Self {
            excludes: text.starts_with('!'),
            glob: WildMatch::new(glob),
        })
    }
}

impl fmt::Display for SitePattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let write = |term: &Term| format!("{}{}", if term.excludes { "!" } else { "" }, term.glob);
        let terms: Vec<_> = self.terms.iter().map(write).collect();
        f.pad(&terms.join(","))
    }
}

as_text!(SitePattern, "string");

#[cfg(test)]
mod tests {
    use super::*;

    fn sites() -> [SiteName; 4] {
        ["shop-1", "shop-12", "shop-2", "depot"].map(|name| name.parse().unwrap())
    }

    fn pattern(text: &str) -> SitePattern {
        text.parse().unwrap()
    }

    #[test]
    fn a_site_matches_some_plain_term_and_no_exclusion() {
        for (text, expected) in [
            ("shop-1", "shop-1"),
            ("shop-?", "shop-1 shop-2"),
            ("shop-1*, depot", "shop-1 shop-12 depot"),
            ("!shop-12,shop-*", "shop-1 shop-2"),
            ("!shop-*", "depot"),
            ("*", "shop-1 shop-12 shop-2 depot"),
        ] {
            let matching = sites()
                .into_iter()
                .filter(|site| pattern(text).matches(site));
            let names: Vec<_> = matching.map(|site| site.to_string()).collect();
            assert_eq!(names.join(" "), expected, "{text}");
        }
    }

    #[test]
    fn an_empty_term_is_refused_so_that_it_cannot_select_every_site() {
        for text in ["", " ", "!", "shop-1,", "Shop-1", "shop.1", "!!shop-1"] {
            assert!(text.parse::<SitePattern>().is_err(), "{text:?}");
        }
    }

    #[test]
    fn only_a_single_plain_term_is_a_name() {
        assert_eq!(pattern(" depot ").as_name(), "depot".parse().ok());
        for text in ["shop-*", "!depot", "depot,shop-1"] {
            assert_eq!(pattern(text).as_name(), None, "{text}");
        }
    }

    #[test]
    fn an_exclusion_beside_a_name_selects_no_other_site() {
        let joined = SitePattern::from_iter([pattern("depot"), pattern("!shop-1")]);
        assert_eq!(
            sites().map(|site| joined.matches(&site)),
            [false, false, false, true]
        );
    }

    #[test]
    fn a_mistyped_exclusion_is_found() {
        let unused = |text| pattern(text).unused_term(&sites());
        assert_eq!(unused("shop-*,!shop-012").as_deref(), Some("shop-012"));
        assert_eq!(unused("shop-*,!shop-12"), None);
    }
}
