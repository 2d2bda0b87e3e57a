//! The `Patch` job: installs operating system updates on the hosts of nodes.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::document::{Field, Fields};
use crate::job::common::Common;
use crate::job::is_default;
use crate::job::maintenance::{Change, DEFAULT_REBOOT_TIMEOUT, Maintenance};
use crate::value::Period;

pub(super) const EXAMPLE: &str = "nodes: [{name: till-1, address: 192.0.2.1}]";

/// Installs operating system updates, and reboots if they require it. It can't be rolled back.
pub type Patch = Maintenance<PatchSettings>;

/// How updates are installed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PatchSettings {
    /// Does not reboot, even if the updates require it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub no_reboot: bool,
    /// How long a host has to install the updates. The default is 30m.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub patch_timeout: Option<Period>,
    /// How long a host has to shut down, boot and accept SSH again. The default is 10m.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reboot_timeout: Option<Period>,
}

impl PatchSettings {
    /// Returns how long installing the updates may take.
    pub fn patch_timeout(&self) -> Period {
        self.patch_timeout.unwrap_or(Period::minutes(30))
    }

    /// Returns how long a reboot may take.
    pub fn reboot_timeout(&self) -> Period {
        self.reboot_timeout.unwrap_or(DEFAULT_REBOOT_TIMEOUT)
    }
}

impl Change for PatchSettings {
    fn time_limit(&self) -> Period {
        if self.no_reboot {
            return self.patch_timeout();
        }
        self.patch_timeout().saturating_add(self.reboot_timeout())
    }
}

/// A package that a patch has changed. A task's output has one such record for each.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PackageChange {
    /// The package's name, as its package manager writes it.
    pub name: String,
    /// Its version before the patch, or `None` if it is new.
    pub from: Option<String>,
    /// Its version now, or `None` if it was removed.
    pub to: Option<String>,
}

pub(super) fn read(file: &Field<'_>, fields: &mut Fields<'_>, common: Common) -> Option<Patch> {
    let settings = PatchSettings {
        no_reboot: fields.or_default("noReboot"),
        patch_timeout: fields.optional("patchTimeout"),
        reboot_timeout: fields.optional("rebootTimeout"),
    };
    Patch::read_with(file, fields, common, Some(settings))
}
