//! The list of all nodes.

use serde_json::{Value, json};

use super::page::{Page, Problem, ROWS_PER_PAGE, required};
use super::rows::{node_badge, node_row};
use crate::data::{Node, Reader};
use crate::view::{Params, count};

pub(super) async fn build(reader: &Reader<'_>, params: &Params) -> Result<Page, Problem> {
    let inventory = required(reader.inventory().await)?;

    let has_state = params.equals("state");
    let has_version = params.equals("version");
    let matches = params.search();
    let is_selected = |node: &&Node| {
        let site = node.site.as_deref().unwrap_or_default();
        let address = node.address().unwrap_or_default();
        has_state(node_badge(node).label)
            && has_version(node.version())
            && matches(&[&node.details.name, site, &node.cluster, &address])
    };
    let selected = Vec::from_iter(inventory.nodes.iter().filter(is_selected));

    let summary = count(selected.len(), "node");
    let values = json!({
        "table": table(reader, selected, params).await,
        "versions": Vec::from_iter(inventory.versions.keys().take(ROWS_PER_PAGE)),
    });
    Ok(Page::new("nodes", "nodes.html", "Nodes", values).with_summary(summary))
}

/// Returns the requested page of `nodes` with their usage. Those that need attention come first.
pub(super) async fn table(reader: &Reader<'_>, mut nodes: Vec<&Node>, params: &Params) -> Value {
    nodes.sort_by_cached_key(|node| node_badge(node).tone);
    let (on_page, pager) = params.page(&nodes, ROWS_PER_PAGE);

    let usage = reader.usage(on_page).await;
    let rows = on_page.iter().map(|node| node_row(node, usage.as_deref()));
    json!({"rows": Vec::from_iter(rows), "pager": pager})
}
