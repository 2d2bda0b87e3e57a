//! The settings with which an agent logs in to a host.

use std::num::NonZeroU16;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{CredentialName, SiteName, UserName};
use crate::document::{Field, Fields, Read};

/// How a host is reached, apart from its address.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields, rename = "Reach")]
#[non_exhaustive]
pub struct SshAccess {
    /// The site whose agents reach the host. The default is named after the cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub site: Option<SiteName>,
    /// The SSH user: root, or one that may use sudo. The default is the credential's user, else the
    /// agent's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user: Option<UserName>,
    /// The SSH port. The default is 22.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub port: Option<NonZeroU16>,
    /// A credential in the configuration of the site's agents. The default is the one that their
    /// flags give.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub credential: Option<CredentialName>,
}

impl SshAccess {
    /// Returns these settings, with each unset one taken from `defaults`.
    pub(crate) fn or(&self, defaults: &Self) -> Self {
        Self {
            site: self.site.as_ref().or(defaults.site.as_ref()).cloned(),
            user: self.user.as_ref().or(defaults.user.as_ref()).cloned(),
            port: self.port.or(defaults.port),
            credential: self
                .credential
                .as_ref()
                .or(defaults.credential.as_ref())
                .cloned(),
        }
    }

    /// Reads the settings from a mapping that may have other fields too.
    pub(crate) fn read_from(fields: &mut Fields<'_>) -> Self {
        Self {
            site: fields.optional("site"),
            user: fields.optional(fields.key_in_use(&["user", "username"])),
            port: fields.optional("port"),
            credential: fields.optional("credential"),
        }
    }
}

impl Read for SshAccess {
    fn read(field: Field<'_>) -> Option<Self> {
        field.record(|fields| Some(Self::read_from(fields)))
    }
}
