//! The flags that take hosts from an inventory.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use muster_messages::inventory::{self, Inventory, Selection};
use muster_messages::job::Host;
use muster_messages::value::{Selector, SiteName};

use crate::display;
use crate::error::{Error, Result};
use crate::input::read_bytes;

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
    /// The inventory's hosts that are selected, or with no inventory those of the `arguments`.
    pub(crate) fn hosts(&self, arguments: &[String], site: Option<&SiteName>) -> Result<Vec<Host>> {
        let Some(path) = &self.inventory else {
            return super::targets(arguments);
        };
        self.select(Self::read(path)?, path, site)
    }

    /// All hosts of the sites in which some host is selected.
    pub(crate) fn whole_sites(&self) -> Result<Vec<Host>> {
        let Some(path) = &self.inventory else {
            return Ok(Vec::new());
        };
        let inventory = Self::read(path)?;
        let sites: BTreeSet<_> = self
            .select(inventory.clone(), path, None)?
            .into_iter()
            .map(|host| host.settings.reach.site)
            .collect();
        let mut all = inventory
            .select(&Selection::default())
            .map_err(Error::bad_input)?;
        all.retain(|host| sites.contains(&host.settings.reach.site));
        Ok(all)
    }

    fn read(path: &Path) -> Result<Inventory> {
        let folder = path.parent().filter(|_| path.as_os_str() != "-");
        let beside = |place: &str| {
            folder
                .map(|folder| variables(folder, place))
                .unwrap_or_default()
        };
        let inventory: Inventory = inventory::read(&read_bytes(path)?, &beside)
            .map_err(|problems| Error::in_file(path, problems))?;
        for note in &inventory.notes {
            display::note(&display::printable(&format!(
                "note: {}: {note}",
                path.display()
            )));
        }
        Ok(inventory)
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

/// As Ansible finds them: the first of `PLACE`, `PLACE.yml`, `.yaml` and `.json`, which may be a folder of such files.
fn variables(folder: &Path, place: &str) -> Vec<(String, Vec<u8>)> {
    const ENDINGS: [&str; 4] = ["", "yml", "yaml", "json"];
    if place.matches('/').count() > 1
        || place.contains("/.")
        || !folder.join(place).parent().is_some_and(Path::exists)
    {
        return Vec::new();
    }
    let found = ENDINGS
        .iter()
        .map(|ending| folder.join(place).with_added_extension(ending))
        .find(|path| path.exists());
    let inside = found
        .iter()
        .flat_map(|path| path.read_dir())
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    let is_read = |path: &PathBuf| {
        ENDINGS
            .iter()
            .any(|ending| path.extension().unwrap_or_default() == *ending)
            && !path.to_string_lossy().ends_with('~')
            && !path
                .file_name()
                .unwrap_or_default()
                .as_encoded_bytes()
                .starts_with(b".")
    };
    let mut files: Vec<_> = inside.filter(is_read).chain(found.clone()).collect();
    files.sort();
    files
        .into_iter()
        .filter_map(|path| Some((path.display().to_string(), std::fs::read(&path).ok()?)))
        .collect()
}
