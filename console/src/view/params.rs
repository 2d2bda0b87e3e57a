//! A page's path and query, which hold all of its filters and its paging.

use std::collections::BTreeMap;

use serde::Serialize;
use url::form_urlencoded::Serializer;

const PAGE: &str = "page";

/// The parameters of a request for a page.
#[derive(Clone, Default)]
pub(crate) struct Params {
    /// The named parts of the path.
    pub(crate) path: BTreeMap<String, String>,
    pub(crate) query: BTreeMap<String, String>,
}

/// Where a page is in a long list.
#[derive(Debug, PartialEq, Serialize)]
pub(crate) struct Pager {
    first: usize,
    last: usize,
    total: usize,
    previous: Option<String>,
    next: Option<String>,
}

impl Params {
    /// Returns a part of the path.
    pub(crate) fn part(&self, name: &str) -> &str {
        self.path.get(name).map_or("", String::as_str)
    }

    /// Returns a filter, which is empty if it is not set.
    pub(crate) fn filter(&self, name: &str) -> &str {
        self.query.get(name).map_or("", |value| value.trim())
    }

    /// Returns whether any filter is set.
    pub(crate) fn has_filters(&self) -> bool {
        self.query
            .keys()
            .any(|name| name != PAGE && !self.filter(name).is_empty())
    }

    /// Returns a test of whether a value equals the filter `name`. Every value passes an empty one.
    pub(crate) fn equals(&self, name: &str) -> impl Fn(&str) -> bool + use<'_> {
        // The API and the CLI have this spelling.
        let wanted = match self.filter(name) {
            "cancelled" => "canceled",
            other => other,
        };
        move |value| wanted.is_empty() || wanted.eq_ignore_ascii_case(value)
    }

    /// Returns a test of whether each word of the search `q` is in one of some texts.
    pub(crate) fn search(&self) -> impl Fn(&[&str]) -> bool + use<> {
        let words = Vec::from_iter(self.filter("q").split_whitespace().map(str::to_lowercase));
        move |texts| {
            words
                .iter()
                .all(|word| texts.iter().any(|text| text.to_lowercase().contains(word)))
        }
    }

    /// Returns the requested page of `all`. A page past the end is the last one.
    pub(crate) fn page<'a, T>(&self, all: &'a [T], size: usize) -> (&'a [T], Pager) {
        let pages = all.len().div_ceil(size).max(1);
        let page = self.filter(PAGE).parse().unwrap_or(1).clamp(1, pages);
        let start = (page - 1) * size;
        let end = all.len().min(start + size);

        let pager = Pager {
            first: start + 1,
            last: end,
            total: all.len(),
            previous: (page > 1).then(|| self.link_to_page(page - 1)),
            next: (page < pages).then(|| self.link_to_page(page + 1)),
        };
        (&all[start..end], pager)
    }

    fn link_to_page(&self, page: usize) -> String {
        let filters = self
            .query
            .iter()
            .filter(|(name, value)| *name != PAGE && !value.is_empty());
        let mut query = Serializer::new(String::new());
        query
            .extend_pairs(filters)
            .append_pair(PAGE, &page.to_string());
        format!("?{}", query.finish())
    }

    /// Returns a link to `path` with only this filter.
    pub(crate) fn link(path: &str, name: &str, value: &str) -> String {
        let query = Serializer::new(String::new())
            .append_pair(name, value)
            .finish();
        format!("{path}?{query}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn params(query: &str) -> Params {
        Params {
            query: url::form_urlencoded::parse(query.as_bytes())
                .into_owned()
                .collect(),
            ..Params::default()
        }
    }

    #[test]
    fn paging_keeps_the_filters_and_takes_any_page_number() {
        let all = [1, 2, 3, 4, 5];
        let (items, pager) = params("q=a%26b&state=&page=2").page(&all, 2);
        assert_eq!(items, [3, 4]);
        assert_eq!(pager.next.as_deref(), Some("?q=a%26b&page=3"));

        for (page, expected) in [("0", &[1, 2][..]), ("x", &[1, 2]), ("999", &[5])] {
            assert_eq!(params(&format!("page={page}")).page(&all, 2).0, expected);
        }
        assert_eq!(params("").page::<u8>(&[], 2).0, [0; 0]);
    }

    #[test]
    fn a_search_needs_all_of_its_words_in_any_case() {
        let matches = params("q=+Shop-1+TILL").search();
        assert!(matches(&["shop-12", "till-1"]));
        assert!(!matches(&["shop-12", "kiosk"]));
        assert!(params("").search()(&[]));
    }
}
