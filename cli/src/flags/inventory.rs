//! The flags that take hosts from an inventory.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use muster_messages::inventory::{self, Inventory, Selection};
use muster_messages::job::Host;
use muster_messages::value::{Selector, SiteName};

use super::parse::parse_targets;
use crate::display;
use crate::error::{Error, Result};
use crate::input::{is_hidden, is_stdin, read_bytes};

/// The extensions of Ansible's files of variables, in the order in which Ansible tries them.
const VARIABLES_EXTENSIONS: [&str; 4] = ["", "yml", "yaml", "json"];

/// The flags that name an inventory, and select hosts from it.
#[derive(clap::Args)]
#[command(next_help_heading = "Inventory")]
pub(crate) struct InventoryFlags {
    /// Hosts in YAML, JSON, CSV or TSV, an Ansible inventory, a keadm batch file, or a plain list; - reads standard input
    #[arg(short, long, value_name = "FILE")]
    pub(crate) inventory: Option<PathBuf>,
    /// Only the hosts with such a name, address, group or site, as in 'shop-01*,!till-9'
    #[arg(
        long,
        value_name = "PATTERN",
        value_delimiter = ',',
        requires = "inventory"
    )]
    limit: Vec<String>,
    /// Only the hosts with these labels, as in ring=canary,!gpu
    #[arg(short = 'l', long, requires = "inventory")]
    selector: Option<Selector>,
}

impl InventoryFlags {
    /// Returns the inventory's selected hosts, or without an inventory the hosts in `arguments`.
    pub(crate) fn hosts(&self, arguments: &[String], site: Option<&SiteName>) -> Result<Vec<Host>> {
        match &self.inventory {
            Some(path) => self.select(read_inventory(path)?, path, site),
            None => parse_targets(arguments),
        }
    }

    /// Returns all hosts of each site in which some host is selected.
    pub(crate) fn hosts_of_selected_sites(&self) -> Result<Vec<Host>> {
        let Some(path) = &self.inventory else {
            return Ok(Vec::new());
        };
        let inventory = read_inventory(path)?;

        let selected_sites: BTreeSet<_> = self
            .select(inventory.clone(), path, None)?
            .into_iter()
            .map(|host| host.settings.reach.site)
            .collect();

        let mut hosts = inventory
            .select(&Selection::default())
            .map_err(Error::bad_input)?;
        hosts.retain(|host| selected_sites.contains(&host.settings.reach.site));
        Ok(hosts)
    }

    fn select(
        &self,
        inventory: Inventory,
        path: &Path,
        site: Option<&SiteName>,
    ) -> Result<Vec<Host>> {
        let selection = Selection {
            patterns: self.limit.clone(),
            selector: self.selector.clone().unwrap_or_default(),
            site: site.cloned(),
        };
        inventory
            .select(&selection)
            .map_err(|cause| Error::bad_input(format!("{}: {cause}", path.display())))
    }
}

/// Reads an inventory, and prints its notes on how it was understood.
fn read_inventory(path: &Path) -> Result<Inventory> {
    let variables_beside = |name: &str| match path.parent() {
        Some(directory) if !is_stdin(path) => read_variables(directory, name),
        _ => Vec::new(),
    };
    let inventory = inventory::read(&read_bytes(path)?, &variables_beside)
        .map_err(|problems| Error::in_file(path, problems))?;

    for note in &inventory.notes {
        let line = format!("note: {}: {note}", path.display());
        display::note(&display::printable(&line));
    }
    Ok(inventory)
}

/// Returns the path and content of each file of Ansible variables for `name`.
///
/// `name` is like `group_vars/shops`. As in Ansible, the first of `NAME`, `NAME.yml`, `NAME.yaml`
/// and `NAME.json` that exists counts, and it may be a directory of such files.
fn read_variables(directory: &Path, name: &str) -> Vec<(String, Vec<u8>)> {
    let base = directory.join(name);
    let is_plain_name = name.matches('/').count() <= 1 && !name.contains("/.");
    if !is_plain_name || !base.parent().is_some_and(Path::exists) {
        return Vec::new();
    }

    let mut candidates = VARIABLES_EXTENSIONS
        .iter()
        .map(|extension| base.with_added_extension(extension));
    let Some(found) = candidates.find(|path| path.exists()) else {
        return Vec::new();
    };

    let mut files = match found.read_dir() {
        Ok(entries) => entries
            .flatten()
            .map(|entry| entry.path())
            .filter(|path| is_variables_file(path))
            .collect(),
        Err(_) => vec![found],
    };
    files.sort();

    files
        .into_iter()
        .filter_map(|path| Some((path.display().to_string(), std::fs::read(&path).ok()?)))
        .collect()
}

fn is_variables_file(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    let is_backup = path.to_string_lossy().ends_with('~');

    VARIABLES_EXTENSIONS.iter().any(|known| extension == *known) && !is_backup && !is_hidden(path)
}
