//! What a comparison with a cluster needs from a [`Catalog`], besides its valid hosts.

use super::listing::Listing;
use super::location::Location;
use super::{Catalog, Entry, SelectError, Sheet, matcher};
use crate::fleet::FleetNode;
use crate::value::{Labels, SiteName};

/// One host as an inventory lists it, valid or not.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CatalogRow {
    /// What the inventory calls the host: its name as written, or else its address.
    pub title: String,
    /// Its site, if it has a valid one.
    pub site: Option<SiteName>,
    /// Its valid labels.
    pub labels: Labels,
    /// The host, unless it has a problem.
    pub entry: Option<Entry>,
}

impl Catalog {
    /// Returns every host, in the inventory's order.
    pub fn rows(&self) -> impl Iterator<Item = CatalogRow> {
        self.listings.iter().map(|listing| CatalogRow {
            title: listing.title.clone(),
            site: listing.site().cloned(),
            labels: listing.settings.labels.clone(),
            entry: listing.to_entry(),
        })
    }

    /// Returns the lines and rows that were skipped as comments or headings.
    ///
    /// They may hold anything, such as passwords, and must not be shown.
    pub fn comments(&self) -> &[String] {
        &self.comments
    }

    /// Counts the rows of a sheet that is not read among the [`Self::comments`].
    pub fn add_unread(&mut self, sheet: &Sheet) {
        self.comments.extend(sheet.lines());
    }

    /// Returns whether Ansible's `patterns` select each of the [`Self::rows`], and then each of the
    /// `unlisted` nodes.
    ///
    /// An unlisted node is matched by its name, site and address. It is never selected if that
    /// depends on the groups that it was in, or on its position.
    ///
    /// # Errors
    ///
    /// Fails if a pattern is invalid, or matches nothing.
    pub fn limit(
        &self,
        patterns: &[String],
        unlisted: &[&FleetNode],
    ) -> Result<Vec<bool>, SelectError> {
        let mut others = Vec::new();
        if matcher::apply_to_unlisted(patterns, &self.groups) {
            others.extend(unlisted.iter().map(|node| listing_of(node)));
        }

        let listings: Vec<&Listing> = self.listings.iter().chain(&others).collect();
        let mut is_selected = matcher::select(patterns, &listings, &self.groups)
            .map_err(|cause| self.no_match(&cause))?;
        is_selected.resize(self.listings.len() + unlisted.len(), false);
        Ok(is_selected)
    }

    /// Checks the rows that `is_selected` marks, and returns a note if others have problems.
    ///
    /// # Errors
    ///
    /// Fails if a selected row has a problem, or if a file seems to be cut off.
    ///
    /// # Panics
    ///
    /// Panics unless `is_selected` has an item for each of the [`Self::rows`].
    pub fn check(&self, is_selected: &[bool]) -> Result<Option<String>, SelectError> {
        if let Some(location) = &self.cut_row {
            let message = "the file ends in the middle of this row, so it may be cut off; if it is \
                           complete, add a line break at its end";
            return Err(SelectError::Problems(vec![location.problem("", message)]));
        }

        let problems = self.problems(is_selected);
        if !problems.is_empty() {
            return Err(SelectError::Problems(problems));
        }
        Ok(self.problems_note())
    }
}

/// Returns a listing with only what patterns are matched against.
fn listing_of(node: &FleetNode) -> Listing {
    let mut listing = Listing::invalid(Location::file(""), &node.name, Vec::new());
    listing.address = node.host.as_ref().map(|host| host.route.address.clone());
    listing.settings.reach.site = node.site();
    listing
}
