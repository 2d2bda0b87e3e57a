//! Takes a host's settings from its variables.

use super::template::{Scope, Unresolved, parse_literal};
use super::variables::{SETTINGS, Variable};
use crate::document::tree::Content;
use crate::inventory::draft::Draft;
use crate::inventory::row::{Field, Row};

/// Returns the row for a host, with a problem for each variable that can't be worked out.
pub(super) fn to_row(scope: &Scope<'_>, draft: &mut Draft) -> Row {
    let mut row = Row::new(scope.location.clone());
    scope.host.clone_into(&mut row.name);

    let unreadable = scope.layers.iter().find_map(|layer| layer.problem());
    row.problems.extend(unreadable.cloned());

    for (field, names) in SETTINGS {
        let is_merged = matches!(field, Field::Labels | Field::Taints);
        let defined = names
            .iter()
            .filter_map(|name| Some((name, scope.get(name)?)));

        for (name, variable) in defined.take(if is_merged { names.len() } else { 1 }) {
            // A variable may be missing only because its file could not be read.
            if let Err(error) = set_field(&mut row, field, &variable, scope)
                && unreadable.is_none()
            {
                row.problems
                    .push(error.location.problem(name, error.message));
            }
        }
    }

    // Kubespray's variable is often computed, which must not make the host invalid.
    if let Some(version) = scope
        .get("muster_version")
        .or_else(|| scope.get("kube_version"))
    {
        match scope.text(&version) {
            Ok(text) => row.version = text,
            Err(_) => draft.note(
                &version.location,
                "this version is computed, so it is not read",
            ),
        }
    }

    if row.node_ip.is_empty()
        && let Some(ip) = scope.get("ip")
        && ip.value.text() != Some(&row.address)
    {
        let note = "ip is not read; to use it as the Node's address, as Kubespray does, set \
                    muster_node_ip to \"{{ ip }}\"";
        draft.note(&ip.location, note);
    }
    draft.count_values(scope.location, scope.work());
    row
}

fn set_field(
    row: &mut Row,
    field: Field,
    variable: &Variable,
    scope: &Scope<'_>,
) -> Result<(), Unresolved> {
    let is_list = matches!(
        field,
        Field::Labels
            | Field::Taints
            | Field::NodeIp
            | Field::KubeletArgs
            | Field::IgnorePreflightErrors
    );

    // A literal is parsed first, since references can be inside it. One can also refer to it.
    let variable = if is_list {
        parse_literal(scope.resolve(&parse_literal(variable.clone()))?)
    } else {
        scope.resolve(variable)?
    };
    row.field_locations.push((field, variable.location.clone()));

    match (&variable.value.content, field) {
        (Content::List(items), _) if is_list => {
            for item in items {
                row.set(field, &scope.text(&variable.part(item))?);
            }
        }
        (Content::Map(entries), Field::Labels | Field::KubeletArgs) => {
            let pairs = match field {
                Field::Labels => &mut row.labels,
                _ => &mut row.kubelet_args,
            };
            for entry in entries {
                let key = scope.text(&Variable::text(&entry.key, &variable.location))?;
                pairs.push((key, scope.text(&variable.part(&entry.value))?));
            }
        }
        (Content::Map(_), _) if is_list => {
            return Err(Unresolved::new(&variable, "expected a list, not a mapping"));
        }
        _ => row.set(field, scope.text(&variable)?.trim()),
    }
    Ok(())
}
