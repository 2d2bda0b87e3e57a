//! Selects the workers that a disruptive command changes, and describes them for its question.

use std::collections::BTreeMap;

use muster_messages::job::NodeTarget;
use muster_messages::value::SiteName;

use crate::display;
use crate::error::{Error, Result};
use crate::flags::{GlobalFlags, SelectionFlags, parse_targets};
use crate::run::cluster_query::read_fleet;

pub(super) const EVICTION_CAUTION: &str =
    "Evicted pods lose the data in their emptyDir volumes; --dry-run lists those pods.";

/// How many nodes a question names. A dry run lists them all.
const NAMES_SHOWN: usize = 50;

#[derive(clap::Args)]
pub(super) struct WorkerFlags {
    /// Names of the nodes. Add =HOST if a host is no longer at its recorded address
    #[arg(value_name = "NAME[=[USER@]HOST[:PORT]]")]
    nodes: Vec<String>,
    /// Select every node of the cluster, except the control plane
    #[arg(long, conflicts_with_all = ["nodes", "site", "selector", "inventory"])]
    all: bool,
    #[command(flatten)]
    selection: SelectionFlags,
}

/// The nodes of a job.
pub(super) struct Workers {
    pub(super) nodes: Vec<NodeTarget>,
    /// The site that the user has put all of them in.
    pub(super) site: Option<SiteName>,
}

impl WorkerFlags {
    /// Returns the selected nodes. A control-plane node is taken only by its name.
    pub(super) async fn select(&self, global: &GlobalFlags) -> Result<Workers> {
        let named = parse_targets(&self.nodes)?;
        let site = self.selection.sole_site();
        if !named.is_empty() && (site.is_some() || self.selection.is_empty()) {
            return Ok(Workers { nodes: named, site });
        }

        Ok(Workers {
            nodes: self.select_from_fleet(named, global).await?,
            site: None,
        })
    }

    async fn select_from_fleet(
        &self,
        named: Vec<NodeTarget>,
        global: &GlobalFlags,
    ) -> Result<Vec<NodeTarget>> {
        if self.selection.is_empty() && !self.all {
            return Err(Error::bad_input(
                "no node is selected; pass their names, --site, --selector, --inventory or --all",
            ));
        }
        let mut named: BTreeMap<_, _> = named.into_iter().map(|it| (it.name.clone(), it)).collect();
        let selection = self.selection.read(named.keys().cloned())?;

        let mut targets = Vec::new();
        for selected in selection.targets(read_fleet(global).await?)? {
            let name = &selected.node.name;
            let object = selected.node.node.as_ref();
            match named.remove(name) {
                Some(target) if target.address.is_some() => targets.push(target),
                None if object.is_some_and(|node| node.control_plane) => {
                    display::note(&format!(
                        "note: {name} stays as it is, since it is a control-plane node"
                    ));
                }
                _ => targets.push(selected.to_target()),
            }
        }

        if targets.is_empty() {
            return Err(Error::bad_input(
                "only control-plane nodes are selected, and Muster changes only workers",
            ));
        }
        Ok(targets)
    }
}

/// Returns the number of nodes and their names, as in `2 nodes: till-1, till-2`.
pub(super) fn list(nodes: &[NodeTarget]) -> String {
    let names = display::first_few(nodes.iter().map(|node| &node.name), NAMES_SHOWN);
    format!("{}: {names}", display::count(nodes.len(), "node"))
}

/// Returns the cluster that a command works on, in words that follow "This is".
pub(super) async fn describe_cluster(global: &GlobalFlags) -> Result<String> {
    let cluster = match (global.endpoint()?, global.cluster.name()) {
        (Some(service), Some(name)) => format!("the cluster {name} of {service}"),
        (Some(service), None) => format!("the cluster of {service}"),
        (None, _) => {
            let cluster = global.cluster.connect(global.api_server_wait()).await?;
            format!("the cluster at {}", cluster.server())
        }
    };

    Ok(match global.cluster.managed() {
        Some(managed) => format!("the {managed} of {cluster}"),
        None => cluster,
    })
}
