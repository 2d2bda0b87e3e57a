//! The flags that say which inventory to compare with the cluster, and which part of it.

use muster_messages::inventory::SelectError;
use muster_messages::value::{NodeName, SitePattern};

use super::selection::SelectionFlags;
use crate::drift::{Inventory, Selectors};
use crate::error::{Error, Result};
use crate::input::inventory;

/// The inventory and the selectors of `muster diff` and `muster sync`.
#[derive(clap::Args)]
#[command(mut_arg("inventory", |flag| flag.required(true)))]
pub(crate) struct DriftFlags {
    /// Hosts or nodes to select, by name [default: all]
    #[arg(value_name = "NAME")]
    names: Vec<NodeName>,
    #[command(flatten)]
    selection: SelectionFlags,
}

impl DriftFlags {
    pub(crate) fn read(&self) -> Result<Inventory> {
        let flags = &self.selection.inventory;
        let catalog = inventory::read_with_unread_sheets(flags.paths(), &flags.sheet)?;
        let named_site = self.selection.site.as_ref().and_then(SitePattern::as_name);
        Ok(Inventory::new(catalog, named_site))
    }

    pub(crate) fn selectors(&self) -> Result<Selectors> {
        // An empty shell variable must not select the whole fleet.
        let selector = self.selection.selector.as_ref();
        if selector.is_some_and(|selector| selector.is_empty()) {
            return Err(Error::bad_input(
                "--selector is empty; give it a label, or leave it out to select every node",
            ));
        }

        Ok(Selectors {
            names: self.names.iter().cloned().collect(),
            sites: self.selection.site.clone(),
            own_sites: None,
            labels: selector.cloned().unwrap_or_default(),
            patterns: self.selection.inventory.patterns()?,
        })
    }

    /// Converts the error of a selection, and adds the inventory's name to its problems.
    pub(crate) fn explain(&self, error: SelectError) -> Error {
        match error {
            SelectError::Problems(problems) => {
                inventory::error(self.selection.inventory.paths(), problems)
            }
            other => Error::no_match(other.to_string()),
        }
    }

    /// Returns the `muster sync` command that has these flags.
    pub(crate) fn sync_command(&self) -> String {
        let mut words = vec!["muster sync".to_owned()];
        words.extend(self.names.iter().map(ToString::to_string));

        let mut add = |flag: &str, value: &str| {
            let quoted = shlex::try_quote(value).unwrap_or_default();
            words.push(format!("{flag} {quoted}"));
        };
        let flags = &self.selection.inventory;
        for path in flags.paths() {
            add("-i", &path.to_string_lossy());
        }
        for sheet in &flags.sheet {
            add("--sheet", sheet);
        }
        for limit in &flags.limit {
            add("--limit", limit);
        }
        if let Some(selector) = &self.selection.selector {
            add("-l", &selector.to_string());
        }
        if let Some(site) = &self.selection.site {
            add("--site", &site.to_string());
        }
        words.join(" ")
    }
}
