//! The kubelets' pending certificate signing requests.

use serde_json::json;

use super::page::{Page, Problem, ROWS_PER_PAGE, required};
use crate::data::Reader;
use crate::view::{Params, count};

pub(super) async fn build(reader: &Reader<'_>, params: &Params) -> Result<Page, Problem> {
    let lists = required(reader.csrs().await)?;

    let has_purpose = params.equals("purpose");
    let matches = params.search();
    let mut selected = Vec::new();
    let mut failures = Vec::new();
    for (cluster, list) in lists.iter() {
        match list {
            Ok(csrs) => selected.extend(csrs.iter().map(|csr| (cluster, csr))),
            Err(error) => failures.push(format!("Cluster {cluster} could not be asked: {error}")),
        }
    }
    selected.retain(|(cluster, csr)| {
        let node = csr.node.as_deref().unwrap_or_default();
        has_purpose(&csr.purpose.to_string())
            && matches(&[&csr.name, node, &csr.requester, cluster])
    });

    let (on_page, pager) = params.page(&selected, ROWS_PER_PAGE);
    let rows = on_page
        .iter()
        .map(|(cluster, csr)| json!({"cluster": cluster, "csr": csr}));
    let values = json!({
        "rows": Vec::from_iter(rows),
        "pager": pager,
        "failures": failures,
        "clusters": lists.len(),
    });
    Ok(Page::new("csrs", "csrs.html", "Pending CSRs", values)
        .with_summary(count(selected.len(), "pending CSR")))
}
