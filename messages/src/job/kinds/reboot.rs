//! The `Reboot` job: reboots the hosts of nodes.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::document::{Field, Fields};
use crate::job::common::Common;
use crate::job::is_default;
use crate::job::maintenance::{Change, DEFAULT_REBOOT_TIMEOUT, Maintenance};
use crate::value::Period;

pub(super) const EXAMPLE: &str = "nodes: [{name: till-1, address: 192.0.2.1}]";

/// Reboots the hosts of nodes, at most once each.
pub type Reboot = Maintenance<RebootSettings>;

/// Which hosts are rebooted, and how long that may take.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RebootSettings {
    /// Skips the hosts that need no reboot.
    #[serde(default, skip_serializing_if = "is_default")]
    pub if_required: bool,
    /// How long a host has to shut down, boot and accept SSH again. The default is 10m.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reboot_timeout: Option<Period>,
}

impl RebootSettings {
    /// Returns how long a reboot may take.
    pub fn reboot_timeout(&self) -> Period {
        self.reboot_timeout.unwrap_or(DEFAULT_REBOOT_TIMEOUT)
    }
}

impl Change for RebootSettings {
    fn time_limit(&self) -> Period {
        self.reboot_timeout()
    }
}

pub(super) fn read(file: &Field<'_>, fields: &mut Fields<'_>, common: Common) -> Option<Reboot> {
    let settings = RebootSettings {
        if_required: fields.or_default("ifRequired"),
        reboot_timeout: fields.optional("rebootTimeout"),
    };
    Reboot::read_with(file, fields, common, Some(settings))
}
