//! Names of places: clusters that another manages, folders, and transfers.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{checked_text, is_dns_label, is_dns_subdomain, is_made_of, keep_if};
use crate::document::Fields;

checked_text!(
    /// A Cluster API cluster, as `NAMESPACE/NAME`.
    Workload, "a workload cluster",
    |text| {
        let (namespace, name) = text.split_once('/').unwrap_or(("default", text));
        keep_if(is_dns_label(namespace) && is_dns_subdomain(name), &format!("{namespace}/{name}"), "write NAMESPACE/NAME, in lower case")
    }
);
checked_text!(
    /// A member of Karmada.
    MemberName, "a member's name",
    |text| keep_if(is_dns_subdomain(text), text, "use the name that Karmada's Cluster object has")
);
checked_text!(
    /// A relative path that can't lead out of the folder where it starts.
    Folder, "a relative path",
    |text| {
        let is_plain = |part: &str| is_made_of(part, "-_.:@+=,", 255) && !part.trim_matches('.').is_empty();
        keep_if(text.len() <= 1024 && text.split('/').all(is_plain), text, "use plain names, with / between them")
    }
);
checked_text!(
    /// Identifies a transfer.
    TransferId, "a transfer's id",
    |text| keep_if(is_made_of(text, "-", 80), text, "use up to 80 letters, digits and '-'")
);

impl Workload {
    /// The namespace and the name.
    pub fn parts(&self) -> (&str, &str) {
        self.split_once('/').unwrap_or_default()
    }
}

impl TransferId {
    /// The id that follows from this name.
    pub fn of(name: impl fmt::Display) -> Self {
        Self(format!(
            "t{}",
            &crate::wire::sha256_hex(name.to_string().as_bytes())[..31]
        ))
    }
}

/// A cluster that is reached through the one that an agent has.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Managed {
    /// Through Cluster API.
    Workload(Workload),
    /// Through Karmada.
    Member(MemberName),
}

impl Managed {
    pub(crate) fn read(fields: &mut Fields<'_>) -> Option<Self> {
        match (fields.optional("workload"), fields.optional("member")) {
            (Some(_), Some(_)) => fields.refuse("member", "give either workload or member"),
            (workload, member) => workload.map(Self::Workload).or(member.map(Self::Member)),
        }
    }
}

impl fmt::Display for Managed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Workload(name) => write!(f, "workload {name}"),
            Self::Member(name) => write!(f, "member {name}"),
        }
    }
}

impl JsonSchema for Managed {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Managed".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({"type": "object", "properties": {
            "workload": {"type": "string", "description": "Work on this Cluster API cluster, as NAMESPACE/NAME, which `cluster` manages."},
            "member": {"type": "string", "description": "Work on this member of Karmada, whose control plane is `cluster`."},
        }})
    }
}
