//! Applies the user's selectors to both sides of a comparison.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use muster_messages::fleet::FleetNode;
use muster_messages::inventory::SelectError;
use muster_messages::value::{Labels, NodeName, Selector, SiteName, SitePattern};

use super::pairing::Pairing;
use super::plan::Work;

/// What the user has selected. A host or node must satisfy every part.
#[derive(Default)]
pub(crate) struct Selectors {
    pub(crate) names: BTreeSet<NodeName>,
    pub(crate) sites: Option<SitePattern>,
    /// The sites in the user's scope, if that is limited. Nothing is known of the others.
    pub(crate) own_sites: Option<SitePattern>,
    pub(crate) labels: Selector,
    /// The patterns of `--limit`.
    pub(crate) patterns: Vec<String>,
}

/// The rows, and the nodes without a row, that are compared.
#[derive(Default)]
pub(crate) struct Scope {
    pub(super) rows: BTreeSet<usize>,
    pub(super) unlisted: HashSet<NodeName>,
    /// A note for the user, if rows that are not selected have problems.
    pub(crate) note: Option<String>,
}

impl Scope {
    /// Returns a scope with only the hosts and nodes that `work` is about.
    pub(crate) fn of(work: &Work) -> Self {
        let joined = work.joins.iter().map(|join| join.row);
        let changed = work.changes.iter().map(|change| change.row);
        Self {
            rows: joined.chain(changed).collect(),
            unlisted: work.removals.iter().map(|it| it.name.clone()).collect(),
            note: None,
        }
    }
}

impl Selectors {
    /// Returns what is selected. It fails if that is nothing, if a selector seems mistyped, or if a
    /// selected row has a problem.
    pub(crate) fn select(&self, pairing: &Pairing<'_>) -> Result<Scope, SelectError> {
        let catalog = &pairing.inventory.catalog;
        self.check_names(pairing)?;
        self.check_sites(pairing)?;

        let mut rows = catalog.limit(&self.patterns, &pairing.unlisted)?;
        let unlisted = rows.split_off(pairing.nodes.len());

        let mut scope = Scope::default();
        for (position, is_selected) in rows.iter_mut().enumerate() {
            *is_selected = *is_selected && self.selects_row(pairing, position);
            if *is_selected {
                scope.rows.insert(position);
            }
        }
        for (node, is_within_limit) in pairing.unlisted.iter().zip(unlisted) {
            if is_within_limit && self.selects_unlisted(node) {
                scope.unlisted.insert(node.name.clone());
            }
        }

        if scope.rows.is_empty() && scope.unlisted.is_empty() {
            return Err(SelectError::NoMatch(
                "no host or node matches all of the names, --site, --selector and --limit; leave \
                 some of them out"
                    .to_owned(),
            ));
        }
        scope.note = catalog.check(&rows)?;
        Ok(scope)
    }

    /// A row has the labels that its Node will have after a sync.
    fn selects_row(&self, pairing: &Pairing<'_>, position: usize) -> bool {
        let node = pairing.nodes[position];
        let declared = &pairing.inventory.rows[position].labels;

        self.selects_name(name_of_row(pairing, position).as_ref())
            && self.selects_site(Some(&pairing.site_of_row(position)))
            && self.selects_labels(node, Some(declared))
    }

    /// The labels must match both as they are and as Muster set them, so that a label that was
    /// changed by hand does not get a node pruned.
    fn selects_unlisted(&self, node: &FleetNode) -> bool {
        let assigned = node.assigned.as_ref().map(|assigned| &assigned.labels);

        self.selects_name(Some(&node.name))
            && self.selects_site(node.site().as_ref())
            && self.selects_labels(Some(node), assigned)
            && (node.node.is_none() || self.selects_labels(Some(node), None))
    }

    fn selects_name(&self, name: Option<&NodeName>) -> bool {
        self.names.is_empty() || name.is_some_and(|name| self.names.contains(name))
    }

    fn selects_site(&self, site: Option<&SiteName>) -> bool {
        let mut patterns = self.sites.iter().chain(&self.own_sites);
        patterns.all(|pattern| site.is_some_and(|site| pattern.matches(site)))
    }

    /// Returns whether the selector matches a Node's labels, with `overrides` set on top of them.
    fn selects_labels(&self, node: Option<&FleetNode>, overrides: Option<&Labels>) -> bool {
        if self.labels.is_empty() {
            return true;
        }

        let mut labels = BTreeMap::new();
        if let Some(object) = node.and_then(|node| node.node.as_ref()) {
            labels.clone_from(&object.labels);
        }
        for (key, value) in overrides.into_iter().flatten() {
            labels.insert(key.to_string(), value.to_string());
        }
        self.labels.matches(&labels)
    }

    fn check_names(&self, pairing: &Pairing<'_>) -> Result<(), SelectError> {
        if self.names.is_empty() {
            return Ok(());
        }

        let listed = (0..pairing.nodes.len()).filter_map(|position| name_of_row(pairing, position));
        let unlisted = pairing.unlisted.iter().map(|node| node.name.clone());
        let known: HashSet<NodeName> = listed.chain(unlisted).collect();

        match self.names.iter().find(|name| !known.contains(name)) {
            Some(name) => Err(SelectError::NoMatch(format!(
                "neither the inventory nor the cluster has {name}; check the name"
            ))),
            None => Ok(()),
        }
    }

    /// A mistyped `!SITE` would select the site that it was meant to exclude.
    fn check_sites(&self, pairing: &Pairing<'_>) -> Result<(), SelectError> {
        let Some(pattern) = &self.sites else {
            return Ok(());
        };

        let listed = (0..pairing.nodes.len()).map(|position| pairing.site_of_row(position));
        let unlisted = pairing.unlisted.iter().filter_map(|node| node.site());
        let known: BTreeSet<SiteName> = listed.chain(unlisted).collect();

        match pattern.unused_term(&known) {
            Some(term) => Err(SelectError::NoMatch(format!(
                "no host or node is in a site that matches {term:?}; check --site"
            ))),
            None => Ok(()),
        }
    }
}

fn name_of_row(pairing: &Pairing<'_>, position: usize) -> Option<NodeName> {
    let row = &pairing.inventory.rows[position];
    match (pairing.nodes[position], &row.entry) {
        (Some(node), _) => Some(node.name.clone()),
        (None, Some(entry)) => entry.host.name.clone(),
        (None, None) => row.title.parse().ok(),
    }
}
