//! The flags that select joined nodes. Every command that lists or changes them has these.

use muster_messages::value::{NodeName, Selector, SiteName, SitePattern};

use super::inventory::InventoryFiles;
use crate::error::Result;
use crate::selection::NodeSelection;

/// The selectors, apart from the names, which each command declares in its own form.
#[derive(clap::Args)]
#[command(next_help_heading = "Selection (a node must match all of these)")]
pub(crate) struct SelectionFlags {
    /// Select the nodes of these sites, such as 'shop-01*,!shop-013'
    #[arg(long, value_name = "PATTERN")]
    pub(super) site: Option<SitePattern>,
    /// Select nodes by their labels, such as 'ring=canary,!gpu'
    #[arg(short = 'l', long)]
    pub(super) selector: Option<Selector>,
    #[command(flatten)]
    pub(super) inventory: InventoryFiles,
}

impl SelectionFlags {
    /// Returns whether none of the flags is given.
    pub(crate) fn is_empty(&self) -> bool {
        self.site.is_none() && self.has_at_most_site()
    }

    /// Returns the site, if `--site` is the only flag and has a plain name.
    ///
    /// Beside names, that means to some commands: "the named machines are in this site".
    pub(crate) fn sole_site(&self) -> Option<SiteName> {
        let site = self.site.as_ref()?.as_name()?;
        self.has_at_most_site().then_some(site)
    }

    /// Reads the inventory, and returns the selection of these flags and `names`.
    pub(crate) fn read(&self, names: impl IntoIterator<Item = NodeName>) -> Result<NodeSelection> {
        Ok(NodeSelection {
            names: names.into_iter().collect(),
            site: self.site.clone(),
            labels: self.selector.clone(),
            inventory: self.inventory.hosts()?,
        })
    }

    fn has_at_most_site(&self) -> bool {
        self.selector.is_none() && !self.inventory.is_given()
    }
}
