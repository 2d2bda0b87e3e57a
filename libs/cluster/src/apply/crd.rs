//! Reading CustomResourceDefinitions. There is no I/O here.

use serde_json::Value;

use crate::json::{condition, items};

pub(super) const KIND: &str = "CustomResourceDefinition";

/// A kind in one API version.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct VersionedKind {
    pub(super) api_version: String,
    pub(super) kind: String,
}

/// How far the API server is with a CRD that has been applied.
pub(super) enum Progress {
    Pending,
    Established,
    /// Its names clash with those of another kind, as this message says.
    NamesRejected(String),
}

pub(super) fn progress(crd: &Value) -> Progress {
    if let Some(established) = condition(crd, "Established")
        && established["status"] == "True"
    {
        return Progress::Established;
    }

    match condition(crd, "NamesAccepted") {
        Some(accepted) if accepted["status"] == "False" => {
            Progress::NamesRejected(text(&accepted["message"]).to_owned())
        }
        _ => Progress::Pending,
    }
}

/// Returns a CRD's kind, in each version that it serves.
pub(super) fn served_kinds(crd: &Value) -> Vec<VersionedKind> {
    let spec = &crd["spec"];
    items(&spec["versions"])
        .iter()
        .filter(|version| version["served"] == true)
        .map(|version| VersionedKind {
            api_version: format!("{}/{}", text(&spec["group"]), text(&version["name"])),
            kind: text(&spec["names"]["kind"]).to_owned(),
        })
        .collect()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
