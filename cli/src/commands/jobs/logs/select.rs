//! Finds the hosts that the selectors of `muster logs` match.

use std::collections::BTreeMap;

use muster_messages::job::LogHost;

use crate::error::{Error, Result};
use crate::flags::{GlobalFlags, SelectionFlags};
use crate::run::cluster_query::read_fleet;

/// Returns the hosts that match `flags`, and are among those that the user has `named`, if any.
pub(super) async fn hosts(
    named: Vec<LogHost>,
    flags: &SelectionFlags,
    global: &GlobalFlags,
) -> Result<Vec<LogHost>> {
    let mut by_name = BTreeMap::new();
    for host in named {
        let Some(name) = host.name.clone() else {
            return Err(Error::bad_input(
                "a host that is given only by its address can't be combined with selectors; \
                 pass its Node's name instead",
            ));
        };
        by_name.insert(name, host);
    }
    let selection = flags.read(by_name.keys().cloned())?;

    // Logs are wanted most when a host has not joined or the cluster is down, so an inventory
    // stands on its own. Only labels need the cluster.
    let selected: Vec<LogHost> = if selection.inventory.is_some() && selection.labels.is_none() {
        let hosts = selection.inventory_hosts()?;
        hosts.into_iter().map(LogHost::from).collect()
    } else {
        let mut fleet = read_fleet(global).await?;
        // A machine that has only been rendered has no address yet.
        fleet.retain(|node| node.host.is_some() || node.node.is_some());
        let nodes = selection.targets(fleet)?;
        nodes.iter().map(|node| node.to_target().into()).collect()
    };

    let with_named_settings = |host: LogHost| {
        let given = host.name.as_ref().and_then(|name| by_name.remove(name));
        given.unwrap_or_default().or(host)
    };
    Ok(selected.into_iter().map(with_named_settings).collect())
}
