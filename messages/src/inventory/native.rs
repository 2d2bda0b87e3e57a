//! Reads Muster's own YAML and JSON: `hosts` and `defaults` as in a job file, or the list alone.

use std::rc::Rc;

use super::draft::Draft;
use super::listing::Listing;
use super::location::Location;
use crate::document::tree::Node;
use crate::document::{self, Field, Problem, Read};
use crate::job::{Host, HostSettings};
use crate::value::{Labels, NodeVersion};

/// The top-level keys of an inventory, in lowercase.
const KEYS: [&str; 3] = ["hosts", "defaults", "apiversion"];

/// One item of the `hosts` list.
struct Item {
    host: Host,
    groups: Vec<String>,
    version: Option<NodeVersion>,
}

impl Read for Item {
    fn read(field: Field<'_>) -> Option<Self> {
        field.record(|fields| {
            let groups = fields.or_default("groups");
            let version = fields.optional("version");
            let host = Host::read_from(fields)?;
            Some(Self {
                host,
                groups,
                version,
            })
        })
    }
}

/// What every host has, unless it has its own.
#[derive(Default)]
struct Defaults {
    settings: HostSettings,
    version: Option<NodeVersion>,
}

impl Read for Defaults {
    fn read(field: Field<'_>) -> Option<Self> {
        field.record(|fields| {
            Some(Self {
                settings: HostSettings::read_from(fields),
                version: fields.optional("version"),
            })
        })
    }
}

/// Returns whether a list is an Ansible playbook, whose items have `hosts` themselves.
pub(super) fn is_playbook(root: &Node) -> bool {
    let items = root.items().unwrap_or_default();
    items.iter().any(|item| item.get("hosts").is_some())
}

/// Reads the `hosts` of the document at `root`.
pub(super) fn read(file: &Location, root: &Node, hosts: &[Rc<Node>], draft: &mut Draft) {
    // A whole job file may be used as an inventory, and has other keys.
    if root.get("kind").is_none() {
        refuse_unknown_keys(file, root, draft);
    }

    let defaults = read_defaults(root).unwrap_or_else(|problems| {
        for problem in problems {
            draft.add_problem(file.locate(problem));
        }
        Defaults::default()
    });

    for node in hosts {
        draft.add(read_item(&file.at(node.line), node, &defaults));
        if draft.is_over_limit() {
            return;
        }
    }
}

fn refuse_unknown_keys(file: &Location, root: &Node, draft: &mut Draft) {
    for entry in root.entries() {
        let key = &entry.key;
        if !KEYS.contains(&key.to_lowercase().as_str()) && !draft.is_over_limit() {
            let message = format!("unknown field {key:?}; the fields here are hosts and defaults");
            draft.refuse(&file.at(entry.line), message);
        }
    }
}

fn read_defaults(root: &Node) -> Result<Defaults, Vec<Problem>> {
    match root.get("defaults") {
        Some(node) if !node.is_null() => document::read_tree(node),
        _ => Ok(Defaults::default()),
    }
}

/// Reads a mapping, or the short form `[NAME=][USER@]HOST[:PORT]`.
fn read_item(location: &Location, node: &Node, defaults: &Defaults) -> Listing {
    let item = match node.text() {
        Some(text) => match text.parse::<Host>() {
            Ok(host) => Ok(Item {
                host,
                groups: Vec::new(),
                version: None,
            }),
            Err(error) => Err(vec![Problem::new("", error.to_string())]),
        },
        None => document::read_tree(node),
    };

    match item {
        Ok(item) => {
            let host = item.host.with_defaults(&defaults.settings);
            Listing {
                version: item.version.or_else(|| defaults.version.clone()),
                ..Listing::valid(location.clone(), host, item.groups)
            }
        }
        Err(problems) => {
            let problems = problems.into_iter().map(|problem| location.locate(problem));
            let mut listing = Listing::invalid(location.clone(), "", problems.collect());
            keep_valid_fields(&mut listing, node, &defaults.settings);
            listing
        }
    }
}

/// Keeps the fields of an invalid host that decide whether it is selected.
fn keep_valid_fields(listing: &mut Listing, node: &Node, defaults: &HostSettings) {
    listing.name = first_field(node, &["name", "hostname"]);
    listing.address = first_field(node, &["address", "ip", "ipAddress", "host", "hostname"]);
    listing.title = listing.name.as_deref().unwrap_or_default().to_owned();

    let groups: Vec<String> = first_field(node, &["groups"]).unwrap_or_default();
    listing.groups = groups.into();

    let labels: Labels = first_field(node, &["labels"]).unwrap_or_default();
    listing.settings.labels = defaults.labels.clone();
    listing.settings.labels.extend(labels);
    listing.settings.reach.site =
        first_field(node, &["site"]).or_else(|| defaults.reach.site.clone());
}

/// Reads the first of `keys` that a mapping has, if its value is valid.
fn first_field<T: Read>(node: &Node, keys: &[&str]) -> Option<T> {
    let value = keys.iter().find_map(|key| node.get(key))?;
    document::read_tree(value).ok()
}
