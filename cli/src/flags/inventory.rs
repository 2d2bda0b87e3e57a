//! The flags that take hosts from an inventory.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use muster_messages::inventory::{
    Catalog, Entry, SelectError, Selected, Selection, split_patterns,
};
use muster_messages::job::Host;
use muster_messages::value::{Selector, SiteName};

use super::parse::parse_targets;
use crate::error::{Error, Result};
use crate::input::{inventory, read_text};

/// The flags that name an inventory, and select hosts from it by name.
#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct InventoryFiles {
    /// Read the hosts from this file or directory (repeatable)
    ///
    /// It can be a spreadsheet (CSV, TSV, .xlsx, .xls or .ods), an Ansible inventory, Muster's own
    /// YAML or JSON, a keadm batch file, or a list with one host on each line. Use - for standard
    /// input. Several inventories are merged, as in Ansible.
    #[arg(short, long, value_name = "FILE")]
    inventory: Option<Vec<PathBuf>>,
    /// Read this sheet of a workbook (repeatable)
    ///
    /// Give the sheet's name, or its position from 1. The default is the first visible sheet that
    /// has a table of hosts.
    #[arg(long, value_name = "NAME", requires = "inventory")]
    pub(super) sheet: Vec<String>,
    /// Select hosts by name, address, group or site
    ///
    /// The patterns are Ansible's. Separate them with commas or colons, as in 'shop-01*,!till-9'.
    /// A leading ! excludes the hosts that match, and a leading & keeps only those that match.
    /// ~REGEX is a regular expression, and `GROUP[0:2]` is the first three hosts of a group. @FILE
    /// reads one pattern from each line of a file. A pattern that matches nothing is an error.
    #[arg(long, value_name = "PATTERN", requires = "inventory")]
    pub(super) limit: Vec<String>,
}

/// The flags that select the hosts of an inventory, for commands that work on hosts before they join.
#[derive(clap::Args)]
#[command(next_help_heading = "Inventory")]
pub(crate) struct InventoryFlags {
    #[command(flatten)]
    pub(crate) files: InventoryFiles,
    /// Select hosts by their labels in the inventory
    ///
    /// The syntax is the same as for kubectl, as in 'ring=canary,!gpu'.
    #[arg(short = 'l', long, requires = "inventory")]
    selector: Option<Selector>,
}

impl InventoryFlags {
    /// Returns the inventory's selected hosts, or the hosts in `arguments` if there is no inventory.
    pub(crate) fn hosts(&self, arguments: &[String], site: Option<&SiteName>) -> Result<Vec<Host>> {
        if !self.files.is_given() {
            return parse_targets(arguments);
        }
        Ok(self.select(&self.files.read()?, site)?.into_hosts())
    }

    /// Returns the inventory's selected hosts, with their groups.
    pub(crate) fn entries(&self, site: Option<&SiteName>) -> Result<Vec<Entry>> {
        Ok(self.select(&self.files.read()?, site)?.entries)
    }

    /// Returns all valid hosts of each site in which some host is selected.
    pub(crate) fn hosts_of_selected_sites(&self) -> Result<Vec<Host>> {
        if !self.files.is_given() {
            return Ok(Vec::new());
        }
        let catalog = self.files.read()?;

        let selected = self.select(&catalog, None)?.into_hosts().into_iter();
        let sites: BTreeSet<_> = selected.map(|host| host.settings.reach.site).collect();

        let hosts = catalog.valid_entries().map(|entry| entry.host);
        Ok(hosts
            .filter(|host| sites.contains(&host.settings.reach.site))
            .collect())
    }

    fn select(&self, catalog: &Catalog, site: Option<&SiteName>) -> Result<Selected> {
        let selector = self.selector.clone().unwrap_or_default();
        self.files.select(catalog, selector, site)
    }
}

impl InventoryFiles {
    pub(crate) fn is_given(&self) -> bool {
        self.inventory.is_some()
    }

    /// Returns the hosts that `--limit` selects, or `None` if there is no inventory.
    pub(super) fn hosts(&self) -> Result<Option<Vec<Host>>> {
        if !self.is_given() {
            return Ok(None);
        }
        let selected = self.select(&self.read()?, Selector::default(), None)?;
        Ok(Some(selected.into_hosts()))
    }

    pub(crate) fn paths(&self) -> &[PathBuf] {
        self.inventory.as_deref().unwrap_or_default()
    }

    fn read(&self) -> Result<Catalog> {
        inventory::read(self.paths(), &self.sheet)
    }

    fn select(
        &self,
        catalog: &Catalog,
        selector: Selector,
        site: Option<&SiteName>,
    ) -> Result<Selected> {
        let selection = Selection {
            patterns: self.patterns()?,
            selector,
            site: site.cloned(),
        };
        match catalog.select(&selection) {
            Ok(selected) => {
                inventory::print_notes(&selected.notes);
                Ok(selected)
            }
            Err(SelectError::Problems(problems)) => Err(inventory::error(self.paths(), problems)),
            Err(other) => Err(Error::bad_input(other.to_string())),
        }
    }

    /// Splits each `--limit` into single patterns, and reads those in files.
    pub(super) fn patterns(&self) -> Result<Vec<String>> {
        let mut patterns = Vec::new();
        for pattern in self.limit.iter().flat_map(|limit| split_patterns(limit)) {
            match pattern.strip_prefix('@') {
                Some(path) => patterns.extend(read_patterns(Path::new(path))?),
                None => patterns.push(pattern.to_owned()),
            }
        }

        // An empty shell variable must not select the whole fleet.
        if patterns.is_empty() && !self.limit.is_empty() {
            return Err(Error::bad_input(
                "--limit is empty; give it a pattern, or leave it out to select every host",
            ));
        }
        Ok(patterns)
    }
}

/// Reads a file that has one pattern on each line, and may have comments.
fn read_patterns(path: &Path) -> Result<Vec<String>> {
    let text = read_text(path)?;
    let lines = text.lines().map(str::trim);
    let patterns: Vec<String> = lines
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
        .map(str::to_owned)
        .collect();

    if patterns.is_empty() {
        return Err(Error::unusable_file(path, "it has no patterns for --limit"));
    }
    Ok(patterns)
}
