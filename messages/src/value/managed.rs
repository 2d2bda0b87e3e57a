//! Clusters that another cluster manages, through Cluster API or Karmada.

use std::borrow::Cow;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::checked_text;
use super::rule::{Checked, accept_if, is_dns_label, is_dns_subdomain};
use crate::document::Fields;

checked_text!(
    /// A Cluster API workload cluster, as `NAMESPACE/NAME`. The namespace defaults to `default`.
    Workload, "a workload cluster", workload
);

fn workload(text: &str) -> Checked {
    let (namespace, name) = text.split_once('/').unwrap_or(("default", text));
    let is_valid = is_dns_label(namespace) && is_dns_subdomain(name);
    let fix = "use the form NAMESPACE/NAME, in lowercase";
    accept_if(is_valid, &format!("{namespace}/{name}"), fix)
}

impl Workload {
    /// Returns the namespace and the name.
    pub fn parts(&self) -> (&str, &str) {
        self.split_once('/').unwrap_or_default()
    }
}

checked_text!(
    /// The name of a Karmada member cluster.
    MemberName, "a member cluster name", member_name
);

fn member_name(text: &str) -> Checked {
    let fix = "use the name of the Cluster object in Karmada";
    accept_if(is_dns_subdomain(text), text, fix)
}

/// A cluster that an agent reaches through the cluster that it is connected to.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Managed {
    /// A workload cluster of Cluster API.
    Workload(Workload),
    /// A member cluster of Karmada.
    Member(MemberName),
}

impl Managed {
    /// Reads the field `workload` or `member` from a mapping that may have other fields too.
    pub(crate) fn read(fields: &mut Fields<'_>) -> Option<Self> {
        match (fields.optional("workload"), fields.optional("member")) {
            (None, None) => None,
            (Some(workload), None) => Some(Self::Workload(workload)),
            (None, Some(member)) => Some(Self::Member(member)),
            (Some(_), Some(_)) => {
                fields.refuse("member", "set either workload or member, not both")
            }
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

/// Describes the two optional fields that this type becomes when it is flattened into a job.
impl JsonSchema for Managed {
    fn schema_name() -> Cow<'static, str> {
        "Managed".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        let workload =
            "Work on this Cluster API cluster, as NAMESPACE/NAME, which `cluster` manages.";
        let member = "Work on this member of Karmada, whose control plane is `cluster`.";
        schemars::json_schema!({
            "type": "object",
            "properties": {
                "workload": {"type": "string", "description": workload},
                "member": {"type": "string", "description": member},
            },
        })
    }
}
