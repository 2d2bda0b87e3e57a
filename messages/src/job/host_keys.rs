//! The `HostKeys` job.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Common, Host, HostSettings, Roster, is_default};

/// Reads hosts' SSH keys through their sites' agents, and pins each to its site, address and port.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
#[non_exhaustive]
pub struct HostKeys {
    /// The fields that every job has.
    #[serde(flatten)]
    pub common: Common,
    /// Pins a key even if another is expected.
    #[serde(default, skip_serializing_if = "is_default")]
    pub replace: bool,
    /// Settings for every host that lacks its own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub defaults: HostSettings,
    /// The hosts.
    #[schemars(length(min = 1))]
    pub hosts: Vec<Host>,
}

impl HostKeys {
    pub(super) fn roster(&self) -> Roster<'_> {
        Roster {
            common: &self.common,
            defaults: &self.defaults,
            hosts: &self.hosts,
        }
    }
}
